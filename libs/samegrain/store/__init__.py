"""Small control state that instances share: on SQLite when embedded, and on etcd in a cluster.

The two implementations are `sqlite.SqliteStore` and `etcd.EtcdStore`. They are not imported here,
so that embedded use never loads gRPC for the store.
"""

from samegrain.store.contract import (
    MAX_OPERATIONS,
    MAX_TRANSACTION_BYTES,
    Changes,
    Compacted,
    Delete,
    Entry,
    LeaseExpired,
    Put,
    Snapshot,
    Store,
    Unchanged,
    Watch,
    absent,
)
from samegrain.store.documents import decode, encode
from samegrain.store.election import Election
from samegrain.store.session import Session
from samegrain.store.watch_cache import WatchCache

__all__ = [
    "MAX_OPERATIONS",
    "MAX_TRANSACTION_BYTES",
    "Changes",
    "Compacted",
    "Delete",
    "Election",
    "Entry",
    "LeaseExpired",
    "Put",
    "Session",
    "Snapshot",
    "Store",
    "Unchanged",
    "Watch",
    "WatchCache",
    "absent",
    "decode",
    "encode",
]
