"""What the services and the jobs of one process share: the catalogue, new IDs, shard maps, and the way to write."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from samegrain.client.ids import Ids as IdClient
from samegrain.client.router import Router
from samegrain.database import Database
from samegrain.er_coordinator.datasets.catalogue import Catalogue
from samegrain.er_coordinator.datasets.head import Head
from samegrain.er_coordinator.datasets.identity import Ids
from samegrain.er_coordinator.datasets.runners import WriteRunner, for_call
from samegrain.er_coordinator.datasets.settings import Settings
from samegrain.er_coordinator.datasets.storage import Storage
from samegrain.er_coordinator.office import Office
from samegrain.errors import Conflict, NotFound, WrongState
from samegrain.ids import PLATFORM_SCHEMA
from samegrain.rpc.logs import log
from samegrain.rpc.service import Call, Host
from samegrain.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from samegrain.er_coordinator.datasets.draft import Draft

Answer = TypeVar("Answer")
Sharding = Callable[[Ids], list[str]]

ATTEMPTS = 5
FINISHING_S = 10.0


class Keeper:
    def __init__(self, host: Host, settings: Settings, office: Callable[[], Office]) -> None:
        url = settings.database.get_secret_value() if settings.database else None
        if not url and not isinstance(host.store, SqliteStore):
            raise WrongState(
                "Coordinators on etcd must share their datasets: start them with --database.", "NO_DATABASE"
            )
        self.storage = Storage(Database("datasets", url, host.home))
        self.catalogue = Catalogue(self.storage, host.home / "locks", settings.max_open_datasets)
        self.ids = IdClient(host.transport)
        self.draw = self.ids.sequence(PLATFORM_SCHEMA, "entities").take
        self._transport, self._router, self._office = host.transport, Router(host.transport), office

    def close(self) -> None:
        self._router.close()
        self.storage.close()

    def write(
        self,
        name: str,
        runner: WriteRunner,
        edit: Callable[["Draft"], object],
        answer: Callable[["Draft"], Answer],
        dry_run: bool = False,
    ) -> Answer:
        """Commit what `edit` does as one version. `answer` is worked out first, so that if it fails nothing changes."""
        from samegrain.er_coordinator.datasets.draft import Draft

        working = runner.begun()

        def attempt() -> Answer:
            # If another write comes between these two, the commit is refused.
            stored, base = self.catalogue.version(name), self.catalogue.matcher(name)
            draft = Draft(base)
            edit(draft)
            draft.settle(working, _stand_ins if dry_run else self.draw)
            answered = answer(draft)
            if draft.changed and not dry_run:
                if draft.bereft:
                    self.forget_jobs(stored.head, draft.bereft)
                working.check("commit")
                self.catalogue.commit(stored, replace(base, version=draft.version, index=draft.index))
                log.info("dataset changed", dataset=name, version=draft.change.version)
                if draft.bereft:
                    self.storage.scrub()
            return answered

        with self.catalogue.locked(name, runner.check):
            for _ in range(ATTEMPTS - 1):
                with suppress(Conflict):
                    return attempt()
            return attempt()

    def delete(self, name: str, call: Call) -> None:
        with self.catalogue.locked(name, for_call(call).check):
            self.forget_jobs(self.storage.head(name), None)
            self.catalogue.delete(name)

    def forget_jobs(self, head: Head, sources: set[str] | None) -> None:
        """A kept job holds the file that it loaded. None stands for every source."""
        office = self._office()
        for record in office.records():
            dataset, _, source = record.load.partition("/")
            applied = record.finished or record.id in head.jobs
            if dataset == head.name and (sources is None or source in sources) and applied:
                with suppress(NotFound):
                    job = office.find(record.id)
                    if not job.record.finished:
                        job.done.wait(FINISHING_S)
                    office.delete(job)

    def sharding(self, head: Head, asked: str, call: Call) -> Sharding:
        """For lookups: by the map that was asked for, or else by the dataset's if it exists and the caller may."""
        if asked:
            call.require("route", f"maps/{asked}")
            return self._router.map(asked, report_load=False).shards
        if head.shard_by and call.may("route", f"maps/{head.shard_by}"):
            with suppress(NotFound):
                return self._router.map(head.shard_by, report_load=False).shards
        return lambda ids: [""] * len(ids)

    def shards(self, map: str, ids: Ids) -> list[str]:
        """For files: by the map as it is this moment, which a watched copy may be just behind."""
        with closing(Router(self._transport)) as router:
            return router.map(map, report_load=False).shards(ids)


def _stand_ins(count: int) -> Ids:
    return -1 - np.arange(count)
