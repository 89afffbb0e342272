"""Drawing from one sequence: one ID at a time from a prefetched run, or many at once."""

from __future__ import annotations

import operator
import os
import threading
import weakref
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, compress, repeat, starmap, takewhile
from time import monotonic
from typing import TYPE_CHECKING, cast

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.installation import has

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import numpy as np
    from numpy.typing import NDArray

MAX_AGE_S = 1.0
MIN_PREFETCHED = 16
MAX_PREFETCHED = 65_536
MAX_TAKEN = 100_000_000  # 800 MB

# Given a count and the last ID seen, gives exactly that many new IDs.
Fetch = Callable[[int, int], Iterable[range]]


class _Buffer:
    """The prefetched IDs. Iterating over it yields nothing, but refills it."""

    def __init__(self, fetch: Fetch, max_age_s: float) -> None:
        self._fetch, self._max_age_s = fetch, max_age_s
        self._ids: list[int] = []
        self._last_id = 0
        self.parts: list[Iterable[int]] = [(), self]
        self.forget()
        _BUFFERS.add(self)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._ids.clear()
        self._unread = iter(self._ids)
        self._size, self._expires_s = MIN_PREFETCHED, 0.0

    def __iter__(self) -> _Buffer:
        return self

    def __next__(self) -> int:
        with self._lock:
            if monotonic() >= self._expires_s:
                self._size = max(self._size // 2, MIN_PREFETCHED)
            elif operator.length_hint(self._unread):
                raise StopIteration  # another thread has just refilled it
            elif self._ids:
                self._size = min(self._size * 4, MAX_PREFETCHED)
            asked_s = monotonic()
            self._ids = list(chain.from_iterable(self._runs(self._size)))
            self._unread, self._expires_s = iter(self._ids), asked_s + self._max_age_s
            fresh = takewhile(partial(operator.gt, self._expires_s), starmap(monotonic, repeat(())))
            self.parts[0] = compress(self._unread, fresh)
            # A reply slower than the age bound would expire on arrival, so the caller that waited for it is served.
            if monotonic() >= self._expires_s:
                return self._ids[0]
        raise StopIteration

    def bypass(self, count: int) -> list[range]:
        """New IDs, after which the buffered ones would be out of order and are dropped."""
        with self._lock:
            self._ids.clear()
            return self._runs(count)

    def _runs(self, count: int) -> list[range]:
        runs = list(self._fetch(count, self._last_id))
        if runs:
            self._last_id = runs[-1][-1]
        return runs


_BUFFERS: weakref.WeakSet[_Buffer] = weakref.WeakSet()


def _forget_parents_ids() -> None:
    for buffer in _BUFFERS:
        buffer.forget()


os.register_at_fork(after_in_child=_forget_parents_ids)


class Sequence(chain[int]):
    """An endless iterator of new IDs, safe across threads and `fork()`."""

    # `next()` runs no Python code while the buffer lasts. The chain cycles through two parts: the buffered
    # IDs, each checked against its expiry time, and then the buffer itself, which refills. The first part never
    # releases the GIL, and an error from the second leaves the chain usable.
    _buffer: _Buffer

    @classmethod
    def over(cls, fetch: Fetch, max_age_s: float) -> Sequence:
        if not max_age_s >= 0:
            raise InvalidInput(f"max_age_s must be zero or more, not {max_age_s}", "BAD_MAX_AGE")
        buffer = _Buffer(fetch, max_age_s)
        sequence = cls.from_iterable(chain.from_iterable(repeat(buffer.parts)))
        assert isinstance(sequence, cls)
        sequence._buffer = buffer
        return sequence

    def __reduce__(self) -> str:
        raise TypeError("a copy of a sequence would repeat its prefetched IDs: open it again with ids.sequence()")

    def runs(self, count: int) -> list[range]:
        """`count` new IDs as a few ranges, in almost constant time and memory."""
        if operator.index(count) < 0:
            raise InvalidInput(f"the count must be zero or more, not {count}", "BAD_COUNT")
        if count > MAX_TAKEN:
            raise LimitExceeded(f"take at most {MAX_TAKEN:,} IDs at a time, not {count:,}", "TOO_MANY_IDS")
        return self._buffer.bypass(count)

    def take(self, count: int) -> NDArray[np.int64]:
        """`count` new IDs, rising. Without NumPy, which samegrain-client does not bring, it is an `array.array`."""
        runs = self.runs(count)
        if not has("numpy"):
            return cast("NDArray[np.int64]", array("q", chain.from_iterable(runs)))
        import numpy as np

        ids = np.empty(count, np.int64)
        # Adding to a ramp that stays in the cache writes each ID once.
        ramp = np.arange(min(count, 16_384), dtype=np.int64)
        at = 0
        for run in runs:
            for first in run[:: len(ramp)]:
                size = min(len(ramp), run.stop - first)
                np.add(ramp[:size], first, out=ids[at : at + size])
                at += size
        return ids


class AsyncSequence:
    """A sequence for asyncio: `await anext(orders)` leaves the event loop only to refill."""

    def __init__(self, sequence: Sequence, pool: Executor | None = None) -> None:
        import asyncio  # which blocking programs need not load

        self._loop, self._pool, self._sequence = asyncio.get_running_loop, pool, sequence
        self._parts = sequence._buffer.parts

    def __aiter__(self) -> AsyncSequence:
        return self

    async def __anext__(self) -> int:
        for id in self._parts[0]:
            return id
        return await self._loop().run_in_executor(self._pool, next, self._sequence)

    async def take(self, count: int) -> NDArray[np.int64]:
        return await self._loop().run_in_executor(self._pool, self._sequence.take, count)
