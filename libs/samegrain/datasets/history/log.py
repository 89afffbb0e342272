"""The two logs of a dataset: a CHANGE for each row that a version touched, and a WRITE for each version."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ADDED, UPDATED, MOVED, DELETED, REPLACED, RESCORED = range(1, 7)
"""The first four are the numbers of RecordChangeKind. An update is a row REPLACED and a new row UPDATED."""
CHANGE = np.dtype(
    [
        ("version", "<i8"),
        ("kind", "<i1"),
        ("row", "<i4"),
        ("source", "<i2"),
        ("before", "<i8"),
        ("entity", "<i8"),
        ("score", "<f8"),
    ]
)
COUNTS = (
    *("added", "updated", "unchanged", "deleted", "suppressed", "moved"),
    *("created", "merged", "split", "removed", "restored", "retrained"),
)
"""Fields of DatasetChange."""
WRITE = np.dtype(
    [("version", "<i8"), ("time_ms", "<i8"), ("kind", "<i1"), ("source", "<i2"), *((name, "<i4") for name in COUNTS)]
)
PAGE_BYTES = 32 << 10


@dataclass(frozen=True, eq=False)
class Log:
    """An array that only grows, in pages of a fixed size, so that a write copies and stores only the last."""

    dtype: np.dtype[Any]
    pages: tuple[NDArray[Any], ...] = ()

    @property
    def page_size(self) -> int:
        return PAGE_BYTES // self.dtype.itemsize

    def __len__(self) -> int:
        return (len(self.pages) - 1) * self.page_size + len(self.pages[-1]) if self.pages else 0

    def added(self, entries: NDArray[Any]) -> "Log":
        if not len(entries):
            return self
        full, size = len(self) // self.page_size, self.page_size
        tail = np.concatenate([*self.pages[full:], entries])
        more = (tail[start : start + size] for start in range(0, len(tail), size))
        return Log(self.dtype, (*self.pages[:full], *more))

    def since(self, start: int = 0) -> NDArray[Any]:
        page, offset = divmod(start, self.page_size)
        return np.concatenate([np.empty(0, self.dtype), *self.pages[page:]])[offset:]


def changes_of(version: int, **columns: Any) -> NDArray[Any]:
    changes = np.zeros(len(columns["row"]), CHANGE)
    for name, values in {"version": version, **columns}.items():
        changes[name] = values
    return changes
