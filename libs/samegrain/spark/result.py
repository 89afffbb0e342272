"""What a resolution on Spark found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from samegrain.matching.options import Options
from samegrain.matching.resolution import SIDES, Resolution, Summary, pair_table, row_table
from samegrain.report.job import FinishedJob
from samegrain.report.page import render
from samegrain.spark.estimates import Estimator
from samegrain.spark.exchange import SparkMessages
from samegrain.spark.frames import Source, pairs_frame, result_frame, uniform, with_clusters
from samegrain.spark.parts import Parts, number
from samegrain.spark.resolved import Resolved
from samegrain.tables.results.pairs import not_kept, review_table

REPORTED_ROWS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `samegrain.spark.resolve` returns."""

    _sources: Sequence[Source]
    _clusters: SparkMessages
    _resolved: Resolved
    options: Options
    elapsed_s: float

    @cached_property
    def _joined(self) -> list[DataFrame]:
        return with_clusters(self._sources, self._clusters)

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self._clusters, [source.empty for source in self._sources], self.options)

    @property
    def _names(self) -> Sequence[str]:
        return self.options.sources or (SIDES if len(self._sources) == 2 else ())

    @cached_property
    def frame(self) -> DataFrame:
        """Every input row, in no order, with `cluster_id`, `match_score` and a link's `source`."""
        return result_frame(self._sources, self._joined, self._names)

    @cached_property
    def pairs(self) -> DataFrame:
        """With `keep_pairs`: `left_id`, `right_id` and `score` of each matching pair, in no order."""
        if not self.options.keep_pairs:
            raise not_kept("keep_pairs=True")
        merged = len(self._sources) == 2 and not self.options.scorer  # a pair that lost to a rival is no match
        return pairs_frame(self._sources, self._joined, self._clusters, self._names, merged)

    @cached_property
    def review(self) -> pa.Table:
        """With `review` or `review_sample`: those pairs, as an Arrow table to fill in and give back as `labels`."""
        if self.options.review_sample:
            pairs = self._estimator.sample()
        elif self._resolved.review is not None:
            pairs = pair_table(*self._resolved.review)
        else:
            raise not_kept("review=N")
        left, right = (pairs[f"{side}_row"].to_numpy() for side in SIDES)
        wanted = sf.col("row").isin(np.union1d(left, right).tolist())
        tables = [
            frame.where(wanted).select(*source.columns, "row").toArrow().sort_by("row")
            for source, frame in zip(self._sources, self._joined, strict=True)
        ]
        rows = np.concatenate([table["row"].to_numpy() for table in tables])
        left, right = np.sort([Parts.places(rows, left), Parts.places(rows, right)], axis=0)
        found = pa.table([left, right, *pairs.columns[2:]], pairs.column_names).filter(left >= 0)
        resolution = Resolution(pa.table({}), self._resolved.summary, review=found)
        return review_table(self._as_given(tables), resolution, self.options.id)

    @property
    def recipe(self) -> str | None:
        """TOML that replays an automatic run, on Spark or embedded."""
        return self._resolved.recipe

    @cached_property
    def summary(self) -> Summary:
        """What was counted and chosen, as plain JSON values. Whether it is unsure is judged on the model's sample."""
        summary = self._resolved.summary.copy()
        summary["notes"] = [*self._resolved.doubts(), *summary["notes"]]
        if self.options.sample:
            self._estimator.add_estimate(summary)
        return summary

    def report(self) -> str:
        """One self-contained HTML page, about a random sample of whole clusters."""
        summary, tables = self.summary.copy(), []
        rows = sum(summary["rows"])
        for source, frame in zip(self._sources, self._joined, strict=True):
            chosen = frame.where(sf.col("cluster_id").isNotNull() & (uniform("cluster_id") < REPORTED_ROWS / rows))
            # The limit matters only if a very large cluster was drawn.
            chosen = chosen.orderBy(sf.xxhash64("id"), "id").limit(2 * REPORTED_ROWS)
            tables.append(chosen.select(*source.columns, "cluster_id", "match_score").toArrow())
        found = pa.concat_tables(table.select(["cluster_id", "match_score"]) for table in tables)
        clusters = row_table(number(found["cluster_id"].to_numpy())[1], found["match_score"].to_numpy())
        if len(found) < rows:
            whole = f"The whole result has {rows:,} rows in {summary['clusters']:,} clusters."
            summary["notes"] = [f"This page shows a random sample of the clusters. {whole}", *summary["notes"]]
            summary["rows"] = [*map(len, tables)]
            summary["clusters"] = int(np.max(clusters["cluster_id"].to_numpy(), initial=0))
        names = self.options.sources or ["a table"] * len(tables)
        resolution = Resolution(clusters, summary, recipe=self.recipe)
        return render(FinishedJob(names, self._as_given(tables), self.options, resolution, self.elapsed_s, []))

    def _as_given(self, tables: Sequence[pa.Table]) -> list[pa.Table]:
        """With the inputs' columns alone, under their own names."""
        return [
            table.select(source.frame.columns).rename_columns(source.empty.column_names)
            for source, table in zip(self._sources, tables, strict=True)
        ]

    def unpersist(self) -> None:
        """Free the executors' disks of the clusters. Using `frame` afterwards would compute them again."""
        self._clusters.frame.unpersist()

    def __repr__(self) -> str:
        summary = self._resolved.summary
        return f"<Result on Spark: {sum(summary['rows']):,} rows, {summary['clusters']:,} clusters>"
