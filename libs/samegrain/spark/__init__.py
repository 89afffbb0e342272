"""Deduplicating and linking on Spark, for tables that no single machine holds. It needs the extra `spark`."""

import time
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Unpack, cast

if not find_spec("pyspark"):
    raise ModuleNotFoundError('samegrain.spark needs PySpark: pip install ".[spark]"', name="pyspark")

from pyspark.sql import DataFrame

from samegrain.client.jobs.options import JobKeywords
from samegrain.client.jobs.request import job_options
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.blocking.expressions import parse_block
from samegrain.matching.columns.names import find_columns, table_phrases
from samegrain.matching.model.recipe import as_options
from samegrain.matching.options import Options
from samegrain.spark.auto import pipeline as automatic
from samegrain.spark.exchange import SparkMessages
from samegrain.spark.explicit import pipeline as explicit
from samegrain.spark.frames import Source, count_rows, into_parts
from samegrain.spark.parts import MAX_ROWS, stored_counts
from samegrain.spark.result import Result
from samegrain.validation import given_fields

__all__ = ["Result", "dedupe", "link", "resolve"]

SAMPLED_ROWS = 20_000
"""Of each table, to choose how its columns are read."""
_NOT_ON_SPARK = "top", "keep_pool", "dataset", "source", "snapshot", "dry_run", "yes", "with_erased", "shard_by"


def dedupe(frame: DataFrame, /, options: Options | None = None, **keywords: Unpack[JobKeywords]) -> DataFrame:
    """Every row of the frame, with `cluster_id` and `match_score`. `id` must name a column of unique values."""
    return resolve(frame, options=options, **keywords).frame


def link(
    left: DataFrame,
    right: DataFrame,
    /,
    *more: DataFrame,
    options: Options | None = None,
    **keywords: Unpack[JobKeywords],
) -> DataFrame:
    """Every row of two or more frames, with `source`, `cluster_id` and `match_score`."""
    return resolve(left, right, *more, options=options, **keywords).frame


def resolve(*frames: DataFrame, options: Options | None = None, **keywords: Unpack[JobKeywords]) -> Result:
    """As `dedupe` for one frame and `link` for more, but with the summary, the report, the recipe and pairs."""
    began_s, options = time.monotonic(), _checked(len(frames), options, keywords)
    sources = [*map(Source.of, frames, table_phrases(len(frames)))]
    empty = [source.empty for source in sources]
    sources = [replace(own, id_at=at) for own, at in zip(sources, find_columns(empty, options.id or ""), strict=True)]
    passes = [parse_block(expression, empty) for expression in options.block]
    mode = explicit if options.scorer else automatic
    mode.check(empty, options, passes)

    if sum(sizes := count_rows(sources)) > MAX_ROWS:
        raise LimitExceeded(f"At most {MAX_ROWS:,} records are taken, not {sum(sizes):,}.", "TOO_MANY_RECORDS")
    samples = [source.sample(size, SAMPLED_ROWS) for source, size in zip(sources, sizes, strict=True)]
    plan = mode.plan(samples, sizes, options, passes)
    stored = into_parts(sources, plan, passes)
    try:
        resolved = plan.resolve(stored, stored_counts(stored, plan.parts, len(sources)))
    finally:
        for drop in reversed(stored.temporary):
            drop()
    assert isinstance(resolved.clusters, SparkMessages)
    return Result(sources, resolved.clusters, resolved, options, time.monotonic() - began_s)


def _collected(given: Any) -> Any:
    """With Arrow tables in place of DataFrames of pairs. One of Spark Connect claims every attribute, as a column."""
    if isinstance(given, list | tuple) and any(isinstance(own, DataFrame) for own in given):
        return [*map(_collected, given)]
    return given.toArrow() if isinstance(given, DataFrame) else given


def _checked(count: int, options: Options | None, keywords: JobKeywords) -> Options:
    options = job_options(options, cast(JobKeywords, {name: _collected(own) for name, own in keywords.items()}))
    unfit = [name for name in keywords if name not in vars(options) and name != "names"]
    if unfit := unfit + [name for name in _NOT_ON_SPARK if name in given_fields(options)]:
        raise InvalidInput(f"samegrain.spark takes no {unfit[0]}: see docs/spark.md.", "INVALID_OPTIONS")
    if len(names := keywords.get("names") or [""] * count) < count:
        raise InvalidInput(f"names needs one for each of the {count} inputs.", "INVALID_OPTIONS")
    options = as_options(options).for_inputs(names[:count])
    if not options.id:
        raise InvalidInput('Name a column of unique ids, as in id="id": rows on Spark have no order.', "NO_ID")
    return options
