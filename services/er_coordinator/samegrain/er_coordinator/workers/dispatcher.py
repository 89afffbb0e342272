"""Drives the scheduler with a real clock, and sends its assignments to the workers."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from samegrain.balancing.scheduler import TICK_S, Batch, Scheduler
from samegrain.balancing.workload import Attempt, Worker
from samegrain.errors import SamegrainError
from samegrain.matching.work import Arrays, Stage, Task


class PackedBundle(NamedTuple):
    hash: str
    parts: Sequence[memoryview]


@dataclass(frozen=True)
class PendingStage:
    """The tasks of a stage that have yet to run. Its callbacks are made under a lock, and must not block."""

    stage: Stage
    tasks: Sequence[Task]
    """By their numbers in the batch."""
    on_output: Callable[[Attempt, Arrays, float], None]
    on_failure: Callable[[SamegrainError], None]
    packed: Mapping[str, PackedBundle] = field(default_factory=dict)
    """The stage's inputs, for workers in other processes."""
    owner: str = ""
    origin: Mapping[str, str] = field(default_factory=dict)
    """As in the job's record, for those workers' logs and traces."""


class WorkerConnection(Protocol):
    """The connection to one worker. Neither method blocks."""

    def start(self, attempt: Attempt, pending: PendingStage) -> None:
        """Have it run, and tell `Dispatcher.finish` how that went."""

    def forget(self, hashes: Collection[str]) -> None:
        """These bundles are no longer needed."""


class Dispatcher:
    def __init__(self, worker_wait_s: float) -> None:
        self.counts: Counter[str] = Counter()
        """Attempts that have ended, by outcome."""
        self._scheduler = Scheduler(worker_wait_s)
        self._connections: dict[Worker, WorkerConnection] = {}
        self._pending: dict[str, PendingStage] = {}
        self._lock = threading.RLock()
        self._ticking = False

    def workers(self, most: int | None = None) -> list[Worker]:
        with self._lock:
            return [worker for worker in self._connections if not worker.draining][:most]

    def join(self, worker: Worker, connection: WorkerConnection) -> None:
        with self._lock:
            self._connections[worker] = connection
            self._scheduler.join(worker)
            self._dispatch()

    def drain(self, worker: Worker) -> None:
        with self._lock:
            self._scheduler.drain(worker)
            self._dispatch()

    def leave(self, worker: Worker) -> None:
        with self._lock:
            if self._connections.pop(worker, None):
                self.counts["lost"] += len(worker.attempts)
                self._scheduler.leave(worker)
                self._dispatch()

    def add(self, batch: Batch, pending: PendingStage) -> None:
        with self._lock:
            self._pending[batch.name] = pending
            self._scheduler.add(batch)
            self._dispatch()
            if not self._ticking:
                self._ticking = True
                threading.Thread(target=self._tick_while_busy, name="scheduler", daemon=True).start()

    def remove(self, name: str) -> None:
        with self._lock:
            self._pending.pop(name, None)
            self._scheduler.remove(name)

    def forget(self, hashes: Collection[str]) -> None:
        with self._lock:
            for connection in self._connections.values():
                connection.forget(hashes)

    def finish(self, attempt: Attempt, outcome: Arrays | SamegrainError) -> None:
        with self._lock:
            now_s = time.monotonic()
            if not self._scheduler.finish(attempt, now_s):
                self.counts["unused"] += 1
            elif isinstance(outcome, SamegrainError):
                self.counts["failed"] += 1
                self._fail(attempt.batch, outcome)
            else:
                self.counts["done"] += 1
                self._pending[attempt.batch].on_output(attempt, outcome, now_s)
            self._dispatch()

    def _fail(self, name: str, error: SamegrainError) -> None:
        self._pending[name].on_failure(error)
        self.remove(name)

    def _dispatch(self) -> None:
        self._start(self._scheduler.dispatch(time.monotonic()))

    def _start(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            self._connections[attempt.worker].start(attempt, self._pending[attempt.batch])

    def _tick_while_busy(self) -> None:
        busy = True
        while busy:
            time.sleep(TICK_S)
            with self._lock:
                started, failures = self._scheduler.tick(time.monotonic())
                self._start(started)
                for name, error in failures.items():
                    self._fail(name, error)
                busy = self._ticking = bool(self._pending)
