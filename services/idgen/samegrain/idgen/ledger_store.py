"""The ledger and the list of live instances, as they are kept in the store."""

import time
from collections.abc import Callable
from random import random
from typing import NamedTuple

from samegrain.errors import InvalidInput, OutOfRange, Unavailable, WrongState
from samegrain.ids.issuer import RESTORE_LEAD_MS
from samegrain.ids.layout import Layout
from samegrain.ids.ledger import Ledger
from samegrain.store import Put, Store, Unchanged, decode, encode

PREFIX = "ids/namespaces/"
LEDGER = PREFIX + "ledger"
LIVE = PREFIX + "live/"
CONTENTION_S = 30


class LedgerSnapshot(NamedTuple):
    ledger: Ledger
    revision: int
    live: dict[str, str]  # the address of each instance that holds a lease


def unix_ms() -> int:
    return time.time_ns() // 1_000_000


def read(store: Store) -> LedgerSnapshot:
    """One request, so that the ledger and the leases are of the same moment."""
    entries = dict(store.range(PREFIX).entries)
    entry = entries.pop(LEDGER, None)
    if entry is None:
        raise WrongState("the store has no ID ledger: it was emptied, or is not the one meant", "NO_LEDGER")
    live = {key.removeprefix(LIVE): decode(each)["address"] for key, each in entries.items()}
    return LedgerSnapshot(Ledger.from_json(decode(entry)), entry.revision, live)


def update(store: Store, change: Callable[[LedgerSnapshot], Ledger | None]) -> tuple[LedgerSnapshot, bool]:
    """Applies `change` to the latest ledger, again if another write came first. Tells whether it wrote."""
    deadline_s, pause_s = time.monotonic() + CONTENTION_S, 0.002
    while time.monotonic() < deadline_s:
        snapshot = read(store)
        ledger = change(snapshot)
        if ledger is None:
            return snapshot, False
        if revision := _write(store, ledger, snapshot.revision):
            return LedgerSnapshot(ledger, revision, snapshot.live), True
        time.sleep(pause_s * random())
        pause_s = min(2 * pause_s, 0.1)
    raise Unavailable(f"other instances kept the ID ledger busy for {CONTENTION_S} s", "LEDGER_BUSY")


def _write(store: Store, ledger: Ledger, revision: int) -> int | None:
    return store.transact([Unchanged(LEDGER, revision)], [Put(LEDGER, encode(ledger.to_json()))])


def agree_on_layout(store: Store, wanted: Callable[[Layout | None], Layout]) -> Layout:
    """Stores the layout at the first start, and afterwards refuses any other."""
    if store.get(LEDGER) is None:
        first = wanted(None)
        elapsed_ms = unix_ms() - first.epoch_ms
        if elapsed_ms <= 0:
            raise InvalidInput(f"the epoch must be in the past ({first}): check it and the clock", "BAD_LAYOUT")
        if elapsed_ms > first.last_ms:
            raise OutOfRange(f"the time bits have already run out ({first}): choose a later epoch", "TIME_EXHAUSTED")
        _write(store, Ledger.new(first), 0)
    stored = read(store).ledger.layout
    if (asked := wanted(stored)) != stored:
        raise WrongState(
            f"this store makes IDs with {stored}, and the settings ask for {asked}. A change could repeat IDs: "
            "correct the settings, or use a new store",
            "LAYOUT_MISMATCH",
        )
    return stored


def raise_ceilings(store: Store) -> float:
    """Makes a restored store safe. Gives the seconds until IDs can be made again."""

    def raised(snapshot: LedgerSnapshot) -> Ledger:
        snapshot.ledger.raise_ceilings(unix_ms() - snapshot.ledger.layout.epoch_ms + RESTORE_LEAD_MS)
        return snapshot.ledger

    update(store, raised)
    return RESTORE_LEAD_MS / 1000
