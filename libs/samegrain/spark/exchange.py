"""Messages as a Spark DataFrame. Only the DataFrame API is used, so that it also works through Spark Connect."""

import itertools
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sf
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from samegrain.spark.post import SCHEMA, Post, Step, run

COLUMNS = "to int, origin long, topic string, data binary"
ADAPTIVE = "spark.sql.adaptive.enabled"
_SETTING = threading.Lock()


@dataclass(frozen=True)
class SparkMessages:
    frame: DataFrame
    parts: int
    temporary: list[Callable[[], object]]
    """Each drops a persisted frame that the result will not need. All messages of a resolution share this list."""

    def step(self, function: Step, extra: int = 0) -> Self:
        def of_part(key: tuple[Any, ...], received: pa.Table) -> pa.Table:
            return run(function, key[0].as_py(), received)

        return replace(self, frame=by_part(self.frame, self.parts + extra, of_part))

    def each(self, function: Step) -> Self:
        def of_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for part, kept in in_place(batches):
                yield from run(function, part, kept).to_batches()

        return replace(self, frame=self.frame.mapInArrow(of_batches, COLUMNS))

    def only(self, *topics: str) -> Self:
        return replace(self, frame=self.frame.where(sf.col("topic").isin(*topics)))

    def __add__(self, other: Self) -> Self:
        return replace(self, frame=self.frame.union(other.frame))

    def to_one(self) -> Self:
        origin = sf.col("origin") * self.parts + sf.col("to")
        return replace(self, frame=self.frame.withColumn("origin", origin).withColumn("to", sf.lit(0)))

    def kept(self, last: bool = False) -> Self:
        """Unlike a local checkpoint, this survives the loss of an executor."""
        session = self.frame.sparkSession
        # The first one holds the user's own query, which is planned as they chose.
        with _not_adaptive(session) if self.temporary else nullcontext():
            frame = self.frame.persist(StorageLevel.DISK_ONLY)
        drop: Callable[[], object] = frame.unpersist
        if type(frame).__module__.startswith("pyspark.sql.connect"):
            # Without a name, each use would send the server another copy of every step so far, models included.
            frame.createTempView(name := f"samegrain_{uuid.uuid4().hex}")
            frame, drop = session.table(name), partial(session.catalog.dropTempView, name)
        self.temporary.extend([] if last else [drop])
        return replace(self, frame=frame)

    def collect(self) -> Post:
        return Post(0, self.frame.toArrow())

    def tables(self, topic: str, columns: str) -> DataFrame:
        """The rows of the Arrow tables that the parts kept."""

        def unpack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for part, kept in in_place(batches):
                for table in Post(part, kept).objects(topic):
                    yield from table.to_batches()

        return self.only(topic).frame.mapInArrow(unpack, columns)


@contextmanager
def _not_adaptive(session: SparkSession) -> Iterator[None]:
    """Spark describes an adaptive plan twice, as planned and as run, so the text would double with each persisted frame
    that it rests on, until it filled the driver's heap. A step has fixed partitions, and nothing to adapt."""
    with _SETTING:
        before = session.conf.get(ADAPTIVE) or "true"
        session.conf.set(ADAPTIVE, "false")
        try:
            yield
        finally:
            session.conf.set(ADAPTIVE, before)


def in_place(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, pa.Table]]:
    """Each part's messages in a partition of a step's output, where they still follow one another."""
    messages = (batch.slice(at, 1) for batch in batches for at in range(len(batch)))
    for part, own in itertools.groupby(messages, lambda message: message["to"][0].as_py()):
        yield part, pa.Table.from_batches(own)


def by_part(frame: DataFrame, parts: int, function: Callable[[Any, pa.Table], pa.Table]) -> DataFrame:
    """The function makes messages of the rows with each value of the column `to`."""
    large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes") or ""
    schema = to_arrow_schema(from_arrow_schema(SCHEMA), prefers_large_types=large.lower() == "true")

    def of_group(key: tuple[Any, ...], rows: pa.Table) -> pa.Table:
        return function(key, rows).cast(schema)

    # Hashing would give some tasks several parts, whose messages Spark holds in its heap together when it caches them.
    return frame.repartitionById(parts, "to").groupBy("to").applyInArrow(of_group, COLUMNS)
