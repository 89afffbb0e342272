"""Runs an `Issuer` against the real clock and store. A thread renews the ceilings, so requests touch only memory."""

import threading
import time
from collections import Counter
from collections.abc import Hashable
from random import Random
from typing import NamedTuple

from samegrain.errors import LimitExceeded, SamegrainError, Unavailable, WrongState
from samegrain.idgen import ledger_store, metrics
from samegrain.idgen.ledger_store import LedgerSnapshot
from samegrain.ids.generator import Generator
from samegrain.ids.issuer import SHORTEST_LEAD_MS, Issuer
from samegrain.ids.layout import Layout
from samegrain.ids.ledger import Ledger, State
from samegrain.logs import log
from samegrain.rpc.service import Host
from samegrain.store import Session, encode

LEASE_TTL_S = 5
ROUND_S = 1.0
PAUSE_S = 0.002

BLOCKED_CAUSES = {
    "CLOCK_AHEAD": "its clock leads the other instances' by more than 10 s; set it right",
    "NO_LEASE": "its lease has ended, and it is taking a new one",
    "NO_NAMESPACE": "there are more instances than namespaces",
    "QUARANTINED": "every namespace is in quarantine, which lasts up to a minute after a crash or a restore, "
    "and longer if the clock was set back",
}


class Timing(NamedTuple):
    shortest_lead_ms: int
    max_wait_s: float
    """How long a call may wait for the clock or a ceiling."""
    fails_over: bool
    """A known problem fails a call at once, so that the client tries another instance."""


IN_CLUSTER = Timing(SHORTEST_LEAD_MS, max_wait_s=5.0, fails_over=True)
EMBEDDED = Timing(400, max_wait_s=LEASE_TTL_S + 3.0, fails_over=False)
"""These processes are many, may exit uncleanly, and have a local store. A call outwaits a dead peer's lease."""


def monotonic_ms() -> int:
    return time.monotonic_ns() // 1_000_000


class CeilingRenewer:
    def __init__(self, host: Host, layout: Layout, start: int) -> None:
        self.layout = layout
        self._host, self._shift = host, layout.time_shift
        self._timing = EMBEDDED if host.embedded else IN_CLUSTER
        lead_ms = self._timing.shortest_lead_ms
        self._issuer = Issuer(host.instance, Generator(layout, Random()), monotonic_ms(), lead_ms, start)
        self._lock = threading.Lock()  # guards the issuer, and is never held across a store call
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._revision = 0
        self.problem = ""
        self._session = Session(host.store, LEASE_TTL_S)
        try:
            self._session.announce(ledger_store.LIVE + host.instance, encode({"address": host.address}))
            self._renew()
        except BaseException:
            self._session.close()
            raise
        metrics.RESERVE.set_function(self.reserve_s)
        self._thread = threading.Thread(target=self._renew_regularly, name="ceilings", daemon=True)
        self._thread.start()

    def now_ms(self) -> int:
        if self._issuer.clock.offset_ms is None:
            # Its own clock was rejected, so use the latest of its peers'.
            return max(self.snapshot.ledger.members.values(), default=0)
        return self._issuer.now_ms(monotonic_ms())

    def serving(self) -> bool:
        return self._issuer.serving(monotonic_ms())

    def reserve_s(self) -> float:
        return max(self._issuer.generator.ceiling_ms - self.now_ms(), 0) / 1000

    def issue(self, sequence: Hashable, count: int, above: int, after: int) -> list[range]:
        """Exactly `count` IDs larger than `above`, and than `after` unless that would mean waiting."""
        issuer, shift, missing, deadline_s = self._issuer, self._shift, count, 0.0
        runs: list[range] = []
        while True:
            with self._lock:
                at_ms = monotonic_ms()
                more, now_ms = issuer.issue(sequence, missing, at_ms, above, after), issuer.now_ms(at_ms)
            runs += more
            missing -= sum(map(len, more))
            if issuer.generator.saturated_at_ms == now_ms and not issuer.bursting:
                self._wake.set()
            if not missing:
                metrics.ISSUED.inc(count)
                if runs[0][0] >> shift > after >> shift >= now_ms:
                    # Passing an ID of a higher namespace took a new millisecond. Without this sleep, a caller
                    # that alternates between instances would drive the sequence ahead of the clock.
                    time.sleep(0.001)
                return runs
            deadline_s = deadline_s or time.monotonic() + self._timing.max_wait_s
            self._pause(time.monotonic() > deadline_s)

    def _pause(self, overdue: bool) -> None:
        if not self.serving():
            if overdue or (self.problem and self._timing.fails_over) or self._stopped.is_set():
                cause = "it is stopping" if self._stopped.is_set() else self.problem or "the store is slow to answer"
                raise Unavailable(f"this ID instance holds no ceiling to issue under: {cause}", "NO_CEILING")
            self._wake.set()
        elif overdue and self.problem:
            raise Unavailable(f"this ID instance has reached its ceiling: {self.problem}", "NO_CEILING")
        elif overdue:
            raise LimitExceeded(
                "this sequence is drawn faster than the instance's namespaces allow, or its clock is behind",
                "SEQUENCE_TOO_FAST",
            )
        metrics.WAITS.inc()
        time.sleep(PAUSE_S)

    def stop(self) -> None:
        """Hands the namespaces back. If the store is out of reach they go through quarantine instead."""
        self._stopped.set()
        self._wake.set()
        self._thread.join()
        with self._lock:
            self._issuer.generator.hold({})
        try:
            ledger_store.update(self._host.store, lambda snapshot: self._issuer.leave(self._checked(snapshot)))
        except SamegrainError as error:
            log.warning("namespaces were not handed back", error=str(error))
        self._session.close()

    def _renew_regularly(self) -> None:
        while True:
            self._wake.wait(min(ROUND_S, self._issuer.lead_ms(monotonic_ms()) / 4000))
            self._wake.clear()
            if self._stopped.is_set():
                return
            try:
                self._renew()
            except Exception as error:
                metrics.RENEWALS.labels("failed").inc()
                self._report(f"it cannot renew its ceilings in the store ({error})")
            # However often requests wake this thread, they must not set the pace of store calls.
            self._stopped.wait(ROUND_S / 4 if self.problem else 0.01)

    def _renew(self) -> None:
        snapshot, written = ledger_store.update(self._host.store, self._propose)
        if written:
            with self._lock:
                self._issuer.confirm(snapshot.ledger, monotonic_ms())
        self.snapshot, self.read_at_s, self._revision = snapshot, time.monotonic(), snapshot.revision
        self._report(BLOCKED_CAUSES.get(self._issuer.blocked_by or "", ""))
        metrics.RENEWALS.labels("written" if written else "read").inc()
        self._measure(snapshot.ledger)

    def _propose(self, snapshot: LedgerSnapshot) -> Ledger | None:
        with self._lock:
            return self._issuer.propose(self._checked(snapshot), snapshot.live, ledger_store.unix_ms(), monotonic_ms())

    def _checked(self, snapshot: LedgerSnapshot) -> Ledger:
        if snapshot.ledger.layout != self.layout:
            raise WrongState(f"the store now makes IDs with {snapshot.ledger.layout}: restart", "LAYOUT_MISMATCH")
        if snapshot.revision < self._revision:
            raise WrongState(
                "the store was rolled back: stop every ID instance and run `samegrain cluster raise-ceilings`",
                "STORE_ROLLED_BACK",
            )
        return snapshot.ledger

    def _report(self, problem: str) -> None:
        if problem and not self.problem:
            log.warning("ceilings are not being raised", cause=problem, reserve_s=self.reserve_s())
        elif self.problem and not problem:
            log.info("ceilings are being raised again")
        self.problem = problem

    def _measure(self, ledger: Ledger) -> None:
        now_ms = self.now_ms()
        states = Counter(ledger.state(namespace, now_ms) for namespace in ledger.owned_by(self._host.instance))
        for state in State:
            metrics.NAMESPACES.labels(state).set(states[state])
        metrics.SEQUENCES.set(len(self._issuer.generator))
        metrics.TIME_LEFT.set((self.layout.last_ms - now_ms) / 1000)
        metrics.CLOCK_ERROR.set((ledger_store.unix_ms() - self.layout.epoch_ms - now_ms) / 1000)
