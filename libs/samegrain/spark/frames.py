"""The users' frames: their sizes and samples, their way into parts, and their way back with a cluster for each row."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import BinaryType, DataType, DoubleType, FloatType, NullType, VariantType

from samegrain.errors import InvalidInput
from samegrain.matching.blocking.expressions import Part
from samegrain.matching.columns.names import table_phrases
from samegrain.spark.exchange import SparkMessages, by_part
from samegrain.spark.parts import store
from samegrain.spark.post import SCHEMA, run
from samegrain.spark.resolved import Plan
from samegrain.tables.results import with_free_names

_RANDOM = 1 << 40
_CHANGED = "The input has an id that it lacked when it was resolved. Write it out first, and resolve that."


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    """With its columns renamed to their positions, since Spark reads dots and backticks in a name."""
    empty: pa.Table
    """With the real names."""
    id_at: int = 0

    @classmethod
    def of(cls, frame: Any, where: str) -> "Source":
        if not isinstance(frame, DataFrame) or frame.isStreaming:
            given = "a stream" if isinstance(frame, DataFrame) else type(frame).__name__
            raise InvalidInput(
                f"Give a Spark DataFrame{where.replace(' in ', ' as ')}, not {given}.", "INVALID_OPTIONS"
            )
        names = frame.columns
        if repeated := [name for name in names if [*map(str.casefold, names)].count(name.casefold()) > 1]:
            raise InvalidInput(f"Several columns{where} are called {repeated[0]!r}; rename one.", "AMBIGUOUS_COLUMN")
        empty = pa.schema((field.name, _arrow_type(field.dataType) or pa.string()) for field in frame.schema)
        return cls(frame.toDF(*(f"c{at}" for at in range(len(names)))), empty.empty_table())

    def column(self, at: int) -> Column:
        """As Arrow can carry it."""
        column = sf.col(f"c{at}")
        return column if _arrow_type(self.frame.schema[at].dataType) else column.cast("string").alias(f"c{at}")

    @property
    def columns(self) -> list[Column]:
        return [*map(self.column, range(self.empty.num_columns))]

    @property
    def id(self) -> Column:
        """As text. Listed pairs name a whole number without a point or an exponent, as in the embedded run."""
        column, kind = sf.col(f"c{self.id_at}"), self.frame.schema[self.id_at].dataType
        if isinstance(kind, DoubleType | FloatType):
            whole = column.try_cast("long")
            return sf.when(whole == column, whole.cast("string")).otherwise(column.cast("string"))
        if isinstance(kind, BinaryType):
            return sf.coalesce(sf.try_validate_utf8(column.cast("string")), sf.hex(column))
        return column.cast("string")

    def sample(self, rows: int, most: int) -> pa.Table:
        """About `most` of so many rows, chosen by their ids alone."""
        chosen = self.frame.where(uniform(self.id) < most / max(rows, 1)).select(*self.columns, self.id.alias("id"))
        return chosen.toArrow().sort_by("id").drop_columns("id").rename_columns(self.empty.column_names)


def _arrow_type(kind: DataType) -> pa.DataType | None:
    """None for a type that is read as text: one that Arrow lacks, or a variant, which it would have as bytes."""
    try:
        found = to_arrow_type(kind, timezone="UTC", error_on_duplicated_field_names_in_struct=True)
    except (PySparkException, ValueError):
        return None
    return None if isinstance(kind, VariantType | NullType) else found


def uniform(*values: Column | str) -> Column:
    """A number from 0 up to 1 that depends on the values alone."""
    return sf.pmod(sf.xxhash64(*values, sf.lit("sample")), _RANDOM) / _RANDOM


def count_rows(sources: Sequence[Source]) -> list[int]:
    sizes = []
    for source, where in zip(sources, table_phrases(len(sources)), strict=True):
        [(rows, named)] = source.frame.select(sf.count("*"), sf.count(source.id)).collect()
        if named < rows:
            raise InvalidInput(f"{rows - named:,} of the records{where} have no id. On Spark, each needs one.", "NO_ID")
        if not rows:
            raise InvalidInput(f"There are no records{where}.", "EMPTY_FILE")
        sizes.append(rows)
    return sizes


def into_parts(sources: Sequence[Source], plan: Plan, passes: Sequence[Sequence[Part]]) -> SparkMessages:
    """Only the columns that are compared or blocked by are shuffled. In a part's tables, the others are null."""
    used, selected = [], []
    for side, source in enumerate(sources):
        used.append(plan.columns[side] | {part[side].column for key in passes for part in key})
        to = sf.pmod(sf.xxhash64(source.id), plan.parts).cast("int").alias("to")
        columns = (source.column(at).alias(f"t{side}c{at}") for at in sorted(used[side]))
        selected.append(source.frame.select(to, sf.lit(side).alias("table"), source.id.alias("id"), *columns))
    headers, encode = [source.empty.column_names for source in sources], plan.encode

    def of_part(key: tuple[Any, ...], rows: pa.Table) -> pa.Table:
        ids, tables = [], []
        for side, names in enumerate(headers):
            own = rows.filter(pc.equal(rows["table"], side))
            ids.append(own["id"].combine_chunks())
            columns = [own[f"t{side}c{at}"] if at in used[side] else pa.nulls(len(own)) for at in range(len(names))]
            tables.append(pa.table(columns, names))
        return run(lambda post: store(post, ids, tables, encode), key[0].as_py(), SCHEMA.empty_table())

    return SparkMessages(by_part(_stacked(selected), plan.parts, of_part), plan.parts, []).kept()


def cluster_rows(clusters: SparkMessages) -> DataFrame:
    """`Resolved.clusters`."""
    return clusters.tables("clusters", "table int, id string, row int, record int, cluster_id long, match_score double")


def with_clusters(sources: Sequence[Source], clusters: SparkMessages) -> list[DataFrame]:
    """Each table's rows, with the columns of `Resolved.clusters`. Those are null for a row that is new since then."""
    found = cluster_rows(clusters)
    # Spark takes the few rows of the messages for a small table, and would send it whole to every task.
    sides = (found.where(sf.col("table") == side).drop("table").hint("merge") for side in range(len(sources)))
    return [
        source.frame.withColumn("id", source.id).join(own, "id", "left")
        for source, own in zip(sources, sides, strict=True)
    ]


def result_frame(sources: Sequence[Source], joined: Sequence[DataFrame], names: Sequence[str]) -> DataFrame:
    """With the columns of `tables.results.result_table`. `names` are those of linked tables."""
    spellings: dict[str, str] = {}  # Spark cannot hold two columns whose names differ only in case
    types: dict[str, set[Any]] = {}
    for source in sources:
        for name, field in zip(source.empty.column_names, source.frame.schema, strict=True):
            spellings.setdefault(name.casefold(), name)
            types.setdefault(name.casefold(), set()).update({field.dataType} - {NullType()})
    added, selected = [*(["source"] if names else []), "cluster_id", "match_score"], []
    found = sf.coalesce("cluster_id", sf.raise_error(_CHANGED).cast("long")), sf.col("match_score")
    for side, (source, frame) in enumerate(zip(sources, joined, strict=True)):
        own = {name.casefold(): sf.col(f"c{at}") for at, name in enumerate(source.empty.column_names)}
        columns = [own.get(name, sf.lit(None)) for name in spellings]
        columns = [
            column.cast("string") if len(types[name]) > 1 else column
            for name, column in zip(spellings, columns, strict=True)
        ]
        selected.append(frame.select(*columns, *([sf.lit(names[side])] if names else []), *found))
    headers = with_free_names(pa.table({name: [] for name in spellings.values()}), added).column_names
    return functools.reduce(lambda first, second: first.union(second), selected).toDF(*headers, *added)


def pairs_frame(
    sources: Sequence[Source], joined: Sequence[DataFrame], clusters: SparkMessages, names: Sequence[str], merged: bool
) -> DataFrame:
    """With the columns of `tables.results.pairs.pairs_table`. With `merged`, only the pairs within a cluster."""
    alike = len({source.frame.schema[source.id_at].dataType for source in sources}) == 1
    rows = _stacked(
        [
            frame.select(
                "record",
                sf.struct(
                    sf.col(f"c{source.id_at}" if alike else "id").alias("id"),
                    sf.lit(name).alias("source"),
                    "row",
                    "cluster_id",
                ).alias("end"),
            )
            for source, frame, name in zip(sources, joined, names or [""], strict=True)
        ]
    )
    pairs = clusters.tables("pairs", "left int, right int, score double")
    pairs = pairs.groupBy("left", "right").agg(sf.max("score").alias("score")).hint("merge")
    pairs = pairs.join(rows.toDF("left", "l"), "left").hint("merge").join(rows.toDF("right", "r"), "right")
    pairs = pairs.where((sf.col("left") != sf.col("right")) | (sf.col("l.row") < sf.col("r.row")))
    pairs = pairs.where(sf.col("l.cluster_id") == sf.col("r.cluster_id")) if merged else pairs
    pairs = pairs.select("l.id", "r.id", "score", "l.source", "r.source")
    pairs = pairs.toDF("left_id", "right_id", "score", "left_source", "right_source")
    # Only an identifier of the automatic mode joins two rows of one linked table.
    within = merged and not pairs.where(sf.col("left_source") == sf.col("right_source")).isEmpty()
    return pairs if len(sources) > 2 or within else pairs.drop("left_source", "right_source")


def _stacked(frames: Sequence[DataFrame]) -> DataFrame:
    return functools.reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), frames)
