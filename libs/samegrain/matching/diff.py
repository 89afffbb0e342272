"""The merges and splits between two results."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.evaluation import compare
from samegrain.matching.normalise import as_text
from samegrain.tables.results import take, with_free_names
from samegrain.tables.results.records import first_repeated, ids_of, labels_of, sources_of, with_sources

CHANGES = ("merge", "split", "regroup")


@dataclass(frozen=True)
class Counts:
    records: int
    """In both results. The other figures but the last two are about these alone."""
    merges: int
    """New clusters made of several whole old ones."""
    splits: int
    """Old clusters that fell into several new ones, which took nothing else."""
    regroups: int
    """Sets of clusters that exchanged records."""
    pairs_gained: int
    pairs_lost: int
    added: int
    """Records that only the new result has."""
    removed: int


@dataclass(frozen=True, repr=False)
class Diff:
    counts: Counts
    table: pa.Table
    """The records of the clusters that changed: `change_id`, `change` (merge, split or regroup), `old_cluster`,
    `new_cluster`, then the new result's other columns."""

    def __repr__(self) -> str:
        return self.describe()

    def describe(self) -> str:
        """The summary that the command prints."""
        own = self.counts
        text = (
            f"Merges: {own.merges:,}. Splits: {own.splits:,}. Regroups: {own.regroups:,}. "
            f"Among {own.records:,} records, {own.pairs_gained:,} pairs were gained and {own.pairs_lost:,} lost."
        )
        alone = f" Not compared: {own.added:,} records only in the new result, and {own.removed:,} only in the old."
        return text + (alone if own.added or own.removed else "")


def diff(old: pa.Table, new: pa.Table, *, id: str | None = None) -> Diff:
    """Records are paired by the column `id`, by default one of that name. With an empty one, they go by their order.

    Clusters are told apart by `entity_id` if both results are a dataset's, and else by `cluster_id`.
    """
    if id is None and has_column(old, "id") and has_column(new, "id"):
        id = "id"
    new_rows, old_rows = _paired(old, new, id or None)
    name = "entity_id" if _has_entity_ids(old) and _has_entity_ids(new) else "cluster_id"
    places = find_column(old, name, " in the old result"), find_column(new, name, " in the new result")
    before, after = labels_of(old[places[0]])[old_rows], labels_of(new[places[1]])[new_rows]
    groups = _overlapping(before, after)
    olds, news = (
        np.bincount(groups[np.unique(own, return_index=True)[1]], minlength=len(groups)) for own in (before, after)
    )
    kinds = np.select([(olds > 1) & (news > 1), news > 1, olds > 1], [2, 1, 0], -1)

    rows = np.flatnonzero(kinds[groups] >= 0)
    rows = rows[np.lexsort((before[rows], after[rows], groups[rows]))]
    records = take(new, pa.array(new_rows[rows]))
    added = {
        "change_id": np.unique(groups[rows], return_inverse=True)[1] + 1,
        "change": pa.array(CHANGES).take(kinds[groups[rows]]),
        "old_cluster": take(old.select([places[0]]), pa.array(old_rows[rows]))[0],
        "new_cluster": records[places[1]],
    }
    records = with_free_names(records.remove_column(places[1]), added)
    pairs = compare(after, before)
    merges, splits, regroups = np.bincount(kinds[kinds >= 0], minlength=3).tolist()
    counts = Counts(
        len(new_rows),
        merges,
        splits,
        regroups,
        pairs.wrong_pairs,
        pairs.missed_pairs,
        len(new) - len(new_rows),
        len(old) - len(old_rows),
    )
    return Diff(counts, pa.table([*added.values(), *records.columns], [*added, *records.column_names]))


def _paired(old: pa.Table, new: pa.Table, id: str | None) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows of the new result that the old has too, and where."""
    if id is None:
        if len(old) != len(new) or not _same_order(old, new):
            raise _unpaired("The results have different rows, so say which column names the records: --id.")
        return np.arange(len(new)), np.arange(len(old))
    names, sources = (
        [ids_of(old, id, " in the old result"), ids_of(new, id, " in the new result")],
        [*map(sources_of, (old, new))],
    )
    if any(first_repeated(own) is not None for own in names) and all(own is not None for own in sources):
        names = [*map(with_sources, names, sources)]
    for own, which in zip(names, ("old", "new"), strict=True):
        if own.null_count or first_repeated(own) is not None:
            raise _unpaired(f"The column {id!r} is empty or repeated in some rows of the {which} result.")
    found = pc.index_in(names[1], names[0])
    if len(new) and len(old) and found.null_count == len(new):
        raise _unpaired(f"The results have no record in common, going by the column {id!r}.")
    return np.flatnonzero(found.is_valid()), np.asarray(found.drop_null(), np.int64)


def _has_entity_ids(result: pa.Table) -> bool:
    """An `entity_id` that stands before `cluster_id` is the input's own."""
    if not has_column(result, "entity_id"):
        return False
    return not has_column(result, "cluster_id") or find_column(result, "cluster_id") < find_column(result, "entity_id")


def _same_order(old: pa.Table, new: pa.Table) -> bool:
    """Going by the most varied of the input's columns that both have."""
    names = takewhile(lambda name: name not in ("cluster_id", "match_score"), new.column_names)
    shared = [name for name in names if name != "entity_id" and has_column(old, name)]
    columns = [(as_text(old[find_column(old, name)]), as_text(new[name])) for name in shared]
    before, after = max(columns, key=lambda own: pc.count_distinct(own[1]).as_py(), default=(None, None))
    return bool(before == after)


def _overlapping(before: NDArray[np.int64], after: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each record, the first of those that old and new clusters connect it to."""
    groups = np.arange(len(before))
    while True:
        earlier = groups
        for labels in (before, after):
            least = np.full(labels.max(initial=0) + 1, len(groups))
            np.minimum.at(least, labels, groups)
            groups = least[labels]
        if (groups == earlier).all():
            return groups
        np.minimum.at(groups, earlier, groups.copy())  # each group's first record follows the others
        while (groups != groups[groups]).any():
            groups = groups[groups]


def _unpaired(message: str) -> InvalidInput:
    return InvalidInput(message, "RESULTS_MISMATCH")
