"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import sqlalchemy as sa
from sqlalchemy import exc

from samegrain.database import migration
from samegrain.errors import (
    DATABASE_UNAVAILABLE,
    Conflict,
    Internal,
    InvalidInput,
    LimitExceeded,
    SamegrainError,
    Unavailable,
    WrongState,
)
from samegrain.store import sqlite

if TYPE_CHECKING:
    from sqlalchemy.dialects.postgresql import Insert

POOL_SIZE, POOL_WAIT_S = 4, 30.0
MAX_CONNECTIONS = 12  # PostgreSQL allows 100 by default, among all replicas
TRANSACTION_SILENCE_S, MIGRATION_SILENCE_S = 120.0, 3600.0
"""How long PostgreSQL may be silent on a statement."""
_POSTGRES_SCHEMES = ("postgres://", "postgresql://", "postgresql+psycopg://")
_IDLE_TOO_LONG = "25P03"


class Database:
    """The tables of one part of the product, such as "datasets", which names its folder of migrations.

    Without a `url` they are in a SQLite file of their own in `home`, so that one part's long write holds up no
    other. Nothing connects until the first transaction, which brings the tables up to date.
    """

    def __init__(self, part: str, url: str | None, home: Path) -> None:
        self._part = part
        parsed = _parse(url) if url else sa.URL.create("sqlite", database=str(home / f"{part}.sqlite"))
        self.path = Path(parsed.database or "").absolute() if parsed.drivername == "sqlite" else None
        self._engine = sa.create_engine(
            parsed,
            pool_size=POOL_SIZE,
            max_overflow=MAX_CONNECTIONS - POOL_SIZE,
            pool_pre_ping=not self.path,
            hide_parameters=True,  # they are users' records
            **({"creator": self._open_file} if self.path else {}),
        )
        if not self.path:
            from samegrain.database.postgres import CircuitBreaker

            CircuitBreaker(self._engine)
        self._migrated = False
        self._free = threading.Semaphore(MAX_CONNECTIONS)
        with _registry_lock:
            _databases.add(self)

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A transaction in which every statement sees the same committed state. It never waits for a writer."""
        self._migrate()
        return self._transaction(writing=False)

    @contextmanager
    def glance(self) -> Iterator[sa.Connection]:
        """For a single SELECT, which needs no transaction and is spared its two round trips."""
        self._migrate()
        with self._connection() as connection:
            yield connection if self.path else connection.execution_options(isolation_level="AUTOCOMMIT")

    def write(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that commits when the block ends.

        SQLite runs one at a time. PostgreSQL runs them side by side, so lock what you read in order to change it,
        with `with_for_update()`. A broken constraint or a deadlock is raised as `Conflict`.
        """
        self._migrate()
        return self._transaction(writing=True)

    def insert(self, table: sa.Table) -> "Insert":
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`, on either database."""
        from sqlalchemy import dialects

        return cast("Insert", getattr(dialects, self._engine.name).insert(table))

    def scrub(self) -> None:
        """After deleting personal data: SQLite zeroes it in the file, and this removes it from the log too."""
        if self.path:
            with self._connection() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                    raise Unavailable(f"the change is saved, but {self.path} is too busy to erase its log: try again")

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        if not self._migrated:
            with self._transaction(writing=False) as connection:
                current = migration.is_current(connection, self._part)
            if not current:
                with self._transaction(writing=True, silence_s=MIGRATION_SILENCE_S) as connection:
                    migration.upgrade(connection, self._part)
            self._migrated = True

    @contextmanager
    def _transaction(self, *, writing: bool, silence_s: float = TRANSACTION_SILENCE_S) -> Iterator[sa.Connection]:
        with self._connection() as connection, ExitStack() as patience:
            if self.path:
                # A writer takes the lock first. Upgrading from a read would fail without waiting.
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            else:
                from samegrain.database.postgres import allowing_silence

                patience.enter_context(allowing_silence(silence_s))
                level = "READ COMMITTED" if writing else "REPEATABLE READ"
                connection.execution_options(isolation_level=level, postgresql_readonly=not writing).begin()
            yield connection
            if writing:
                connection.commit()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        """The driver's own error is dropped, because its text can quote a record."""
        # Callers wait here, since the pool wakes none of them when a new connection fails.
        if not (free := self._free).acquire(timeout=POOL_WAIT_S):
            raise Unavailable("every connection to the database is busy: try again", "STORAGE_BUSY")
        try:
            with self._engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            raise self._explain(error.orig or error) from None
        except Exception as error:
            if isinstance(error, self._engine.dialect.loaded_dbapi.Error):  # from a cursor that was used directly
                raise self._explain(error) from None
            raise
        finally:
            free.release()

    def _explain(self, error: BaseException) -> SamegrainError:
        driver, state = self._engine.dialect.loaded_dbapi, getattr(error, "sqlstate", None) or ""
        if isinstance(error, driver.IntegrityError) or state.startswith("40"):
            return Conflict("another change to the same rows came first: try again")
        if self.path:
            return sqlite.explain(error, self.path)
        from samegrain.database.postgres import STANDBY_STATES

        cause = str(error).partition("\n")[0]
        if state == "53100":
            return LimitExceeded("PostgreSQL's disk is full", "DISK_FULL")
        if state.startswith("54"):
            return LimitExceeded(f"a value is too large for PostgreSQL: {cause}", "VALUE_TOO_LARGE")
        if isinstance(error, driver.OperationalError) or state in (*STANDBY_STATES, _IDLE_TOO_LONG):
            return Unavailable(f"cannot use PostgreSQL: {cause}", DATABASE_UNAVAILABLE)
        if state == "42501":
            return WrongState(f"PostgreSQL refused this service: {cause}", "DATABASE_REFUSED")
        if isinstance(error, driver.DataError):
            return InvalidInput(f"PostgreSQL cannot store a value ({type(error).__name__})", "INVALID_VALUE")
        return Internal(f"PostgreSQL failed a statement: {cause}")

    def _open_file(self) -> sqlite3.Connection:
        assert self.path
        if self.path in _in_use_at_fork:
            raise WrongState(
                f"this process was forked while another thread was using {self.path}: "
                "fork when idle, or use multiprocessing's spawn method",
                "FORKED",
            )
        try:
            connection = sqlite.connect(self.path)
        except OSError as error:
            raise sqlite.explain(error, self.path) from None
        for pragma in ("secure_delete = ON", "foreign_keys = ON", f"journal_size_limit = {64 << 20}"):
            connection.execute(f"PRAGMA {pragma}")
        return connection


def _parse(text: str) -> sa.URL:
    try:
        if text.startswith(_POSTGRES_SCHEMES):
            from samegrain.database.postgres import parse_url

            return parse_url(text)
        url = sa.make_url(text)
    except (exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    # The text is not repeated, since it may hold a password.
    raise InvalidInput(
        "the database URL must be postgresql://USER:PASSWORD@HOST:PORT[,HOST:PORT]/NAME or sqlite:///PATH",
        "INVALID_SETTINGS",
    )


# No connection may cross fork(). SQLite's are closed before it, as in the store. PostgreSQL's stay the parent's.
_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_registry_lock = threading.Lock()
_in_use_at_fork: set[Path] = set()


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in _databases:
        if database.path and not _in_use(database):
            database.close()


def _in_child() -> None:
    _registry_lock.release()
    for database in _databases:
        if database.path and _in_use(database):
            _in_use_at_fork.add(database.path)
        database._engine.dispose(close=False)
        database._free = threading.Semaphore(MAX_CONNECTIONS)


def _in_use(database: Database) -> bool:
    return cast(sa.QueuePool, database._engine.pool).checkedout() > 0


os.register_at_fork(before=_before_fork, after_in_parent=_registry_lock.release, after_in_child=_in_child)
