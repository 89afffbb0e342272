"""Groups rows into clusters, given the pairs that match. Memory follows the rows and the pairs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.clustering.cohesive import merge_cohesive
from samegrain.matching.clustering.forest import join_in_order, plant

Array = NDArray[Any]


def cluster(
    method: str,
    n_rows: int,
    left: Array,
    right: Array,
    scores: Array,
    *,
    cut: float,
    n_left: int | None = None,
    duplicates: str | None = None,
    must: Array | None = None,
    never: Array | None = None,
    exclusive: Array | None = None,
    copies: Array | None = None,
    reach: float | None = None,
) -> tuple[Array, Array]:
    """A label for each row, and its best score within its cluster. The order of the pairs does not matter.

    `left`, `right` and `scores` list each pair that reached `cut` once. When linking, the first `n_left` rows are the
    left table's, and `duplicates` says which sides may put several rows in a cluster. `must` and `never` are pairs of
    rows, shaped (pairs, 2), that outrank the scores. So does `exclusive`, shaped (rows, rules): rows with different
    labels in a column, neither negative, share a cluster only if they `must`.
    `copies` is how many identical records each row stands for.

    Cohesive clustering is average linkage. Where only the matches are listed, the rest count as 0 and a mean of half
    the cut is enough. With `reach`, as `merge_cohesive` takes it, all scored pairs are listed and it takes the cut.
    """
    must, never = (np.array(() if pairs is None else pairs, np.int64).reshape(-1, 2) for pairs in (must, never))
    copies = np.ones(n_rows) if copies is None else copies
    limits = [np.inf if duplicates in (None, "both", side) else 1.0 for side in ("left", "right")]
    exclusive = np.array(np.empty((n_rows, 0)) if exclusive is None else exclusive, np.int32, order="C")
    forest = plant(copies, n_rows if n_left is None else n_left, limits, must, never, exclusive)
    if (contradicted := np.flatnonzero(forest.parents[never[:, 0]] == forest.parents[never[:, 1]])).size:
        raise InvalidInput(
            f"Never-match pair number {contradicted[0] + 1} names one record twice, or two that must-match pairs join.",
            "CONTRADICTORY_PAIRS",
        )

    low, high = np.minimum(left, right).astype(np.int32), np.maximum(left, right).astype(np.int32)
    if method != "components" or len(never) or exclusive.size or min(limits) == 1:
        order = np.argsort(low.astype(np.int64) * n_rows + high)
        if method == "components":  # where not every pair can be honoured, the best go first
            order = order[np.argsort(-scores[order], kind="stable")]
        low, high, scores = low[order], high[order], scores[order]
    if method == "cohesive":
        floor, reach = (cut / 2, np.inf) if reach is None else (cut, reach)
        merge_cohesive(forest, low, high, scores, copies, floor, n_left is not None, reach)
    else:
        join_in_order(forest, low, high, method == "keep-first")

    labels, best = forest.parents, np.zeros(n_rows)
    inside = labels[low] == labels[high]
    for rows in (low, high):
        np.maximum.at(best, rows[inside], scores[inside])
    best[must.ravel()] = 1.0
    return labels, best
