"""The records under review: their keys, their values lined up as they were compared, and a search of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import NotFound
from samegrain.matching.columns.names import locate
from samegrain.matching.compare.fields import Reading
from samegrain.matching.compare.records import read_field
from samegrain.matching.model.model import Design
from samegrain.matching.normalise import fold, fold_text, join

MOST_WORDS = 10
"""Of a search."""


class Line(NamedTuple):
    """Values that are shown together: a field of the model, or a column that is not compared."""

    header: str
    readings: Sequence[Reading | None]
    """For each table."""
    field: int | None = None


@dataclass(frozen=True, eq=False)
class Records:
    tables: Sequence[pa.Table]
    """Without their ids."""
    keys: pa.Array
    """For each row of the tables in turn: its id or, among several sources, SOURCE:ID."""
    _rows: dict[str, int] = field(default_factory=dict)

    @property
    def split(self) -> int:
        """When two tables are linked, the first row of the right one."""
        return len(self.tables[0]) if len(self.tables) == 2 else 0

    @cached_property
    def headers(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.column_names))

    def key(self, row: int | np.integer) -> str:
        self._rows[key := self.keys[int(row)].as_py()] = int(row)
        return str(key)

    def rows(self, keys: Sequence[str]) -> NDArray[np.int64]:
        """With -1 for a key that names no record."""
        if unseen := {*keys} - self._rows.keys():
            found = pc.indices_nonzero(pc.is_in(self.keys, pa.array([*unseen], self.keys.type)))
            self._rows.update(zip(self.keys.take(found).to_pylist(), found.to_pylist(), strict=True))
        return np.array([self._rows.get(key, -1) for key in keys], np.int64)

    def places(self, keys: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
        """`rows`, for very many keys."""
        return np.asarray(pc.index_in(keys.cast(self.keys.type), self.keys).fill_null(-1), np.int64)

    def row(self, key: str) -> int:
        if (row := int(self.rows([key])[0])) < 0:
            raise NotFound(f"There is no record {key[:200]!r}.", "UNKNOWN_RECORD")
        return row

    def lines(self, design: Design) -> list[Line]:
        """In the order of the columns, with those that are not compared last."""
        lines, place = [], {name: at for at, name in enumerate(self.headers)}
        for at, own in enumerate(design.fields):
            readings = [alignment.get(own.name) for alignment in design.alignments]
            spellings = dict.fromkeys(" + ".join(reading.columns) for reading in readings if reading)
            lines.append(Line(" / ".join(spellings), readings, at))
        lines.sort(key=lambda line: next((place.get(own.columns[0], 0) for own in line.readings if own), 0))
        read = [{name for own in side.values() for name in own.columns} for side in design.alignments]
        for name in self.headers:
            held = [
                name in table.column_names and name not in own for table, own in zip(self.tables, read, strict=True)
            ]
            if any(held):
                lines.append(Line(name, [Reading((name,)) if own else None for own in held]))
        return lines

    def values(self, row: int, lines: Sequence[Line]) -> list[str]:
        side, at = locate(self.tables, row)
        record = self.tables[side].slice(at, 1)
        return [read_field(record, line.readings[side])[0].as_py() or "" for line in lines]

    def search(self, text: str) -> NDArray[np.int64]:
        """The rows that hold every word, whatever its case and accents."""
        rows: NDArray[Any] = np.arange(len(self.keys))
        texts = self._texts
        for word in fold_text(text).split()[:MOST_WORDS]:
            holds = pc.match_substring(texts, word)
            rows, texts = rows[np.asarray(holds)], texts.filter(holds)
        return rows

    @cached_property
    def _texts(self) -> pa.Array:
        values = pa.concat_arrays([join([*map(fold, table.columns)]) for table in self.tables])
        return join([fold(self.keys), values]).fill_null("")
