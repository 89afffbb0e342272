"""Finds records in a result that was written: by their ids, and by their sources where files share ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.normalise import as_text
from samegrain.matching.resolution import SIDES


def labels_of(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """A number for each distinct value, and one of its own for each missing value."""
    encoded = as_text(column).dictionary_encode()
    labels = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    return np.where(labels < 0, len(encoded.dictionary) + np.arange(len(labels)), labels)


def sources_of(table: pa.Table) -> pa.Array | None:
    """The column `source`, with left and right in lower case."""
    if not has_column(table, "source"):
        return None
    sources = as_text(table[find_column(table, "source")])
    lower = pc.ascii_lower(sources)
    return lower if set(pc.unique(lower).to_pylist()) <= set(SIDES) else sources


def sides_of(table: pa.Table) -> NDArray[np.bool_] | None:
    """Whether each row is from the right table, if it is the result of linking two."""
    sources = sources_of(table)
    if sources is None or set(pc.unique(sources).to_pylist()) != set(SIDES):
        return None
    return np.asarray(pc.equal(sources, SIDES[1]))


def ids_of(result: pa.Table, id: str, where: str = " in the result (--id names another)") -> pa.Array:
    """`id` may be A=B, as when linking."""
    names = [id] if has_column(result, id) or sources_of(result) is None else id.split("=")
    columns = [as_text(result[find_column(result, name, where)]) for name in names]
    sides = sides_of(result) if len(columns) == 2 else None
    return pc.coalesce(*columns) if sides is None else pc.if_else(sides, columns[1], columns[0])


def with_sources(ids: pa.Array, sources: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(sources, ids, pa.scalar(":", ids.type))


def first_repeated(names: pa.Array) -> Any:
    """The first value that occurs twice, or None."""
    counts = pc.value_counts(names.drop_null())
    return next(iter(counts.field("values").filter(pc.greater(counts.field("counts"), 1))[:1].to_pylist()), None)


def rows_of(wanted: pa.Array, names: pa.Array, if_repeated: str = "") -> NDArray[np.int64]:
    if (repeated := first_repeated(names.filter(pc.is_in(names, wanted)))) is not None:
        raise mismatch(f"The id {repeated!r} names several rows of the result.{if_repeated}")
    rows = pc.index_in(wanted, names, skip_nulls=True)
    if rows.null_count:
        first = wanted.filter(rows.is_null())[0].as_py()
        raise mismatch(f"{rows.null_count:,} of the truth's records are not in the result, such as {first!r}.")
    return np.asarray(rows, np.int64)


def pair_rows(result: pa.Table, id: str | None, pairs: Sequence[Sequence[Any]]) -> NDArray[np.int64]:
    """(pairs, 2): the rows of records that are named as in `Options`.

    An empty `id` stands for row numbers. With none, they are named by whichever fits: those, or the column `id`.
    """
    readings, failures = [], []
    for name in [id] if id is not None else ["id", ""] if has_column(result, "id") else [""]:
        try:
            readings.append(_pair_rows(result, ids_of(result, name) if name else _row_numbers(result), pairs))
        except InvalidInput as failure:
            failures.append(failure)
    if not readings:
        raise failures[0]
    if not np.array_equal(readings[0], readings[-1]):
        raise mismatch("The pairs could name records by the column id or by row number. Pass --id id, or --id ''.")
    return readings[0]


def _pair_rows(result: pa.Table, ids: pa.Array, pairs: Sequence[Sequence[Any]]) -> NDArray[np.int64]:
    ends, sources = [pa.array([pair[end] for pair in pairs], ids.type) for end in range(2)], sources_of(result)
    if sources is None:
        return np.column_stack([rows_of(end, ids) for end in ends])
    if sides_of(result) is not None:
        ends = [with_sources(end, pa.scalar(side, ids.type)) for end, side in zip(ends, SIDES, strict=True)]
    names = pa.concat_arrays([with_sources(ids, sources), ids])
    return np.column_stack([rows_of(end, names, " Write SOURCE:ID.") % len(ids) for end in ends])


def _row_numbers(result: pa.Table) -> pa.Array:
    """From 1 in each linked table. A link's result has `source` just before `cluster_id`."""
    rows, names = np.arange(len(result)), result.column_names
    if not (at := find_column(result, "cluster_id")) or names[at - 1] != "source":
        return as_text(pa.array(rows + 1))
    sources = labels_of(result[at - 1])
    return as_text(pa.array(rows + 1 - np.maximum.accumulate(np.where(np.diff(sources, prepend=-1), rows, 0))))


def mismatch(message: str) -> InvalidInput:
    return InvalidInput(message, "TRUTH_MISMATCH")
