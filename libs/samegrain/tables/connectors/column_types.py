"""A column's SQL type, carried in its Arrow field where the Arrow type says less: varchar(20), uuid, an enum."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.tables.text import is_json, json_texts, plain, spelled

KEY = b"samegrain.sql_type.v1"
"""Its value is DATABASE:TYPE. Parquet files keep it."""
TIMES = {
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


def declaring(field: pa.Field, database: str, sql_type: str | None) -> pa.Field:
    return field.with_metadata({KEY: f"{database}:{sql_type}"}) if sql_type else field


def declared(field: pa.Field, database: str) -> str | None:
    """It may come from anyone's file, so check it before it goes into a statement."""
    origin, _, sql_type = (field.metadata or {}).get(KEY, b"").decode(errors="replace").partition(":")
    if isinstance(field.type, pa.UuidType) or sql_type.lower() == "uuid":
        return "uuid"
    return str(sql_type) if origin == database else None


def with_declared_types(result: pa.Table, origins: Iterable[pa.Field]) -> pa.Table:
    """Gives a result's columns the SQL types of the fields of their names, where those agree."""
    found: dict[str, set[tuple[pa.DataType, bytes | None]]] = {}
    for field in origins:
        found.setdefault(field.name, set()).add((field.type, (field.metadata or {}).get(KEY)))
    agreed = {name: sql_type for name, kinds in found.items() for _, sql_type in kinds if sql_type and len(kinds) == 1}
    fields = [own.with_metadata({KEY: agreed[own.name]}) if own.name in agreed else own for own in result.schema]
    return pa.Table.from_arrays(result.columns, schema=pa.schema(fields, result.schema.metadata))


def parsed(text: pa.Array, kind: pa.DataType | None) -> pa.Array:
    """It stays text if Arrow has no such value: a date of infinity, a NaN among decimals."""
    if kind is None:
        return text
    if is_json(kind):
        return pa.ExtensionArray.from_storage(kind, text)
    try:
        if pa.types.is_time(kind):  # which Arrow parses only after a date
            return pc.binary_join_element_wise("1970-01-01", text, " ").cast(TIMES["timestamp"]).cast(kind)
        return text.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return text


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values, however they are encoded."""
    encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return plain_type(kind.value_type) if encoded else kind


def converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """For a driver. Times lose their nanoseconds, and whatever becomes text is spelled as in a file."""
    column = plain(pa.chunked_array([array]))
    if is_json(column.type) or (pa.types.is_nested(column.type) and kind == pa.string()):
        column = json_texts(column)
    elif pa.types.is_timestamp(column.type):
        column = column.cast(options=_losing_nanoseconds(TIMES["timestamptz" if column.type.tz else "timestamp"]))
    elif pa.types.is_time(column.type):
        column = column.cast(options=_losing_nanoseconds(TIMES["time"]))
    elif kind == pa.string():
        column = spelled(column)
    column = column.cast(options=_losing_nanoseconds(kind))
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _losing_nanoseconds(kind: pa.DataType) -> pc.CastOptions:
    return pc.CastOptions(kind, allow_time_truncate=True)
