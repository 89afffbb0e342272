"""`samegrain simulate`."""

import itertools
import math
import re
from typing import Annotated

from typer import Option

from samegrain.balancing.balancers import BALANCERS, DEFAULT_BALANCER
from samegrain.errors import InvalidInput
from samegrain.report.summary import aligned, duration, printable, worker_lines

MAX_BLOCKS, MAX_ROWS, MAX_WORKERS, MAX_WEIGHT = 1_000_000, 1_000_000_000, 2000, 10_000
_ITEM = re.compile(r"([0-9]{1,10}(?:\.[0-9]{1,9})?)(?:x([0-9]{1,7}))?")


def simulate(
    blocks: Annotated[str, Option(metavar="SIZES", help="Rows in each block; 500x20 is twenty blocks of 500.")],
    speeds: Annotated[str, Option(metavar="SPEEDS", help="Of each one-core worker, in proportion: 4,3,2.")] = "1,1,1",
    workers: Annotated[
        int | None, Option(metavar="N", min=1, max=MAX_WORKERS, help="Repeat the speeds for this many workers.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="WEIGHTS", help="What the workers declare.  [default: their speeds, rounded up]")
    ] = None,
    balancer: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this one; given once, each worker is shown too.")
    ] = None,
    whole_blocks: Annotated[
        bool | None, Option("--whole-blocks/--tiles", help="What the classic balancers share out.  [default: both]")
    ] = None,
    pair_ns: Annotated[float, Option(min=0.001, max=1e9, help="A pair's time at the mean speed.")] = 20,
    ideal_s: Annotated[
        float | None, Option(min=0.001, max=1e6, help="Instead, scale a pair's time to make this the ideal.")
    ] = None,
    dispatch_ms: Annotated[float, Option(min=0, max=1e4, help="The coordinator's time to hand out a task.")] = 0.5,
    round_trip_ms: Annotated[float, Option(min=0, max=1e4, help="A worker's whole wait between tasks.")] = 1,
) -> None:
    """Run the real scheduler and balancers on made-up blocks and workers, and compare each with the ideal time:
    total work over total speed.
    """
    from samegrain.balancing import simulator

    sizes = [int(size) for size in _numbers("--blocks", blocks, MAX_BLOCKS, MAX_ROWS)]
    given = _numbers("--speeds", speeds, MAX_WORKERS, MAX_WEIGHT)
    declared = _numbers("--weights", weights, MAX_WORKERS, MAX_WEIGHT) if weights else given
    if len(declared) != len(given):
        raise InvalidInput("Give as many --weights as --speeds.")
    if sum(sizes) > MAX_ROWS:
        raise InvalidInput(f"The blocks may hold {MAX_ROWS:,} rows at most.")
    count, pairs = workers or len(given), sum(size * (size - 1) // 2 for size in sizes)
    runs = {
        (name, whole): simulator.simulate(
            sizes,
            list(itertools.islice(itertools.cycle(given), count)),
            name,
            pair_cost_s=ideal_s * count / max(pairs, 1) if ideal_s else pair_ns / 1e9,
            dispatch_s=dispatch_ms / 1000,
            round_trip_s=round_trip_ms / 1000,
            whole_blocks=whole,
            weights=list(itertools.islice(itertools.cycle(map(math.ceil, declared)), count)),
        )
        for name in balancer or BALANCERS
        for whole in _forms(name, whole_blocks)
    }
    rows = [["balancer", "on", "tasks", "time", "over the ideal"]]
    for (name, whole), run in runs.items():
        over = f"{run.elapsed_s / run.ideal_s - 1:.1%}"
        rows.append([name, "whole blocks" if whole else "tiles", f"{run.tasks:,}", duration(run.elapsed_s), over])
    print(f"{pairs:,} pairs on {count:,} workers: the ideal is {duration(run.ideal_s)}.")
    print(*aligned(rows, to_the_right=[2, 3, 4]), sep="\n")
    if balancer and len(balancer) == 1:
        for run in runs.values():
            print("", *worker_lines(run.workers), sep="\n")


def _forms(balancer: str, whole_blocks: bool | None) -> list[bool]:
    if balancer == DEFAULT_BALANCER:
        return [False]
    return [True, False] if whole_blocks is None else [whole_blocks]


def _numbers(option: str, text: str, most: int, largest: int) -> list[float]:
    numbers: list[float] = []
    for item in re.split(r"[\s,:]+", text.strip("[] \n")):
        if not (found := _ITEM.fullmatch(item)) or not 0 < float(found[1]) <= largest or not int(found[2] or 1):
            raise InvalidInput(
                f"{option} takes numbers above 0 and up to {largest:,}, as in 4,3,2 or 500x20, "
                f"not '{printable(item[:40])}'."
            )
        numbers += [float(found[1])] * int(found[2] or 1)
        if len(numbers) > most:
            raise InvalidInput(f"{option} takes at most {most:,} numbers.")
    return numbers
