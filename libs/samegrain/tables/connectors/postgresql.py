"""PostgreSQL. Rows travel by ADBC's binary COPY.

ADBC drops a type's length and scale, flattens arrays of several dimensions, and wraps `infinity` around. So psycopg
describes the columns first, and any type that ADBC could change travels as text.
"""

import dataclasses
import re
import secrets
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
import pyarrow as pa
from adbc_driver_postgresql import dbapi

from samegrain.errors import InvalidInput
from samegrain.tables.connectors.column_types import TIMES, converted, declared, declaring, parsed, plain_type
from samegrain.tables.connectors.databases import Driver, TableName, already_exists, from_item, not_replaceable, quoted
from samegrain.tables.connectors.interface import WriteOptions
from samegrain.tables.connectors.urls import Url
from samegrain.tables.text import is_json

DATABASE = "postgresql"
DEFAULTS = {"connect_timeout": "10", "client_encoding": "UTF8", "fallback_application_name": "samegrain"}
MAX_NAME_BYTES = 63
EXACT = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "text": pa.string(),
    "bytea": pa.binary(),
}
"""The types that ADBC carries unchanged, alone or in arrays."""
PARSED = {
    "date": TIMES["date"],
    "time without time zone": TIMES["time"],
    "timestamp without time zone": TIMES["timestamp"],
    "timestamp with time zone": TIMES["timestamptz"],
    "json": pa.json_(),
    "jsonb": pa.json_(),
}
SQL_TYPES = {str(kind): name for name, kind in EXACT.items()} | {
    "int8": "smallint",
    "uint8": "smallint",
    "uint16": "integer",
    "uint32": "bigint",
    "halffloat": "real",
    "large_binary": "bytea",
    "binary_view": "bytea",
    "fixed_size_binary": "bytea",
    "date32": "date",
    "date64": "date",
    "time32": "time without time zone",
    "time64": "time without time zone",
    "duration": "interval",
}
"""By the name of an Arrow type, less its unit or width."""
# Without the last two, a scan may start in the middle of a table, or interleave its parts.
READING = (
    "TRANSACTION READ ONLY",
    "LOCAL DateStyle = ISO",
    "LOCAL IntervalStyle = postgres",
    "LOCAL TimeZone = 'UTC'",
    "LOCAL synchronize_seqscans = off",
    "LOCAL max_parallel_workers_per_gather = 0",
)
PRIMARY_KEY = """
    SELECT attname FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS key (number, place), pg_attribute
    WHERE indrelid = to_regclass(%s) AND indisprimary AND place <= indnkeyatts
        AND attrelid = indrelid AND attnum = number
    ORDER BY place"""
TYPE_NAMES = """
    SELECT format_type(type, modifier) FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS own (type, modifier, place)
    ORDER BY place"""
EXISTING = """
    SELECT obj_description(oid, 'pg_class'), relkind IN ('r', 'p'), pg_has_role(relowner, 'USAGE'), (
        SELECT min(pg_describe_object(classid, objid, 0)) FROM pg_depend AS other
        WHERE refclassid = 'pg_class'::regclass AND refobjid = pg_class.oid AND deptype = 'n' AND NOT EXISTS (
            SELECT FROM pg_depend AS own
            WHERE (own.classid, own.objid, own.refobjid) = (other.classid, other.objid, other.refobjid)
                AND own.deptype IN ('a', 'i')))
    FROM pg_class WHERE oid = to_regclass($1)"""
# A server is told from a copy of it by its start. The system's own tables have the lowest numbers.
LOCKED = """
    SELECT extract(epoch FROM pg_postmaster_start_time()), database, relation FROM pg_locks
    WHERE pid = pg_backend_pid() AND relation >= 16384"""
TYPE_NAME = re.compile(r'([\w .]|"[^"\0]*"|\(\d+(,-?\d+)?\)|\[\])+')


class _Column(NamedTuple):
    """Of a table that is written."""

    name: str
    sent_as: str
    sql_type: str


class PostgreSql(Driver):
    errors = (dbapi.Error, psycopg.Error)

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        settings = DEFAULTS | url.parameters
        self._uri = dataclasses.replace(url, parameters=settings, table="", query="").spelled(secrets=True)

    def read(self, what: TableName | str) -> Iterator[pa.RecordBatch]:
        statement, names, sql_types = self._described(what)
        with self._transaction() as (_, cursor):
            for setting in READING:
                cursor.execute(f"SET {setting}")
            cursor.execute(statement)
            for batch in cursor.fetch_record_batch():
                arrays = [parsed(own, _parsed_type(kind)) for own, kind in zip(batch.columns, sql_types, strict=True)]
                fields = [
                    declaring(pa.field(name, array.type), DATABASE, None if kind in EXACT else kind)
                    for name, array, kind in zip(names, arrays, sql_types, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def _described(self, what: TableName | str) -> tuple[str, list[str], list[str]]:
        """The statement that reads the rows, and the columns' names and types."""
        with self._planned(rows := from_item(what)) as (connection, found):
            places = range(found.nfields)
            if not places:
                raise InvalidInput("it has no columns.", "EMPTY_FILE")
            names = [found.fname(at).decode() for at in places]
            types = connection.execute(TYPE_NAMES, [[*map(found.ftype, places)], [*map(found.fmod, places)]])
            sql_types = [sql_type for (sql_type,) in types]
            keys = [] if isinstance(what, str) else connection.execute(PRIMARY_KEY, [rows]).fetchall()
            rows += f" AS own ({', '.join(f'c{at}' for at in places)})"
            lists = [at for at in places if sql_types[at].endswith("[]")]
            if lists:
                tests = (f"bool_or(array_ndims(c{at}) > 1 OR array_lower(c{at}, 1) <> 1)" for at in lists)
                unusual = connection.execute(f"SELECT {', '.join(tests)} FROM {rows}".encode(), binary=True).fetchall()
                lists = [at for at, own in zip(lists, unusual[0], strict=True) if not own]

        def selected(at: int) -> str:
            item = sql_types[at].removesuffix("[]") if at in lists else sql_types[at]
            return f"own.c{at}::{item if item in EXACT else 'text'}{'[]' if at in lists else ''}"

        order = " ORDER BY " + ", ".join(f"own.c{names.index(key)}" for (key,) in keys) if keys else ""
        return f"SELECT {', '.join(map(selected, places))} FROM {rows}{order}", names, sql_types

    def tables_behind(self, what: TableName | str) -> set[Hashable]:
        with self._planned(from_item(what)) as (connection, _):
            return {*connection.execute(LOCKED)}

    @contextmanager
    def _planned(self, rows: str) -> Iterator[tuple[psycopg.Connection, Any]]:
        """A read-only transaction that has selected none of the rows, and libpq's result of that."""
        with psycopg.connect(self._uri, prepare_threshold=None) as connection:
            connection.read_only = True
            # `binary` takes the extended protocol, which refuses a second statement.
            yield connection, connection.execute(f"SELECT * FROM {rows} AS own LIMIT 0".encode(), binary=True).pgresult
            connection.rollback()

    def check(self, name: TableName, options: WriteOptions) -> None:
        with self._transaction() as (_, cursor):
            name = _qualified(cursor, name)
            _existing(cursor, name, options)
            cursor.execute(f"CREATE TABLE {_draft(name).sql} ()")  # and rolled back

    def write(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], options: WriteOptions
    ) -> None:
        """Under another name at first, so that the old table is locked only for the swap."""
        with self._transaction() as (connection, cursor):
            name = _qualified(cursor, name)
            if _existing(cursor, name, options) == "ours":
                return
            _fill(cursor, draft := _draft(name), schema, batches)
            cursor.execute("SET LOCAL lock_timeout = '60s'")
            _row(cursor, "SELECT pg_advisory_xact_lock(hashtext($1))::text", name.sql)  # one writer swaps at a time
            if (existing := _existing(cursor, name, options)) == "ours":
                return
            if existing:
                cursor.execute(f"DROP TABLE {name.sql}")
            cursor.execute(f"ALTER TABLE {draft.sql} RENAME TO {quoted(name.table)}")
            if options.job:
                cursor.execute(f"COMMENT ON TABLE {name.sql} IS '{_mark(options)}'")
            options.before_commit()
            connection.commit()

    @contextmanager
    def _transaction(self) -> Iterator[tuple[dbapi.Connection, dbapi.Cursor]]:
        """It is rolled back unless it is committed."""
        with dbapi.connect(self._uri) as connection, connection.cursor() as cursor:
            yield connection, cursor


def _parsed_type(sql_type: str) -> pa.DataType | None:
    if (sized := re.fullmatch(r"numeric\((\d+),(\d+)\)", sql_type)) and int(sized[2]) <= int(sized[1]) <= 38:
        return pa.decimal128(int(sized[1]), int(sized[2]))
    return PARSED.get(re.sub(r"\(\d\)", "", sql_type))


def _row(cursor: dbapi.Cursor, statement: str, *parameters: str) -> tuple[Any, ...] | None:
    cursor.execute(statement, parameters or None)
    return next(iter(cursor.fetchall()), None)


def _qualified(cursor: dbapi.Cursor, name: TableName) -> TableName:
    if len(name.table.encode()) > MAX_NAME_BYTES:
        raise InvalidInput(f"a table's name has at most {MAX_NAME_BYTES} bytes.", "INVALID_OPTIONS")
    (current,) = _row(cursor, "SELECT current_schema()::text") or ()
    return name._replace(schema=name.schema or current)


def _draft(name: TableName) -> TableName:
    return name._replace(table=f"samegrain_{secrets.token_hex(8)}")


def _mark(options: WriteOptions) -> str:
    return f"Written by Samegrain job {int(options.job)}"


def _existing(cursor: dbapi.Cursor, name: TableName, options: WriteOptions) -> str | None:
    """It is "ours" if this job wrote it, "replaceable", or None if there is no such table. Any other is refused."""
    if not (found := _row(cursor, EXISTING, name.sql)):
        return None
    comment, is_table, is_owner, dependent = found
    if options.job and comment == _mark(options):
        return "ours"
    if not options.replace:
        raise already_exists()
    if not is_table:
        raise not_replaceable("it is not an ordinary table")
    if not is_owner or dependent:
        raise not_replaceable(f"{dependent} depends on it" if is_owner else "another role owns it")
    return "replaceable"


def _fill(cursor: dbapi.Cursor, table: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    columns = [_column(cursor, field) for field in schema]
    cursor.execute(f"CREATE TABLE {table.sql} ({', '.join(f'{quoted(own.name)} {own.sent_as}' for own in columns)})")
    for batch in batches:
        arrays = [converted(array, _arrow_type(own.sent_as)) for array, own in zip(batch.columns, columns, strict=True)]
        rows = pa.record_batch(arrays, [own.name for own in columns])
        cursor.adbc_ingest(table.table, rows, "append", db_schema_name=table.schema)
    changes = [
        f"ALTER {quoted(own.name)} TYPE {own.sql_type} USING {quoted(own.name)}::{own.sql_type}"
        for own in columns
        if own.sent_as != own.sql_type
    ]
    if changes:
        cursor.execute(f"ALTER TABLE {table.sql} {', '.join(changes)}")


def _column(cursor: dbapi.Cursor, field: pa.Field) -> _Column:
    sent_as, sql_type = _sql_types(plain_type(field.type))
    wanted = declared(field, DATABASE)
    known = "SELECT 1 FROM pg_type WHERE oid = to_regtype($1) AND typtype <> 'p'"  # an enum may be another database's
    if wanted and TYPE_NAME.fullmatch(wanted) and _row(cursor, known, wanted):
        sql_type = wanted
    # These are sent as text is, and refuse a value that is too long, where a cast would cut it.
    if sent_as == "text" and re.fullmatch(r"character( varying)?(\(\d+\))?", sql_type):
        sent_as = sql_type
    return _Column(field.name.encode()[:MAX_NAME_BYTES].decode(errors="ignore"), sent_as, sql_type)


def _sql_types(kind: pa.DataType) -> tuple[str, str]:
    """The type that an Arrow type is sent as, and the one that it becomes."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        item = kind.value_type
        if not (pa.types.is_nested(item) or isinstance(item, pa.BaseExtensionType) or pa.types.is_duration(item)):
            sent_as, sql_type = _sql_types(plain_type(item))
            return f"{sent_as if sent_as in EXACT else 'text'}[]", f"{sql_type}[]"
    if is_json(kind) or pa.types.is_nested(kind):
        return "text", "jsonb"
    if pa.types.is_decimal(kind):
        return "text", f"numeric({kind.precision},{kind.scale})" if 0 <= kind.scale <= kind.precision else "numeric"
    if kind == pa.uint64():
        return "text", "numeric(20,0)"
    if pa.types.is_timestamp(kind):
        same = f"timestamp {'with' if kind.tz else 'without'} time zone"
    else:
        same = SQL_TYPES.get(str(kind).partition("[")[0], "text")
    return same, same


def _arrow_type(sent_as: str) -> pa.DataType:
    if sent_as.endswith("[]"):
        return pa.list_(_arrow_type(sent_as.removesuffix("[]")))
    return (EXACT | PARSED | {"interval": pa.duration("us")}).get(sent_as, pa.string())
