"""What each worker did for a job, for its summary and its report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

TIMELINE_STEPS = 60
MOST_TASK_TIMES = 4000
"""Of a job, shared among its workers. The longest tasks are kept."""
LARGEST_BLOCKS = 5


class Span(NamedTuple):
    """One finished task, in seconds since its job began."""

    worker: str
    slots: int
    start_s: float
    end_s: float
    pairs: int
    blocks: Sequence[Sequence[int]] = ()
    """As `Task.blocks`."""


class TaskTime(TypedDict):
    start_s: float
    end_s: float
    pairs: int


class BlockShare(TypedDict):
    """A block is named by a row of it, since its key is the user's data."""

    block_pass: int
    """Which of the block expressions, from 0."""
    row: int
    pairs: int
    """That this worker compared."""


@dataclass(frozen=True)
class WorkerUsage:
    worker: str
    slots: int
    tasks: int
    pairs: int
    busy_s: float
    shortest_s: float
    mean_s: float
    longest_s: float
    timeline: Sequence[float]
    """The share of its slots that was busy, 0 to 1, in each of `TIMELINE_STEPS` equal parts of the job."""
    task_times: Sequence[TaskTime] = ()
    """In order of their start."""
    largest_blocks: Sequence[BlockShare] = ()
    """With a scorer."""


def summarise(spans: Iterable[Span], elapsed_s: float) -> list[WorkerUsage]:
    by_worker = defaultdict(list)
    for span in spans:
        by_worker[span.worker].append(span)
    return [_usage(by_worker[worker], elapsed_s, MOST_TASK_TIMES // len(by_worker)) for worker in sorted(by_worker)]


def _usage(spans: list[Span], elapsed_s: float, most_times: int) -> WorkerUsage:
    worker, slots = spans[0].worker, spans[0].slots
    timeline = [0.0] * TIMELINE_STEPS
    steps_per_s = TIMELINE_STEPS / max(elapsed_s, 1e-9)
    for span in spans:
        start, end = max(span.start_s * steps_per_s, 0), span.end_s * steps_per_s
        for step in range(int(start), min(int(end) + 1, TIMELINE_STEPS)):
            timeline[step] += (min(end, step + 1) - max(start, step)) / slots
    times = [span.end_s - span.start_s for span in spans]
    longest = sorted(spans, key=lambda span: span.start_s - span.end_s)[:most_times]
    blocks: Counter[tuple[int, int]] = Counter()
    for block_pass, row, pairs in (block for span in spans for block in span.blocks):
        blocks[block_pass, row] += pairs
    return WorkerUsage(
        worker=worker,
        slots=slots,
        tasks=len(spans),
        pairs=sum(span.pairs for span in spans),
        busy_s=sum(times),
        shortest_s=min(times),
        mean_s=sum(times) / len(times),
        longest_s=max(times),
        timeline=[round(min(share, 1), 2) for share in timeline],
        task_times=[
            TaskTime(start_s=round(span.start_s, 5), end_s=round(span.end_s, 5), pairs=span.pairs)
            for span in sorted(longest, key=lambda span: span.start_s)
        ],
        largest_blocks=[
            BlockShare(block_pass=block_pass, row=row, pairs=pairs)
            for (block_pass, row), pairs in blocks.most_common(LARGEST_BLOCKS)
        ],
    )
