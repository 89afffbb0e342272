"""When two tables are linked, pairs that want the same record compete for it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.compare.comparison import compare_pairs
from samegrain.matching.compare.frequencies import spread
from samegrain.matching.model.model import PARTIAL
from samegrain.matching.options import DUPLICATES
from samegrain.matching.work import Runner

ROUNDS = 12
TWIN_BITS = 4.5
_PROBES = 1000
LEAST_TWINS = {"fields": 0.02, "text": 0.1}


def against_rivals(pairs: Pairs, duplicates: str) -> NDArray[np.float64]:
    """Each pair's log-odds among its rivals, by belief propagation. A rival that is wanted elsewhere gives way.

    A right record has one partner unless the left table has duplicates, and the other way round.
    """
    odds = np.exp2(np.clip(pairs.score.astype(np.float64), -45, 45))
    ends = [rows for rows, other in ((pairs.left, "right"), (pairs.right, "left")) if duplicates not in (other, "both")]
    pressure = [np.ones(len(odds)), np.ones(len(odds))]
    for _ in range(ROUNDS if len(ends) == 2 else 1):
        for side, rows in enumerate(ends):
            bids = odds / pressure[1 - side]
            pressure[side] = 1 + np.maximum(np.bincount(rows, bids)[rows] - bids, 0)
    return np.asarray(np.log2(odds / pressure[0] / pressure[1]))


def ranks(rows: NDArray[Any], scores: NDArray[Any]) -> NDArray[np.int64]:
    """Each pair's place among the pairs of its row, from 0 for the best."""
    order = np.lexsort((-scores, rows))
    places = np.empty(len(rows), np.int64)
    places[order] = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    return places


def infer_duplicates(index: Index, runner: Runner) -> str:
    """A table has duplicates if enough records of the other match two of its own that match each other."""
    model = index.model
    rows = np.concatenate([spread(index.split, _PROBES), index.split + spread(index.size - index.split, _PROBES)])
    matches, _ = index.candidates(runner, "count partners", rows, model.cut_bits)
    matches = matches.take(np.lexsort((-matches.score, matches.left)))
    place = ranks(matches.left, matches.score)
    second = np.flatnonzero(place == 1)
    twins = compare_pairs(model.scorer, index.records, matches.right[second - 1], index.records, matches.right[second])
    alike = twins.scores >= TWIN_BITS
    if model.method == "text":  # variants of one product are alike too, but each has something of its own
        alike &= (twins.levels[:, len(model.fields) :] < PARTIAL).all(axis=1)
    doubled = np.bincount(matches.left[second[alike]] < index.split, minlength=2)
    matched = np.bincount(matches.left[place == 0] < index.split, minlength=2)
    left, right = doubled > LEAST_TWINS[model.method] * matched
    return DUPLICATES[int(left) + 2 * int(right)]
