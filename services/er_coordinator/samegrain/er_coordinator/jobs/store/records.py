"""Job records in the store, written under the leader's fence."""

import threading
from collections.abc import Sequence
from dataclasses import asdict

from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.errors import Unavailable
from samegrain.store import Delete, Entry, Put, Store, Unchanged, decode, encode

RETRY_S = 0.2
FORMAT_VERSION = 2


class NotLeader(Unavailable):
    reason = "NOT_LEADER"

    def __init__(self) -> None:
        super().__init__("this coordinator no longer leads: call again")


class JobStore:
    """Under a `fence`, a write is repeated until it is known to have been applied, or the term has ended."""

    def __init__(self, store: Store, prefix: str, fence: Sequence[Unchanged] = ()) -> None:
        self._store, self._fence = store, fence
        self._records, self._requests = f"{prefix}records/", f"{prefix}requests/"
        self._closed = threading.Event()

    def get(self, id: str) -> JobRecord | None:
        entry = self._store.get(self._records + id)
        return _parsed(entry) if entry else None

    def all(self) -> list[JobRecord]:
        return [_parsed(entry) for entry in self._store.range(self._records).entries.values()]

    def requested(self, request_key: str) -> JobRecord | None:
        entry = self._store.get(self._requests + request_key)
        return self.get(decode(entry)["id"]) if entry else None

    def save(self, record: JobRecord) -> None:
        writes = [Put(self._records + record.id, _encoded(record))]
        if record.request_key:
            writes.append(Put(self._requests + record.request_key, encode({"id": record.id})))
        self._write(writes)

    def delete(self, record: JobRecord) -> None:
        writes = [Delete(self._records + record.id)]
        if record.request_key:
            writes.append(Delete(self._requests + record.request_key))
        self._write(writes)

    def confirm_lead(self) -> None:
        if self._closed.is_set():
            raise NotLeader
        for key, revision in self._fence:
            if self._revision(key) != revision:
                raise NotLeader

    def close(self) -> None:
        self._closed.set()

    def _revision(self, key: str) -> int:
        entry = self._store.get(key)
        return entry.revision if entry else 0

    def _write(self, writes: Sequence[Put | Delete]) -> None:
        key = writes[0].key
        while not self._closed.is_set():
            try:
                # The revision keeps a write that timed out from landing later, on top of a newer one.
                if self._store.transact([*self._fence, Unchanged(key, self._revision(key))], writes):
                    return
                self.confirm_lead()
            except Unavailable as error:
                if isinstance(error, NotLeader) or not self._fence:
                    raise
                self._closed.wait(RETRY_S)
        raise NotLeader


def _encoded(record: JobRecord) -> bytes:
    """Only a job with an output is in format 2, so that an older coordinator can still read the others."""
    fields = asdict(record)
    if not record.output:
        del fields["output"]
    return encode(fields, FORMAT_VERSION if record.output else 1)


def _parsed(entry: Entry) -> JobRecord:
    return JobRecord(**decode(entry, FORMAT_VERSION))
