"""The job handler that loads files into datasets. It imports the dataset code only when a job names a dataset."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from samegrain.er_coordinator.datasets.settings import DatasetSettings
from samegrain.er_coordinator.jobs.handler import JobHandler
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.errors import InvalidInput
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution
from samegrain.matching.work import Runner
from samegrain.rpc.service import Call, Host

if TYPE_CHECKING:
    from samegrain.er_coordinator.datasets.writer import DatasetWriter

_ONE_AT_A_TIME = "A dataset takes one file at a time: `dedupe` each into it under its own --source, which links them."


class DatasetJobHandler(JobHandler):
    def __init__(self, host: Host, settings: DatasetSettings, queue: Callable[[], JobQueue]) -> None:
        self.host, self.settings, self._queue = host, settings, queue
        self._writer: DatasetWriter | None = None
        self._opening = threading.Lock()

    @property
    def writer(self) -> "DatasetWriter":
        with self._opening:
            if not self._writer:
                from samegrain.er_coordinator.datasets.writer import DatasetWriter

                self._writer = DatasetWriter(self.host, self.settings, self._queue)
            return self._writer

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def admit(self, options: Options, call: Call) -> None:
        """The job will act as the coordinator, so the caller's own rights are settled here."""
        if problem := _problem(options):
            raise InvalidInput(problem, "INVALID_OPTIONS")
        if options.dataset is None:
            return
        import numpy as np

        from samegrain.datasets.training_options import check_fit_for_datasets
        from samegrain.names import checked_name

        check_fit_for_datasets(options)
        checked_name("source", options.source or "")
        call.require("update", f"datasets/{checked_name('dataset', options.dataset)}")
        if (options.snapshot and not options.dry_run) or options.with_erased:
            call.require("erase", f"datasets/{options.dataset}")
        self.writer.storage.etag(options.dataset)
        if options.shard_by is not None:
            call.require("route", f"maps/{options.shard_by}")
            self.writer.shards(options.shard_by, np.empty(0, np.int64))

    def resolve(self, job: JobRecord, tables: Sequence[pa.Table], options: Options, runner: Runner) -> Resolution:
        if options.dataset is None:
            return super().resolve(job, tables, options, runner)
        if len(tables) != 1:
            raise InvalidInput(_ONE_AT_A_TIME, "INVALID_OPTIONS")
        from samegrain.er_coordinator.datasets.writes.loads import Load

        return Load(self.writer, job, tables[0], options, runner).run()


def _problem(options: Options) -> str | None:
    if options.dataset is None:
        flags = [
            name
            for name in ("source", "shard_by", "snapshot", "dry_run", "yes", "with_erased")
            if getattr(options, name) not in (None, False)
        ]
        return f"--{flags[0].replace('_', '-')} applies to a dataset: add --dataset NAME." if flags else None
    if not options.source:
        return (
            "Say what the dataset should call this file, with --source NAME. Use the same name for its later versions."
        )
    if not options.id:
        return "A dataset needs the column that names each record, to know it again: add --id COLUMN."
    return _ONE_AT_A_TIME if options.duplicates else None
