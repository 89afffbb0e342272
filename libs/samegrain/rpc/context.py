"""The call that this thread is serving, for logs and for the calls that it makes in turn."""

from contextvars import ContextVar
from typing import Protocol

Metadata = tuple[tuple[str, str | bytes], ...]


class Serving(Protocol):
    principal: str

    @property
    def request_id(self) -> str: ...

    def onward(self) -> Metadata:
        """What ties a further call to this one."""


current: ContextVar[Serving | None] = ContextVar("current", default=None)
