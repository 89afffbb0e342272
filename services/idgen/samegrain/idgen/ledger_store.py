"""The ledger and the list of live instances, as they are kept in the store."""

import time
from collections.abc import Callable
from dataclasses import replace
from random import random
from typing import NamedTuple

from samegrain.errors import InvalidInput, OutOfRange, Unavailable, WrongState
from samegrain.idgen import origin as origins
from samegrain.idgen.origin import Origin
from samegrain.idgen.settings import Settings
from samegrain.ids.issuer import RESTORE_LEAD_MS
from samegrain.ids.layout import Layout
from samegrain.ids.ledger import Ledger
from samegrain.store import Put, Store, Unchanged, decode, encode
from samegrain.store.sqlite import SqliteStore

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


def agree_on_layout(store: Store, settings: Settings) -> tuple[Layout, Origin]:
    """Stores the layout at the first start, and afterwards refuses any other. Gives a copied store a new start."""
    local = isinstance(store, SqliteStore)
    here = origins.fingerprint(store.path) if isinstance(store, SqliteStore) else ""
    while True:
        entries = store.get(LEDGER), store.get(origins.KEY)
        ledger = Ledger.from_json(decode(entries[0])) if entries[0] else Ledger.new(_first_layout(settings, local))
        stored = origin = Origin.of(entries[1]) if entries[1] else None
        if origin is None or origin.fingerprint != here:
            # Release 0.1 kept no origin, and its only default for SQLite was the highest number.
            given = bool(entries[0]) and not origin and ledger.layout.datacenter != ledger.layout.datacenters[-1]
            origin = Origin(origins.new_start(ledger.layout.namespaces, origin), here, given)
        layout = settings.wanted(ledger.layout, local)
        renumbered = local and not origin.datacenter_given
        if layout != (replace(ledger.layout, datacenter=layout.datacenter) if renumbered else ledger.layout):
            raise WrongState(
                f"this store makes IDs with {ledger.layout}, and the settings ask for {layout}. A change could "
                "repeat IDs: correct the settings, or use a new store",
                "LAYOUT_MISMATCH",
            )
        origin = replace(origin, datacenter_given=origin.datacenter_given or settings.datacenter is not None)
        writes = [origin.put()] if origin != stored else []
        read_at = [Unchanged(origins.KEY, entries[1].revision if entries[1] else 0)]
        if not entries[0] or layout != ledger.layout:
            # The ceilings stay, so IDs under the new number are later than all under the old.
            writes.append(Put(LEDGER, encode(replace(ledger, layout=layout).to_json())))
            read_at.append(Unchanged(LEDGER, entries[0].revision if entries[0] else 0))
        if not writes or store.transact(read_at, writes):
            return layout, origin


def _first_layout(settings: Settings, local: bool) -> Layout:
    first = settings.wanted(None, local)
    elapsed_ms = unix_ms() - first.epoch_ms
    if elapsed_ms <= 0:
        raise InvalidInput(f"the epoch must be in the past ({first}): check it and the clock", "BAD_LAYOUT")
    if elapsed_ms > first.last_ms:
        raise OutOfRange(f"the time bits have already run out ({first}): choose a later epoch", "TIME_EXHAUSTED")
    return first


def raise_ceilings(store: Store) -> float:
    """Makes a restored store safe. Gives the seconds until IDs can be made again."""

    def raised(snapshot: LedgerSnapshot) -> Ledger:
        snapshot.ledger.raise_ceilings(unix_ms() - snapshot.ledger.layout.epoch_ms + RESTORE_LEAD_MS)
        return snapshot.ledger

    layout = update(store, raised)[0].ledger.layout
    if entry := store.get(origins.KEY):  # the store that was backed up may still be running
        origin = Origin.of(entry)
        store.transact([], [replace(origin, start=origins.new_start(layout.namespaces, origin)).put()])
    return RESTORE_LEAD_MS / 1000
