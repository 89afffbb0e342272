"""The job handler: what a job does with its tables, apart from how it is queued, run and stored."""

from collections.abc import Sequence

import pyarrow as pa

from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.matching import pipeline
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution
from samegrain.matching.work import Runner
from samegrain.rpc.service import Call


class JobHandler:
    """Resolves the tables on their own. A subclass may give jobs more to do, and add columns as `Resolution.extra`."""

    def admit(self, options: Options, call: Call) -> None:
        """Before the upload: refuse what cannot be done, or what this caller may not have done."""

    def resolve(self, job: JobRecord, tables: Sequence[pa.Table], options: Options, runner: Runner) -> Resolution:
        """After a failover it is called again for the same job, even if the first call had returned."""
        return pipeline.resolve(tables, options, runner)
