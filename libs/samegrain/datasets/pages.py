"""Records by row number, in pages of a fixed size. A change makes new pages only where it falls.

A page has the column `id`, then "0", "1"... for the columns of each record's own source. A deleted row is all null.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput

PAGE_ROWS = 1024
TEXT = pa.large_string()
Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Pages:
    pages: tuple[pa.Table, ...] = ()

    def __len__(self) -> int:
        return (len(self.pages) - 1) * PAGE_ROWS + len(self.pages[-1]) if self.pages else 0

    @property
    def nbytes(self) -> int:
        return sum(page.nbytes for page in self.pages)

    def id(self, row: int) -> str:
        id: str = self.pages[row // PAGE_ROWS].column(0)[row % PAGE_ROWS].as_py()
        return id

    def ids(self) -> pa.ChunkedArray:
        return pa.chunked_array([chunk for page in self.pages for chunk in page.column(0).chunks], TEXT)

    def take(self, rows: Rows) -> pa.Table:
        """Page by page, since Arrow would first copy all the pages into one."""
        if len(rows) > 1 and (rows[1:] <= rows[:-1]).any():
            ordered, places = np.unique(rows, return_inverse=True)
            return self.take(ordered).take(places)
        return stacked(
            [
                self.pages[number] if len(offsets) == len(self.pages[number]) else self.pages[number].take(offsets)
                for number, offsets in _by_page(rows)
            ]
        )

    def added(self, records: pa.Table) -> "Pages":
        full = len(self) // PAGE_ROWS
        tail = stacked([*self.pages[full:], records])
        more = (tail.slice(start, PAGE_ROWS).combine_chunks() for start in range(0, len(tail), PAGE_ROWS))
        return Pages((*self.pages[:full], *more))

    def erased(self, rows: Rows) -> "Pages":
        pages = list(self.pages)
        for number, offsets in _by_page(np.sort(rows)):
            every = np.arange(len(pages[number]))
            pages[number] = pages[number].take(pa.array(every, mask=np.isin(every, offsets)))
        return Pages(tuple(pages))


def as_page(ids: pa.Array, values: Sequence[Any]) -> pa.Table:
    return pa.table([ids, *values], ["id", *map(str, range(len(values)))])


def named(records: pa.Table, columns: Sequence[str]) -> pa.Table:
    """The values of one source's records, under its own headers."""
    stored = records.columns[1 : 1 + len(columns)]
    return pa.table(stored + [pa.nulls(len(records), TEXT)] * (len(columns) - len(stored)), columns)


def stacked(tables: Sequence[pa.Table]) -> pa.Table:
    """With null for the columns that some of them lack."""
    return pa.concat_tables(tables, promote_options="default") if tables else as_page(pa.array([], TEXT), [])


def in_order(parts: Sequence[tuple[Rows, pa.Table]]) -> pa.Table:
    """One table from several, each with the places where its rows belong."""
    if len(parts) <= 1:
        return parts[0][1] if parts else pa.table({})
    return stacked([table for _, table in parts]).take(np.argsort(np.concatenate([places for places, _ in parts])))


def without_repeats(records: pa.Table) -> tuple[pa.Table, Rows]:
    """Each record once, and where each went. One may be given twice, but an id may not name two different ones."""
    ids = records["id"]
    first = pc.index_in(ids, ids.combine_chunks()).to_numpy()
    if not len(repeats := np.flatnonzero(first != np.arange(len(first)))):
        return records, first
    if len(clashes := repeats[~equal_rows(records.take(repeats), records.take(first[repeats]))]):
        raise InvalidInput(
            f"The id {ids[clashes[0]].as_py()[:200]!r} names two different records, numbers {first[clashes[0]] + 1:,} "
            f"and {clashes[0] + 1:,}. In a dataset each record of a source needs an id of its own.",
            "REPEATED_ID",
        )
    kept = np.delete(np.arange(len(first)), repeats)
    return records.take(kept), np.searchsorted(kept, first)


def equal_rows(a: pa.Table, b: pa.Table) -> NDArray[np.bool_]:
    same = np.ones(len(a), bool)
    for left, right in zip(a.columns, b.columns, strict=True) if len(a) else ():
        same &= pc.equal(pc.fill_null(left, ""), pc.fill_null(right, "")).to_numpy()
    return same


def _by_page(rows: Rows) -> Iterator[tuple[int, Rows]]:
    starts = np.flatnonzero(np.diff(rows // PAGE_ROWS, prepend=-1))
    for group in np.split(rows, starts)[1:]:
        yield int(group[0]) // PAGE_ROWS, group % PAGE_ROWS
