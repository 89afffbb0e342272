"""Gathers what a fit learns from: how a bounded sample of candidates, and of pairs drawn at random, compare."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.blocking.search import unpack
from samegrain.matching.compare.comparison import compare_pairs
from samegrain.matching.compare.records import Records
from samegrain.matching.model.model import DETAILS, LEVELS, NO_EVIDENCE, Scorer
from samegrain.matching.work import Arrays, Runner, Stage, Task

_FLAT_BITS = 32.0
_TASK_PAIRS = 10_000


class Evidence(NamedTuple):
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    levels: NDArray[np.uint8]
    """(pairs, fields and details)"""
    rarity: NDArray[np.float32]
    """(pairs, fields): the bits that an agreement gains or loses for being on a rare or a common value."""
    similarity: NDArray[np.float32]

    def take(self, which: Any) -> "Evidence":
        return Evidence(*(array[which] for array in self))

    def level_counts(self, weights: NDArray[Any]) -> NDArray[np.float64]:
        """(fields and details, levels): the weight of the pairs at each level."""
        return np.array([np.bincount(column, weights, len(LEVELS)) for column in self.levels.T], np.float64)


def gather(index: Index, runner: Runner, stage: str, left: NDArray[Any], right: NDArray[Any]) -> Evidence:
    model, fields = index.model, len(index.model.fields)
    # With one flat weight for every level, what is left of each term is its rarity.
    flat = tuple(replace(field, weights=(_FLAT_BITS,) * len(LEVELS), implied_by=()) for field in model.fields)
    probe = replace(
        model, fields=flat, slope=float(model.method == "text"), commonness=1.0, details=(NO_EVIDENCE,) * len(DETAILS)
    )
    left, right = left.astype(np.int32), right.astype(np.int32)
    inputs = {**replace(index, model=probe).inputs(), "pairs": {"left": left, "right": right}}
    tasks = [
        Task(tuple(inputs), {"start": start, "stop": start + _TASK_PAIRS}, count * index.pair_seconds, count)
        for start in range(0, max(len(left), 1), _TASK_PAIRS)
        for count in [min(_TASK_PAIRS, len(left) - start)]
    ]
    outputs = list(runner.run(Stage(stage, "auto.compare", inputs, tasks)))
    levels, terms = (np.concatenate([output[name] for output in outputs]) for name in ("levels", "terms"))
    return Evidence(
        left, right, np.asfortranarray(levels), terms[:, :fields] - np.float32(_FLAT_BITS), terms[:, -1].copy()
    )


def compare_task(inputs: Arrays, params: Mapping[str, Any]) -> Arrays:
    span, records = slice(params["start"], params["stop"]), unpack(Records, inputs)
    return compare_pairs(
        unpack(Scorer, inputs), records, inputs["left"][span], records, inputs["right"][span]
    )._asdict()


def random_pairs(index: Index, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Of different rows, and across the tables when linking. The same every time, whatever NumPy's generators do."""
    count = min(count, index.possible_pairs * 4)
    x, y = (np.arange(1, count + 1)[:, None] * np.array([0.7548776662466927, 0.5698402909980532]) % 1).T
    if index.split:
        return (x * index.split).astype(np.int64), index.split + (y * (index.size - index.split)).astype(np.int64)
    left = (x * index.size).astype(np.int64)
    return left, (left + 1 + (y * (index.size - 1)).astype(np.int64)) % max(index.size, 1)
