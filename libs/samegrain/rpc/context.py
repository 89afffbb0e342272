"""The call that this thread is serving, for logs and for the calls that it makes in turn."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

REQUEST_ID_HEADER = "x-request-id"

Metadata = tuple[tuple[str, str | bytes], ...]


class CurrentCall(Protocol):
    @property
    def principal(self) -> str: ...

    @property
    def request_id(self) -> str: ...

    def propagated_headers(self) -> Mapping[str, str]:
        """The headers that tie further work to this call: its request id, and its trace if it has one."""


@dataclass(frozen=True)
class Origin:
    """A call that has ended, whose work goes on in another thread or process."""

    principal: str
    headers: Mapping[str, str]

    @property
    def request_id(self) -> str:
        return self.headers.get(REQUEST_ID_HEADER, "")

    def propagated_headers(self) -> Mapping[str, str]:
        return self.headers


current: ContextVar[CurrentCall | None] = ContextVar("current", default=None)
