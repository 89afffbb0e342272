"""Commits transactions to datasets, for RPCs and jobs alike. It also supplies new entity IDs and shard lookups."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from samegrain.client.ids import Ids as IdClient
from samegrain.client.router import Router
from samegrain.database import Database
from samegrain.datasets.cache import DatasetCache
from samegrain.datasets.entity_ids import Ids
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.storage.sql import Storage
from samegrain.er_coordinator.datasets.runners import WriteRunner, for_call
from samegrain.er_coordinator.datasets.settings import DatasetSettings
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.errors import Conflict, NotFound, WrongState
from samegrain.ids import PLATFORM_SCHEMA
from samegrain.logs import log
from samegrain.rpc.service import Call, Host
from samegrain.store.sqlite import SqliteStore

if TYPE_CHECKING:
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
        self.storage = Storage(Database("datasets", url, host.home))
        self.cache = DatasetCache(self.storage, host.home / "locks", settings.max_open_datasets)
        self.ids = IdClient(host.transport)
        self.draw = self.ids.sequence(PLATFORM_SCHEMA, "entities").take
        self._transport, self._router, self._queue = host.transport, Router(host.transport), queue

    def close(self) -> None:
        self._router.close()
        self.storage.close()

    def write(
        self,
        name: str,
        runner: WriteRunner,
        edit: Callable[["Transaction"], object],
        answer: Callable[["Transaction"], Answer],
        dry_run: bool = False,
    ) -> Answer:
        """Commit what `edit` does as one version. `answer` is worked out first, so that if it fails nothing changes."""
        from samegrain.datasets.transaction import Transaction

        working = runner.begun()

        def attempt() -> Answer:
            base = self.cache.matcher(name)
            stored, transaction = base.version, Transaction(base)
            edit(transaction)
            transaction.settle(working, _placeholder_ids if dry_run else self.draw)
            answered = answer(transaction)
            if transaction.changed and not dry_run:
                if transaction.sources_with_deletions:
                    self.forget_jobs(stored.manifest, transaction.sources_with_deletions)
                working.check("commit")
                self.cache.commit(stored, replace(base, version=transaction.version, index=transaction.index))
                log.info("dataset changed", dataset=name, version=transaction.change.version)
                if transaction.sources_with_deletions:
                    self.storage.scrub()
            return answered

        with self.cache.locked(name, runner.check):
            for _ in range(ATTEMPTS - 1):
                with suppress(Conflict):
                    return attempt()
            return attempt()

    def delete(self, name: str, call: Call) -> None:
        with self.cache.locked(name, for_call(call).check):
            self.forget_jobs(self.storage.manifest(name), None)
            self.cache.delete(name)

    def forget_jobs(self, manifest: Manifest, sources: set[str] | None) -> None:
        """A kept job holds the file that it loaded. None stands for every source."""
        queue = self._queue()
        for record in queue.records():
            dataset, _, source = record.load.partition("/")
            applied = record.finished or record.id in manifest.jobs
            if dataset == manifest.name and (sources is None or source in sources) and applied:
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
        with closing(Router(self._transport)) as router:
            return router.map(map, report_load=False).shards(ids)


def _placeholder_ids(count: int) -> Ids:
    return -1 - np.arange(count)
