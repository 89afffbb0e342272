"""SQLite, through ADBC. Its columns have no fixed types, so their values are surveyed before they are read."""

import re
import sqlite3
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_manager.dbapi import Cursor
from adbc_driver_sqlite import StatementOptions, dbapi

from samegrain.errors import InvalidInput
from samegrain.tables.connectors.column_types import TIMES, converted, parsed, plain_type
from samegrain.tables.connectors.databases import (
    BATCH_ROWS,
    Driver,
    TableName,
    already_exists,
    database_file,
    from_item,
    not_replaceable,
    quoted,
)
from samegrain.tables.connectors.interface import WriteOptions
from samegrain.tables.text import is_json

BUSY_MS = 10_000
ROWS = '"samegrain rows"'
"""It hides any table of the same name."""
# A name with TEXT in it keeps SQLite from turning a decimal's digits, or a JSON number, into a float.
JSON, DECIMAL = "JSON_TEXT", "DECIMAL_TEXT"
PARSED = {name.upper(): kind for name, kind in TIMES.items()} | {"DATETIME": TIMES["timestamp"]}
EXAMPLES = {"INTEGER": "0", "REAL": "0.5", "TEXT": "''", "BLOB": "x'00'"}


class Sqlite(Driver):
    errors = (dbapi.Error,)

    def read(self, what: TableName | str) -> Iterator[pa.RecordBatch]:
        with self._reading(what) as (cursor, rows):
            cursor.execute(f"SELECT * FROM {rows} LIMIT 0")
            names = [column[0] for column in cursor.description or ()]
            declared, order = _layout(cursor, what, names) if isinstance(what, TableName) else ({}, "")
            aliases = [f"c{at}" for at in range(len(names))]
            # With a LIMIT, SQLite keeps a subquery's order.
            own = f"WITH {ROWS} ({', '.join(aliases)}) AS (SELECT * FROM {rows}{order} LIMIT -1)"
            cursor.execute(f"{own} SELECT {', '.join(map(_survey, aliases))} FROM {ROWS}")
            classes = [_storage_class(found) for found in cursor.fetchall()[0]]
            # ADBC takes the types from the first rows, so one row of examples goes first.
            examples = ", ".join(EXAMPLES[kind] for kind in classes)
            casts = ", ".join(_cast(alias, kind) for alias, kind in zip(aliases, classes, strict=True))
            cursor.adbc_statement.set_options(**{StatementOptions.BATCH_ROWS.value: str(BATCH_ROWS)})
            cursor.execute(f"{own} SELECT {examples} UNION ALL SELECT {casts} FROM {ROWS}")
            for number, batch in enumerate(cursor.fetch_record_batch()):
                columns = batch.slice(0 if number else 1).columns
                typed = [_typed(array, declared.get(name, "")) for name, array in zip(names, columns, strict=True)]
                yield pa.record_batch(typed, names)

    def tables_behind(self, what: TableName | str) -> set[Hashable]:
        with self._reading(what) as (cursor, rows):
            cursor.execute("SELECT rootpage, lower(tbl_name) FROM sqlite_master")
            tables, file = dict(cursor.fetchall()), database_file(self._url).resolve()
            cursor.execute(f"EXPLAIN SELECT * FROM {rows}")
            steps = cursor.fetchall()
        return {(file, tables.get(page)) for _, opcode, _, page, *_ in steps if opcode in ("OpenRead", "ReopenIdx")}

    @contextmanager
    def _reading(self, what: TableName | str) -> Iterator[tuple[Cursor, str]]:
        """A transaction that can change nothing, and what to select from."""
        rows = from_item(what if isinstance(what, str) else _checked(what))
        if any(sqlite3.complete_statement(f"SELECT {rows[: end.end()]}") for end in re.finditer(";", rows)):
            raise InvalidInput("a query is one SELECT.", "INVALID_OPTIONS")
        # Not "ro", which could not undo what a killed writer has left in the journal.
        with _connected(database_file(self._url), "rw") as cursor:
            cursor.execute("PRAGMA query_only = ON")
            cursor.execute("BEGIN")
            yield cursor, rows

    def check(self, name: TableName, options: WriteOptions) -> None:
        _checked(name)
        if (file := database_file(self._url, writing=True)).exists():
            with _connected(file, "rw") as cursor:
                cursor.execute("BEGIN IMMEDIATE")
                _check_existing(cursor, name, options)

    def write(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], options: WriteOptions
    ) -> None:
        types = [_sql_type(plain_type(kind)) for kind in schema.types]
        columns = ", ".join(f"{quoted(own)} {sql_type}" for own, (sql_type, _) in zip(schema.names, types, strict=True))
        with _connected(database_file(self._url, writing=True), "rwc") as cursor:
            cursor.execute("BEGIN IMMEDIATE")
            _check_existing(cursor, _checked(name), options)
            cursor.execute(f"DROP TABLE IF EXISTS {name.sql}")
            cursor.execute(f"CREATE TABLE {name.sql} ({columns})")
            for batch in batches:
                arrays = [converted(array, kind) for array, (_, kind) in zip(batch.columns, types, strict=True)]
                insert = f"INSERT INTO {name.sql} VALUES ({', '.join('?' * len(arrays))})"
                cursor.executemany(insert, pa.record_batch(arrays, schema.names))
            options.before_commit()
            cursor.execute("COMMIT")


@contextmanager
def _connected(file: Path, mode: str) -> Iterator[Cursor]:
    """A transaction that is left open is rolled back."""
    with dbapi.connect(f"{file.as_uri()}?mode={mode}", autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f"PRAGMA busy_timeout = {BUSY_MS}")
        yield cursor


def _checked(name: TableName) -> TableName:
    if name.schema not in (None, "main"):
        raise InvalidInput('SQLite has only the schema main. Write a name with a dot as "A.B".', "INVALID_OPTIONS")
    return name


def _check_existing(cursor: Cursor, name: TableName, options: WriteOptions) -> None:
    cursor.execute("SELECT type FROM sqlite_master WHERE name = ? COLLATE NOCASE AND type <> 'trigger'", [name.table])
    for (kind,) in cursor.fetchall():
        if not options.replace:
            raise already_exists()
        if kind != "table":
            raise not_replaceable("it is not a table")


def _layout(cursor: Cursor, name: TableName, names: list[str]) -> tuple[dict[str, str], str]:
    """The columns' declared types, and the ORDER BY of the primary key."""
    cursor.execute("SELECT name, upper(type), pk FROM pragma_table_xinfo(?) ORDER BY pk", [name.table])
    columns = cursor.fetchall()
    keys = ", ".join(quoted(own) for own, _, place in columns if place)
    return {own: sql_type for own, sql_type, _ in columns if own in names}, keys and f" ORDER BY {keys}"


def _survey(column: str) -> str:
    """Gives the storage classes that it holds, and "wide" for an integer that a float would round."""
    wide = f"typeof({column}) = 'integer' AND {column} NOT BETWEEN {-(2**53)} AND {2**53}"
    return f"coalesce(group_concat(DISTINCT CASE WHEN {wide} THEN 'wide' ELSE typeof({column}) END), '')"


def _storage_class(survey: str) -> str:
    found = set(survey.split(",")) - {"null", ""}
    fitting = {"INTEGER": {"integer", "wide"}, "REAL": {"integer", "real"}, "BLOB": {"blob"}}
    return next((kind for kind, held in fitting.items() if found and found <= held), "TEXT")


def _cast(column: str, kind: str) -> str:
    if kind != "TEXT":
        return f"CAST({column} AS {kind})"
    exact = f"WHEN 'blob' THEN lower(hex({column})) WHEN 'real' THEN quote({column})"
    return f"CASE typeof({column}) {exact} ELSE CAST({column} AS TEXT) END"


def _typed(array: pa.Array, declared: str) -> pa.Array:
    """As it was declared, if every value fits."""
    if declared in ("BOOLEAN", "BOOL") and array.type == pa.int64():
        fits = pc.all(pc.is_in(array, pa.array([0, 1, None])), min_count=0).as_py()
        return array.cast(pa.bool_()) if fits else array
    if array.type != pa.string():
        return array
    if (sized := re.fullmatch(rf"{DECIMAL}\((\d+),(\d+)\)", declared)) and 0 < int(sized[1]) <= 38:
        return parsed(array, pa.decimal128(int(sized[1]), int(sized[2])))
    return parsed(array, pa.json_() if declared == JSON else PARSED.get(declared))


def _sql_type(kind: pa.DataType) -> tuple[str, pa.DataType]:
    """How a column is declared, and what it is sent as."""
    if pa.types.is_boolean(kind):
        return "BOOLEAN", pa.int64()
    if kind == pa.uint64():
        return f"{DECIMAL}(20,0)", pa.string()
    if pa.types.is_integer(kind):
        return "INTEGER", pa.int64()
    if pa.types.is_floating(kind):
        return "REAL", pa.float64()
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return "BLOB", pa.binary()
    if pa.types.is_decimal(kind):
        return f"{DECIMAL}({kind.precision},{kind.scale})", pa.string()
    if pa.types.is_timestamp(kind):
        return "TIMESTAMPTZ" if kind.tz else "TIMESTAMP", pa.string()
    if pa.types.is_date(kind) or pa.types.is_time(kind):
        return "DATE" if pa.types.is_date(kind) else "TIME", pa.string()
    return JSON if is_json(kind) or pa.types.is_nested(kind) else "TEXT", pa.string()
