"""Collapses exact copies into records, first within each part and then across them, and gives them their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from samegrain.matching.blocking.expressions import NO_KEY, Part, number_rows, number_values
from samegrain.matching.explicit.records import compared_text, may_collapse
from samegrain.matching.options import Options
from samegrain.spark.clustering import EDGE, LABEL, RESULT
from samegrain.spark.parts import Parts, distinct, hash_blocks, hash_texts, number
from samegrain.spark.post import Array, Post, items

COPIES = np.dtype([("row", "i4"), ("copies", "i4")])


def encode_texts(
    compared: Sequence[Sequence[int]], passes: Sequence[Sequence[Part]], raw: bool, tables: Sequence[pa.Table]
) -> tuple[pa.Array, Array]:
    """The text of each row, and its block in each pass. No two passes have one block, and an empty row has none."""
    text = compared_text(tables, compared, raw)
    blocks = hash_blocks(passes, tables, raw) if passes else np.zeros((len(text), 1), np.int64)
    missing = (blocks == NO_KEY) | np.asarray(text.is_null())[:, None]
    return text, np.where(missing, NO_KEY, blocks ^ np.arange(blocks.shape[1]))


def record_type(passes: int, *more: tuple[str, str]) -> np.dtype[Any]:
    """The head of a record's text. It is named by the first of the rows that it stands for."""
    return np.dtype([*COPIES.descr, ("blocks", "i8", (max(passes, 1),)), ("count", "i4"), *more])


@dataclass(frozen=True, eq=False)
class Copies:
    parts: Parts
    apart: Array
    """Rows that are never collapsed."""
    collapsing: Array
    """Whether each table's rows may be."""

    @classmethod
    def of(cls, parts: Parts, options: Options, apart: Array) -> "Copies":
        return cls(parts, apart, may_collapse(options, np.arange(2) == 1 if len(parts.sizes) == 2 else None).ravel())

    def _kept_apart(self, rows: Array) -> Array:
        return np.asarray(np.isin(rows, self.apart) | ~self.collapsing[self.parts.table(rows)])

    def _collapsed(self, post: Post, heads: Array, text: pa.Array, topic: str) -> tuple[Array, pa.Array]:
        """The rows of each table must be in order. Under the topic, it tells the homes of the copies their records."""
        rows = heads["row"]
        kinds = np.where(self._kept_apart(rows), 2 + np.arange(len(rows)), self.parts.table(rows))
        records = number_rows([kinds, number_values(text), *(number(own)[1] for own in heads["blocks"].T)])
        firsts = np.unique(records, return_index=True)[1]
        found = items(LABEL, rows, rows[firsts[records]])[rows != rows[firsts[records]]]
        post.send(topic, self.parts.home(found["row"]), found)
        heads, copies = heads[firsts], heads["copies"]
        heads["copies"] = np.bincount(records, copies)
        return heads, text.take(firsts)

    def send_records(self, post: Post) -> None:
        """Rows without a block are compared with nothing, and stay behind."""
        [(text, blocks)] = post.objects("records")
        compared = blocks.max(axis=1) != NO_KEY
        post.put("idle", (text.null_count, int((~compared).sum()) - text.null_count))
        heads = items(record_type(self.parts.passes), self.parts.rows(post.part), 1, blocks, 0)
        heads, text = self._collapsed(post, heads[compared], text.filter(compared), "near copies")
        hashes = hash_texts(text) ^ heads["blocks"].sum(axis=1)
        to = self.parts.scatter(np.where(self._kept_apart(heads["row"]), heads["row"], hashes))
        post.send_texts("distinct", to, heads, text, np.arange(len(heads)))

    def collapse(self, post: Post) -> Array:
        """Keeps the records, and returns their heads."""
        post.forward("idle", "near copies")
        heads, text = self._collapsed(post, *post.read_texts("distinct", record_type(self.parts.passes)), "far copies")
        post.put("records", (heads, text))
        several = heads[heads["copies"] > 1]
        post.send("copies", self.parts.home(several["row"]), items(COPIES, several["row"], several["copies"]))
        return heads

    def gather(self, post: Post) -> Array:
        """Keeps each row's record, and asks for the results of those in other parts.

        It returns an edge from a record to itself where its copies match each other, as they do unless linking.
        """
        post.forward("copies")
        rows = self.parts.rows(post.part)
        records = rows.copy()
        far, near = post.read("far copies", LABEL), post.read("near copies", LABEL)
        records[far["row"] - rows[:1]] = far["label"]
        records[near["row"] - rows[:1]] = records[near["label"] - rows[:1]]
        post.keep("record", records)
        asked = distinct(far["label"])
        post.send("asked", self.parts.home(asked), asked)
        several = post.read("copies", COPIES)["row"][: None if len(self.parts.sizes) == 1 else 0]
        return items(EDGE, several, several, 1)

    def send_results(self, post: Post) -> None:
        found, asked = post.read("results", RESULT), post.read("asked", np.int32)
        if len(self.parts.sizes) == 1:
            several = post.read("copies", COPIES)["row"]
            found["score"][np.isin(found["row"], several)] = 1
            alone = np.setdiff1d(several, found["row"])
            found = np.concatenate([found, items(RESULT, alone, alone, 1)])
        post.keep("results", found)
        places = self.parts.places(found["row"], asked)
        post.send("results", post.senders("asked", np.int32)[places >= 0], found[places[places >= 0]])
