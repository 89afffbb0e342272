"""Random pairs of a result, and the estimate from their answers. The driver gets a bounded sampling frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema

from samegrain.matching.blocking.search import Pairs
from samegrain.matching.columns.names import find_rows
from samegrain.matching.labels.estimates import SamplingFrame, confirmed_share, draw_rates
from samegrain.matching.labels.review import add_estimate, decided_pairs, not_sure_rows
from samegrain.matching.options import Options
from samegrain.matching.resolution import Summary
from samegrain.spark.exchange import SparkMessages
from samegrain.spark.frames import cluster_rows, uniform
from samegrain.spark.listed import id_tables, listed_ids
from samegrain.spark.parts import Parts, number
from samegrain.spark.post import Array

SELECTED_PER_PAIR = 20
"""For each pair of a sample, so many clusters and so many candidates are selected, and so many members of a cluster."""
LEAST_MEMBERS = 40
"""On average, of a selected cluster that has more. The chance of fewer than two is under 1e-15."""


class Excerpt(NamedTuple):
    """Some rows of the result, table after table."""

    rows: pa.Table
    ids: list[pa.Table]
    clusters: Array
    """A small number for each row."""
    cluster_ids: Array
    """Of each of those numbers."""


@dataclass(frozen=True, eq=False)
class Estimator:
    clusters: SparkMessages
    empty: Sequence[pa.Table]
    options: Options

    def add_estimate(self, summary: Summary) -> None:
        found, options = self._excerpt(self._listed), self.options

        def confirmed() -> float:
            [(merged_pairs,)] = self._sizes.select(sf.sum("pairs")).collect()
            matches = find_rows(found.ids, options.id, decided_pairs(options, True), options.sources)
            return confirmed_share(found.clusters, merged_pairs, matches)

        add_estimate(summary, found.ids, options, found.clusters, self._fingerprint, confirmed)

    def sample(self) -> pa.Table:
        """As `Resolution.review`."""
        options, most = self.options, SELECTED_PER_PAIR * self.options.review_sample
        merged = _by_priority(self._sizes.where("pairs > 0"), sf.lit(1), ["cluster_id"], most)
        rate = sf.pow(1 + sf.pow(2, -sf.col("bits")), -0.5)  # as `draw_rates`
        unmerged = _by_priority(self._unmerged, rate, ["left", "right"], most)
        ends = self._rows.join(self._small(row=np.union1d(unmerged["left"], unmerged["right"])), "row", "semi")
        found = self._excerpt(self._members(merged, unmerged).unionByName(ends).unionByName(self._listed))

        rows, within = found.rows["row"].to_numpy(), np.zeros(len(found.cluster_ids))
        within[Parts.places(found.cluster_ids, merged["cluster_id"])] = merged["weight"]
        candidates = Pairs(
            Parts.places(rows, unmerged["left"]), Parts.places(rows, unmerged["right"]), unmerged["bits"]
        )
        split, members = len(found.ids[0]) if self._linking else 0, np.flatnonzero(found.rows["member"])
        frame = SamplingFrame(found.clusters, split, members, within, candidates, unmerged["weight"])
        current = [own for own in options.sample if own[4] == self._fingerprint]
        answered = [*decided_pairs(options, True), *decided_pairs(options, False), *current]
        taken = [find_rows(found.ids, options.id, answered, options.sources), not_sure_rows(found.ids, options)]
        drawn = frame.draw(options.review_sample, np.concatenate(taken))
        return drawn._replace(left=rows[drawn.left], right=rows[drawn.right]).to_table(self._fingerprint)

    @property
    def _linking(self) -> bool:
        """Whether only pairs across two tables count."""
        return len(self.empty) == 2

    @cached_property
    def _rows(self) -> DataFrame:
        """A `member` is a row that was selected at random from its cluster."""
        return cluster_rows(self.clusters).select("table", "id", "row", "cluster_id", sf.lit(False).alias("member"))

    @cached_property
    def _fingerprint(self) -> str:
        """As `estimates.fingerprint`, for rows in no order."""
        [(mixed,)] = self._rows.select(sf.bit_xor(sf.xxhash64("table", "id", "cluster_id"))).collect()
        return f"r{mixed % 16**10:010x}"

    @property
    def _listed(self) -> DataFrame:
        return self._rows.join(self._small(id=listed_ids(self.options)), "id", "semi")

    @property
    def _sizes(self) -> DataFrame:
        """Of each cluster: its `size`, the part of that `on_the_right` of a link, and its `pairs`."""
        on_the_right = sf.count_if((sf.col("table") == 1) & sf.lit(self._linking)).alias("on_the_right")
        pairs = "on_the_right * (size - on_the_right)" if self._linking else "size * (size - 1) div 2"
        sizes = self._rows.groupBy("cluster_id").agg(sf.count("*").alias("size"), on_the_right)
        return sizes.withColumn("pairs", sf.expr(pairs))

    @property
    def _unmerged(self) -> DataFrame:
        """The best candidate between two clusters, which stands for all their `pairs`. In a link, each candidate."""
        # Without the hints, Spark takes the few rows of the messages for small tables.
        found = self.clusters.tables("plausible", "left int, right int, bits float")
        for end in ("left", "right"):
            rows = self._rows.select(sf.col("row").alias(end), sf.col("cluster_id").alias(f"{end}_cluster"))
            found = found.join(rows.hint("merge"), end)
        clusters = "left_cluster", "right_cluster"
        keys = ["left", "right"] if self._linking else [sf.least(*clusters), sf.greatest(*clusters)]
        best = sf.max(sf.struct("bits", "left", "right", *clusters)).alias("best")
        found = found.where("left_cluster != right_cluster").groupBy(*keys).agg(best).select("best.*")
        if self._linking:
            return found.withColumn("pairs", sf.lit(1))
        for name in clusters:
            found = found.join(self._sizes.select("cluster_id", "size").toDF(name, f"{name}_size").hint("merge"), name)
        return found.withColumn("pairs", sf.expr("left_cluster_size * right_cluster_size"))

    def _members(self, merged: dict[str, Array], unmerged: dict[str, Array]) -> DataFrame:
        """Random rows of the selected clusters, and more of those that many draws will fall on."""
        masses = merged["weight"], unmerged["weight"] * draw_rates(unmerged["bits"])
        shares = [own / own.sum() for own in masses]
        names, places = number(
            np.concatenate([merged["cluster_id"], unmerged["left_cluster"], unmerged["right_cluster"]])
        )
        draws = self.options.review_sample * np.bincount(places, np.concatenate([*shares, shares[1]]))
        wanted = self._small(cluster_id=names, wanted=LEAST_MEMBERS + SELECTED_PER_PAIR * draws)
        on_the_right = (sf.col("table") == 1) & sf.lit(self._linking)
        size = sf.when(on_the_right, sf.col("on_the_right")).otherwise(sf.expr("size - on_the_right"))
        rows = self._rows.join(sf.broadcast(self._sizes.join(wanted, "cluster_id")), "cluster_id")
        rows = rows.where(uniform("table", "row") * size < sf.col("wanted"))
        return rows.withColumn("member", sf.lit(True)).select(self._rows.columns)

    def _excerpt(self, rows: DataFrame) -> Excerpt:
        found = rows.groupBy("table", "id", "row", "cluster_id").agg(sf.max("member").alias("member")).toArrow()
        found = found.sort_by([("table", "ascending"), ("row", "ascending")])
        ids = id_tables(self.empty, self.options, found["id"].combine_chunks(), found["table"].to_numpy())
        cluster_ids, clusters = number(found["cluster_id"].to_numpy())
        return Excerpt(found, ids, clusters, cluster_ids)

    def _small(self, **columns: Array | pa.Array) -> DataFrame:
        table = pa.table(columns)  # Spark Connect takes an empty one only with a schema
        return sf.broadcast(self._rows.sparkSession.createDataFrame(table, from_arrow_schema(table.schema)))


def _by_priority(frame: DataFrame, rate: Column, keys: Sequence[str], most: int) -> dict[str, Array]:
    """A priority sample of the rows, by `pairs` times their rate, with the pairs that each stands for as `weight`."""
    frame = frame.withColumn("mass", rate * sf.col("pairs"))
    frame = frame.withColumn("priority", sf.col("mass") / (1 - uniform(*keys)))
    table = frame.orderBy(sf.desc("priority"), *keys).limit(most + 1).toArrow()
    least = table["priority"][most].as_py() if len(table) > most else 0
    found = {name: table[name][:most].to_numpy() for name in table.column_names}
    return found | {"weight": found["pairs"] * np.maximum(least / found["mass"], 1)}
