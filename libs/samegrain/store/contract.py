"""What every store does. Calls block, are safe across threads, and raise `Unavailable` rather than hang."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from samegrain.errors import Conflict, InvalidInput, LimitExceeded

# etcd's default limits, less room for framing. SQLite is held to them too, so that nothing works only embedded.
MAX_TRANSACTION_BYTES = 1_500_000
MAX_OPERATIONS = 128


class Entry(NamedTuple):
    key: str
    value: bytes
    revision: int  # of the transaction that last wrote the key
    created: int  # the revision that created it
    lease: int  # 0 for none


class Snapshot(NamedTuple):
    entries: Mapping[str, Entry]  # by whole key, in key order
    revision: int


class Changes(NamedTuple):
    """The net effect of one or more whole transactions. No key is both updated and deleted."""

    updated: Sequence[Entry]
    deleted: Sequence[str]
    revision: int
    current_at: float | None  # a `time.monotonic()` at which the watch is known to have missed nothing


class Unchanged(NamedTuple):
    """A condition: the key was last written at this revision. Revision 0 means that it does not exist."""

    key: str
    revision: int


def absent(key: str) -> Unchanged:
    return Unchanged(key, 0)


class Put(NamedTuple):
    key: str
    value: bytes
    lease: int = 0


class Delete(NamedTuple):
    key: str
    prefix: bool = False

    def covers(self, key: str) -> bool:
        return key.startswith(self.key) if self.prefix else key == self.key


class LeaseExpired(Conflict):
    reason = "LEASE_EXPIRED"

    def __init__(self) -> None:
        super().__init__("the lease has expired, so nothing was written")


class Compacted(Conflict):
    reason = "COMPACTED"

    def __init__(self) -> None:
        super().__init__("the store no longer has the changes since that revision: read the keys again")


class Watch(ABC):
    @abstractmethod
    def next(self) -> Changes | None:
        """Wait for changes; None once closed. An idle watch gives empty ones about once a second.

        Raises `Compacted` or `Unavailable`, after which the watch is of no more use.
        """

    @abstractmethod
    def close(self) -> None:
        """May be called from any thread, and wakes `next`."""


class Store(ABC):
    @abstractmethod
    def get(self, key: str) -> Entry | None:
        """Reads see every write that finished before them."""

    @abstractmethod
    def range(self, prefix: str) -> Snapshot: ...

    def transact(self, conditions: Sequence[Unchanged], writes: Sequence[Put | Delete]) -> int | None:
        """Apply all the writes if all the conditions hold, and return the store's revision; otherwise None.

        After `Unavailable` the writes may or may not have been applied.
        """
        _check_limits(conditions, writes)
        return self._transact(conditions, writes)

    @abstractmethod
    def _transact(self, conditions: Sequence[Unchanged], writes: Sequence[Put | Delete]) -> int | None: ...

    def put(self, key: str, value: bytes, lease: int = 0) -> int:
        revision = self.transact([], [Put(key, value, lease)])
        assert revision is not None
        return revision

    def delete(self, key: str, *, prefix: bool = False) -> None:
        self.transact([], [Delete(key, prefix)])

    @abstractmethod
    def grant(self, ttl_s: int) -> int:
        """Make a lease. Keys put with it are deleted when it is revoked, or goes `ttl_s` without renewal."""

    @abstractmethod
    def renew(self, lease: int) -> bool:
        """False if the lease is gone."""

    @abstractmethod
    def revoke(self, lease: int) -> None:
        """Revoking a lease that is gone is no error."""

    @abstractmethod
    def watch(self, prefix: str, after: int) -> Watch:
        """Follow the changes later than revision `after`. Most callers want a `WatchCache` instead."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _check_limits(conditions: Sequence[Unchanged], writes: Sequence[Put | Delete]) -> None:
    if max(len(conditions), len(writes)) > MAX_OPERATIONS:
        raise LimitExceeded(
            f"a transaction takes at most {MAX_OPERATIONS} conditions and as many writes", "TOO_MANY_OPERATIONS"
        )
    puts = [write for write in writes if isinstance(write, Put)]
    size = sum(len(part.key.encode()) for part in (*conditions, *writes)) + sum(len(put.value) for put in puts)
    if size > MAX_TRANSACTION_BYTES:
        raise LimitExceeded(
            f"the store takes at most {MAX_TRANSACTION_BYTES:,} bytes in one write, not {size:,}", "VALUE_TOO_LARGE"
        )
    keys = {put.key for put in puts}
    deleted = any(write.covers(key) for write in writes if isinstance(write, Delete) for key in keys)
    if deleted or len(keys) < len(puts):
        raise InvalidInput("a transaction may write each key only once", "DUPLICATE_KEY")
