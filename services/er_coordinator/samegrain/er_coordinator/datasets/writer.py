"""Commits transactions to datasets, for RPCs and jobs alike. It also supplies new entity IDs and shard lookups."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from samegrain.client.ids import Ids as IdClient
from samegrain.client.router import Router
from samegrain.database import Database
from samegrain.datasets.cache import DatasetCache
from samegrain.datasets.entity_ids import Ids
from samegrain.datasets.history.retention import expired_until, without_history
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.storage.fence import Fence
from samegrain.datasets.storage.sql import Storage
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.requests import RequestId
from samegrain.er_coordinator.datasets.runners import WriteRunner, for_call
from samegrain.er_coordinator.datasets.settings import DatasetSettings
from samegrain.er_coordinator.jobs.memory import estimate_bytes
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.errors import Conflict, NotFound, WrongState
from samegrain.ids import PLATFORM_SCHEMA
from samegrain.logs import log
from samegrain.proto.v1.datasets_pb2 import WRITE_KIND_ERASE, WRITE_KIND_RESOLVE, WriteKind
from samegrain.rpc.service import Call, Host
from samegrain.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from samegrain.datasets.matcher import Matcher
    from samegrain.datasets.transaction import Transaction

Answer = TypeVar("Answer")
Sharding = Callable[[Ids], list[str]]

ATTEMPTS = 5
FINISHING_S = 10.0


class DatasetWriter:
    def __init__(self, host: Host, settings: DatasetSettings, queue: Callable[[], JobQueue]) -> None:
        url = settings.database.get_secret_value() if settings.database else None
        if not url and not isinstance(host.store, SqliteStore):
            raise WrongState(
                "Coordinators on etcd must share their datasets: start them with --database.", "NO_DATABASE"
            )
        self._database = Database("datasets", url, host.home)
        self.storage = Storage(self._database)
        self.cache = DatasetCache(self.storage, host.home / "locks", settings.max_open_datasets)
        self.ids = IdClient(host.transport)
        self.draw = self.ids.sequence(PLATFORM_SCHEMA, "entities").take
        self._host, self._settings, self._router, self._queue = host, settings, Router(host.transport), queue
        self._fences: WeakKeyDictionary[JobQueue, Fence] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def close(self) -> None:
        self._router.close()
        self.storage.close()

    def write(
        self,
        name: str,
        kind: "WriteKind.ValueType",
        runner: WriteRunner,
        edit: Callable[["Transaction"], object],
        answer: Callable[["Transaction"], Answer],
        dry_run: bool = False,
        request: RequestId[Answer] | None = None,
    ) -> Answer:
        """Commit what `edit` does as one version. `answer` is worked out first, so that if it fails nothing changes."""
        from samegrain.datasets.transaction import Transaction

        working, fenced, queue, holder = runner.begun(), self._fenced(), self._queue(), runner.job or object()

        def claim_memory(version: Version) -> None:
            queue.budget.require(holder, estimate_bytes(version.manifest.records, version.pages.nbytes))

        def attempt(fence: Fence | None) -> Answer:
            base = self.cache.matcher(name)
            if request and (earlier := self.storage.receipt(name, request.key)):
                return request.repeated(earlier, base)
            runner.check("begin")  # its caller may have given up, and gone on to other writes
            stored, transaction = base.version, Transaction(base, kind)
            transaction.before_training = claim_memory
            edit(transaction)
            transaction.settle(working, _placeholder_ids if dry_run else self.draw)
            answered = answer(transaction)
            if dry_run or not (transaction.changed or request):
                return answered
            if transaction.destroys_values:
                self.forget_jobs(
                    stored.manifest, None if kind == WRITE_KIND_ERASE else transaction.sources_with_deletions
                )
            new = transaction.matcher
            if transaction.change.retrained:
                new = self._without_expired(new, by_resolve=kind == WRITE_KIND_RESOLVE)
            working.check("commit")
            self.cache.commit(stored, new, fence, request.receipt(answered) if request else None)
            if transaction.changed:
                log.info("dataset changed", dataset=name, version=transaction.change.version)
            if transaction.destroys_values:
                self.storage.scrub()
            return answered

        with self.cache.locked(name, runner.check):
            try:
                return fenced(attempt)
            finally:
                if not runner.job:
                    queue.release_memory(holder)

    def create(self, first: Version) -> None:
        self._fenced()(partial(self.storage.create, first))

    def delete(self, name: str, call: Call) -> None:
        fenced = self._fenced()
        with self.cache.locked(name, for_call(call).check):
            self.forget_jobs(self.storage.manifest(name))
            fenced(partial(self.cache.delete, name))

    def forget_jobs(self, manifest: Manifest, sources: set[str] | None = None) -> None:
        """A kept job holds its file. None stands for every source, and for dry runs."""
        queue = self._queue()
        for record in queue.records():
            applied = record.finished or record.id in manifest.jobs
            concerned = sources is None or record.load.partition("/")[2] in sources
            if record.dataset == manifest.name and concerned and applied:
                with suppress(NotFound):
                    job = queue.find(record.id)
                    if not job.record.finished:
                        job.done.wait(FINISHING_S)
                    queue.delete(job)

    def sharding(self, manifest: Manifest, asked: str, call: Call) -> Sharding:
        """For lookups: by the map that was asked for, or else by the dataset's if it exists and the caller may."""
        if asked:
            call.require("route", f"maps/{asked}")
            return self._router.map(asked, report_load=False).shards
        if manifest.shard_by and call.may("route", f"maps/{manifest.shard_by}"):
            with suppress(NotFound):
                return self._router.map(manifest.shard_by, report_load=False).shards
        return lambda ids: [""] * len(ids)

    def shards(self, map: str, ids: Ids) -> list[str]:
        """For files: by the map as it is this moment, which a watched copy may be just behind."""
        with closing(Router(self._host.transport)) as router:
            return router.map(map, report_load=False).shards(ids)

    def _fenced(self) -> Callable[[Callable[[Fence | None], Answer]], Answer]:
        """Runs a write, again after a conflict, for as long as the term that is current now goes on."""
        fence = None
        if not self._host.embedded:
            with self._lock:
                queue = self._queue()
                fence = self._fences.setdefault(queue, Fence(self._database, queue.archive.records.confirm_lead))

        def claimed(attempt: Callable[[Fence | None], Answer]) -> Answer:
            if fence:
                fence.claim()
            return attempt(fence)

        def run(attempt: Callable[[Fence | None], Answer]) -> Answer:
            for _ in range(ATTEMPTS - 1):
                with suppress(Conflict):
                    return claimed(attempt)
            return claimed(attempt)

        return run

    def _without_expired(self, matcher: "Matcher", by_resolve: bool) -> "Matcher":
        from samegrain.datasets.matcher import reopened

        before_ms = 1000 * (time.time() - 86_400 * self._settings.keep_history_days)
        until = expired_until(matcher.version, before_ms, by_resolve)
        return reopened(without_history(matcher.version, until), matcher) if until else matcher


def _placeholder_ids(count: int) -> Ids:
    return -1 - np.arange(count)
