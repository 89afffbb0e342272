"""Merges clusters along the best pairs first, but only if they match as wholes, so that chains do not form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from samegrain.jit import kernel, step
from samegrain.matching.blocking.search import unpack
from samegrain.matching.clustering.forest import join, may_join, plant, root
from samegrain.matching.compare.comparison import add_up, compare
from samegrain.matching.compare.records import Records
from samegrain.matching.compare.similarity import new_scratch
from samegrain.matching.model.model import CUT, Scorer
from samegrain.matching.work import Arrays

DELEGATES = 9
"""The members that speak for a cluster."""
POOLING_BITS = 3.0
PASSES = 3


def merge_task(inputs: Arrays, params: Mapping[str, Any]) -> Arrays:
    """Takes the edges of whole components, best first. Gives those that merged two clusters, and their score."""
    span = slice(params["start"], params["stop"])
    rows, ends = np.unique(np.stack([inputs["left"][span], inputs["right"][span]]), return_inverse=True)
    never = np.searchsorted(rows, inputs["never"][np.isin(inputs["never"], rows).all(axis=1)])
    limits = [np.inf if params["duplicates"] in ("both", side) else 1.0 for side in ("left", "right")]
    forest = plant(np.ones(len(rows)), int(np.searchsorted(rows, params["split"])), limits, never[:0], never)
    delegates = np.repeat(rows.astype(np.int64)[:, None], DELEGATES, axis=1)
    scorer, merged = unpack(Scorer, inputs), np.full(span.stop - span.start, np.nan, np.float32)
    clusters = forest, delegates, np.full(len(rows), -1)
    scoring = unpack(Records, inputs), scorer, new_scratch(len(scorer.kinds)), np.zeros((2, len(scorer.weights) + 1))
    _merge(ends.reshape(2, -1), inputs["score"][span], *clusters, *scoring, merged)
    at = np.flatnonzero(~np.isnan(merged))
    return {"edges": at + span.start, "score": merged[at]}


@kernel
def _merge(
    ends: Any,
    scores: Any,
    forest: Any,
    delegates: Any,
    refused: Any,
    records: Any,
    scorer: Any,
    scratch: Any,
    sums: Any,
    merged: Any,
) -> None:
    """An infinite score must merge. `refused` spares scoring two clusters again until one of them has grown."""
    for _ in range(PASSES):
        for edge in range(len(scores)):
            a, b = root(forest, ends[0, edge]), root(forest, ends[1, edge])
            if a == b:
                continue
            size_a, size_b = (
                np.int64(forest.sizes[a, 0] + forest.sizes[a, 1]),
                np.int64(forest.sizes[b, 0] + forest.sizes[b, 1]),
            )
            if (size_a, b) < (size_b, a):
                a, b, size_a, size_b = b, a, size_b, size_a
            score, size = scores[edge], size_a + size_b
            if score != np.inf:
                if refused[b] == size << 32 | a or not may_join(forest, a, b):
                    continue
                if size > 2:
                    score = _pooled_score(delegates[a, :size_a], delegates[b, :size_b], records, scorer, scratch, sums)
                if score < scorer.scalars[CUT]:
                    refused[b] = size << 32 | a
                    continue
            merged[edge] = score
            join(forest, a, b)
            seats: Any = min(size, DELEGATES)
            for seat in range((2 * seats * size_b + size) // (2 * size)):  # in proportion to size
                delegates[a, seats - 1 - seat] = delegates[b, seat]
            for seat in range(seats):
                delegates[min(a, b), seat] = delegates[a, seat]


@step
def _pooled_score(a: Any, b: Any, records: Any, scorer: Any, scratch: Any, sums: Any) -> Any:
    """Each term is averaged over the pairs of delegates that have it, so one member's date and another's town add up.

    The mean leans towards the best pair: one right spelling counts for more than a wrong one.
    """
    count = sums.shape[1]
    for at in range(count):
        sums[0, at] = sums[1, at] = 0
    worst = np.inf
    for i in a:
        for j in b:
            worst = min(worst, compare(records, i, records, j, scorer, scratch))
            for at in range(count):
                if at == count - 1 or scratch.levels[at]:
                    sums[0, at] += np.exp2(min(max(scratch.terms[at] / POOLING_BITS, -300), 300))
                    sums[1, at] += 1
    for at in range(count):
        sums[0, at] = POOLING_BITS * np.log2(sums[0, at] / sums[1, at]) if sums[1, at] else 0
    return np.float32(max(add_up(sums[0], scorer), worst))
