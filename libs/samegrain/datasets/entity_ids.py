"""Which cluster keeps which entity ID when clusters change, and the redirects of merged IDs. IDs rise with time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Draw = Callable[[int], Ids]
"""Returns that many new IDs."""

MERGED, SPLIT, REMOVED, RESTORED = 1, 2, 3, 4
EVENT = np.dtype([("kind", "<i1"), ("entity", "<i8"), ("other", "<i8"), ("version", "<i8"), ("time_ms", "<i8")])
_NO_HEIR = np.iinfo(np.int64).max


def inherit(before: Ids, labels: NDArray[Any], shrunk: Ids, draw: Draw) -> tuple[Ids, Ids, NDArray[Any]]:
    """Each row's ID, the IDs that are new, and the events.

    `before` is each row's ID so far, or negative, and `labels` are the new clusters.
    The rows are all that are left of the entities in `before`, and of those in `shrunk`, which have lost some.
    An ID goes to the cluster with most of its rows, or on a tie with the first of them. A cluster that gets several
    keeps the oldest, and one that gets none is a new entity.
    """
    distinct, clusters = np.unique(labels, return_inverse=True)
    had = np.flatnonzero(before > 0)
    had = had[np.lexsort((clusters[had], before[had]))]
    starts = np.flatnonzero(np.diff(before[had], prepend=0) | np.diff(clusters[had], prepend=-1))
    first, size = had[starts], np.diff(starts, append=len(had))
    first = first[np.lexsort((first, -size, before[first]))]
    old, part = before[first], clusters[first]
    is_heir = np.diff(old, prepend=0) != 0

    ids = np.full(len(distinct), _NO_HEIR)
    np.minimum.at(ids, part[is_heir], old[is_heir])
    if len(fresh := np.flatnonzero(ids == _NO_HEIR)):
        ids[fresh] = draw(len(fresh))
    merged = is_heir & (ids[part] != old)
    events = [
        _events(SPLIT, old[~is_heir], ids[part[~is_heir]]),
        _events(MERGED, old[merged], ids[part[merged]]),
        _events(REMOVED, np.setdiff1d(shrunk, old), 0),
    ]
    return ids[clusters], ids[fresh], np.concatenate(events)


def events_between(before: Ids, after: Ids) -> NDArray[Any]:
    """The events of giving rows IDs that they have had, as a rollback does. 0 stands for no entity."""
    moved = np.flatnonzero((before > 0) & (after > 0) & (before != after))
    moves, sizes = np.unique(np.column_stack([before[moved], after[moved]]), axis=0, return_counts=True)
    old, new = moves[np.lexsort((-sizes, moves[:, 0]))].T
    ended = np.unique(before[(before > 0) & ~among(before, after)])
    merged = (np.diff(old, prepend=0) != 0) & among(old, ended)
    events = [
        _events(RESTORED, np.unique(after[(after > 0) & ~among(after, before)]), 0),
        _events(SPLIT, old[~merged], new[~merged]),
        _events(MERGED, old[merged], new[merged]),
        _events(REMOVED, np.setdiff1d(ended, old), 0),
    ]
    return np.concatenate(events)


def fates(feed: NDArray[Any], ids: Ids) -> NDArray[np.int64]:
    """For each ID, the place of the last event that merged, removed or restored it, or -1."""
    places = np.flatnonzero(feed["kind"] != SPLIT)[::-1]
    found = pc.fill_null(pc.index_in(ids, pa.array(feed["entity"][places])), -1).to_numpy()
    return np.asarray(np.append(places, -1)[found])


def ended_by(feed: NDArray[Any], ids: Ids, kind: int) -> NDArray[np.bool_]:
    return np.asarray(np.append(feed["kind"], 0)[fates(feed, ids)] == kind)


def follow(feed: NDArray[Any], ids: Ids) -> Ids:
    """The ID at the end of each one's redirects. Each redirect was made after the one that leads to it."""
    ids, passed, kinds = ids.copy(), np.full(len(ids), -1), np.append(feed["kind"], 0)
    while True:
        places = fates(feed, ids)
        if not (onward := (kinds[places] == MERGED) & (places > passed)).any():
            return ids
        ids[onward], passed[onward] = feed["other"][places[onward]], places[onward]


def among(values: Ids, wanted: Ids) -> NDArray[np.bool_]:
    """`np.isin`, without sorting `values`."""
    return np.asarray(pc.is_in(values, pa.array(wanted)))


def _events(kind: int, entities: Ids, others: Ids | int) -> NDArray[Any]:
    events = np.zeros(len(entities), EVENT)
    events["kind"], events["entity"], events["other"] = kind, entities, others
    return events
