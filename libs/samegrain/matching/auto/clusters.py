"""From scored pairs to clusters, for a whole index or the part that a load touched."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.blocking.keys import ROW_BITS, ROW_MASK
from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs, pair_numbers
from samegrain.matching.clustering import cluster
from samegrain.matching.model.weights import probability
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.work import Runner

REACH = 2.0
"""Two clusters of one thing are expected to have so many scored pairs for each record of the smaller one."""
SAMPLED_PAIRS = 8
_NO_PAIRS = np.empty((0, 2), np.int64)


class Clusters(NamedTuple):
    labels: NDArray[np.int64]
    """The lowest row of each row's cluster."""
    scores: NDArray[np.float64]
    """The probability of each row's best match in its cluster, or 0."""


def recluster(index: Index, pairs: Pairs, must: Any = None, never: Any = None, method: str = "cohesive") -> Clusters:
    """`must` and `never` are pairs of rows, shaped (pairs, 2), that outrank the model."""
    sides = {"n_left": index.split, "duplicates": index.model.duplicates} if index.split else {}

    def clustered(method: str, pairs: Pairs, **more: Any) -> Clusters:
        edges, settings = (pairs.left, pairs.right, probability(pairs.score)), {"never": never, **sides, **more}
        return Clusters(*cluster(method, index.size, *edges, cut=index.model.cut, **settings))

    matches = pairs.take(pairs.score >= index.model.cut_bits)
    if method != "cohesive":
        return clustered(method, matches, must=must)
    matched = np.zeros(index.size, bool)
    matched[matches.left] = matched[matches.right] = True
    pairs = pairs.take(matched[pairs.left] & matched[pairs.right])
    labels, scores = clustered(method, pairs, reach=REACH)
    if len((across := _sample_across(index, pairs, labels)).left):
        merged = np.column_stack([np.arange(index.size), labels])[labels != np.arange(index.size)]
        labels = clustered(method, across, must=merged, reach=1e-9).labels
    elif must is None or not len(must):
        return Clusters(labels, scores)
    # Pairs that must match come last, so that they join whole clusters and do not dilute them.
    return clustered("components", matches.take(labels[matches.left] == labels[matches.right]), must=must)


def _sample_across(index: Index, pairs: Pairs, labels: NDArray[np.int64]) -> Pairs:
    """Between two large clusters that a match links: the pairs that were scored, and some more, drawn at random.

    A record of a large cluster has all its candidates in its own part of it, so few pairs join the parts.
    """
    sizes, ends = np.bincount(labels), (labels[pairs.left], labels[pairs.right])
    large = np.flatnonzero((ends[0] != ends[1]) & (sizes[ends[0]] * sizes[ends[1]] > 2 * SAMPLED_PAIRS))
    pairs, between = pairs.take(large), pair_numbers(ends[0][large], ends[1][large])
    linked = np.unique(between[pairs.score >= index.model.cut_bits])
    if not len(linked):
        return join_pairs([])
    members, starts, rng = np.argsort(labels, kind="stable"), np.cumsum(sizes) - sizes, np.random.default_rng(0)
    left, right = (
        members[starts[own, None] + (rng.random(SAMPLED_PAIRS) * sizes[own, None]).astype(int)].ravel().astype(np.int32)
        for own in (linked >> ROW_BITS, linked & ROW_MASK)
    )
    drawn = Pairs(left, right, index.model.score(index.records, left, index.records, right).scores)
    return distinct_pairs(join_pairs([pairs.take(np.isin(between, linked)), drawn]))


def recluster_rows(
    index: Index, rows: Any, runner: Runner | None = None, must: Any = None, never: Any = None
) -> tuple[Clusters, Pairs]:
    """Cluster `rows` afresh, among themselves: their labels and scores, in their order, and their pairs.

    Labels, pairs and constraints name rows of the index. The cost follows `rows`, not the index.
    """
    runner, rows = runner or SerialRunner(), np.asarray(rows, np.int64)
    ordered = np.unique(rows)

    def local(pairs: Any) -> NDArray[np.int64]:
        pairs = np.array(_NO_PAIRS if pairs is None else pairs, np.int64).reshape(-1, 2)
        return np.asarray(np.searchsorted(ordered, pairs[np.isin(pairs, ordered).all(axis=1)]))

    pairs = scored_pairs(index, runner, ordered, "compare again").pairs
    pairs = pairs.take(np.isin(pairs.left, ordered) & np.isin(pairs.right, ordered))
    part = Index(index.model, index.records.take(ordered), index.postings, index.plan)
    ends = (np.searchsorted(ordered, end).astype(np.int32) for end in pairs[:2])
    labels, scores = recluster(part, Pairs(next(ends), next(ends), pairs.score), local(must), local(never))
    places = np.searchsorted(ordered, rows)
    return Clusters(ordered[labels[places]], scores[places]), pairs
