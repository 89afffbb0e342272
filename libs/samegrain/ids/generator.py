"""Generates runs of IDs from the current time, within the ceilings that an instance holds."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from random import Random
from typing import NamedTuple

from samegrain.errors import OutOfRange
from samegrain.ids.layout import Layout

# A burst may borrow timestamps this far ahead of the clock. Past that, the caller waits.
LOOKAHEAD_MS = 1_000
# A sequence that fills milliseconds this far ahead of the clock needs more namespaces.
SATURATED_MS = 10


class Window(NamedTuple):
    """The timestamps of one namespace that are this instance's alone: above the floor, up to the ceiling."""

    floor_ms: int
    ceiling_ms: int


class Generator:
    """Each sequence counts up through (millisecond, namespace, counter). Its only state is its last ID."""

    def __init__(self, layout: Layout, random: Random, max_sequences: int = 100_000) -> None:
        self.layout = layout
        self.highest_ms = 0
        self.saturated_at_ms: int | None = None
        self._random = random
        self._max_sequences = max_sequences
        self._last_ids: OrderedDict[Hashable, int] = OrderedDict()
        self._highest_evicted = 0
        self._shift = layout.time_shift
        self._last_ms = layout.last_ms
        self.hold({})

    def __len__(self) -> int:
        """How many sequences are in memory."""
        return len(self._last_ids)

    def hold(self, windows: Mapping[int, Window]) -> None:
        """From now on, issues in these namespaces' windows and no others."""
        self.windows = windows
        self.ceiling_ms = max((window.ceiling_ms for window in windows.values()), default=0)
        self._namespaces = [(self.layout.origin(namespace), *windows[namespace]) for namespace in sorted(windows)]

    def issue(self, sequence: Hashable, count: int, now_ms: int, above: int = 0) -> list[range]:
        """Up to `count` IDs, rising. Fewer, or none, when the sequence meets the ceiling or the lookahead."""
        if now_ms > self._last_ms:
            raise OutOfRange(f"the time bits have run out ({self.layout}): no more IDs can be made", "TIME_EXHAUSTED")
        start = max(self._last_ids.get(sequence, self._highest_evicted), above) + 1
        ms = start >> self._shift
        counter = 0
        if ms < now_ms:
            # Starting each millisecond at zero, or carrying on after runs of a round size that clients
            # mostly discard, would put every slowly drawn ID on one shard of `id % n`.
            ms, counter = now_ms, self._random.getrandbits(self.layout.counter_bits)
        runs = self._walk(start, count, range(ms, min(now_ms + LOOKAHEAD_MS, self.ceiling_ms) + 1), counter)
        if runs:
            self._remember(sequence, runs[-1][-1])
            reached_ms = runs[-1][-1] >> self._shift
            self.highest_ms = max(self.highest_ms, reached_ms)
            if reached_ms > max(ms, now_ms + SATURATED_MS):
                self.saturated_at_ms = now_ms
        return runs

    def _walk(self, start: int, count: int, milliseconds: range, counter: int) -> list[range]:
        size = 1 << self.layout.counter_bits
        runs: list[range] = []
        for ms in milliseconds:
            for origin, floor_ms, ceiling_ms in self._namespaces:
                base = ms << self._shift | origin
                if start >= base + size or not floor_ms < ms <= ceiling_ms:
                    continue
                first = max(start, base + counter)
                stop = min(first + count, base + size)
                count -= stop - first
                counter = 0
                if runs and runs[-1].stop == first:
                    first = runs.pop().start
                runs.append(range(first, stop))
                if not count:
                    return runs
        return runs

    def _remember(self, sequence: Hashable, last_id: int) -> None:
        self._last_ids[sequence] = last_id
        self._last_ids.move_to_end(sequence)
        if len(self._last_ids) > self._max_sequences:
            self._highest_evicted = max(self._highest_evicted, self._last_ids.popitem(last=False)[1])
