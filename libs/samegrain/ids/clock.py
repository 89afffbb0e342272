"""An instance's time. Uniqueness never rests on it; this only keeps a wrong clock from wasting namespaces."""

from typing import NamedTuple

# A witness's reading is up to a heartbeat and a lease old, which must fit in this.
TOLERANCE_MS = 10_000
# A reading that changed between two looks this close together is known to be recent.
FRESH_MS = 3_000


class Witness(NamedTuple):
    """What another instance's clock said when it last wrote."""

    ms: int
    name: str


class Clock:
    """The monotonic clock plus an offset, which follows the wall clock forwards and never back.

    At the start, and when the wall clock leaps, it is believed only if it does not lead a witness: the
    latest clock among running instances. Until then a running instance keeps its old offset, and a new one has none.
    """

    def __init__(self) -> None:
        self.offset_ms: int | None = None
        self._refuted_ms: int | None = None
        self._last_look: tuple[int, Witness] | None = None

    def observe(self, wall_ms: int, monotonic_ms: int, witness: Witness | None) -> None:
        offset_ms = wall_ms - monotonic_ms
        if self.offset_ms is not None and offset_ms <= self.offset_ms + TOLERANCE_MS:
            self.offset_ms = max(self.offset_ms, offset_ms)
        elif witness is None:
            # Being left alone does not make right a clock that was seen to be wrong.
            if self._refuted_ms is None or offset_ms < self._refuted_ms - TOLERANCE_MS:
                self._believe(offset_ms)
        elif wall_ms <= witness.ms + TOLERANCE_MS:
            self._believe(offset_ms)
        else:
            # An old reading proves nothing: its writer may have died while the store was down.
            looked_ms, seen = self._last_look or (monotonic_ms, witness)
            if seen.name == witness.name and seen.ms < witness.ms and monotonic_ms - looked_ms <= FRESH_MS:
                self._refuted_ms = offset_ms
            self._last_look = monotonic_ms, witness

    def _believe(self, offset_ms: int) -> None:
        self.offset_ms, self._refuted_ms, self._last_look = offset_ms, None, None
