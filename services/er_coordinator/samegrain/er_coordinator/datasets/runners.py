"""Where a write's tasks run. Most writes compare a few rows with a large index, which is quicker where the index is."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from samegrain.errors import Cancelled
from samegrain.jobs.bundles import size_of
from samegrain.jobs.membership import usable_cores
from samegrain.matching.registry import run_task
from samegrain.matching.work import Arrays, Runner, Stage, Task
from samegrain.rpc.service import Call

SHIPPED_BYTES_PER_S = 100e6
"""Hashed, sent and unpacked, for a few workers."""


@dataclass(frozen=True)
class WriteRunner:
    slots: int
    check: Callable[[str], object]
    """Says what the write is doing, and raises if it has been cancelled."""
    workers: Runner | None = None
    finishes: bool = False
    """Whether it goes on to the end once it has its turn."""
    whole_blocks: bool = False

    def begun(self) -> "WriteRunner":
        return replace(self, check=lambda _: None) if self.finishes else self

    def run(self, stage: Stage) -> Iterator[Arrays]:
        shipping_s = sum(map(size_of, stage.inputs.values())) / SHIPPED_BYTES_PER_S
        if self.workers and sum(task.cost for task in stage.tasks) > shipping_s:
            return self.workers.run(stage)
        return self._run_here(stage)

    def _run_here(self, stage: Stage) -> Iterator[Arrays]:
        def run(task: Task) -> Arrays:
            return run_task(stage.kernel, [stage.inputs[name] for name in task.inputs], task.params)

        pool = ThreadPoolExecutor(min(self.slots, usable_cores()))
        try:
            for output in (pool.map if len(stage.tasks) > 1 else map)(run, stage.tasks):
                self.check(stage.name)
                yield output
        finally:
            pool.shutdown(cancel_futures=True)


def for_job(workers: Runner) -> WriteRunner:
    # A stage without tasks shows in the job's progress, and raises like any other.
    return WriteRunner(workers.slots, lambda name: list(workers.run(Stage(name, "", {}, []))), workers)


def for_call(call: Call, finishes: bool = True) -> WriteRunner:
    """A small write may find a training due. If short deadlines could cancel that, none would ever get past it."""
    return WriteRunner(usable_cores(), partial(_require_active, call), finishes=finishes)


def _require_active(call: Call, doing: str) -> None:
    if not call.active():
        raise Cancelled(f"The call ended early, at the step {doing!r}, and changed nothing.")
