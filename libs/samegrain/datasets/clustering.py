"""Clusters what a write has touched, and leaves every other entity as it is, whatever the model now thinks of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import Ids, among
from samegrain.datasets.matcher import Matcher
from samegrain.datasets.pages import Rows
from samegrain.matching.auto.clusters import Clusters, recluster
from samegrain.matching.auto.pairs import Found
from samegrain.matching.auto.rules import CERTAIN_BITS, exclusive_labels
from samegrain.matching.blocking.search import Pairs, join_pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.work import Runner


class Clustered(NamedTuple):
    rows: Rows
    """In order. They are all the rows of their entities."""
    clusters: Clusters
    found: Found
    """What the rows that were compared first were found to be like."""


def cluster_all(matcher: Matcher, runner: Runner) -> Clustered:
    rows = matcher.version.rows()
    found = matcher.pairs(runner, rows)
    return Clustered(rows, _afresh(matcher, rows, _among(matcher, rows, found.pairs)), found)


def cluster_near(matcher: Matcher, fresh: Rows, opened: Ids, runner: Runner) -> Clustered:
    """`fresh` rows are new to the model. The `opened` entities have lost a row or are under a decision, and may split.

    Any other entity stays whole. If a fresh row matches it, it may gain rows, and merge with another through them.
    """
    version, found = matcher.version, matcher.pairs(runner, fresh)
    entities = version.entities
    matches = found.pairs.take(found.pairs.score >= matcher.model.cut_bits)
    near = np.concatenate([opened, entities[fresh], entities[matches.left], entities[matches.right]])
    rows = np.flatnonzero(among(entities, near[near != 0]))
    pairs = found.pairs if len(rows) == len(fresh) else matcher.pairs(runner, rows, "compare again").pairs
    pairs = _among(matcher, rows, pairs)
    labels, scores = _afresh(matcher, rows, pairs)
    whole = np.where(among(entities[rows], opened), 0, entities[rows].clip(0))
    if whole.any():
        must, certain = _within(rows, version.constraints()[0]), pairs.take(pairs.score >= CERTAIN_BITS)
        labels = _keeping_whole(labels, whole, must, certain, _apart(matcher, rows))
        scores = np.where(whole > 0, np.maximum(scores, version.scores[rows]), scores)
        scores[np.bincount(labels)[labels] == 1] = 0
    return Clustered(rows, Clusters(labels, scores), found)


def _afresh(matcher: Matcher, rows: Rows, pairs: Pairs) -> Clusters:
    """Among themselves. The pairs and the labels are places in `rows`."""
    index, version = matcher.index, matcher.version
    if not index or not len(rows):
        return Clusters(rows, np.empty(0))
    must, never = (_within(rows, given) for given in version.constraints())
    return recluster(
        index.part(rows) if len(rows) < index.size else index, pairs, must, never, sources=version.sources[rows]
    )


def _among(matcher: Matcher, rows: Rows, pairs: Pairs) -> Pairs:
    """Those within `rows`, by their places there."""
    if len(rows) == len(matcher.version.entities):
        return pairs
    places = np.full(len(matcher.version.entities), -1, np.int32)
    places[rows] = np.arange(len(rows))
    pairs = Pairs(places[pairs.left], places[pairs.right], pairs.score)
    return pairs.take((pairs.left >= 0) & (pairs.right >= 0))


def _apart(matcher: Matcher, rows: Rows) -> dict[str, Any]:
    """What keeps these rows apart, as `cluster` takes it."""
    assert matcher.index
    return {
        "never": _within(rows, matcher.version.constraints()[1]),
        "exclusive": exclusive_labels(matcher.index, rows),
    }


def _keeping_whole(
    labels: NDArray[Any], whole: Ids, must: NDArray[Any], certain: Pairs, apart: Mapping[str, Any]
) -> NDArray[Any]:
    """`whole` has each row's entity, or 0 if the row is free to move.

    A cluster's free rows join the entities that have most of their rows in it, or else the one that is largest there.
    The `certain` pairs, which share an identifier, come before that.
    """
    kept, free = np.flatnonzero(whole), np.flatnonzero(whole == 0)
    anchors = np.full(len(labels), -1)
    anchors[labels[free]] = free
    _, first, entity, sizes = np.unique(whole[kept], return_index=True, return_inverse=True, return_counts=True)
    _, part, shares = np.unique(entity * len(labels) + labels[kept], return_index=True, return_counts=True)
    order = np.lexsort((-shares, labels[kept[part]]))
    part, shares = part[order], shares[order]
    clusters, mostly = labels[kept[part]], 2 * shares > sizes[entity[part]]
    largest = (np.diff(clusters, prepend=-1) != 0) & ~np.isin(clusters, clusters[mostly])
    joining = kept[part[(mostly | largest) & (anchors[clusters] >= 0)]]

    ends = np.concatenate([free, joining])
    priority = np.append(np.ones(len(free)), np.zeros(len(joining)))  # should a decision forbid some of it
    edges = Pairs(ends.astype(np.int32), anchors[labels[ends]].astype(np.int32), priority.astype(np.float32))
    edges = join_pairs([edges, certain])
    must = np.concatenate([must, np.column_stack([kept, kept[first[entity]]])])
    edges, must = edges.take(edges.left != edges.right), must[must[:, 0] != must[:, 1]]
    return cluster("components", len(labels), *edges, cut=0, must=must, **apart)[0]


def _within(rows: Rows, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(np.searchsorted(rows, pairs[np.isin(pairs, rows).all(axis=1)]))
