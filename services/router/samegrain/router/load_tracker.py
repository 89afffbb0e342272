"""Each router collects load in memory, and periodically merges it into each map's summary in the store."""

import json
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from samegrain.errors import SamegrainError
from samegrain.hashing.keys import MAX_STORED_KEY_BYTES
from samegrain.hashing.load.tracking import Load, Tracked
from samegrain.hashing.routing import Routing
from samegrain.logs import log
from samegrain.router import metrics
from samegrain.router.compression import pack, unpack
from samegrain.router.map_store import LOAD, MapStore
from samegrain.store import Entry, Put, Store, Unchanged, decode, encode

FLUSH_EVERY_S = 0.4
# etcd keeps every write until it compacts, so what a router writes has a budget, however many maps are busy.
BUDGET_BYTES_PER_S = 2_000
BUDGET_BURST_BYTES = 500_000
MAX_ATTEMPTS = 5


class LoadTracker:
    """Load belongs to one version of a map: a change may move keys, so counting starts again."""

    def __init__(self, store: Store, maps: MapStore) -> None:
        self._store, self._maps = store, maps
        self._unflushed: dict[str, tuple[int, Load]] = {}  # the longest waiting first
        self._lock, self._flushing, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        threading.Thread(target=self._flush_regularly, name="router load", daemon=True).start()

    def add(self, routing: Routing, samples: Iterable[tuple[bytes, float, str]]) -> None:
        """Each sample is an encoded key, its load and its owner."""
        salts, count = routing.current.salts, 0
        with self._lock:
            version, load = self._unflushed.get(routing.held.name) or (0, Load())
            if version > routing.version:
                return
            if version < routing.version:
                self._unflushed[routing.held.name] = routing.version, (load := Load())
            for key, amount, owner in samples:
                count += 1
                if key in salts:
                    for shard in routing.current.fan_out(key, owner):
                        load.add(shard, amount / salts[key])
                else:
                    load.add(owner, amount, key if len(key) <= MAX_STORED_KEY_BYTES else None)
        metrics.LOAD_SAMPLES.inc(count)

    def read(self, routing: Routing) -> Load:
        name = routing.held.name
        with self._flushing:
            load = _decoded(self._store.get(LOAD + name), routing.version)
            with self._lock:
                version, unflushed = self._unflushed.get(name) or (0, Load())
                if version == routing.version:
                    load.merge(unflushed)
        return load

    def close(self) -> None:
        self._closed.set()
        with suppress(SamegrainError):
            for name in list(self._unflushed):
                self._flush(name)

    def _flush_regularly(self) -> None:
        budget_bytes = float(BUDGET_BURST_BYTES)
        while not self._closed.wait(FLUSH_EVERY_S):
            budget_bytes = min(budget_bytes + BUDGET_BYTES_PER_S * FLUSH_EVERY_S, BUDGET_BURST_BYTES)
            for name in list(self._unflushed):
                try:
                    budget_bytes -= self._flush(name) if budget_bytes > 0 else 0
                except SamegrainError as error:
                    log.debug("load was dropped", map=name, cause=str(error))

    def _flush(self, name: str) -> int:
        """Gives the number of bytes written."""
        with self._flushing:
            with self._lock:
                version, unflushed = self._unflushed.pop(name, (0, Load()))
            for _ in range(MAX_ATTEMPTS):
                found = self._maps.contents[0].get(name)
                if not found or found.message.version != version:
                    break
                entry = self._store.get(LOAD + name)
                load = _decoded(entry, version)
                load.merge(unflushed)
                put = Put(LOAD + name, _encoded(load, version))
                if self._store.transact([found.unchanged, Unchanged(put.key, entry.revision if entry else 0)], [put]):
                    return len(put.value)
        return 0


def _encoded(load: Load, version: int) -> bytes:
    keys = [(key.hex(), round(seen, 6), round(more, 6), shard) for key, (seen, more, shard) in load.keys.items()]
    summary = json.dumps({"shards": load.shards, "keys": keys, "credit": load.credit})
    return encode({"version": version, "at_s": time.time(), "load": pack(summary.encode())})


def _decoded(entry: Entry | None, version: int) -> Load:
    if not entry or (stored := decode(entry))["version"] != version:
        return Load()
    summary = json.loads(unpack(stored["load"]))
    keys = {bytes.fromhex(key): Tracked(*rest) for key, *rest in summary["keys"]}
    load = Load(summary["shards"], keys, summary["credit"])
    load.fade(time.time() - stored["at_s"])
    return load
