"""What a resolution on Spark found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sf

from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.summary import doubts
from samegrain.matching.model import recipe
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.resolution import SIDES, Resolution, Summary, row_table
from samegrain.report.job import FinishedJob
from samegrain.report.page import render
from samegrain.spark.frames import Source, drawn, result_frame
from samegrain.spark.parts import number
from samegrain.spark.pipeline import Resolved

REPORTED_ROWS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `samegrain.spark.resolve` returns."""

    _sources: Sequence[Source]
    _joined: Sequence[DataFrame]
    _stored: DataFrame
    _resolved: Resolved
    options: Options
    elapsed_s: float

    @cached_property
    def frame(self) -> DataFrame:
        """Every input row, in no order, with `cluster_id`, `match_score` and a link's `source`."""
        names = self.options.sources or (SIDES if len(self._sources) == 2 else ())
        return result_frame(self._sources, self._joined, names)

    @property
    def recipe(self) -> str:
        """TOML that replays the model, on Spark or embedded."""
        return recipe.dumps(self._resolved.sample.model)

    @cached_property
    def summary(self) -> Summary:
        """What was counted and chosen, as plain JSON values. Whether it is unsure is judged on the model's sample."""
        sample, summary = self._resolved.sample, self._resolved.summary.copy()
        pairs = scored_pairs(sample, SerialRunner()).pairs
        labels = recluster(sample, pairs, method=self.options.clustering).labels
        summary["notes"] = [*doubts(sample.model, pairs, labels), *summary["notes"]]
        return summary

    def report(self) -> str:
        """One self-contained HTML page, about a random sample of whole clusters."""
        summary, tables = self.summary.copy(), []
        rows = sum(summary["rows"])
        for source, frame in zip(self._sources, self._joined, strict=True):
            chosen = frame.where(sf.col("cluster_id").isNotNull() & drawn(sf.col("cluster_id"), REPORTED_ROWS / rows))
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
        inputs = [
            table.select(source.frame.columns).rename_columns(source.empty.column_names)
            for source, table in zip(self._sources, tables, strict=True)
        ]
        names = self.options.sources or ["a table"] * len(inputs)
        resolution = Resolution(clusters, summary, recipe=self.recipe)
        return render(FinishedJob(names, inputs, self.options, resolution, self.elapsed_s, []))

    def unpersist(self) -> None:
        """Free the executors' disks of the clusters. Using `frame` afterwards would compute them again."""
        self._stored.unpersist()

    def __repr__(self) -> str:
        summary = self._resolved.summary
        return f"<Result on Spark: {sum(summary['rows']):,} rows, {summary['clusters']:,} clusters>"
