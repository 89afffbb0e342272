"""`log`, through which every part of Samegrain writes to the standard library's "samegrain" logger.

A service renders those records as JSON lines: see `rpc/telemetry/logs.py`. A program that embeds Samegrain handles
them with its own logging configuration, and never imports structlog.
"""

import logging
import sys
import traceback
from dataclasses import dataclass

from samegrain.errors import SamegrainError

LOGGER = logging.getLogger("samegrain")


@dataclass(frozen=True)
class Event:
    """The message of a log record."""

    name: str
    fields: dict[str, object]

    def __str__(self) -> str:
        return " ".join([self.name, *(f"{name}={value!r}" for name, value in self.fields.items())])


class Log:
    """Fields must never hold record contents or secrets."""

    def debug(self, event: str, **fields: object) -> None:
        if LOGGER.isEnabledFor(logging.DEBUG):  # called for every RPC
            LOGGER.debug(Event(event, fields))

    def info(self, event: str, **fields: object) -> None:
        LOGGER.info(Event(event, fields))

    def warning(self, event: str, **fields: object) -> None:
        LOGGER.warning(Event(event, fields))

    def error(self, event: str, **fields: object) -> None:
        LOGGER.error(Event(event, fields))

    def audit(self, **fields: object) -> None:
        """Written whatever the log level."""
        LOGGER.log(logging.INFO if LOGGER.isEnabledFor(logging.INFO) else logging.CRITICAL, Event("audit", fields))

    def exception(self, event: str, **fields: object) -> None:
        self.error(event, **fields, **exception_fields())

    def retrying(self, event: str, error: Exception, **fields: object) -> None:
        """A background step failed and will be tried again. Call it while handling `error`."""
        if isinstance(error, SamegrainError):
            self.warning(f"{event}; retrying", **fields, reason=error.reason, cause=str(error))
        else:
            self.exception(f"{event}; retrying", **fields)


def exception_fields() -> dict[str, object]:
    """The type and stack of the exception being handled. Its message is left out, since it may quote a record."""
    kind, _, trace = sys.exc_info()
    stack = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace)]
    return {"exception": kind and kind.__name__, "stack": stack}


log = Log()
