"""From scored pairs to clusters, for a whole index or a part of one."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.mapped import release
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.rules import CERTAIN_BITS, exclusive_labels
from samegrain.matching.blocking.keys import ROW_BITS, ROW_MASK
from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs, pair_numbers
from samegrain.matching.clustering import cluster
from samegrain.matching.model.weights import probability

REACH = 2.0
"""Two clusters of one thing are expected to have so many scored pairs for each record of the smaller one."""
SAMPLED_PAIRS = 8
_NO_PAIRS = np.empty((0, 2), np.int64)


class Clusters(NamedTuple):
    labels: NDArray[np.int64]
    """The lowest row of each row's cluster."""
    scores: NDArray[np.float64]
    """The probability of each row's best match in its cluster, or 0."""


def recluster(
    index: Index,
    pairs: Pairs,
    must: Any = None,
    never: Any = None,
    method: str = "cohesive",
    sources: Any = None,
    reach: float = REACH,
) -> Clusters:
    """`must` and `never` are pairs of rows, shaped (pairs, 2), that outrank the model.

    `sources` has a number for each row. By default those are its tables, if there are more than two.
    """
    sources = index.tables_of(np.arange(index.size)) if len(index.sizes) > 2 else sources
    constraints: dict[str, Any] = {"never": never, "exclusive": exclusive_labels(index, np.arange(index.size))}
    constraints |= {"n_left": index.split, "duplicates": index.model.duplicates} if index.split else {}

    def clustered(method: str, pairs: Pairs, **more: Any) -> Clusters:
        edges = pairs.left, pairs.right, probability(pairs.score)
        return Clusters(*cluster(method, index.size, *edges, cut=index.model.cut, **constraints | more))

    matches = pairs.take(pairs.score >= min(index.model.cut_bits, CERTAIN_BITS))
    certain = matches.score >= CERTAIN_BITS
    if method == "components" or (method != "cohesive" and not certain.any()):
        return clustered(method, matches, must=must)
    if method == "cohesive":
        # No merge crosses a connected component, and one in which every pair matches needs no further look.
        components = clustered("components", matches, never=None, exclusive=None, duplicates=None).labels
        sizes = np.bincount(components, minlength=index.size)
        whole = np.bincount(components[matches.left], minlength=index.size) == sizes * (sizes - 1) // 2
        whole[components[np.ravel(_NO_PAIRS if never is None else never)]] = False
        pairs = pairs.where(lambda own: (components[own.left] == components[own.right]) & ~whole[components[own.left]])
        labels = clustered(method, pairs, reach=reach).labels
        if len((across := _sample_across(index, pairs, labels)).left):
            merged = np.column_stack([np.arange(index.size), labels])[labels != np.arange(index.size)]
            labels = clustered(method, across, must=merged, reach=0.0).labels
        labels = np.where(whole[components], components, labels)
    else:
        labels = clustered(method, matches).labels
    # Pairs that must match and identifiers come last, so that they join whole clusters and do not dilute them.
    found = clustered("components", matches.take((labels[matches.left] == labels[matches.right]) | certain), must=must)
    return (
        found
        if sources is None or method != "cohesive"
        else _joined_across(index, found, matches, sources, constraints)
    )


def _joined_across(
    index: Index, clusters: Clusters, matches: Pairs, sources: NDArray[Any], apart: Mapping[str, Any]
) -> Clusters:
    """Best first, a match brings a cluster the records of a source that it lacks.

    Average linkage alone would refuse: sources have different columns, so a record that matches one source's by its
    email may have nothing but a name in common with another's. Where both clusters hold a third source,
    their records of it must match too, or one thin record would chain two namesakes.
    """
    labels, scores = clusters
    left, right = matches.left, matches.right
    matches = matches.take((labels[left] != labels[right]) & (sources[left] != sources[right]))
    if not len(matches.score):
        return clusters
    held: dict[int, dict[int, int]] = defaultdict(dict)  # for each cluster, a row of each of its sources
    for row in np.flatnonzero(np.isin(labels, labels[np.append(matches.left, matches.right)])).tolist():
        held[int(labels[row])].setdefault(int(sources[row]), row)
    parents, taken = {label: label for label in held}, []

    def root(row: int) -> int:
        label = int(labels[row])
        while parents[label] != label:
            label = parents[label]
        return label

    def unlike(ours: Mapping[int, int], theirs: Mapping[int, int], matched: set[int]) -> bool:
        if not (shared := ours.keys() & theirs.keys() - matched):
            return False
        left, right = np.array([(ours[source], theirs[source]) for source in shared]).T
        return bool(index.model.score(index.records, left, index.records, right).scores.min() < index.model.cut_bits)

    for at in np.argsort(-matches.score, kind="stable").tolist():
        first, second = int(matches.left[at]), int(matches.right[at])
        ours, theirs = root(first), root(second)
        lacking = not (sources[first] in held[theirs] and sources[second] in held[ours])
        if lacking and not unlike(held[ours], held[theirs], {sources[first], sources[second]}):
            held[ours] |= held[theirs]
            parents[theirs] = ours
            taken.append(at)
    joins, together = matches.take(np.array(taken, np.int64)), np.column_stack([np.arange(len(labels)), labels])
    edges = joins.left, joins.right, probability(joins.score)
    labels = cluster("components", len(labels), *edges, cut=0, must=together, **apart)[0]
    best, inside = scores.copy(), labels[joins.left] == labels[joins.right]
    for ends in edges[:2]:
        np.maximum.at(best, ends[inside], edges[2][inside])
    return Clusters(labels, best)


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
    release(*index.records)
    return distinct_pairs(join_pairs([pairs.take(np.isin(between, linked)), drawn]))
