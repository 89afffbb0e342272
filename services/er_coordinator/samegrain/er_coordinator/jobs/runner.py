"""The `Runner` of a job: it submits each stage to the dispatcher, and yields the outputs in order."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from samegrain.balancing.balancers import BALANCERS
from samegrain.balancing.scheduler import Batch
from samegrain.balancing.usage import Span
from samegrain.balancing.workload import Attempt
from samegrain.er_coordinator.jobs.checkpoints import Checkpoints, Finished
from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.er_coordinator.workers.dispatcher import Dispatcher, PendingStage
from samegrain.errors import LimitExceeded, SamegrainError
from samegrain.jobs.bundles import size_of
from samegrain.matching.work import Arrays, Stage
from samegrain.proto.v1.jobs_pb2 import JobProgress


@dataclass
class _StageState:
    """How far one stage has got."""

    stage: Stage
    waiting: dict[int, Arrays] = field(default_factory=dict)
    """Outputs that the resolution has yet to take."""
    waiting_bytes: int = 0
    tasks_done: int = 0
    pairs_done: int = 0
    cost_done: float = 0

    def __post_init__(self) -> None:
        self._pairs = sum(task.pairs for task in self.stage.tasks)
        self._cost = sum(task.cost for task in self.stage.tasks)

    def add(self, number: int, output: Arrays) -> None:
        self.waiting[number] = output
        self.waiting_bytes += size_of(output)
        self.tasks_done += 1
        self.pairs_done += self.stage.tasks[number].pairs
        self.cost_done += self.stage.tasks[number].cost

    def take(self, number: int) -> Arrays:
        self.waiting_bytes -= size_of(self.waiting[number])
        return self.waiting.pop(number)

    def progress(self) -> JobProgress:
        tasks = len(self.stage.tasks)
        return JobProgress(
            stage=self.stage.name,
            fraction=1 if self.tasks_done == tasks else min(self.cost_done / (self._cost or 1), 1),
            tasks_done=self.tasks_done,
            tasks=tasks,
            pairs_done=self.pairs_done,
            pairs=self._pairs,
        )


class JobRunner:
    def __init__(
        self, record: JobRecord, dispatcher: Dispatcher, checkpoints: Checkpoints, max_buffered_bytes: int
    ) -> None:
        self.slots, self.whole_blocks = record.slots, record.whole_blocks
        self.spans: list[Span] = []
        self.restored_tasks = 0
        self.checkpoints = checkpoints
        self.on_output: Callable[[int], object] = lambda _: None
        """Is told the bytes of all the outputs that the job has taken so far, and may raise."""
        self._output_bytes = 0
        self._record, self._dispatcher, self._max_buffered_bytes = record, dispatcher, max_buffered_bytes
        self._origin_s = time.monotonic() - (time.time() - record.started_s)
        self._changed = threading.Condition()
        self._failure: SamegrainError | None = None
        self._progress = JobProgress(stage="prepare")
        self._state: _StageState | None = None
        self._batches: set[str] = set()
        self._hashes: set[str] = set()

    def run(self, stage: Stage) -> Iterator[Arrays]:
        state = self._state = _StageState(stage)
        name = f"{self._record.id}/{stage.name}"
        try:
            self._check()
            self._submit(name, state)
            for number in range(len(stage.tasks)):
                with self._changed:
                    while number not in state.waiting and not self._failure:
                        self._changed.wait()
                    self._check()
                    output = state.take(number)
                self._output_bytes += size_of(output)
                self.on_output(self._output_bytes)
                yield output
        finally:
            self._dispatcher.remove(name)
            # The state is dropped, since it holds the stage's arrays.
            self._progress, self._state = state.progress(), None

    def progress(self) -> JobProgress:
        state, progress = self._state, JobProgress(workers=len(self._dispatcher.workers(self._record.max_workers)))
        progress.MergeFrom(state.progress() if state else self._progress)
        return progress

    def abort(self, error: SamegrainError) -> None:
        """No more tasks start, and `run` raises `error`."""
        self._fail(error)
        for name in self._batches.copy():
            self._dispatcher.remove(name)

    def close(self) -> None:
        for name in self._batches:
            self._dispatcher.remove(name)
        self.checkpoints.close()
        self._dispatcher.forget(self._hashes)

    def _check(self) -> None:
        if self._failure:
            raise type(self._failure)(str(self._failure), self._failure.reason)

    def _fail(self, error: SamegrainError) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def _submit(self, name: str, state: _StageState) -> None:
        stage, checkpoints = state.stage, self.checkpoints
        saved_as, packed, restored = checkpoints.begin(stage)
        self._hashes |= {bundle.hash for bundle in packed.values()}
        for number, (output, span) in restored.items():
            state.add(number, output)
            self.spans.append(span)
            self.restored_tasks += 1
        numbers = [number for number in range(len(stage.tasks)) if number not in state.waiting]
        tasks = [stage.tasks[number] for number in numbers]
        most_bytes = state.waiting_bytes + self._max_buffered_bytes

        def on_output(attempt: Attempt, output: Arrays, now_s: float) -> None:
            worker, number = attempt.worker, numbers[attempt.task]
            times = attempt.started_s - self._origin_s, now_s - self._origin_s
            span = Span(worker.name, worker.slots, *times, int(stage.tasks[number].pairs), stage.tasks[number].blocks)
            self.spans.append(span)
            checkpoints.add(saved_as, number, Finished(output, span))
            with self._changed:
                state.add(number, output)
                self._changed.notify_all()
            if state.waiting_bytes > most_bytes:
                self.abort(_too_much_output(self._max_buffered_bytes))

        if tasks:
            balancer = BALANCERS[self._record.balancer]([task.cost for task in tasks])
            self._batches.add(name)
            pending = PendingStage(stage, tasks, on_output, self._fail, packed, self._record.owner, self._record.origin)
            self._dispatcher.add(Batch(name, balancer, self._record.max_workers), pending)


def _too_much_output(most_bytes: int) -> LimitExceeded:
    return LimitExceeded(
        f"More than {most_bytes >> 20:,} MB of matches piled up. Raise the threshold, or block more tightly.",
        "TOO_MUCH_OUTPUT",
    )
