"""When two tables are linked, pairs that want the same record compete for it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.search import Pairs

ROUNDS = 12
TWIN_CLOSENESS = 0.8
LEAST_TWINS = {"fields": 0.01, "text": 0.1}


def against_rivals(pairs: Pairs, duplicates: str) -> NDArray[np.float64]:
    """Each pair's log-odds once its rivals are heard, by belief propagation. A rival that is wanted elsewhere gives way.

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


def infer_duplicates(index: Index, matches: Pairs) -> str:
    """A table has duplicates if enough records of the other match two of its own that match each other."""
    place = ranks(matches.left, matches.score)
    best, second = matches.take(place == 0), matches.take(place == 1)
    first = best.take(np.isin(best.left, second.left))
    first, second = first.take(np.argsort(first.left)), second.take(np.argsort(second.left))
    bar = index.model.cut_bits
    if index.model.method == "text":  # its cut holds for a best candidate, and near relatives pass it too
        bar = max(bar, index.model.prior + TWIN_CLOSENESS * index.model.slope)
    twins = first.left[index.score(first.right, second.right) >= bar]
    least = LEAST_TWINS[index.model.method]
    right = (twins < index.split).sum() > least * (best.left < index.split).sum()
    left = (twins >= index.split).sum() > least * (best.left >= index.split).sum()
    return ("none", "left", "right", "both")[int(left) + 2 * int(right)]
