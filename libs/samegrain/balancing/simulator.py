"""Runs the real scheduler and balancers against a simulated clock."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from samegrain.balancing.balancers import BALANCERS, check_balancer
from samegrain.balancing.scheduler import TICK_S, Batch, Scheduler
from samegrain.balancing.tiles import tile
from samegrain.balancing.usage import Span, WorkerUsage, summarise
from samegrain.balancing.workload import Attempt, Worker
from samegrain.errors import InvalidInput

MAX_TICKS = 2000


@dataclass(frozen=True)
class Outcome:
    elapsed_s: float
    ideal_s: float
    """Total work over total speed."""
    tasks: int
    workers: list[WorkerUsage]


def simulate(
    block_sizes: Sequence[int],
    speeds: Sequence[float],
    balancer: str,
    *,
    pair_cost_s: float,
    dispatch_s: float,
    round_trip_s: float = 0,
    whole_blocks: bool = False,
    weights: Sequence[int] | None = None,
) -> Outcome:
    """Deduplicate blocks on one-slot workers, where a pair takes `pair_cost_s` on a worker of the mean speed.

    The coordinator hands out one task at a time, taking `dispatch_s` for each while that task's worker waits.
    With the network and the worker's own share, that wait is at least `round_trip_s`.
    Balancers are told the weights, by default all 1, and never the speeds.
    """
    check_balancer(balancer, whole_blocks)
    stops = np.cumsum(block_sizes, dtype=np.int64)
    packs = tile(np.column_stack([stops - block_sizes, stops]), None, pair_cost_s, len(speeds), whole_blocks).packs
    if not packs:
        raise InvalidInput("No block has two rows, so there is nothing to compare.")
    costs = [pack.cost for pack in packs]
    ideal_s = sum(costs) / len(speeds)
    scheduler, mean_speed, speed_of = Scheduler(), sum(speeds) / len(speeds), {}
    for number, (speed, weight) in enumerate(zip(speeds, weights or [1] * len(speeds), strict=True), 1):
        worker = Worker(f"worker-{number:0{len(str(len(speeds)))}}", weight=weight)
        speed_of[worker] = speed / mean_speed
        scheduler.join(worker)
    scheduler.add(Batch("job", BALANCERS[balancer](costs)))

    ends: list[tuple[float, int, Attempt]] = []
    spans: list[Span] = []
    now_s = coordinator_free_s = tick_at_s = 0.0
    while len(spans) < len(packs):
        if ends and ends[0][0] <= tick_at_s:
            now_s, _, ended = heapq.heappop(ends)
            if scheduler.finish(ended, now_s):
                spans.append(Span(ended.worker.name, 1, ended.started_s, now_s, packs[ended.task].pairs))
            started = scheduler.dispatch(now_s)
        else:
            now_s = tick_at_s
            tick_at_s += max(TICK_S, max(now_s, ideal_s) / MAX_TICKS)
            started, _ = scheduler.tick(now_s)
        for attempt in started:
            coordinator_free_s = max(coordinator_free_s, now_s) + dispatch_s
            start_s = coordinator_free_s + max(round_trip_s - dispatch_s, 0)
            end_s = start_s + costs[attempt.task] / speed_of[attempt.worker]
            heapq.heappush(ends, (end_s, attempt.id, attempt))
    return Outcome(now_s, ideal_s, len(packs), summarise(spans, now_s))
