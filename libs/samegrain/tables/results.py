"""What a resolution found, joined to the rows that it was given."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.columns.names import find_columns
from samegrain.matching.resolution import Resolution
from samegrain.tables.text import plain, spelled

SIDES = ("left", "right")


def result_table(inputs: Sequence[pa.Table], resolution: Resolution) -> pa.Table:
    """Every input row, in order, then `source` (when linking), `cluster_id`, `match_score` and any extra columns."""
    rows, moved = stacked(inputs), moved_columns(inputs, resolution)
    names = [moved.get(name, name) for name in rows.column_names]
    added = _added(inputs, resolution)
    return pa.table([*rows.columns, *added.values()], [*names, *added])


def moved_columns(inputs: Sequence[pa.Table], resolution: Resolution) -> dict[str, str]:
    """New names for input columns called like the result's own, in any case: `input_cluster_id` for `cluster_id`."""
    names = [name for table in inputs for name in table.column_names]
    ours = {*_added([table.slice(0, 0) for table in inputs], resolution)}
    taken = ours | {name.casefold() for name in names}
    moved = {}
    for name in dict.fromkeys(names):
        if name.casefold() in ours:
            free = name
            while free.casefold() in taken:
                free = f"input_{free}"
            taken.add(free.casefold())
            moved[name] = free
    return moved


def _added(inputs: Sequence[pa.Table], resolution: Resolution) -> dict[str, pa.ChunkedArray]:
    added = {"source": _sides(inputs)} if len(inputs) == 2 else {}
    for table in (resolution.rows, resolution.extra):
        if table is not None:
            added |= dict(zip(table.column_names, table.columns, strict=True))
    return added


def _sides(inputs: Sequence[pa.Table]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat(side, len(table)) for side, table in zip(SIDES, inputs, strict=True)])


def stacked(inputs: Sequence[pa.Table]) -> pa.Table:
    """The rows of all the tables, under the columns of all. A column whose type differs between them becomes text."""
    if len(inputs) == 1:
        return inputs[0]
    names = list(dict.fromkeys(name for table in inputs for name in table.column_names))
    sides = [(dict(zip(t.column_names, t.columns, strict=True)), pa.chunked_array([pa.nulls(len(t))])) for t in inputs]
    columns = [_end_to_end([own.get(name, absent) for own, absent in sides]) for name in names]
    return pa.table(columns, names)


def _end_to_end(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    kinds = [part.type for part in parts if part.type != pa.null()] or [pa.null()]
    if any(kind != kinds[0] for kind in kinds):
        return _end_to_end([spelled(part).cast(pa.large_string()) for part in parts])
    chunks = [part.chunks if part.type == kinds[0] else [pa.nulls(len(part), kinds[0])] for part in parts]
    return pa.chunked_array([chunk for part in chunks for chunk in part], kinds[0])


def take(table: pa.Table, rows: pa.Array | pa.ChunkedArray | Sequence[int]) -> pa.Table:
    """`Table.take`, also for the types that Arrow cannot take from, such as the string views of Polars."""
    rows = rows if isinstance(rows, pa.Array | pa.ChunkedArray) else pa.array(rows, pa.int64())
    return pa.table([_take(column, rows) for column in table.columns], table.column_names)


def _take(column: pa.ChunkedArray, rows: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:
        if pa.types.is_nested(column.type):
            values = column.to_pylist()
            return pa.chunked_array([pa.array([values[row] for row in rows.to_pylist()], column.type)])
        return plain(column).take(rows)


def unique_table(result: pa.Table) -> pa.Table:
    """The first row of each cluster of a `result_table`."""
    _, first_rows = np.unique(result["cluster_id"].to_numpy(), return_index=True)
    return take(result, pa.array(np.sort(first_rows)))


def record_names(inputs: Sequence[pa.Table], id_column: str | None) -> pa.ChunkedArray:
    """Each row's id or, without an id column, its number in its own table, from 1."""
    if id_column is None:
        return pa.chunked_array([np.arange(1, len(table) + 1) for table in inputs], pa.int64())
    return _end_to_end([plain(t[at]) for t, at in zip(inputs, find_columns(inputs, id_column), strict=True)])


def pairs_table(inputs: Sequence[pa.Table], pairs: pa.Table, id_column: str | None) -> pa.Table:
    """`left_id`, `right_id` and `score` for `Resolution.pairs`.

    If a link also holds pairs within one table, `left_source` and `right_source` say where each record is from.
    """
    names = record_names(inputs, id_column)
    columns = {f"{side}_id": names.take(pairs[f"{side}_row"]) for side in SIDES} | {"score": pairs["score"]}
    if len(inputs) == 2 and not _across(inputs, pairs).all():
        columns |= {f"{side}_source": _sides(inputs).take(pairs[f"{side}_row"]) for side in SIDES}
    return pa.table(columns)


def _across(inputs: Sequence[pa.Table], pairs: pa.Table) -> NDArray[np.bool_]:
    left, right = (pairs[f"{side}_row"].to_numpy() for side in SIDES)
    return np.asarray((left < len(inputs[0])) & (right >= len(inputs[0])))


def review_table(inputs: Sequence[pa.Table], pairs: pa.Table, id_column: str | None) -> pa.Table:
    """`Resolution.review` as a form to fill in: the ids, an empty `match`, the score, and the values side by side."""
    if len(inputs) == 2:  # a label names a left record and a right one
        pairs = pairs.filter(_across(inputs, pairs))
    table = pairs_table(inputs, pairs, id_column).add_column(2, "match", pa.nulls(len(pairs), pa.string()))
    ids = find_columns(inputs, id_column) if id_column else [-1]
    shown = []
    for side, source, id_at in zip(SIDES, (inputs[0], inputs[-1]), (ids[0], ids[-1]), strict=True):
        first_row = len(inputs[0]) if side == "right" and len(inputs) == 2 else 0
        records = take(source, pa.array(pairs[f"{side}_row"].to_numpy() - first_row))
        shown += [(at, f"{side}.{name}", records[at]) for at, name in enumerate(source.column_names) if at != id_at]
    _, names, columns = zip(*sorted(shown, key=lambda entry: entry[0]), strict=True) if shown else ((), (), ())
    return pa.table([*table.columns, *columns], [*table.column_names, *names])
