"""What a job found. Each table is put together when it is first asked for."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from samegrain.balancing.usage import WorkerUsage
from samegrain.client.jobs.status import JobStatus
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, Summary
from samegrain.report.job import FinishedJob
from samegrain.report.summary import summary_lines
from samegrain.tables import results
from samegrain.tables.connectors.urls import Choice, with_tables
from samegrain.tables.read import read_table
from samegrain.tables.results.pairs import pairs_table, review_table

if TYPE_CHECKING:
    from samegrain.report.explanation import Explanation


_FRAME_STYLE = "width: 100%; height: 720px; border: 0"


class Deferred(Sequence[pa.Table]):
    """Tables that are fetched when one is first asked for."""

    def __init__(self, fetch: Callable[[], Sequence[pa.Table]]) -> None:
        self._tables = cache(fetch)

    def __getitem__(self, at: Any) -> Any:
        return self._tables()[at]

    def __len__(self) -> int:
        return len(self._tables())


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `dedupe`, `link`, `lookup` and `jobs.result` return, as Arrow tables. A notebook shows its report."""

    status: JobStatus
    inputs: Sequence[pa.Table]
    options: Options
    resolution: Resolution
    indexes: Sequence[Any] = ()
    """Of each input, its pandas index or None."""

    @cached_property
    def table(self) -> pa.Table:
        """Every input row, in order, with `cluster_id`, `match_score` and a link's `source`; or a lookup's rows."""
        return results.result_table(self.inputs, self.resolution)

    @cached_property
    def unique(self) -> pa.Table:
        """The first row of each cluster."""
        return results.unique_table(self.inputs, self.resolution)

    @cached_property
    def pairs(self) -> pa.Table:
        """`left_id`, `right_id` and `score` of each matching pair."""
        return pairs_table(self.inputs, self.resolution, self.options.id)

    @cached_property
    def review(self) -> pa.Table:
        """The pairs that would teach most, side by side, as a form to fill in and give back as `labels`."""
        return review_table(self.inputs, self.resolution, self.options.id)

    def to_pandas(self) -> Any:
        """`table` as a pandas frame, under the index of the frames that were given. IDs are nullable integers."""
        frame = self.table.to_pandas()
        given = self.indexes[:1] if self.options.top else self.indexes
        if all(index is None for index in given):
            return frame
        first, *others = (
            frame.index[: len(table)] if index is None else index
            for index, table in zip(given, self.inputs, strict=False)
        )
        index = first.append(others).repeat(self.options.top or 1)
        return frame.drop(columns=[name for name in index.names if name in frame]).set_axis(index)

    def to_polars(self) -> Any:
        """`table` as a Polars frame."""
        return import_module("polars").DataFrame(self.table)

    def explain(self, left: object, right: object) -> "Explanation":
        """Why two records, named by their ids, did or did not match. It scores the input again, in this process."""
        from samegrain.matching.verdict import explain
        from samegrain.report.explanation import Explanation

        return Explanation(**vars(explain(self.inputs, self.options, self.resolution, left, right)))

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

    def _repr_html_(self) -> str:
        """In a frame of its own, so that the notebook's styles and the report's stay apart."""
        return f'<iframe sandbox srcdoc="{html.escape(self.report())}" style="{_FRAME_STYLE}"></iframe>'

    def __repr__(self) -> str:
        if self.options.top:
            return f"<Result of job {self.status.id}: {self.summary['rows'][0]:,} queries>"
        rows, clusters = len(self.resolution.rows), self.summary["clusters"]
        return f"<Result of job {self.status.id}: {rows:,} rows, {clusters:,} clusters>"


def as_tables(sources: Sequence[Any], table: Choice, query: Choice) -> list[pa.Table]:
    """Of `Result`s, paths, URLs or frames."""
    return [own.table if isinstance(own, Result) else read_table(own) for own in with_tables(sources, table, query)]
