"""What a report shows of each worker: its tasks in time, and its largest blocks."""

from typing import NamedTuple

from samegrain.balancing.usage import BlockShare, WorkerUsage
from samegrain.matching.blocking.expressions import parse_block
from samegrain.report.job import FinishedJob


class TaskBar(NamedTuple):
    lane: int
    """Tasks that ran at once are in different lanes."""
    start: float
    """0 to 1, from the start of the job's first task to the end of its last."""
    length: float
    seconds: float
    pairs: int


class ShownWorker(NamedTuple):
    usage: WorkerUsage
    bars: list[TaskBar]
    blocks: list[tuple[str, int]]
    """Each one's key, and the pairs of it that this worker compared."""


def task_period(job: FinishedJob) -> tuple[float, float]:
    """When the first task began and the last ended."""
    tasks = [task for usage in job.workers for task in usage.task_times]
    return min((task["start_s"] for task in tasks), default=0), max((task["end_s"] for task in tasks), default=0)


def shown_workers(job: FinishedJob) -> list[ShownWorker]:
    (first_s, last_s), shown = task_period(job), []
    period_s = max(last_s - first_s, 1e-9)
    for usage in job.workers:
        free_from, bars = [0.0] * usage.slots, []
        for task in usage.task_times:
            lane, seconds = free_from.index(min(free_from)), task["end_s"] - task["start_s"]
            free_from[lane] = task["end_s"]
            start = (task["start_s"] - first_s) / period_s
            bars.append(TaskBar(lane, start, seconds / period_s, seconds, task["pairs"]))
        blocks = [(_key(job, block), block["pairs"]) for block in usage.largest_blocks]
        shown.append(ShownWorker(usage, bars, blocks))
    return shown


def _key(job: FinishedJob, block: BlockShare) -> str:
    if not job.options.block:
        return "all rows"
    record, parts = (
        job.inputs[0].slice(block["row"], 1),
        parse_block(job.options.block[block["block_pass"]], job.inputs),
    )
    return ", ".join(part[0].values(record, job.options.raw)[0].as_py() for part in parts)
