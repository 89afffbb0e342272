"""The one way into a resolution, whichever mode it takes and whoever runs its tasks."""

import pkgutil
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from samegrain.matching.options import Options
from samegrain.matching.registry import run_task
from samegrain.matching.resolution import Resolution
from samegrain.matching.work import Arrays, Runner, Stage, Task

EXPLICIT = "samegrain.matching.explicit.resolve"
AUTOMATIC = "samegrain.matching.auto.resolve"


def resolve(tables: Sequence[pa.Table], options: Options, runner: Runner) -> Resolution:
    """Deduplicate one table, link several, or look the rows of one up in another."""
    options = options.for_inputs([""] * len(tables))
    mode = pkgutil.resolve_name(EXPLICIT if options.scorer else AUTOMATIC)
    resolution: Resolution = mode.resolve(tables, options, runner)
    return resolution


def run_here(stage: Stage, task: Task) -> Arrays:
    """One task, on the calling thread."""
    return run_task(stage.kernel, [stage.inputs[name] for name in task.inputs], task.params)


def run_stage(stage: Stage, threads: int = 1) -> Generator[Arrays, None, None]:
    """A stage's outputs in order, computed in this process. Closing the iterator drops the tasks not yet begun."""
    if min(threads, len(stage.tasks)) <= 1:
        yield from map(partial(run_here, stage), stage.tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(partial(run_here, stage), stage.tasks)


@dataclass
class SerialRunner:
    """Runs each task on the calling thread."""

    slots: int = 1
    whole_blocks: bool = False

    def run(self, stage: Stage) -> Iterator[Arrays]:
        return run_stage(stage)


def compile_all() -> None:
    """Fill the kernel cache, for an image or a test run, by resolving small tables in every way."""
    for mode in (EXPLICIT, AUTOMATIC):
        pkgutil.resolve_name(mode).warm_up(SerialRunner())


if __name__ == "__main__":
    compile_all()
