"""An instance's clock. Uniqueness does not depend on it: the checks only keep a wrong clock from wasting namespaces."""

from typing import NamedTuple

# Must exceed a heartbeat plus a lease, which is how old a peer's reading can be.
TOLERANCE_MS = 10_000
# A reading that changed between two reads this close together is known to be recent.
FRESH_MS = 3_000


class PeerClock(NamedTuple):
    """What another instance's clock said when it last wrote."""

    ms: int
    name: str


class Clock:
    """The monotonic clock plus an offset, which follows the wall clock forwards and never back.

    At the start, and when the wall clock leaps, it is accepted only if it is not ahead of the
    latest clock among running instances. Until then a running instance keeps its old offset, and a new one has none.
    """

    def __init__(self) -> None:
        self.offset_ms: int | None = None
        self._rejected_ms: int | None = None
        self._last_seen: tuple[int, PeerClock] | None = None

    def observe(self, wall_ms: int, monotonic_ms: int, peer: PeerClock | None) -> None:
        offset_ms = wall_ms - monotonic_ms
        if self.offset_ms is not None and offset_ms <= self.offset_ms + TOLERANCE_MS:
            self.offset_ms = max(self.offset_ms, offset_ms)
        elif peer is None:
            # A clock that was rejected stays rejected when the peers go away.
            if self._rejected_ms is None or offset_ms < self._rejected_ms - TOLERANCE_MS:
                self._accept(offset_ms)
        elif wall_ms <= peer.ms + TOLERANCE_MS:
            self._accept(offset_ms)
        else:
            # An old reading proves nothing: its writer may have died while the store was down.
            seen_at_ms, seen = self._last_seen or (monotonic_ms, peer)
            if seen.name == peer.name and seen.ms < peer.ms and monotonic_ms - seen_at_ms <= FRESH_MS:
                self._rejected_ms = offset_ms
            self._last_seen = monotonic_ms, peer

    def _accept(self, offset_ms: int) -> None:
        self.offset_ms, self._rejected_ms, self._last_seen = offset_ms, None, None
