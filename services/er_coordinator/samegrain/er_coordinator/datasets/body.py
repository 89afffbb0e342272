"""Where jobs meet datasets. Cheap to import: a job that names no dataset pays for none of it."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from samegrain.er_coordinator.bodies import Body
from samegrain.er_coordinator.datasets.settings import Settings
from samegrain.er_coordinator.office import Office
from samegrain.er_coordinator.records import Record
from samegrain.errors import InvalidInput
from samegrain.matching.options import CLUSTERINGS, Options
from samegrain.matching.resolution import Resolution
from samegrain.matching.work import Runner
from samegrain.rpc.service import Call, Host

if TYPE_CHECKING:
    from samegrain.er_coordinator.datasets.keeper import Keeper

_ONE_AT_A_TIME = "A dataset takes one file at a time: `dedupe` each into it under its own --source, which links them."


class DatasetBody(Body):
    def __init__(self, host: Host, settings: Settings, office: Callable[[], Office]) -> None:
        self.host, self.settings, self._office = host, settings, office
        self._keeper: Keeper | None = None
        self._opening = threading.Lock()

    @property
    def keeper(self) -> "Keeper":
        with self._opening:
            if not self._keeper:
                from samegrain.er_coordinator.datasets.keeper import Keeper

                self._keeper = Keeper(self.host, self.settings, self._office)
            return self._keeper

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()

    def admit(self, options: Options, call: Call) -> None:
        """The job will act as the coordinator, so the caller's own rights are settled here."""
        if problem := _problem(options):
            raise InvalidInput(problem, "INVALID_OPTIONS")
        if options.dataset is None:
            return
        import numpy as np

        from samegrain.er_coordinator.datasets.head import checked_name

        checked_name("source", options.source or "")
        call.require("update", f"datasets/{checked_name('dataset', options.dataset)}")
        self.keeper.storage.stamp(options.dataset)
        if options.shard_by is not None:
            call.require("route", f"maps/{options.shard_by}")
            self.keeper.shards(options.shard_by, np.empty(0, np.int64))

    def resolve(self, job: Record, tables: Sequence[pa.Table], options: Options, runner: Runner) -> Resolution:
        if options.dataset is None:
            return super().resolve(job, tables, options, runner)
        if len(tables) != 1:
            raise InvalidInput(_ONE_AT_A_TIME, "INVALID_OPTIONS")
        from samegrain.er_coordinator.datasets.loads import Load

        return Load(self.keeper, job.id, tables[0], options, runner).run()


def _problem(options: Options) -> str | None:
    if options.dataset is None:
        flags = [
            name
            for name in ("source", "shard_by", "snapshot", "dry_run", "yes")
            if getattr(options, name) not in (None, False)
        ]
        return f"--{flags[0].replace('_', '-')} applies to a dataset: add --dataset NAME." if flags else None
    if not options.source:
        return (
            "Say what the dataset should call this file, with --source NAME. Use the same name for its later versions."
        )
    if not options.id:
        return "A dataset needs the column that names each record, to know it again: add --id COLUMN."
    if options.duplicates:
        return _ONE_AT_A_TIME
    fixed = {"scorer": options.scorer, "block": options.block, "clustering": options.clustering != CLUSTERINGS[0]}
    if refused := [name for name, given in fixed.items() if given]:
        return f"A dataset learns how to match, so it takes no --{refused[0]}. --on, --threshold and --recipe steer it."
    return None
