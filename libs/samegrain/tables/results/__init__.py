"""What a resolution found, joined to the rows that it was given."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.resolution import Resolution
from samegrain.tables.connectors.column_types import with_declared_types
from samegrain.tables.frames import for_pandas
from samegrain.tables.text import plain, spelled

VERDICT = ("rank", "match_score", "is_match")


def result_table(inputs: Sequence[pa.Table], resolution: Resolution) -> pa.Table:
    """Every input row, in order, then `source` (when linking), `cluster_id`, `match_score` and any extra columns.

    Of a lookup, it is the `lookup_table`.
    """
    if resolution.candidates is not None:
        table = lookup_table(inputs[0], inputs[1], resolution.candidates)
    else:
        added = _added(inputs, resolution)
        rows = with_free_names(stacked(inputs), added)
        table = for_pandas(pa.table([*rows.columns, *added.values()], [*rows.column_names, *added]))
    return with_declared_types(table, _input_fields(inputs, resolution))


def _input_fields(inputs: Sequence[pa.Table], resolution: Resolution) -> list[pa.Field]:
    """Under the names that they have in the `result_table`."""
    moved = moved_columns(inputs, resolution)
    names = [[moved.get(name, name) for name in table.column_names] for table in inputs]
    if resolution.candidates is not None:
        names[1] = _matched_names(inputs[1])
    return [field for table, own in zip(inputs, names, strict=True) for field in table.rename_columns(own).schema]


def lookup_table(queries: pa.Table, master: pa.Table, candidates: pa.Table) -> pa.Table:
    """For each of `Resolution.candidates`: the query's columns, the verdict, and the master's with match_ in front."""
    found = take(master, candidates["master_row"]).rename_columns(_matched_names(master))
    own = with_free_names(take(queries, candidates["query_row"]), [*VERDICT, *found.column_names])
    parts = own, candidates.select(VERDICT), found
    columns = {name: part[name] for part in parts for name in part.column_names}
    return for_pandas(pa.table(columns))


def _matched_names(master: pa.Table) -> list[str]:
    return [f"match_{name}" for name in with_free_names(master, ["score"]).column_names]


def moved_columns(inputs: Sequence[pa.Table], resolution: Resolution) -> dict[str, str]:
    """The input columns that `result_table` renames."""
    if resolution.candidates is not None:
        return _free_names(inputs[0].column_names, [*VERDICT, *_matched_names(inputs[1])])
    names = [name for table in inputs for name in table.column_names]
    return _free_names(names, _added([table.slice(0, 0) for table in inputs], resolution))


def with_free_names(table: pa.Table, ours: Iterable[str]) -> pa.Table:
    moved = _free_names(table.column_names, ours)
    return table.rename_columns([moved.get(name, name) for name in table.column_names])


def _free_names(names: Sequence[str], ours: Iterable[str]) -> dict[str, str]:
    """New names for columns that are called like ours, in any case: `input_cluster_id` for `cluster_id`."""
    ours = {name.casefold() for name in ours}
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
    added = {"source": source_column(inputs, resolution.sources)} if len(inputs) > 1 else {}
    for table in (resolution.rows, resolution.extra):
        if table is not None:
            added |= dict(zip(table.column_names, table.columns, strict=True))
    return added


def source_column(inputs: Sequence[pa.Table], sources: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat(name, len(table)) for name, table in zip(sources, inputs, strict=True)])


def stacked(inputs: Sequence[pa.Table]) -> pa.Table:
    """The rows of all the tables, under the columns of all. A column whose type differs between them becomes text."""
    if len(inputs) == 1:
        return inputs[0]
    names = list(dict.fromkeys(name for table in inputs for name in table.column_names))
    sides = [(dict(zip(t.column_names, t.columns, strict=True)), pa.chunked_array([pa.nulls(len(t))])) for t in inputs]
    columns = [end_to_end([own.get(name, absent) for own, absent in sides]) for name in names]
    return pa.table(columns, names)


def end_to_end(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    kinds = [part.type for part in parts if part.type != pa.null()] or [pa.null()]
    if any(kind != kinds[0] for kind in kinds):
        return end_to_end([spelled(part).cast(pa.large_string()) for part in parts])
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
            return pa.chunked_array(
                [pa.array([None if row is None else values[row] for row in rows.to_pylist()], column.type)]
            )
        return plain(column).take(rows)


def unique_table(inputs: Sequence[pa.Table], resolution: Resolution) -> pa.Table:
    """The first row of each cluster of the `result_table`."""
    if resolution.candidates is not None:
        raise InvalidInput("A lookup has no clusters, so it has no unique rows.", "NOT_KEPT")
    _, first_rows = np.unique(resolution.rows["cluster_id"].to_numpy(), return_index=True)
    table = result_table(inputs, resolution)
    return with_declared_types(for_pandas(take(table, pa.array(np.sort(first_rows)))), table.schema)
