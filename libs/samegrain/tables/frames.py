"""Tables that a program holds: Arrow, Polars and pandas frames, dicts of columns, and lists of rows or of texts."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.tables.sizes import VIEW_TYPES

LINE_COLUMN = "text"
ID_COLUMNS = ("entity_id", "match_entity_id")
"""Hold 64-bit IDs, which any float would round."""
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
MISSING = ("None", "nan", "<NA>", "NaT")
NO_COMMON_TYPE = (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError)


def from_frame(frame: Any) -> pa.Table:
    try:
        table = _converted(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        advice = "Collect it first" if hasattr(frame, "collect") else f"It does not convert: {error}"
        raise InvalidInput(
            "give a path, an Arrow-compatible frame, a dict of columns, or a list of dicts or of texts, "
            f"not this {type(frame).__name__}. {advice}.",
            "UNREADABLE_TABLE",
        ) from None
    # pandas adds its index, once rows are filtered or sorted, as a column that is no part of the records.
    kept = [at for at, name in enumerate(table.column_names) if not UNNAMED_INDEX.fullmatch(name)]
    return table if len(kept) == table.num_columns else table.select(kept).replace_schema_metadata()


def _converted(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    if hasattr(frame, "to_frame"):  # a series
        frame = frame.to_frame(frame.name or LINE_COLUMN)
    elif isinstance(frame, list | tuple | Iterator) and not hasattr(frame, "__arrow_c_stream__"):
        frame = _columns(list(frame))
    if isinstance(frame, Mapping):
        return pa.table([_column(name, values) for name, values in frame.items()], [*map(str, frame)])
    try:
        return pa.table(frame)
    except (*NO_COMMON_TYPE, ValueError):
        if not hasattr(frame, "iloc"):
            raise
    frame = frame.reset_index(drop=not any(frame.index.names))  # pandas allows mixed types, and one name twice
    return pa.table([_column(name, values) for name, values in frame.items()], [*map(str, frame.columns)])


def _columns(rows: list[Any]) -> dict[Any, list[Any]]:
    if all(isinstance(row, Mapping) for row in rows):
        return {name: [row.get(name) for row in rows] for name in {name: None for row in rows for name in row}}
    if all(isinstance(row, str | None) for row in rows):
        return {LINE_COLUMN: rows}
    raise TypeError("its rows are not all dicts, nor all texts")


def _column(name: object, values: Any) -> pa.Array | pa.ChunkedArray:
    """Values of several types, such as postcodes of which some are numbers, become text."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"the column {name!r} is one value, where a list of values belongs")
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    values = list(values) if isinstance(values, Iterator) else values
    try:
        return pa.chunked_array(values) if hasattr(values, "__arrow_c_stream__") else pa.array(values)
    except NO_COMMON_TYPE:
        return pa.array([None if not isinstance(v, str) and str(v) in MISSING else str(v) for v in values], pa.string())


def for_pandas(table: pa.Table) -> pa.Table:
    """Marks IDs, and integers with gaps, as pandas' nullable integers. Its plain ones become floats beside a gap."""
    columns = [
        {"name": name, "pandas_type": str(kind), "numpy_type": str(kind).replace("int", "Int").replace("u", "U")}
        | {"field_name": name, "metadata": None}
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_integer(kind := column.type) and (name in ID_COLUMNS or column.null_count)
    ]
    described = {"index_columns": [], "column_indexes": [], "columns": columns, "pandas_version": "2.0.0"}
    return table.replace_schema_metadata({"pandas": json.dumps(described)}) if columns else table


def without_views(table: pa.Table) -> pa.Table:
    """Polars holds text as views, which much of Arrow cannot take, filter or write."""
    schema = pa.schema([_without_views(field) for field in table.schema], table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def _without_views(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_dictionary(kind):
        kind = pa.dictionary(kind.index_type, _without_views(field.with_type(kind.value_type)).type, kind.ordered)
    elif pa.types.is_struct(kind):
        kind = pa.struct([*map(_without_views, kind)])
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_without_views(kind.value_field))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_without_views(kind.value_field), getattr(kind, "list_size", -1))
    elif kind in VIEW_TYPES:
        kind = pa.large_string() if kind == pa.string_view() else pa.large_binary()
    return field.with_type(kind)
