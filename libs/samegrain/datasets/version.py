"""One version of a dataset, in memory. It never changes, so any number of readers share it without a lock."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import EVENT, Ids
from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.pages import Pages, Rows, named
from samegrain.errors import NotFound

DECISION = np.dtype([("first", "<i4"), ("second", "<i4"), ("same", "?")])
"""Rows, of which the first is the lower."""


@dataclass(frozen=True, eq=False)
class Version:
    """Rows are in order of arrival. A record that changes leaves its row empty and takes a new one."""

    manifest: Manifest
    pages: Pages = field(default_factory=Pages)
    sources: NDArray[np.int16] = field(default_factory=lambda: np.empty(0, np.int16))
    """Each row's place in `manifest.sources`."""
    entities: Ids = field(default_factory=lambda: np.empty(0, np.int64))
    """Each row's entity: 0 once the row is empty, and negative in a transaction until it has an ID."""
    scores: NDArray[np.float64] = field(default_factory=lambda: np.empty(0, np.float64))
    """Each row's best match within its entity."""
    decisions: NDArray[Any] = field(default_factory=lambda: np.empty(0, DECISION))
    feed: NDArray[Any] = field(default_factory=lambda: np.empty(0, EVENT))
    model: bytes = b""

    def rows(self, source: int | None = None) -> Rows:
        """Those that hold a record."""
        return np.flatnonzero(self.entities if source is None else (self.entities != 0) & (self.sources == source))

    def find(self, source: int, ids: pa.Array) -> Rows:
        """The row of each of a source's ids, or -1."""
        rows = np.full(len(ids), -1)
        if self.manifest.sources[source].records and len(ids):
            distinct = ids.dictionary_encode()
            places = pc.fill_null(pc.index_in(self.pages.ids(), distinct.dictionary), -1).to_numpy()
            found = np.flatnonzero((places >= 0) & (self.sources == source))
            rows[places[found]] = found
            rows = rows[distinct.indices.to_numpy()]
        return rows

    def require(self, source: str, ids: pa.Array) -> Rows:
        rows = self.find(self.manifest.source_number(source), ids)
        if len(missing := np.flatnonzero(rows < 0)):
            others = f", nor {len(missing) - 1:,} more of those given" if len(missing) > 1 else ""
            id = ids[missing[0]].as_py()[:200]
            raise NotFound(f"The source {source!r} has no record {id!r}{others}.", "UNKNOWN_RECORD")
        return rows

    def by_source(self, rows: Rows) -> Iterator[tuple[Source, Rows, pa.Table]]:
        """For each source: which places of `rows` are its, and their values under its own headers."""
        numbers = self.sources[rows]
        for number in np.flatnonzero(np.bincount(numbers)):
            source, places = self.manifest.sources[number], np.flatnonzero(numbers == number)
            yield source, places, named(self.pages.take(rows[places]), source.columns)

    def source_of(self, row: int) -> str:
        return self.manifest.sources[int(self.sources[row])].name
