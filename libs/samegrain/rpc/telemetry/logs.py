"""A service's log: one JSON line on standard error for each record, ours or a library's."""

import logging
import threading

import structlog
from structlog.typing import EventDict

from samegrain.logs import LOGGER, Event, exception_fields, log
from samegrain.rpc.context import current


def configure(level: str, **process: object) -> None:
    """`process` goes on every line. Within a call, so do its request id and principal."""

    def fields(_: object, __: str, entry: EventDict) -> EventDict:
        record, call = entry["_record"], current.get()
        line = {**process, **({"request_id": call.request_id, "principal": call.principal} if call else {})}
        if isinstance(record.msg, Event):
            return {**line, **record.msg.fields, "event": record.msg.name}
        return {
            **line,
            **(exception_fields() if record.exc_info else {}),
            "logger": record.name,
            "event": entry["event"],
        }

    processors = structlog.processors
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[fields, processors.add_log_level, processors.TimeStamper(fmt="iso"), processors.JSONRenderer()]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    LOGGER.setLevel(level.upper())
    threading.excepthook = lambda _: log.exception("a thread failed", thread=threading.current_thread().name)
