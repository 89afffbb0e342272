"""A database's table or query as a source, and a table as a sink. Each kind of database has a `Driver`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from samegrain.errors import AlreadyExists, InvalidInput, NotFound, SamegrainError, WrongState
from samegrain.tables.connectors.interface import Sink, Source, WriteOptions
from samegrain.tables.connectors.urls import POSTGRESQL, Url
from samegrain.tables.files import blaming, located

BATCH_ROWS = 1 << 16
_PART = r'"(?:[^"\0]|"")+"|[^".\0]+'
_NAME = re.compile(rf"(?:({_PART})\.)?({_PART})")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class TableName(NamedTuple):
    schema: str | None
    table: str

    @classmethod
    def of(cls, text: str) -> "TableName":
        """TABLE or SCHEMA.TABLE, each taken as it is typed. One that holds a dot goes in double quotes."""
        if not (found := _NAME.fullmatch(text)):
            raise InvalidInput('name a table as TABLE or SCHEMA.TABLE, and one with a dot as "A.B".', "INVALID_OPTIONS")
        schema, table = (part[1:-1].replace('""', '"') if part and part[0] == '"' else part for part in found.groups())
        return cls(schema, table)

    @property
    def sql(self) -> str:
        return ".".join(quoted(part) for part in self if part)


def from_item(what: TableName | str) -> str:
    """For a FROM clause, where a query can only be a SELECT. The line break ends any comment."""
    return f"({what.rstrip().rstrip(';')}\n)" if isinstance(what, str) else what.sql


def already_exists() -> AlreadyExists:
    return AlreadyExists("the table exists. Add --replace to replace it, or choose another name.", "TABLE_EXISTS")


def not_replaceable(cause: str) -> InvalidInput:
    return InvalidInput(f"it cannot be replaced, since {cause}. Choose another name.", "UNWRITABLE_TABLE")


def database_file(url: Url, *, writing: bool = False) -> Path:
    if url.parameters:
        raise InvalidInput(f"a {url.scheme} URL takes no parameters but table and query.", "INVALID_URL")
    file = located(url.path).absolute()
    if not (file.is_file() or (writing and file.parent.is_dir() and not file.exists())):
        raise NotFound(f"there is no {f'folder {file.parent}' if writing else f'file {file}'}.", "FILE_NOT_FOUND")
    return file


class Driver(ABC):
    errors: tuple[type[Exception], ...]
    """What its library raises."""

    def __init__(self, url: Url) -> None:
        self._url = url

    @abstractmethod
    def read(self, what: TableName | str) -> Iterator[pa.RecordBatch]:
        """A table in a repeatable order, or a query. It can change nothing."""

    @abstractmethod
    def tables_behind(self, what: TableName | str) -> set[Hashable]:
        """The stored tables that reading it would use, each the same however it and its database are named."""

    @abstractmethod
    def check(self, name: TableName, options: WriteOptions) -> None: ...

    @abstractmethod
    def write(
        self, name: TableName, schema: pa.Schema, batches: Iterable[pa.RecordBatch], options: WriteOptions
    ) -> None:
        """In one transaction."""


@contextmanager
def _driving(url: Url, verb: str) -> Iterator[Driver]:
    with blaming(url.name, verb):
        driver = _driver(url)
        # An error among the rows comes through Arrow, as one of its own or an OSError.
        errors: tuple[type[Exception], ...] = (*driver.errors, OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError)
        try:
            yield driver
        except errors as error:
            line = url.scrubbed(str(error)).partition("\n")[0]
            cause = re.sub(r"^.*(ERROR|FATAL):  |^[A-Z_]+: (\[\w+\] )?", "", line).rstrip(".:! ")
            raise WrongState(f"{cause}.", "DATABASE_FAILED") from None


def _driver(url: Url) -> Driver:
    if url.scheme in POSTGRESQL:
        from samegrain.tables.connectors.postgresql import PostgreSql

        return PostgreSql(url)
    if url.scheme == "sqlite":
        from samegrain.tables.connectors.sqlite import Sqlite

        return Sqlite(url)
    try:
        from samegrain.tables.connectors.duckdb import DuckDb
    except ModuleNotFoundError:
        raise WrongState('DuckDB is an extra: install it with pip install ".[duckdb]".', "EXTRA_MISSING") from None
    return DuckDb(url)


def _chosen(url: Url) -> TableName | str:
    if not (url.table or url.query):
        raise InvalidInput("say what to read, with --table, --query or ?table=NAME.", "INVALID_OPTIONS")
    if "\0" in url.query:
        raise InvalidInput("a query cannot hold a NUL character.", "INVALID_OPTIONS")
    return url.query or TableName.of(url.table)


def tables_behind(url: Url) -> set[Hashable]:
    """None for what cannot be read: reading it says why."""
    with suppress(SamegrainError), _driving(url, "read") as driver:
        return driver.tables_behind(_chosen(url))
    return set()


class TableSource(Source):
    def __init__(self, url: Url) -> None:
        self.name, self._url = url.name, url

    def batches(self) -> Iterator[pa.RecordBatch]:
        with _driving(self._url, "read") as driver:
            yield from driver.read(_chosen(self._url))


class TableSink(Sink):
    def __init__(self, url: Url, options: WriteOptions) -> None:
        self.name, self._url, self._options = url.name, url, options
        with blaming(self.name, "write"):
            if not url.table:
                raise InvalidInput("name the table, with --out-table or ?table=NAME.", "INVALID_OPTIONS")
            if options.format:
                raise InvalidInput("a database's table takes no --out-format.", "INVALID_OPTIONS")
            self._table = TableName.of(url.table)

    def check(self) -> None:
        with _driving(self._url, "write") as driver:
            driver.check(self._table, self._options)

    def write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        bounded = (batch.slice(at, BATCH_ROWS) for batch in batches for at in range(0, len(batch), BATCH_ROWS))
        with _driving(self._url, "write") as driver:
            driver.write(self._table, schema, bounded, self._options)
