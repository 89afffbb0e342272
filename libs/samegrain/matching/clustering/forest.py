"""Disjoint sets of rows that know which of them may not be joined, and the clusterings that need nothing more."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel

Array = NDArray[Any]
Index = Any
"""A row or a link. Kernels pass it as int64, so that each step is compiled once."""

END = -1


class Links(NamedTuple):
    """For each cluster, a chain of links to other rows. Two chains are joined in constant time."""

    first: Array
    last: Array
    following: Array
    target: Array


class Forest(NamedTuple):
    parents: Array
    """A cluster's root is its lowest row. Each kernel leaves every row pointing straight at its root."""
    sizes: Array
    """At each root, the cluster's records from the left table and from the right."""
    limits: Array
    """The most records that a cluster may take from each table."""
    never: Links
    labels: Array
    """At each root, labels that no other of the cluster's may differ from. A negative one is missing."""


def empty_links(n_rows: int, n_pairs: int) -> Links:
    return Links(*(np.full(size, END, np.int32) for size in (n_rows, n_rows, 2 * n_pairs, 2 * n_pairs)))


def plant(copies: Array, n_left: int, limits: Sequence[float], must: Array, never: Array, labels: Array) -> Forest:
    """Each row as a cluster of its own, but for the pairs that must match."""
    sizes = np.zeros((len(copies), 2))
    sizes[:n_left, 0], sizes[n_left:, 1] = copies[:n_left], copies[n_left:]
    forest = Forest(np.arange(len(copies)), sizes, np.array(limits), empty_links(len(copies), len(never)), labels)
    if len(must) or len(never):
        _constrain(forest, must, never)
    return forest


@kernel
def _constrain(forest: Forest, must: Array, never: Array) -> None:
    for pair in range(len(never)):
        add_link(forest.never, 2 * pair, never[pair, 0], never[pair, 1])
        add_link(forest.never, 2 * pair + 1, never[pair, 1], never[pair, 0])
    for pair in range(len(must)):
        a, b = root(forest, must[pair, 0]), root(forest, must[pair, 1])
        if a != b:
            join(forest, a, b)
    flatten(forest)


@kernel
def join_in_order(forest: Forest, low: Array, high: Array, keep_first: bool) -> None:
    """Join each pair that may be joined, which gives connected components.

    With `keep_first`, pairs come sorted by row, and one counts only if neither row has yet joined an earlier one.
    """
    dropped = np.zeros(len(forest.parents), np.bool_)
    for pair in range(len(low)):
        if not (dropped[low[pair]] or dropped[high[pair]]):
            a, b = root(forest, np.int64(low[pair])), root(forest, np.int64(high[pair]))
            if a == b or may_join(forest, a, b):
                dropped[high[pair]] = keep_first
                if a != b:
                    join(forest, a, b)
    flatten(forest)


@inline
def root(forest: Forest, row: Index) -> Index:
    parents = forest.parents
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@inline
def may_join(forest: Forest, a: Index, b: Index) -> bool:
    sizes, never = forest.sizes, forest.never
    for side in range(2):
        if sizes[a, side] and sizes[b, side] and sizes[a, side] + sizes[b, side] > forest.limits[side]:
            return False
    for rule in range(forest.labels.shape[1]):
        if (
            min(forest.labels[a, rule], forest.labels[b, rule]) >= 0
            and forest.labels[a, rule] != forest.labels[b, rule]
        ):
            return False
    # A forbidden pair is in both chains, so the shorter one settles it.
    from_a, from_b = never.first[a], never.first[b]
    while from_a != END and from_b != END:
        if root(forest, np.int64(never.target[from_a])) == b or root(forest, np.int64(never.target[from_b])) == a:
            return False
        from_a, from_b = never.following[from_a], never.following[from_b]
    return True


@inline
def join(forest: Forest, a: int, b: int) -> None:
    kept, gone = min(a, b), max(a, b)
    forest.parents[gone] = kept
    for side in range(2):
        forest.sizes[kept, side] += forest.sizes[gone, side]
    for rule in range(forest.labels.shape[1]):
        forest.labels[kept, rule] = max(forest.labels[kept, rule], forest.labels[gone, rule])
    append_chain(forest.never, kept, forest.never.first[gone], forest.never.last[gone])


@inline
def flatten(forest: Forest) -> None:
    for row in range(len(forest.parents)):
        forest.parents[row] = forest.parents[forest.parents[row]]


@inline
def add_link(links: Links, link: Index, owner: Index, target: Index) -> None:
    links.target[link], links.following[link] = target, END
    append_chain(links, owner, np.int32(link), np.int32(link))


@inline
def append_chain(links: Links, owner: int, first: Any, last: Any) -> None:
    if first != END:
        if links.first[owner] == END:
            links.first[owner] = first
        else:
            links.following[links.last[owner]] = first
        links.last[owner] = last
