"""The clients of each map, and the oldest version that each still uses. Each entry has a lease of its own."""

import threading
import time
from contextlib import suppress

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.names import checked_name
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.store import LeaseExpired, Store, decode, encode

PREFIX = "router/clients/"
LEASES_S = range(2, 3601)
MAX_NEW_CLIENTS = 10_000


class Clients:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._first_lease_ends_s: dict[str, float] = {}
        self._lock = threading.Lock()

    def renew(self, request: pb.RenewClientRequest, principal: str) -> None:
        """A renewal writes nothing unless the version has changed, so idle clients do not fill etcd's history."""
        # The principal is in the key, so that nobody can end another's lease.
        key = f"{PREFIX}{request.map}/{checked_name('client', request.client, 'INVALID_CLIENT')}/{principal}"
        if request.lease_s and request.lease_s not in LEASES_S:
            raise InvalidInput(f"a lease lasts {LEASES_S[0]} to {LEASES_S[-1]:,} s", "INVALID_LEASE")
        entry = self._store.get(key)
        if not request.lease_s:
            with self._lock:
                self._first_lease_ends_s.pop(key, None)
            return self._store.revoke(entry.lease) if entry else None
        value = encode({"version": request.version, "lease_s": request.lease_s})
        if entry and decode(entry)["lease_s"] == request.lease_s and self._store.renew(entry.lease):
            with suppress(LeaseExpired):
                if entry.value != value:
                    self._store.put(key, value, entry.lease)
                return None
        self._admit(key, request.lease_s)
        self._store.put(key, value, self._store.grant(request.lease_s))
        return None

    def of(self, name: str) -> list[pb.MapClient]:
        """Those furthest behind first."""
        prefix, clients = f"{PREFIX}{name}/", []
        for key, entry in self._store.range(prefix).entries.items():
            client, _, principal = key.removeprefix(prefix).partition("/")
            clients.append(pb.MapClient(name=client, principal=principal, **decode(entry)))
        return sorted(clients, key=position)

    def _admit(self, key: str, lease_s: int) -> None:
        """Bounds what a caller that keeps making up names can put in the store."""
        with self._lock:
            ends_s, now_s = self._first_lease_ends_s, time.monotonic()
            if len(ends_s) >= MAX_NEW_CLIENTS:
                ends_s = self._first_lease_ends_s = {each: end_s for each, end_s in ends_s.items() if end_s > now_s}
            if len(ends_s) >= MAX_NEW_CLIENTS:
                raise LimitExceeded(f"a router takes {MAX_NEW_CLIENTS:,} new clients at a time", "TOO_MANY_CLIENTS")
            ends_s[key] = now_s + lease_s


def position(client: pb.MapClient) -> str:
    return f"{client.version:019}/{client.name}/{client.principal}"
