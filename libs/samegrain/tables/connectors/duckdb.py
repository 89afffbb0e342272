"""DuckDB, through its own Arrow interface. It is an extra."""

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.tables.connectors.column_types import TIMES, converted, declared, declaring, parsed
from samegrain.tables.connectors.databases import (
    BATCH_ROWS,
    Driver,
    TableName,
    already_exists,
    database_file,
    not_replaceable,
    quoted,
)
from samegrain.tables.connectors.interface import WriteOptions

DATABASE = "duckdb"
PARSED = {
    "DATE": TIMES["date"],
    "TIMESTAMP": TIMES["timestamp"],
    "TIMESTAMP WITH TIME ZONE": TIMES["timestamptz"],
    "JSON": pa.json_(),
}
AS_TEXT = {"uuid", "enum", "hugeint", "uhugeint", "bignum", "bit", "interval", "time with time zone"}
"""With PARSED, the types of which Arrow's own would lose something, such as a date of infinity."""
IN_MEMORY = "SELECT 1 FROM duckdb_databases() WHERE database_name = current_database() AND path IS NULL"
PRIMARY_KEY = """
    SELECT constraint_column_names FROM duckdb_constraints()
    WHERE constraint_type = 'PRIMARY KEY' AND lower(schema_name) = lower(?) AND lower(table_name) = lower(?)"""
EXISTING = """
    SELECT table_type FROM information_schema.tables
    WHERE table_catalog = current_database() AND lower(table_schema) = lower(?) AND lower(table_name) = lower(?)"""


class DuckDb(Driver):
    errors = (duckdb.Error,)

    def read(self, what: TableName | str) -> Iterator[pa.RecordBatch]:
        with _connected(database_file(self._url), read_only=True) as connection:
            rows = connection.sql(_select(connection, what))
            names, sql_types = rows.columns, [*map(str, rows.types)]
            as_text = [str(kind) in PARSED or kind.id in AS_TEXT for kind in rows.types]
            selected = (f"#{at}::VARCHAR" if text else f"#{at}" for at, text in enumerate(as_text, 1))
            for batch in rows.project(", ".join(selected)).to_arrow_reader(BATCH_ROWS):
                arrays = [parsed(own, PARSED.get(kind)) for own, kind in zip(batch.columns, sql_types, strict=True)]
                fields = [
                    declaring(pa.field(name, array.type), DATABASE, None if kind == "VARCHAR" else kind)
                    for name, array, kind in zip(names, arrays, sql_types, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))

    def tables_behind(self, what: TableName | str) -> set[Hashable]:
        with _connected(file := database_file(self._url), read_only=True) as connection:
            select = _select(connection, what)
            connection.execute("PRAGMA disable_optimizer")  # which leaves out a table whose rows cannot be selected
            ((_, plan),) = connection.execute(f"EXPLAIN (FORMAT JSON) {select}").fetchall()
        return {(file.resolve(), table) for table in re.findall(r'"Table": (".*")', plan)}

    def check(self, name: TableName, options: WriteOptions) -> None:
        file = database_file(self._url, writing=True)
        with _connected(file if file.exists() else None) as connection:
            connection.begin()
            _check_existing(connection, name, options)
            connection.execute(f"CREATE OR REPLACE TABLE {name.sql} (rehearsal INTEGER)")
            connection.rollback()

    def write(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], options: WriteOptions
    ) -> None:
        with _connected(database_file(self._url, writing=True)) as connection:
            connection.begin()
            _check_existing(connection, name, options)
            empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema.names)
            columns = [
                f"{quoted(field.name)} {connection.sqltype(own) if (own := declared(field, DATABASE)) else natural}"
                for field, natural in zip(schema, connection.from_arrow(_sendable(empty)).types, strict=True)
            ]
            connection.execute(f"CREATE OR REPLACE TABLE {name.sql} ({', '.join(columns)})")
            for batch in batches:
                connection.register("samegrain batch", _sendable(batch))
                connection.execute(f'INSERT INTO {name.sql} SELECT * FROM "samegrain batch"')
            options.before_commit()
            connection.commit()


@contextmanager
def _connected(file: Path | None, read_only: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    """Without a file, it is in memory. Statements reach no other file and no network."""
    with duckdb.connect(file or ":memory:", read_only, {"enable_external_access": False}) as connection:
        # DuckDB takes a file such as people.csv as data for a database in memory, where a table would be lost.
        if file and connection.execute(IN_MEMORY).fetchall():
            raise InvalidInput("the file is not a database.", "UNREADABLE_FILE")
        yield connection


def _select(connection: duckdb.DuckDBPyConnection, what: TableName | str) -> str:
    if isinstance(what, str):
        if [own.type for own in connection.extract_statements(what)] != [duckdb.StatementType.SELECT]:
            raise InvalidInput("a query is one SELECT.", "INVALID_OPTIONS")
        return what
    keys = connection.execute(PRIMARY_KEY, [what.schema or "main", what.table]).fetchall()
    return f"SELECT * FROM {what.sql}" + (f" ORDER BY {', '.join(map(quoted, keys[0][0]))}" if keys else "")


def _check_existing(connection: duckdb.DuckDBPyConnection, name: TableName, options: WriteOptions) -> None:
    for (kind,) in connection.execute(EXISTING, [name.schema or "main", name.table]).fetchall():
        if not options.replace:
            raise already_exists()
        if kind != "BASE TABLE":
            raise not_replaceable("it is not a table")


def _sendable(batch: pa.RecordBatch) -> pa.Table:
    """With the few types that DuckDB lacks as text or as floats."""
    others = {"null": pa.string(), "decimal256": pa.string(), "halffloat": pa.float32()}
    arrays = [
        converted(array, kind) if (kind := others.get(str(array.type).partition("(")[0])) else array
        for array in batch.columns
    ]
    return pa.table(arrays, batch.schema.names)
