"""What every source and every sink offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


class Source(ABC):
    name: str
    """It holds no secret."""

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order. The schema may change on the way, as between the parts of a folder."""


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    format: str | None = None
    """Of a file or an object, whatever its name."""
    replace: bool = False
    """Whether a database's table may be replaced. Files and objects always are."""
    job: str = ""
    """The id of the job that writes. A PostgreSQL table is marked with it, and the same job does not write it again."""
    before_commit: Callable[[], object] = lambda: None
    """Called just before an object or a table appears, which it prevents by raising."""


class Sink(ABC):
    name: str
    """It holds no secret."""
    format: str | None = None
    """None for a database."""

    @abstractmethod
    def check(self) -> None:
        """Refuse, before any work, what `write` would refuse whatever the rows."""

    @abstractmethod
    def write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """All the rows appear at once, or nothing changes."""
