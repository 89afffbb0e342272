"""The clusters that a report shows, and the spread of their sizes."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.columns.names import locate
from samegrain.matching.normalise import fold_text
from samegrain.report.conflicts import Conflicts
from samegrain.tables.text import as_text

CLUSTERS_SHOWN = 8
RECORDS_SHOWN = 7
SIZE_STEPS = (1, 2, 3, 4, 5, 6, 11, 21, 101, 1001)
WORD = re.compile(r"(\w+)")

Column = list[list[int]]
"""For each input, the positions of the columns whose values are shown together."""
Piece = tuple[str, bool]
"""Some of a value's text, and whether it sets the record apart from the rest of its cluster."""


@dataclass(frozen=True)
class ShownRecord:
    source: str
    cells: list[list[Piece]]
    score: float | None


@dataclass(frozen=True)
class Cluster:
    id: int
    size: int
    records: list[ShownRecord]
    remark: str = ""


@dataclass(frozen=True)
class Gallery:
    """Picks clusters from the rows of a resolution."""

    inputs: Sequence[pa.Table]
    sources: Sequence[str]
    columns: Sequence[Column]
    names_first: bool
    """Whether the first column is the records' id, in which differences mean nothing."""
    cluster_ids: NDArray[np.int64]
    scores: NDArray[np.float64]
    """NaN for a row that has none."""

    def largest(self) -> list[Cluster]:
        sizes = np.bincount(self.cluster_ids)
        shared = np.flatnonzero(sizes > 1)
        return [self._cluster(id) for id in shared[np.argsort(-sizes[shared], kind="stable")[:CLUSTERS_SHOWN]]]

    def most_doubtful(self) -> list[Cluster]:
        """The clusters whose weakest member has the lowest score."""
        scored = np.flatnonzero(~np.isnan(self.scores))
        weakest = np.full(self.cluster_ids.max(initial=0) + 1, np.inf)
        np.minimum.at(weakest, self.cluster_ids[scored], self.scores[scored])
        return [self._cluster(id) for id in np.argsort(weakest, kind="stable")[:CLUSTERS_SHOWN] if weakest[id] < np.inf]

    def sizes(self) -> list[tuple[str, int]]:
        """How many clusters there are of each range of sizes, up to the largest."""
        sizes = np.bincount(self.cluster_ids)[1:]
        counts = np.bincount(np.searchsorted(SIZE_STEPS, sizes, "right") - 1)
        ends = [f"–{high - 1:,}" if high > low + 1 else "" for low, high in itertools.pairwise(SIZE_STEPS)]
        names = [f"{low:,}{end}" for low, end in zip(SIZE_STEPS, [*ends, "+"], strict=True)]
        return list(zip(names, counts.tolist(), strict=False))

    def with_conflicts(self, conflicts: Sequence[Conflicts]) -> list[Cluster]:
        """Those with a conflict in the fields that seldom have one come first."""
        chosen: dict[int, tuple[str, list[int]]] = {}
        for own in sorted(conflicts, key=lambda own: own.share):
            for rows in own.examples[: max(CLUSTERS_SHOWN // len(conflicts), 2)].tolist():
                chosen.setdefault(int(self.cluster_ids[rows[0]]), (own.field, rows))
        shown = list(chosen.items())[:CLUSTERS_SHOWN]
        return [self._cluster(id, f"with more than one {field}", rows) for id, (field, rows) in shown]

    def _cluster(self, id: int | np.integer, remark: str = "", wanted: Sequence[int] = ()) -> Cluster:
        members = np.flatnonzero(self.cluster_ids == id)
        # Of a large cluster, the wanted rows, its first, and those with the lowest scores.
        weakest = members[np.argsort(self.scores[members], kind="stable")[:RECORDS_SHOWN]].tolist()
        rows = sorted(list(dict.fromkeys([*wanted, int(members[0]), *weakest]))[:RECORDS_SHOWN])
        values = [self._values(row) for row in rows]
        columns = [
            marked(column, at > 0 or not self.names_first) for at, column in enumerate(zip(*values, strict=True))
        ]
        records = [
            ShownRecord(
                source=self.sources[locate(self.inputs, row)[0]] if self.sources else "",
                cells=[column[at] for column in columns],
                score=None if np.isnan(self.scores[row]) else float(self.scores[row]),
            )
            for at, row in enumerate(rows)
        ]
        return Cluster(int(id), len(members), records, remark)

    def _values(self, row: int) -> list[str]:
        side, row = locate(self.inputs, row)
        table = self.inputs[side]
        cells = ([as_text(table[at].slice(row, 1))[0].as_py() for at in column[side]] for column in self.columns)
        return [" ".join(filter(None, parts)) for parts in cells]


def marked(values: Sequence[str], compare: bool) -> list[list[Piece]]:
    """Marks each word that at most half of the cluster's values hold."""
    present = [value for value in values if value.strip()]
    holders = Counter(word for value in present for word in set(map(fold_text, WORD.findall(value))))
    return [
        [
            (piece, compare and at % 2 == 1 and 2 * holders[fold_text(piece)] <= len(present))
            for at, piece in enumerate(WORD.split(value))
            if piece
        ]
        for value in values
    ]
