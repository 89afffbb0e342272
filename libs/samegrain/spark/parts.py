"""The tables, cut into parts of a bounded size. Rows are numbered part after part, and in a part table after table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.errors import InvalidInput
from samegrain.matching.auto.index import Index
from samegrain.matching.blocking.expressions import NO_KEY, Part
from samegrain.matching.blocking.keys import key_plan
from samegrain.matching.blocking.search import build_postings
from samegrain.matching.columns.names import table_phrases
from samegrain.matching.compare.fields import sample_rows
from samegrain.matching.compare.records import Records, encode_tables, with_starts
from samegrain.matching.model.model import Design, Model
from samegrain.matching.threads import stable_order
from samegrain.spark.post import Array, Messages, Post, gather, items, starts_of

MAX_ROWS = np.iinfo(np.int32).max
PART_CHARACTERS, LEAST_ROW_CHARACTERS = 8 << 20, 64
"""A part holds as many rows as have this much text to compare."""


class Held(NamedTuple):
    """Some records."""

    rows: Array
    records: Records
    blocks: Array
    """(records, passes): the hashes of the user's blocks."""

    def take(self, places: Array) -> "Held":
        records, fields = self.records, self.records.hashes.shape[1]
        lengths = np.diff(records.starts).reshape(-1, fields)[places]
        text = gather(records.text, records.starts[places.astype(np.int64) * fields], lengths.sum(axis=1))
        taken = with_starts(text, starts_of(lengths.ravel()), records.hashes[places])
        return Held(self.rows[places], taken, self.blocks[places])

    def longest(self, fields: Sequence[int], groups: Array, rows: Array) -> "Held":
        """A record for each group, named by `rows`, with its members' longest value in each of these fields alone."""
        records, shape = self.records, (len(rows), self.records.hashes.shape[1])
        starts, lengths = (own.reshape(-1, shape[1]) for own in (records.starts[:-1], np.diff(records.starts)))
        members, counts = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for field in fields:
            order = np.argsort(-lengths[:, field], kind="stable")
            members[:, field] = order[np.unique(groups[order], return_index=True)[1]]
            counts[:, field] = lengths[members[:, field], field]
        text = gather(records.text, np.take_along_axis(starts, members, 0).ravel(), counts.ravel())
        hashes = np.take_along_axis(records.hashes, members, 0) * (counts > 0)
        return Held(rows, with_starts(text, starts_of(counts.ravel()), hashes), self.blocks[members[:, 0]])


@dataclass(frozen=True, eq=False)
class Parts:
    counts: Array
    """(parts, tables): the rows of each."""
    fields: int = 0
    passes: int = 0

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def sizes(self) -> list[int]:
        """Of the tables."""
        return [int(size) for size in self.counts.sum(axis=0)]

    @property
    def largest(self) -> int:
        """The most rows of a part."""
        return int(self.counts.sum(axis=1).max())

    @cached_property
    def _starts(self) -> Array:
        return starts_of(self.counts.ravel())

    def rows(self, part: int) -> Array:
        tables = len(self.sizes)
        return np.arange(self._starts[part * tables], self._starts[(part + 1) * tables], dtype=np.int32)

    def home(self, rows: Array) -> Array:
        """The part that stores each."""
        return np.asarray((np.searchsorted(self._starts, rows, "right") - 1) // len(self.sizes))

    def table(self, rows: Array) -> Array:
        if len(self.sizes) == 1:
            return np.zeros(len(rows), np.int64)
        return np.asarray((np.searchsorted(self._starts, rows, "right") - 1) % len(self.sizes))

    def scatter(self, values: Array) -> Array:
        """A part for each number, evenly."""
        return np.asarray((values.astype(np.uint64) * 0x9E3779B97F4A7C15 >> 33) % len(self), np.int64)

    def sample(self, part: int, most: Sequence[int]) -> Array:
        """The places in one part of its share of so many random rows of each table."""
        found, before = [], self.counts[:part].sum(axis=0)
        for table, count in enumerate(self.counts[part].tolist()):
            ends = (int(before[table]) + own for own in (0, count))
            first, last = (end * most[table] // max(self.sizes[table], 1) for end in ends)
            found.append(self.counts[part, :table].sum() + sample_rows(count, last - first))
        return np.concatenate(found)

    def stored(self, post: Post) -> Held:
        [(text, lengths, hashes, blocks)] = post.objects("records")
        return Held(
            self.rows(post.part), with_starts(text.astype(np.uint16), starts_of(lengths.ravel()), hashes), blocks
        )

    def send(self, post: Post, topic: str, to: Array | int, held: Held, places: Array) -> None:
        records, (text, lengths) = held.records, _compact(held.records)
        heads = items(self._head, held.rows, lengths.sum(axis=1), lengths, records.hashes, held.blocks)
        starts = records.starts[places.astype(np.int64) * self.fields]
        post.send_lists(f"{topic}.{text.itemsize}", to, np.take(heads, places), text, starts)

    def receive(self, post: Post, topic: str) -> Held:
        """Each record once, in the order of an `Index`: table after table."""
        found = [post.read_lists(f"{topic}.{size}", self._head, f"u{size}")[:2] for size in (1, 2)]
        heads, text = (np.concatenate(own) for own in zip(*found, strict=True))
        records = with_starts(text, starts_of(heads["lengths"].ravel()), heads["hashes"])
        held, order = Held(heads["row"].copy(), records, heads["blocks"].copy()), self.rank(heads["row"])
        return held if (np.diff(order) > 0).all() else held.take(np.unique(order, return_index=True)[1])

    @staticmethod
    def places(held: Array, rows: Array) -> Array:
        """Of rows among those of received records, or -1."""
        return np.asarray(pc.index_in(pa.array(rows, pa.int32()), pa.array(held, pa.int32())).fill_null(-1), np.int32)

    @classmethod
    def pairs_among(cls, held: Array, pairs: Array) -> Array:
        """The places of those pairs whose rows are both held."""
        places = cls.places(held, pairs.ravel()).astype(np.int64).reshape(-1, 2)
        return np.asarray(places[places.min(axis=1) >= 0])

    def index(self, model: Model, held: Held) -> Index:
        """Of received records, to score them, cluster them or check their rules. It cannot be searched."""
        postings = build_postings(np.empty(0, np.int64), np.ones(len(held.rows), bool))
        plan = key_plan(model.fields, model.frequencies, model.search, None)
        return Index(model, held.records, postings, plan, self.sizes_among(held.rows))

    def sizes_among(self, rows: Array) -> tuple[int, ...]:
        """As `Index.sizes`."""
        tables = len(self.sizes)
        return tuple(np.bincount(self.table(rows), minlength=tables).tolist()) if tables > 1 else ()

    def rank(self, rows: Array) -> Array:
        """Numbers that put rows in order table after table."""
        return np.asarray(self.table(rows) << 32 | rows)

    @property
    def _head(self) -> np.dtype[Any]:
        each = [("lengths", "u2", (self.fields,)), ("hashes", "u4", (self.fields,)), ("blocks", "i8", (self.passes,))]
        return np.dtype([("row", "i4"), ("count", "u2"), *each])


def record_topics(topic: str) -> list[str]:
    """All that `Parts.send` uses for one."""
    return [f"{topic}.{size}{ending}" for size in (1, 2) for ending in ("", ".values")]


def count_parts(sizes: Sequence[int], characters: Sequence[float]) -> int:
    """Given the mean length of each table's records. It depends on the tables alone, and so does the result."""
    return math.ceil(float(np.maximum(characters, LEAST_ROW_CHARACTERS) @ sizes) / PART_CHARACTERS)


def store(
    post: Post, ids: Sequence[pa.Array], tables: Sequence[pa.Table], encode: Callable[[Sequence[pa.Table]], object]
) -> None:
    """The first step. It has the part's rows of each table, with their ids as text, in any order."""
    orders = [pc.sort_indices(own) for own in ids]
    ids, tables = ([own.take(order) for own, order in zip(held, orders, strict=True)] for held in (ids, tables))
    post.put("records", encode(tables))
    post.put("ids", ids)
    repeated = [own[1:].filter(pc.equal(own[1:], own[:-1]))[:1].to_pylist() for own in ids]
    post.put("sizes", (post.part, [*map(len, tables)], repeated))


def stored_counts(stored: Messages, parts: int, tables: int) -> Array:
    """As `Parts.counts`, from what `store` sent. A repeated id is refused."""
    counts = np.zeros((parts, tables), np.int64)
    for part, sizes, repeated in stored.only("sizes").collect().objects("sizes"):
        counts[part] = sizes
        for ids, where in zip(repeated, table_phrases(tables), strict=True):
            if ids:
                message = f"The id {ids[0]!r:.60} names several records{where}. On Spark, each needs its own."
                raise InvalidInput(message, "AMBIGUOUS_RECORD")
    return counts


def encode_records(design: Design, passes: Sequence[Sequence[Part]], tables: Sequence[pa.Table]) -> object:
    """What `Parts.stored` reads."""
    records = encode_tables(design.fields, tables, design.alignments, design.raw)
    return *_compact(records), records.hashes, hash_blocks(passes, tables, design.raw)


def _compact(records: Records) -> tuple[Array, Array]:
    """The text, at half the size if no character is past Latin-1, and the length of each value."""
    text = records.text if records.text.max(initial=0) > 255 else records.text.astype(np.uint8)
    return text, np.diff(records.starts).astype(np.uint16).reshape(records.hashes.shape)


def hash_blocks(passes: Sequence[Sequence[Part]], tables: Sequence[pa.Table], raw: bool) -> Array:
    """Shaped (rows, passes)."""
    blocks, separator = np.empty((sum(map(len, tables)), len(passes)), np.int64), pa.scalar("\0", pa.large_string())
    for at, key in enumerate(passes):
        values = ([part[side].values(table, raw) for part in key] for side, table in enumerate(tables))
        blocks[:, at] = hash_texts(pa.concat_arrays([pc.binary_join_element_wise(*own, separator) for own in values]))
    return blocks


def hash_texts(texts: pa.Array) -> Array:
    """63 bits for each, the same in every task, and NO_KEY for null."""
    coded = texts.dictionary_encode()
    hashes = [mmh3.hash128(text) >> 65 for text in coded.dictionary.to_pylist()]
    return np.take(np.array([*hashes, NO_KEY], np.int64), np.asarray(coded.indices.fill_null(-1)))


def number(rows: Array) -> tuple[Array, Array]:
    """The distinct rows, by first appearance, and the place of each row among them. It is quicker than a sort."""
    coded = pa.array(np.ascontiguousarray(rows)).dictionary_encode()
    return np.asarray(coded.dictionary), np.asarray(coded.indices)


def distinct(values: Array) -> Array:
    """As `np.unique`, which hashes, and takes ten times as long."""
    ordered = np.sort(values)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def ranks(groups: Array) -> Array:
    """For each item, how many before it are of its group. Groups are 32-bit numbers."""
    order = stable_order(groups)
    firsts = np.flatnonzero(np.diff(groups[order].astype(np.int64), prepend=-1 << 40))
    found = np.empty(len(groups), np.int64)
    found[order] = np.arange(len(order)) - np.repeat(firsts, np.diff(firsts, append=len(order)))
    return found
