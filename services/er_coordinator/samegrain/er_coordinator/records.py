"""The state of each job, in the store. Records are small: all that grows with the input is in files that they name."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from samegrain.errors import Unavailable
from samegrain.store import Delete, Entry, Put, Store, Unchanged, decode, encode

RETRY_S = 0.2


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True, kw_only=True)
class Record:
    id: str
    owner: str
    request_key: str
    """Stands for the owner and the request id; empty without one."""
    inputs: Sequence[Mapping[str, Any]]
    """The fields of each JobInput."""
    balancer: str
    whole_blocks: bool
    max_workers: int | None
    load: str = ""
    """DATASET/SOURCE, if its input goes into a dataset."""
    origin: Mapping[str, str] = field(default_factory=dict)
    """The request id and the trace of the call that submitted it."""
    state: str = State.QUEUED
    created_s: float = 0
    started_s: float = 0
    ended_s: float = 0
    slots: int = 0
    """What its tasks were cut for. A resumed job cuts the same ones, whoever is there to run them."""
    coordinator: str = ""
    crashes: int = 0
    """Coordinators that have vanished while running it, since it last made progress."""
    files: Mapping[str, str] = field(default_factory=dict)
    """By role: input0, input1, options, resolution, usage."""
    size: int = 0
    checkpoints: Sequence[Sequence[str]] = ()
    """(a stage's fingerprint, a file of its outputs)"""
    restored_tasks: int = 0
    error: Mapping[str, str] | None = None
    """The fields of a JobError."""

    @property
    def finished(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING)

    def named_files(self) -> set[str]:
        return {*self.files.values(), *(name for _, name in self.checkpoints)}


class Deposed(Unavailable):
    reason = "NOT_LEADER"

    def __init__(self) -> None:
        super().__init__("this coordinator no longer leads: call again")


class Records:
    """Under a `fence`, a write is repeated until it is known to have been applied, or the term has ended."""

    def __init__(self, store: Store, prefix: str, fence: Sequence[Unchanged] = ()) -> None:
        self._store, self._fence = store, fence
        self._records, self._requests = f"{prefix}records/", f"{prefix}requests/"
        self._closed = threading.Event()

    def get(self, id: str) -> Record | None:
        entry = self._store.get(self._records + id)
        return _parsed(entry) if entry else None

    def all(self) -> list[Record]:
        return [_parsed(entry) for entry in self._store.range(self._records).entries.values()]

    def requested(self, request_key: str) -> Record | None:
        entry = self._store.get(self._requests + request_key)
        return self.get(decode(entry)["id"]) if entry else None

    def save(self, record: Record) -> None:
        writes = [Put(self._records + record.id, encode(asdict(record)))]
        if record.request_key:
            writes.append(Put(self._requests + record.request_key, encode({"id": record.id})))
        self._write(writes)

    def delete(self, record: Record) -> None:
        writes = [Delete(self._records + record.id)]
        if record.request_key:
            writes.append(Delete(self._requests + record.request_key))
        self._write(writes)

    def confirm_lead(self) -> None:
        for key, revision in self._fence:
            if self._revision(key) != revision:
                raise Deposed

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
                if isinstance(error, Deposed) or not self._fence:
                    raise
                self._closed.wait(RETRY_S)
        raise Deposed


def _parsed(entry: Entry) -> Record:
    return Record(**decode(entry))
