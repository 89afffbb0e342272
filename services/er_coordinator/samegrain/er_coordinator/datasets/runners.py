"""Chooses where a write's tasks run: in the coordinator, unless they take longer than sending the index to workers."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from samegrain.cores import usable_cores
from samegrain.errors import Cancelled
from samegrain.jobs.bundles import size_of
from samegrain.matching.pipeline import run_stage
from samegrain.matching.work import Arrays, Runner, Stage
from samegrain.rpc.service import Call

SHIPPED_BYTES_PER_S = 100e6
"""How fast an index reaches a few workers, hashing and unpacking included."""


@dataclass(frozen=True)
class WriteRunner:
    slots: int
    check: Callable[[str], object]
    """Says what the write is doing, and raises if it has been cancelled."""
    workers: Runner | None = None
    finishes: bool = False
    """Whether it ignores cancellation once it holds the write lock."""
    job: str = ""
    """Whose claim on memory a training raises. Without a job, the write has a claim of its own."""
    whole_blocks: bool = False

    def begun(self) -> "WriteRunner":
        return replace(self, check=lambda _: None) if self.finishes else self

    def run(self, stage: Stage) -> Iterator[Arrays]:
        shipping_s = sum(map(size_of, stage.inputs.values())) / SHIPPED_BYTES_PER_S
        if self.workers and sum(task.cost for task in stage.tasks) > shipping_s:
            return self.workers.run(stage)
        return self._run_here(stage)

    def _run_here(self, stage: Stage) -> Iterator[Arrays]:
        with closing(run_stage(stage, min(self.slots, usable_cores()))) as outputs:
            for output in outputs:
                self.check(stage.name)
                yield output


def for_job(job: str, workers: Runner) -> WriteRunner:
    # A stage without tasks shows in the job's progress, and raises like any other.
    return WriteRunner(workers.slots, lambda name: list(workers.run(Stage(name, "", {}, []))), workers, job=job)


def for_call(call: Call, finishes: bool = True) -> WriteRunner:
    """By default it outlives its deadline: a small write may trigger retraining, which would otherwise never end."""
    return WriteRunner(usable_cores(), partial(_require_active, call), finishes=finishes)


def _require_active(call: Call, doing: str) -> None:
    if not call.active():
        raise call.interruption or Cancelled(f"The call ended early, at the step {doing!r}, and changed nothing.")
