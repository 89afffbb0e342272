"""What each worker did for a job, for its summary and its report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

TIMELINE_STEPS = 60


class Span(NamedTuple):
    """One finished task, in seconds since its job began."""

    worker: str
    slots: int
    start_s: float
    end_s: float
    pairs: int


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


def summarise(spans: Iterable[Span], elapsed_s: float) -> list[WorkerUsage]:
    by_worker = defaultdict(list)
    for span in spans:
        by_worker[span.worker].append(span)
    return [_usage(by_worker[worker], elapsed_s) for worker in sorted(by_worker)]


def _usage(spans: list[Span], elapsed_s: float) -> WorkerUsage:
    worker, slots = spans[0].worker, spans[0].slots
    timeline = [0.0] * TIMELINE_STEPS
    steps_per_s = TIMELINE_STEPS / max(elapsed_s, 1e-9)
    for span in spans:
        start, end = max(span.start_s * steps_per_s, 0), span.end_s * steps_per_s
        for step in range(int(start), min(int(end) + 1, TIMELINE_STEPS)):
            timeline[step] += (min(end, step + 1) - max(start, step)) / slots
    times = [span.end_s - span.start_s for span in spans]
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
    )
