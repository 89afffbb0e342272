"""One JSON line for each event that matters. Embedded use logs nothing, and does not pay for importing structlog."""

import logging
import sys
import threading
import traceback
from typing import Any

from samegrain.rpc.context import current

_sink: Any = None


def configure(level: str, **process: object) -> None:
    """Log to standard error from now on, with `process` on every line."""
    import structlog

    global _sink
    _sink = structlog.wrap_logger(
        structlog.WriteLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
    ).bind(**process)
    logging.basicConfig(handlers=[_Relay()], level=logging.WARNING, force=True)
    logging.getLogger("samegrain").setLevel(level.upper())
    threading.excepthook = lambda _: log.exception("a thread failed", thread=threading.current_thread().name)


class _Relay(logging.Handler):
    """The store and the libraries log through `logging`."""

    def emit(self, record: logging.LogRecord) -> None:
        write = log.exception if record.exc_info else getattr(log, record.levelname.lower(), log.error)
        write(record.getMessage(), logger=record.name)


class Log:
    """Fields must never hold record contents or secrets. Within a call, its request id and principal are added."""

    def __init__(self, **fields: object) -> None:
        self._fields = fields

    def bind(self, **fields: object) -> "Log":
        return Log(**self._fields | fields)

    def debug(self, event: str, **fields: object) -> None:
        self._write("debug", event, fields)

    def info(self, event: str, **fields: object) -> None:
        self._write("info", event, fields)

    def warning(self, event: str, **fields: object) -> None:
        self._write("warning", event, fields)

    def error(self, event: str, **fields: object) -> None:
        self._write("error", event, fields)

    def audit(self, **fields: object) -> None:
        """Written whatever the log level."""
        self._write("critical" if _sink and not _sink.is_enabled_for(logging.INFO) else "info", "audit", fields)

    def exception(self, event: str, **fields: object) -> None:
        """The exception being handled, by type and stack. Its message is left out, since it may quote a record."""
        kind, _, trace = sys.exc_info()
        stack = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace)]
        self._write("error", event, fields | {"exception": kind and kind.__name__, "stack": stack})

    def _write(self, level: str, event: str, fields: dict[str, object]) -> None:
        if _sink is not None:
            call = current.get()
            known = {"request_id": call.request_id, "principal": call.principal} if call else {}
            getattr(_sink, level)(event, **known | self._fields | fields)


log = Log()
