"""One instance's side of the ceiling protocol.

The caller repeats: read the ledger, `propose`, write the proposal if the ledger's revision is still the one
read, and `confirm` only if the store said yes. A write with an unknown outcome is simply not confirmed: the
generator never relies on it, and the next confirmed write ensures that it cannot land later.
"""

from collections.abc import Container, Hashable

from samegrain.ids.clock import TOLERANCE_MS, Clock, PeerClock
from samegrain.ids.generator import LOOKAHEAD_MS, Generator, Window
from samegrain.ids.ledger import Ceiling, Ledger

# How far ahead a ceiling reaches: how long an instance outlives the store, and how long a crash quarantines.
LONGEST_LEAD_MS = 40_000
SHORTEST_LEAD_MS = 3_000
HEARTBEAT_MS = 3_000
# How long an instance keeps extra namespaces after a sequence last ran ahead of the clock.
BURST_FOR_MS = 60_000
# No ceiling written before a restore is further ahead than this, if clocks agree within the tolerance.
RESTORE_LEAD_MS = LONGEST_LEAD_MS + TOLERANCE_MS + LOOKAHEAD_MS


class Issuer:
    def __init__(
        self,
        name: str,
        generator: Generator,
        monotonic_ms: int,
        shortest_lead_ms: int = SHORTEST_LEAD_MS,
        start: int = 0,
    ) -> None:
        """`start` picks the namespace that it uses first, so that unrelated stores seldom use the same one."""
        self.name, self._start = name, start
        self.generator = generator
        self.clock = Clock()
        # Why the last proposal took up no namespace, as a stable reason.
        self.blocked_by: str | None = None
        self.bursting = False
        self._started_ms, self._shift = monotonic_ms, generator.layout.time_shift
        self._shortest_lead_ms = shortest_lead_ms
        self._written_ms = monotonic_ms
        # The ceiling that each namespace had when this instance last tried to take it up.
        self._floors: dict[int, int] = {}

    def now_ms(self, monotonic_ms: int) -> int:
        return monotonic_ms + (self.clock.offset_ms or 0)

    def lead_ms(self, monotonic_ms: int) -> int:
        """Less than the uptime, so that in a crash loop quarantines end faster than they begin."""
        return min(max((monotonic_ms - self._started_ms) * 3 // 4, self._shortest_lead_ms), LONGEST_LEAD_MS)

    def serving(self, monotonic_ms: int) -> bool:
        return bool(self.generator.windows) and self.now_ms(monotonic_ms) <= self.generator.ceiling_ms

    def issue(self, sequence: Hashable, count: int, monotonic_ms: int, above: int = 0, after: int = 0) -> list[range]:
        """Up to `count` IDs larger than `above`, and than `after` unless that would mean waiting."""
        if self.clock.offset_ms is None:
            return []
        now_ms = self.now_ms(monotonic_ms)
        near = after >> self._shift <= now_ms + LOOKAHEAD_MS
        return self.generator.issue(sequence, count, now_ms, max(above, after) if near else above)

    def propose(self, stored: Ledger, live: Container[str], unix_ms: int, monotonic_ms: int) -> Ledger | None:
        """The ledger to write in place of `stored`, or None if it can stay. `live` names those with a lease."""
        wall_ms = unix_ms - stored.layout.epoch_ms
        peers = (PeerClock(ms, name) for name, ms in stored.members.items() if name != self.name and name in live)
        self.clock.observe(wall_ms, monotonic_ms, max(peers, default=None))
        if self.clock.offset_ms is None or self.name not in live:
            self.blocked_by = "CLOCK_AHEAD" if self.name in live else "NO_LEASE"
            return None
        now_ms = self.now_ms(monotonic_ms)
        ledger = stored.copy()
        if self.name not in ledger.owners:
            ledger.join(self.name, now_ms)
        if ledger.leader(live) == self.name and (dead := [name for name in ledger.members if name not in live]):
            ledger.remove(dead)

        chosen = self._choose(ledger, now_ms)
        # What it no longer owns is still safe to use, and is kept until there is something else to serve from.
        if any(namespace in self.generator.windows for namespace in chosen):
            self._release(ledger, keep=chosen)
        lead_ms = self.lead_ms(monotonic_ms)
        due = monotonic_ms - self._written_ms >= min(HEARTBEAT_MS, lead_ms // 4)
        unconfirmed = any(namespace not in self.generator.windows for namespace in chosen)
        if not (due or unconfirmed or ledger != stored or (chosen and not self.serving(monotonic_ms))):
            return None
        for namespace in chosen:
            old = ledger.ceilings[namespace]
            if not self._holds(ledger, namespace):
                self._floors[namespace] = old.ms
            ledger.ceilings[namespace] = Ceiling(max(old.ms, min(now_ms + lead_ms, ledger.layout.last_ms)), self.name)
        ledger.members[self.name] = max(now_ms, wall_ms)
        return ledger

    def confirm(self, written: Ledger, monotonic_ms: int) -> None:
        """The store has taken the last proposal."""
        self._written_ms = monotonic_ms
        held = [namespace for namespace in self._floors if self._holds(written, namespace)]
        if held:
            self.generator.hold({each: Window(self._floors[each], written.ceilings[each].ms) for each in held})

    def leave(self, stored: Ledger) -> Ledger:
        """Stops issuing, and gives the ledger in which its namespaces are free for others at once."""
        ledger = stored.copy()
        self._release(ledger, keep=())
        ledger.remove([self.name])
        return ledger

    def _holds(self, ledger: Ledger, namespace: int) -> bool:
        return ledger.ceilings[namespace].holder == self.name and namespace in self._floors

    def _can_use(self, ledger: Ledger, namespace: int, now_ms: int) -> bool:
        return self._holds(ledger, namespace) or ledger.ceilings[namespace].ms < now_ms

    def _choose(self, ledger: Ledger, now_ms: int) -> list[int]:
        """One namespace, or in a burst up to a quarter of all, leaving as many again free for a successor."""
        if not self._usable(ledger, now_ms):
            ledger.trade(self.name, now_ms)
        usable = self._usable(ledger, now_ms)
        self.blocked_by = None if usable else "QUARANTINED" if self.name in ledger.owners else "NO_NAMESPACE"
        saturated_at_ms = self.generator.saturated_at_ms
        self.bursting = saturated_at_ms is not None and now_ms - saturated_at_ms < BURST_FOR_MS
        if not self.bursting:
            return usable[:1]
        everywhere = sum(self._can_use(ledger, namespace, now_ms) for namespace in range(len(ledger.owners)))
        return usable[: max(min(len(ledger.owners) // 4, everywhere // 2), 1)]

    def _usable(self, ledger: Ledger, now_ms: int) -> list[int]:
        """Those already held first, then in a fixed order: restarts under a wrong clock waste the same few."""
        owned = ledger.owned_by(self.name)
        first = self._start % (len(owned) or 1)
        usable = [each for each in owned[first:] + owned[:first] if self._can_use(ledger, each, now_ms)]
        return sorted(usable, key=lambda each: not self._holds(ledger, each))

    def _release(self, ledger: Ledger, keep: Container[int]) -> None:
        """Issuing stops first: the lower ceiling may be stored even if the write seems to fail."""
        self.generator.hold({each: window for each, window in self.generator.windows.items() if each in keep})
        for namespace, floor_ms in self._floors.items():
            if namespace not in keep and self._holds(ledger, namespace):
                used_ms = min(self.generator.highest_ms, ledger.ceilings[namespace].ms)
                ledger.ceilings[namespace] = Ceiling(max(floor_ms, used_ms))
