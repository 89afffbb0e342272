"""What a job found. Each table is put together when it is first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from samegrain.balancing.usage import WorkerUsage
from samegrain.client.jobs.status import JobStatus
from samegrain.errors import InvalidInput
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, Summary
from samegrain.report.job import FinishedJob
from samegrain.report.summary import summary_lines
from samegrain.tables import results


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `dedupe`, `link` and `jobs.result` return. Tables are Arrow tables."""

    status: JobStatus
    inputs: Sequence[pa.Table]
    options: Options
    resolution: Resolution

    @cached_property
    def table(self) -> pa.Table:
        """Every input row, in order, with `cluster_id` and `match_score`; when linking, `source` too."""
        return results.result_table(self.inputs, self.resolution)

    @cached_property
    def unique(self) -> pa.Table:
        """The first row of each cluster."""
        return results.unique_table(self.table)

    @cached_property
    def pairs(self) -> pa.Table:
        """`left_id`, `right_id` and `score` of each matching pair."""
        return results.pairs_table(
            self.inputs, _kept(self.resolution.pairs, "keep_pairs=True or --keep-pairs"), self.options.id
        )

    @cached_property
    def review(self) -> pa.Table:
        """The most doubtful pairs, side by side, as a form to fill in and give back as labels."""
        return results.review_table(
            self.inputs, _kept(self.resolution.review, "review=N or --review-pairs N"), self.options.id
        )

    @property
    def summary(self) -> Summary:
        """What was counted and chosen, as plain JSON values."""
        return self.resolution.summary

    @property
    def recipe(self) -> str | None:
        """TOML that replays an automatic run."""
        return self.resolution.recipe

    @property
    def workers(self) -> list[WorkerUsage]:
        """What each worker did."""
        return self.status.usage

    def report(self) -> str:
        """One self-contained HTML page."""
        from samegrain.report.page import render

        return render(self._finished())

    def describe(self, written: Sequence[str] = ()) -> str:
        """The summary that the commands print. `written` names the files to list in it."""
        return "\n".join(summary_lines(self._finished(), written))

    def _finished(self) -> FinishedJob:
        status = self.status
        return FinishedJob(status.inputs, self.inputs, self.options, self.resolution, status.elapsed_s, status.usage)

    def __repr__(self) -> str:
        rows, clusters = len(self.resolution.rows), self.summary["clusters"]
        return f"<Result of job {self.status.id}: {rows:,} rows, {clusters:,} clusters>"


def _kept(pairs: pa.Table | None, option: str) -> pa.Table:
    if pairs is None:
        raise InvalidInput(f"This job did not keep those pairs: run it with {option}.", "NOT_KEPT")
    return pairs
