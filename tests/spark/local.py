"""The steps of `samegrain.spark` with lists in place of Spark, so that tests of many parts need no JVM."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.matching.blocking.expressions import parse_block
from samegrain.matching.columns.names import record_ids
from samegrain.matching.model.recipe import as_options
from samegrain.matching.options import Options
from samegrain.spark.auto import pipeline as automatic
from samegrain.spark.explicit import pipeline as explicit
from samegrain.spark.parts import hash_texts, store, stored_counts
from samegrain.spark.post import SCHEMA, Post, run


@dataclass(frozen=True)
class LocalMessages:
    table: pa.Table
    order: random.Random
    """Messages arrive in any order."""
    largest: Counter
    """For each step, the most bytes that one task received."""

    def step(self, function, extra=0):
        name, sent = getattr(function, "func", function).__name__, []
        for part in pc.unique(self.table["to"]).to_pylist():
            received = self.table.filter(pc.equal(self.table["to"], part))
            self.largest[name] = max(self.largest[name], received.nbytes)
            sent.append(run(function, part, received.take(self.order.sample(range(len(received)), len(received)))))
        return self._of(sent)

    def each(self, function):
        parts = pc.unique(self.table["to"]).to_pylist()
        return self._of(run(function, part, self.table.filter(pc.equal(self.table["to"], part))) for part in parts)

    def only(self, *topics):
        return self._of([self.table.filter(pc.is_in(self.table["topic"], pa.array(topics)))])

    def __add__(self, other):
        return self._of([self.table, other.table])

    def to_one(self):
        to, origins = self.table["to"].to_numpy(), self.table["origin"].to_numpy()
        return self._of([pa.table([to * 0, origins << 16 | to, *self.table.columns[2:]], schema=SCHEMA)])

    def kept(self, last=False):
        return self

    def collect(self):
        return Post(0, self.table)

    def _of(self, tables):
        return replace(self, table=pa.concat_tables([SCHEMA.empty_table(), *tables]))


def resolve(tables, parts, seed=0, **keywords):
    """Each row's cluster and score, in the order of the tables, and the `Resolved`."""
    options = as_options(Options(id="id", **keywords)).for_inputs([""] * len(tables))
    ids = [own.cast(pa.string()) for own in record_ids(tables, "id")]
    passes, homes = [parse_block(block, tables) for block in options.block], [hash_texts(own) % parts for own in ids]
    plan = (explicit if options.scorer else automatic).plan(tables, [*map(len, tables)], options, passes)

    def first_step(post):
        own = (
            [table.filter(home == post.part) for table, home in zip(held, homes, strict=True)] for held in (ids, tables)
        )
        store(post, *own, plan.encode)

    sent = [run(first_step, part, SCHEMA.empty_table()) for part in np.unique(np.concatenate(homes)).tolist()]
    stored = LocalMessages(pa.concat_tables(sent), random.Random(seed), Counter())
    resolved = plan.resolve(stored, stored_counts(stored, parts, len(tables)))
    found = pa.concat_tables(resolved.clusters.collect().objects("clusters"))
    sides = [found.filter(pc.equal(found["table"], side)) for side in range(len(tables))]
    rows = pa.concat_tables(
        own.take(pc.index_in(wanted, own["id"].combine_chunks())) for own, wanted in zip(sides, ids, strict=True)
    )
    return rows, resolved
