"""Average linkage over the matching pairs, which one stray match between two groups cannot chain together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.clustering.forest import (
    END,
    Forest,
    Links,
    add_link,
    append_chain,
    empty_links,
    flatten,
    join,
    may_join,
    root,
)

Array = NDArray[Any]

LARGE = 256.0
"""A smaller cluster joins one of this size without asking whom it prefers, which takes a scan of all its links.
Otherwise one record that matches n others would cost n scans of n links."""

SCORE_STEPS = 2**24
"""Scores are summed as whole numbers of steps, so that the order of a sum cannot break a tie."""


def merge_cohesive(
    forest: Forest, low: Array, high: Array, scores: Array, copies: Array, floor: float, linking: bool, reach: float
) -> None:
    """Merge the two clusters with the best mean score between them, until no mean reaches `floor`.

    A pair that is not listed scores 0. But where only some pairs were compared, no more of those count than make
    `reach` pairs for each record of the smaller cluster.
    """
    n_rows = len(forest.parents)
    links, totals = empty_links(n_rows, len(low)), np.empty((2 * len(low), 2))
    degrees = np.bincount(low, minlength=n_rows) + np.bincount(high, minlength=n_rows)
    counts = copies[low] * copies[high]
    pair_totals = np.column_stack([np.round(scores.astype(np.float64) * SCORE_STEPS) * counts, counts])
    _link(forest, links, totals, np.cumsum(degrees) - degrees, low, high, pair_totals)
    _merge(forest, links, totals, floor * SCORE_STEPS - 0.5, linking, reach)


@kernel
def _link(
    forest: Forest, links: Links, totals: Array, free: Array, low: Array, high: Array, pair_totals: Array
) -> None:
    """Each row's links lie side by side from `free[row]`, so that a scan reads memory in order."""
    for pair in range(len(low)):
        for row, other in ((low[pair], high[pair]), (high[pair], low[pair])):
            add_link(links, free[row], forest.parents[row], np.int64(other))
            totals[free[row], 0], totals[free[row], 1] = pair_totals[pair, 0], pair_totals[pair, 1]
            free[row] += 1


@kernel
def _merge(forest: Forest, links: Links, totals: Array, floor: float, linking: bool, reach: float) -> None:
    """Follow nearest neighbours until two are each other's, and merge those.

    Merging never makes a cluster closer to a third than its parts were, so this needs no global queue.
    """
    n_rows = len(forest.parents)
    path, link_to = np.empty(n_rows, np.int64), np.full(n_rows, END, np.int32)
    on_path, finished = np.zeros(n_rows, np.bool_), np.zeros(n_rows, np.bool_)
    for large in (LARGE, np.inf):
        for start in range(n_rows):
            while forest.parents[start] == start and not finished[start] and _size(forest, start) < large:
                path[0], on_path[start], depth = start, True, 1
                while depth:
                    top = path[depth - 1]
                    _gather(forest, links, totals, top, finished, link_to)
                    nearest = _nearest(forest, links, totals, top, floor, linking, reach, link_to)
                    if nearest != END and not on_path[nearest] and _size(forest, nearest) < large:
                        path[depth], on_path[nearest] = nearest, True
                        depth += 1
                        continue
                    while on_path[top] or (nearest != END and on_path[nearest]):
                        depth -= 1
                        on_path[path[depth]] = False
                    if nearest == END:
                        finished[top] = True
                    else:
                        join(forest, top, nearest)
                        gone = max(top, nearest)
                        append_chain(links, min(top, nearest), links.first[gone], links.last[gone])
    flatten(forest)


@inline
def _size(forest: Forest, cluster: Any) -> Any:
    return forest.sizes[cluster, 0] + forest.sizes[cluster, 1]


@inline
def _gather(forest: Forest, links: Links, totals: Array, cluster: int, finished: Array, link_to: Array) -> None:
    """Leave the cluster one link for each unfinished neighbour, with the total and the number of their scores."""
    link, links.first[cluster] = links.first[cluster], END
    while link != END:
        following, neighbour = links.following[link], root(forest, np.int64(links.target[link]))
        if link_to[neighbour] != END:
            totals[link_to[neighbour], 0] += totals[link, 0]
            totals[link_to[neighbour], 1] += totals[link, 1]
        elif neighbour != cluster and not finished[neighbour]:
            link_to[neighbour] = link
            add_link(links, np.int64(link), cluster, neighbour)
        link = following


@inline
def _nearest(
    forest: Forest, links: Links, totals: Array, cluster: int, floor: float, linking: bool, reach: float, link_to: Array
) -> int:
    """The neighbour with the best mean, the lowest of those that tie. It also clears `link_to`."""
    sizes, nearest, best = forest.sizes, END, floor
    link = links.first[cluster]
    while link != END:
        neighbour = np.int64(links.target[link])
        link_to[neighbour] = END
        across = sizes[cluster, 0] * sizes[neighbour, 1] + sizes[cluster, 1] * sizes[neighbour, 0]
        within = sizes[cluster, 0] * sizes[neighbour, 0] + sizes[cluster, 1] * sizes[neighbour, 1]
        expected = reach * min(_size(forest, cluster), _size(forest, neighbour))
        mean = totals[link, 0] / max(totals[link, 1], min(across if linking and across else across + within, expected))
        if (mean > best or (mean == best and neighbour < nearest)) and may_join(forest, cluster, neighbour):
            nearest, best = int(neighbour), mean
        link = links.following[link]
    return nearest
