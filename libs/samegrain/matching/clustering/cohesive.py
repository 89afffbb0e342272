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
    flatten,
    join,
    may_join,
    root,
)

Array = NDArray[Any]


@kernel
def merge_cohesive(
    forest: Forest, links: Links, low: Array, high: Array, totals: Array, floor: float, linking: bool
) -> None:
    """Merge the two clusters with the best mean score between them, until no mean reaches `floor`.

    A pair that did not match scores 0. Merging never makes a cluster closer to a third than its parts were. So
    following nearest neighbours until two are each other's, and merging those, needs no global queue.
    """
    n_rows = len(forest.parents)
    for pair in range(len(low)):
        a, b = root(forest, low[pair]), root(forest, high[pair])
        add_link(links, 2 * pair, a, b)
        add_link(links, 2 * pair + 1, b, a)
    path, link_to = np.empty(n_rows, np.int64), np.empty(n_rows, np.int32)
    on_path, finished = np.zeros(n_rows, np.bool_), np.zeros(n_rows, np.bool_)
    link_to.fill(END)
    for start in range(n_rows):
        # A cluster's root is its lowest row, and all before `start` are finished, so this root outlives its merges.
        while forest.parents[start] == start and not finished[start]:
            path[0], on_path[start], depth = start, True, 1
            while depth:
                top = path[depth - 1]
                _gather(forest, links, totals, top, finished, link_to)
                nearest = _nearest(forest, links, totals, top, floor, linking, link_to)
                if nearest == END:
                    finished[top], on_path[top] = True, False
                    depth -= 1
                elif on_path[nearest]:
                    while on_path[nearest]:
                        depth -= 1
                        on_path[path[depth]] = False
                    join(forest, top, nearest)
                    gone = max(top, nearest)
                    append_chain(links, min(top, nearest), links.first[gone], links.last[gone])
                else:
                    path[depth], on_path[nearest] = nearest, True
                    depth += 1
    flatten(forest)


@inline
def _gather(forest: Forest, links: Links, totals: Array, cluster: int, finished: Array, link_to: Array) -> None:
    """Leave the cluster one link for each unfinished neighbour, with the total of all the scores between them."""
    link, links.first[cluster] = links.first[cluster], END
    while link != END:
        following, neighbour = links.following[link], root(forest, links.target[link])
        if link_to[neighbour] != END:
            totals[link_to[neighbour]] += totals[link]
        elif neighbour != cluster and not finished[neighbour]:
            link_to[neighbour] = link
            add_link(links, np.int64(link), cluster, neighbour)
        link = following


@inline
def _nearest(
    forest: Forest, links: Links, totals: Array, cluster: int, floor: float, linking: bool, link_to: Array
) -> int:
    """The neighbour with the best mean, the lowest of those that tie. It also clears `link_to`."""
    sizes, nearest, best = forest.sizes, END, floor
    link = links.first[cluster]
    while link != END:
        neighbour = np.int64(links.target[link])
        link_to[neighbour] = END
        across = sizes[cluster, 0] * sizes[neighbour, 1] + sizes[cluster, 1] * sizes[neighbour, 0]
        within = sizes[cluster, 0] * sizes[neighbour, 0] + sizes[cluster, 1] * sizes[neighbour, 1]
        mean = totals[link] / (across if linking and across else across + within)
        if (mean > best or (mean == best and neighbour < nearest)) and may_join(forest, cluster, neighbour):
            nearest, best = int(neighbour), mean
        link = links.following[link]
    return nearest
