"""Shares workers among jobs and survives their loss. Time comes in as an argument, and work goes out as values."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter

from samegrain.balancing.workload import Attempt, Balancer, Choice, Worker
from samegrain.errors import SamegrainError, WrongState

TICK_S = 0.1
MAX_DEATHS = 3
"""A task that was running on this many workers when they died is taken to be the cause."""
MAX_COPIES = 3
STUCK_AFTER_S = 15.0
STUCK_AFTER_COSTS = 20
RESTART_WAIT_S = 15.0


@dataclass(eq=False)
class Batch:
    """The tasks of one stage of one job. A job has one batch at a time."""

    name: str
    balancer: Balancer
    max_workers: int | None = None
    workers: set[Worker] = field(default_factory=set)
    running: dict[int, list[Attempt]] = field(default_factory=dict)
    retries: dict[int, None] = field(default_factory=dict)
    deaths: Counter[int] = field(default_factory=Counter)
    last_turn: int = 0
    no_workers_since_s: float | None = None


class Scheduler:
    """After any change, call `dispatch` for the attempts to start. Call `tick` every `TICK_S`."""

    def __init__(self, worker_wait_s: float = 300) -> None:
        self.workers: dict[str, Worker] = {}
        self.batches: dict[str, Batch] = {}
        self._free: set[Worker] = set()
        self._worker_wait_s = worker_wait_s
        self._numbers = itertools.count(1)

    def join(self, worker: Worker) -> None:
        assert worker.name not in self.workers
        worker.joined = next(self._numbers)
        self.workers[worker.name] = worker
        self._free.add(worker)
        self._update_workers()

    def drain(self, worker: Worker) -> None:
        """It gets no more tasks, and finishes those that it has."""
        worker.draining = True
        self._free.discard(worker)
        self._update_workers()

    def leave(self, worker: Worker) -> None:
        """Its unfinished tasks will run elsewhere."""
        del self.workers[worker.name]
        for attempt in sorted(worker.attempts, key=attrgetter("id")):
            if batch := self._wanting(attempt):
                batch.running[attempt.task].remove(attempt)
                batch.deaths[attempt.task] += 1
                if not batch.running[attempt.task]:
                    batch.retries[attempt.task] = None
        worker.attempts.clear()
        self.drain(worker)

    def add(self, batch: Batch) -> None:
        self.batches[batch.name] = batch
        self._set_workers(batch)

    def remove(self, name: str) -> None:
        """Attempts that are still running keep their slots until they finish."""
        self.batches.pop(name, None)

    def finish(self, attempt: Attempt, now_s: float) -> bool:
        """Whether its output counts, which it does for the first attempt at a task to finish."""
        worker = attempt.worker
        if attempt not in worker.attempts:
            return False
        worker.attempts.remove(attempt)
        if not worker.draining:
            self._free.add(worker)
        batch = self._wanting(attempt)
        if batch is None:
            return False
        del batch.running[attempt.task]
        batch.retries.pop(attempt.task, None)
        batch.deaths.pop(attempt.task, None)
        batch.balancer.finished(worker, attempt.task, now_s - attempt.started_s)
        return True

    def dispatch(self, now_s: float) -> list[Attempt]:
        """Each free slot goes to the job with the fewest tasks running, and among those to each in turn."""
        started = []
        candidates = list(self.batches.values())
        while candidates and self._free:
            batch = min(candidates, key=lambda batch: (len(batch.running), batch.last_turn))
            free = self._free_for(batch)
            if free and (choice := self._retry(batch, free) or batch.balancer.take(free)):
                started.append(self._start(batch, choice, now_s))
            else:
                candidates.remove(batch)
        return started

    def tick(self, now_s: float) -> tuple[list[Attempt], dict[str, SamegrainError]]:
        """The attempts to start, and the batches that have been given up, with the cause."""
        failures = {name: error for name, batch in self.batches.items() if (error := self._fatal_error(batch, now_s))}
        for name in failures:
            self.remove(name)
        for batch in self.batches.values():
            for task, attempts in batch.running.items():
                retry_for_s = max(STUCK_AFTER_S, STUCK_AFTER_COSTS * batch.balancer.costs[task]) * len(attempts)
                if 0 < len(attempts) < MAX_COPIES and now_s - attempts[-1].started_s > retry_for_s:
                    batch.retries[task] = None
        started = self.dispatch(now_s)
        for batch in self.batches.values():
            if free := self._free_for(batch):
                lone = [runs[0] for task, runs in batch.running.items() if len(runs) == 1 and task not in batch.deaths]
                started += [
                    self._start(batch, choice, now_s) for choice in batch.balancer.duplicates(free, lone, now_s)
                ]
        return started, failures

    def _wanting(self, attempt: Attempt) -> Batch | None:
        batch = self.batches.get(attempt.batch)
        return batch if batch and attempt.task in batch.running else None

    def _free_for(self, batch: Batch) -> set[Worker]:
        return self._free if batch.max_workers is None else self._free & batch.workers

    def _update_workers(self) -> None:
        for batch in self.batches.values():
            self._set_workers(batch)

    def _set_workers(self, batch: Batch) -> None:
        workers = [worker for worker in self.workers.values() if not worker.draining][: batch.max_workers]
        batch.workers = set(workers)
        batch.balancer.set_workers(workers)

    def _retry(self, batch: Batch, free: set[Worker]) -> Choice | None:
        """No worker runs two suspects at once, so an innocent task is not blamed twice for another's crashes."""
        for task in batch.retries:
            if batch.deaths[task] < MAX_DEATHS:
                for worker in sorted(free, key=attrgetter("joined")):
                    fresh = all(worker.independent_of(attempt.worker) for attempt in batch.running[task])
                    if fresh and not any(map(self._suspect, worker.attempts)):
                        return Choice(worker, task)
        return None

    def _suspect(self, attempt: Attempt) -> bool:
        batch = self._wanting(attempt)
        return batch is not None and attempt.task in batch.deaths

    def _start(self, batch: Batch, choice: Choice, now_s: float) -> Attempt:
        worker, task = choice
        attempt = Attempt(next(self._numbers), batch.name, task, worker, now_s)
        batch.last_turn = attempt.id
        batch.retries.pop(task, None)
        batch.running.setdefault(task, []).append(attempt)
        worker.attempts.add(attempt)
        if len(worker.attempts) >= worker.slots:
            self._free.discard(worker)
        return attempt

    def _fatal_error(self, batch: Batch, now_s: float) -> SamegrainError | None:
        if batch.workers:
            batch.no_workers_since_s = None
        elif batch.no_workers_since_s is None:
            batch.no_workers_since_s = now_s
        waited_s = 0 if batch.no_workers_since_s is None else now_s - batch.no_workers_since_s
        deaths = max(batch.deaths.values(), default=0)
        if deaths >= MAX_DEATHS or (deaths > 1 and waited_s > RESTART_WAIT_S):
            return WrongState(
                f"{deaths} workers died while running the same task, so the job was stopped. "
                "Look in their logs; the usual cause is too little memory.",
                "TASK_KILLS_WORKERS",
            )
        if waited_s > self._worker_wait_s:
            return WrongState(
                f"No worker has been there for {self._worker_wait_s:g} s{', since one died' if deaths else ''}. "
                "Start one, then submit the job again.",
                "NO_WORKERS",
            )
        return None
