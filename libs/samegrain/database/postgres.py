"""Reaching PostgreSQL: its URL, and connections that give up on a server that has stopped answering."""

import re
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg
import sqlalchemy as sa

from samegrain.errors import DATABASE_UNAVAILABLE, Unavailable

QUICK_S = 2.0
"""How long the server may be silent on a ping or a single SELECT."""
# The URL may override these.
DEFAULTS = {
    "application_name": "samegrain",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "target_session_attrs": "read-write",  # a standby could answer a lookup from before the last write
}
STANDBY_STATES = ("25006", "0A000")
"""A standby's SQLSTATEs for a write, and for BEGIN READ WRITE."""

_HOSTS = re.compile(r"([^:/]+://(?:[^@/:]*(?::[^@]*)?@)?)([^@/?]*,[^@/?]*)([/?].*)?", re.DOTALL)
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::(\d+))?")
_silence_s = ContextVar("silence_s", default=QUICK_S)


def parse_url(text: str) -> sa.URL:
    """It also takes libpq's list of hosts, as in postgresql://one:5432,two:5432/db. Raises `ValueError`."""
    listed = _HOSTS.fullmatch(text)
    url = sa.make_url(listed[1] + (listed[3] or "") if listed else text)
    query = {**DEFAULTS, **url.query}
    if listed:
        hosts = [found for host in listed[2].split(",") if (found := _HOST.fullmatch(host))]
        if len(hosts) <= listed[2].count(","):
            raise ValueError
        query["host"] = ",".join(host[1] or host[2] for host in hosts)
        query["port"] = ",".join(host[3] or "5432" for host in hosts)
    return url.set(drivername="postgresql+psycopg", query=query)


@contextmanager
def allowing_silence(seconds: float) -> Iterator[None]:
    """For the statements that this thread runs in the block."""
    token = _silence_s.set(seconds)
    try:
        yield
    finally:
        _silence_s.reset(token)


class CircuitBreaker:
    """Makes an engine's connections. After a failure, one caller at a time tries again and the rest fail at once."""

    def __init__(self, engine: sa.Engine) -> None:
        self.cause = ""
        """Of the last failure, until a connection succeeds."""
        self._probing = threading.Lock()
        sa.event.listen(engine, "do_connect", self._connect)
        sa.event.listen(engine, "handle_error", _leave_standby)

    def failed(self, cause: str) -> Unavailable:
        self.cause = cause
        return Unavailable(f"cannot use PostgreSQL: {cause}", DATABASE_UNAVAILABLE)

    def _connect(self, _dialect: object, _record: object, arguments: Any, keywords: Any) -> "_Connection":
        cause = self.cause
        if cause and not self._probing.acquire(blocking=False):
            raise self.failed(cause)
        try:
            # A prepared statement belongs to a session, and PgBouncer gives each transaction another.
            connection = _Connection.connect(*arguments, **keywords, prepare_threshold=None)
        except psycopg.OperationalError as error:
            raise self.failed(str(error).partition("\n")[0]) from None
        finally:
            if cause:
                self._probing.release()
        connection.breaker, self.cause = self, ""
        return connection


class _Connection(psycopg.Connection[Any]):
    """The kernel of a frozen server still acknowledges packets, so only a timeout of the client's own notices it."""

    breaker: CircuitBreaker

    def wait(self, gen: Any, *arguments: Any, **keywords: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **keywords)

    def _until_silent(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        most_s, heard_s = _silence_s.get(), time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_s = time.monotonic()
                elif time.monotonic() - heard_s > most_s:
                    self.pgconn.finish()
                    raise self.breaker.failed(f"it has not answered for {most_s:g} s")
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value


def _leave_standby(context: sa.engine.ExceptionContext) -> None:
    """Drop the pool's connections, so that the next one looks for the primary."""
    if getattr(context.original_exception, "sqlstate", None) in STANDBY_STATES:
        context.is_disconnect = True
