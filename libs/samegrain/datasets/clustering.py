"""Clusters what a write has touched, and leaves every other entity as it is, whatever the model now thinks of it."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import Ids, among
from samegrain.datasets.matcher import Matcher
from samegrain.datasets.pages import Rows
from samegrain.matching.auto.clusters import Clusters, recluster
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import Found
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.compare.records import CHUNK_ROWS, concatenate
from samegrain.matching.model.weights import probability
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
    return Clustered(rows, _afresh(matcher, rows, found.pairs), found)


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
    labels, scores = _afresh(matcher, rows, pairs)
    whole = np.where(among(entities[rows], opened), 0, entities[rows].clip(0))
    if whole.any():
        labels = _keeping_whole(labels, whole, *(_within(rows, given) for given in version.constraints()))
        scores = np.where(whole > 0, np.maximum(scores, version.scores[rows]), scores)
        scores[np.bincount(labels)[labels] == 1] = 0
    return Clustered(rows, Clusters(labels, scores), found)


def _afresh(matcher: Matcher, rows: Rows, pairs: Pairs) -> Clusters:
    """Among themselves. Labels are places in `rows`."""
    index, version = matcher.index, matcher.version
    if not index or not len(rows):
        return Clusters(rows, np.empty(0))
    must, never = (_within(rows, given) for given in version.constraints())
    if len(rows) < index.size:
        places = np.full(index.size, -1, np.int32)
        places[rows] = np.arange(len(rows))
        pairs = Pairs(places[pairs.left], places[pairs.right], pairs.score)
        pairs = pairs.take((pairs.left >= 0) & (pairs.right >= 0))
        chunks = [index.records.take(rows[start : start + CHUNK_ROWS]) for start in range(0, len(rows), CHUNK_ROWS)]
        index = Index(index.model, concatenate(chunks), index.postings, index.plan)
    clusters = recluster(index, pairs, must, never)
    return _joined_across(clusters, pairs.take(pairs.score >= index.model.cut_bits), version.sources[rows], never)


def _joined_across(clusters: Clusters, matches: Pairs, sources: NDArray[Any], never: NDArray[Any]) -> Clusters:
    """Best first, a match brings a cluster the records of a source that it lacks.

    Average linkage alone would refuse: sources have different columns, so a record that matches one source's by its
    email may have nothing but a name in common with another's.
    """
    labels, scores = clusters
    left, right = matches.left, matches.right
    matches = matches.take((labels[left] != labels[right]) & (sources[left] != sources[right]))
    if not len(matches.score):
        return clusters
    held: dict[int, set[int]] = defaultdict(set)
    concerned = np.isin(labels, labels[np.append(matches.left, matches.right)])
    for label, source in zip(labels[concerned].tolist(), sources[concerned].tolist(), strict=True):
        held[label].add(source)
    parents, taken = {label: label for label in held}, []

    def root(row: int) -> int:
        label = int(labels[row])
        while parents[label] != label:
            label = parents[label]
        return label

    for at in np.argsort(-matches.score, kind="stable").tolist():
        first, second = int(matches.left[at]), int(matches.right[at])
        ours, theirs = root(first), root(second)
        if not (sources[first] in held[theirs] and sources[second] in held[ours]):
            held[ours] |= held[theirs]
            parents[theirs] = ours
            taken.append(at)
    joins, together = matches.take(np.array(taken, np.int64)), np.column_stack([np.arange(len(labels)), labels])
    edges = joins.left, joins.right, probability(joins.score)
    labels = cluster("components", len(labels), *edges, cut=0, must=together, never=never)[0]
    best, inside = scores.copy(), labels[joins.left] == labels[joins.right]
    for ends in edges[:2]:
        np.maximum.at(best, ends[inside], edges[2][inside])
    return Clusters(labels, best)


def _keeping_whole(labels: NDArray[Any], whole: Ids, must: NDArray[Any], never: NDArray[Any]) -> NDArray[Any]:
    """`whole` has each row's entity, or 0 if the row is free to move.

    A cluster's free rows join the entities that have most of their rows in it, or else the one that is largest there.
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
    must = np.concatenate([must, np.column_stack([kept, kept[first[entity]]])])
    edges, must = edges.take(edges.left != edges.right), must[must[:, 0] != must[:, 1]]
    return cluster("components", len(labels), *edges, cut=0, must=must, never=never)[0]


def _within(rows: Rows, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(np.searchsorted(rows, pairs[np.isin(pairs, rows).all(axis=1)]))
