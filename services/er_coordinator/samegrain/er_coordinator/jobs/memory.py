"""Shares a coordinator's memory among its jobs by estimates, so that a job too large is refused and harms no other."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from samegrain.errors import LimitExceeded

USABLE_SHARE = 0.9
"""Of the machine's or the container's memory."""
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
LEAST_PER_FILE_BYTE, USUAL_PER_FILE_BYTE = 2, 10
"""Before a job's files are parsed: what parsing alone takes, and what the whole job usually does."""
PER_JOB, PER_ROW, PER_TABLE_BYTE = 32 << 20, 400, 3
PER_SAMPLED_ROW, SAMPLED_ROWS = 16 << 10, 8192
"""Learning takes much for each row, but works on a bounded sample."""
PER_MATCH_BYTE = 7
"""With a scorer: what clustering takes for each byte of the matches that workers send."""


def estimate_bytes(rows: int, table_bytes: int) -> int:
    """The peak of resolving, or training on, tables of this size. It includes the tables."""
    return PER_JOB + PER_SAMPLED_ROW * min(rows, SAMPLED_ROWS) + PER_ROW * rows + PER_TABLE_BYTE * table_bytes


def guess_bytes(file_bytes: int) -> int:
    """Before the rows are counted. It errs high for a small job, which should wait rather than start and be refused."""
    return estimate_bytes(SAMPLED_ROWS, 0) + USUAL_PER_FILE_BYTE * file_bytes


def machine_bytes() -> float:
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return USABLE_SHARE * min(limits)


def resident_bytes() -> int:
    import psutil

    pa.default_memory_pool().release_unused()
    return psutil.Process().memory_info().rss


class MemoryBudget:
    """What the process holds besides the claims, such as its datasets, is measured."""

    def __init__(self, limit_bytes: float = math.inf, resident: Callable[[], int] = resident_bytes) -> None:
        self._limit_bytes, self._resident = limit_bytes, resident
        self._claims: dict[object, float] = {}
        self._base_bytes = 0.0
        self._lock = threading.Lock()

    def try_claim(self, holder: object, size_bytes: int) -> bool:
        """For a first guess: as much of it as there could ever be room for, unless that must wait for others."""
        with self._lock:
            free, room = self._free(holder)
            if self._claims and min(size_bytes, room) > free:
                return False
            self._claims[holder] = min(size_bytes, max(room, 0))
            return True

    def require(self, holder: object, size_bytes: int, exactly: bool = False) -> None:
        """Raise the holder's claim to this, or refuse. With `exactly`, lower it too."""
        with self._lock:
            if size_bytes <= self._claims.get(holder, 0):
                self._claims[holder] = size_bytes if exactly else self._claims.get(holder, 0)
                return
            free, room = self._free(holder)
            if size_bytes > free:
                advice = (
                    "Other jobs hold the rest, so try again when they have ended"
                    if size_bytes <= room
                    else "Send fewer rows or columns, raise a scorer's threshold, or give the coordinator more memory"
                )
                raise LimitExceeded(
                    f"This needs at least about {size_bytes >> 20:,} MB of the coordinator's memory, and "
                    f"{max(int(free), 0) >> 20:,} MB are free (--max-memory-mb). {advice}.",
                    "NOT_ENOUGH_MEMORY",
                )
            self._claims[holder] = size_bytes

    def release(self, holder: object) -> None:
        with self._lock:
            self._claims.pop(holder, None)

    def _free(self, holder: object) -> tuple[float, float]:
        """What the holder may have now, and what it might if it were alone."""
        if self._limit_bytes == math.inf:
            return math.inf, math.inf
        claimed, resident = sum(self._claims.values()), self._resident()
        # While jobs run, the base is known only to lie between these.
        self._base_bytes = min(max(self._base_bytes, resident - claimed), resident)
        room = self._limit_bytes - self._base_bytes
        return room - claimed + self._claims.get(holder, 0), room
