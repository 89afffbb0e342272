"""One version of a dataset, in memory. It never changes, so any number of readers share it without a lock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import EVENT, Ids
from samegrain.datasets.history.log import CHANGE, WRITE, Log
from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.pages import Pages, Rows, named
from samegrain.errors import NotFound

_VERDICT = [("first", "<i4"), ("second", "<i4"), ("same", "?"), ("since", "<i8"), ("until", "<i8")]
DECISION = np.dtype([*_VERDICT, ("time_ms", "<i8"), ("author", "<i4")])
"""Rows, of which the first is the lower; the versions that made it and ended it; when it was made, and its place in
`Manifest.authors`. The time is 0 if neither is known."""
IN_FORCE = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Version:
    """Rows are in order of arrival. A record that changes takes a new row, and its old one is left empty.

    An empty row belongs to no entity. It keeps its values, for a rollback, unless the record is deleted.
    """

    manifest: Manifest
    pages: Pages = field(default_factory=Pages)
    sources: NDArray[np.int16] = field(default_factory=lambda: np.empty(0, np.int16))
    """Each row's place in `manifest.sources`."""
    entities: Ids = field(default_factory=lambda: np.empty(0, np.int64))
    """Each row's entity: 0 once the row is empty, and negative in a transaction until it has an ID."""
    scores: NDArray[np.float64] = field(default_factory=lambda: np.empty(0, np.float64))
    """Each row's best match within its entity."""
    verdicts: NDArray[Any] = field(default_factory=lambda: np.empty(0, DECISION))
    """The decisions, with those that have ended."""
    feed: NDArray[Any] = field(default_factory=lambda: np.empty(0, EVENT))
    model: bytes = b""
    links: bytes = b""
    """The link models that go with it."""
    changes: Log = field(default_factory=lambda: Log(CHANGE))
    writes: Log = field(default_factory=lambda: Log(WRITE))
    erased: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """Tombstones, in order."""

    @cached_property
    def decisions(self) -> NDArray[Any]:
        """Those in force."""
        return np.asarray(self.verdicts[self.verdicts["until"] == IN_FORCE])

    def constraints(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The pairs of rows that are decided the same, and those that are decided different."""
        pairs = np.column_stack([self.decisions["first"], self.decisions["second"]]).astype(np.int64)
        return pairs[self.decisions["same"]], pairs[~self.decisions["same"]]

    def rows(self, source: int | None = None) -> Rows:
        """Those that hold a record."""
        return np.flatnonzero(self.entities if source is None else (self.entities != 0) & (self.sources == source))

    def find(self, source: int, ids: pa.Array) -> Rows:
        """The row of each of a source's ids, or -1."""
        return self.live(self.latest(source, ids))

    def live(self, rows: Rows) -> Rows:
        """With -1 in place of each empty row."""
        rows = rows.copy()
        rows[np.flatnonzero(rows >= 0)[self.entities[rows[rows >= 0]] == 0]] = -1
        return rows

    def latest(self, source: int, ids: pa.Array) -> Rows:
        """The last row that has each id, even if it is empty, or -1."""
        distinct, rows = ids.dictionary_encode(), np.full(len(ids), -1)
        found, places = self.ever(source, distinct.dictionary)
        rows[places] = found
        return np.asarray(rows[distinct.indices.to_numpy()])

    def ever(self, source: int, ids: pa.Array) -> tuple[Rows, Rows]:
        """Every row that has one of the ids, in order, and the place of its id."""
        if not (len(ids) and (own := self.sources == source).any()):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        places = pc.fill_null(pc.index_in(self.pages.ids(), ids), -1).to_numpy()
        found = np.flatnonzero((places >= 0) & own)
        return found, places[found]

    def require(self, source: str, ids: pa.Array) -> Rows:
        rows = self.find(self.manifest.source_number(source), ids)
        if len(missing := np.flatnonzero(rows < 0)):
            others = f", nor {len(missing) - 1:,} more of those given" if len(missing) > 1 else ""
            id = ids[missing[0]].as_py()[:200]
            raise NotFound(f"The source {source!r} has no record {id!r}{others}.", "UNKNOWN_RECORD")
        return rows

    def patched(
        self, source: Source, ids: pa.Array, values: Sequence[pa.Array], left_out: Sequence[Any]
    ) -> list[pa.Array]:
        """A source's records, with the stored value wherever a column's entry of `left_out` is true."""
        known = self.manifest.source(source.name)
        if not (known and known.records) or all(mask is False for mask in left_out):
            return list(values)
        rows = self.find(self.manifest.source_number(source.name), ids)
        places = pa.array(np.cumsum(rows >= 0) - 1, mask=rows < 0)
        stored = named(self.pages.take(rows[rows >= 0]), source.columns)
        return [
            own if mask is False else pc.if_else(mask, old.take(places), own).combine_chunks()
            for own, old, mask in zip(values, stored.columns, left_out, strict=True)
        ]

    def by_source(self, rows: Rows) -> Iterator[tuple[Source, Rows, pa.Table]]:
        """For each source: which places of `rows` are its, and their values under its own headers."""
        numbers = self.sources[rows]
        for number in np.flatnonzero(np.bincount(numbers)):
            source, places = self.manifest.sources[number], np.flatnonzero(numbers == number)
            yield source, places, named(self.pages.take(rows[places]), source.columns)

    def source_of(self, row: int) -> str:
        return self.manifest.sources[int(self.sources[row])].name

    def key_of(self, row: int) -> str:
        return f"{self.source_of(row)}:{self.pages.id(row)}"


def renumbered(decisions: NDArray[Any], moved: Rows) -> NDArray[Any]:
    """With each row replaced by its entry in `moved`."""
    decisions = decisions.copy()
    decisions["first"], decisions["second"] = np.sort([moved[decisions["first"]], moved[decisions["second"]]], axis=0)
    return decisions
