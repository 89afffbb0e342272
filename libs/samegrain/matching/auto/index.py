"""Records that can be searched. An index never changes: readers need no lock, and a failed load leaves no trace."""

import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.errors import LimitExceeded
from samegrain.matching.auto.rules import CERTAIN_BITS, SAMPLED_HOLDERS, with_rules
from samegrain.matching.blocking.keys import (
    ROW_BITS,
    ROW_MASK,
    KeyPlan,
    key_plan,
    list_entries,
    shared_entries,
    value_keys,
)
from samegrain.matching.blocking.search import Pairs, Postings, build_postings, join_pairs, search
from samegrain.matching.compare.fields import frozen, read_only
from samegrain.matching.compare.records import CHUNK_ROWS, Records, concatenate, starts_type
from samegrain.matching.model.model import Model

MAX_ROWS = 50_000_000


@dataclass
class _Buffers:
    """Arrays with space to grow. Indexes share them, and only the one that reaches their end may append."""

    arrays: Any
    rows: int
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True, eq=False)
class Index:
    model: Model
    records: Records
    postings: Postings
    plan: KeyPlan
    sizes: tuple[int, ...] = ()
    """The rows of each table, when linking."""
    queries: int = 0
    """In a lookup, the rows of the first table."""
    _buffers: _Buffers | None = None

    @classmethod
    def build(
        cls,
        model: Model,
        records: Records,
        sizes: tuple[int, ...] = (),
        blocks: NDArray[Any] | None = None,
        closed: bool = False,
    ) -> "Index":
        """An index with `blocks`, as `KeyPlan` has them, serves one batch: it knows no other record's.

        So does a `closed` one, which is smaller: its own records find one another, but it takes no others.
        """
        _check_size(records.size)
        plan = key_plan(model.fields, model.frequencies, model.search, blocks)
        entries = shared_entries(list_entries(records, plan, 0)) if closed else list_entries(records, plan, 0)
        return cls(model, records, build_postings(entries, np.ones(records.size, bool)), plan, sizes)

    @property
    def size(self) -> int:
        """Rows, removed ones included."""
        return self.records.size

    @property
    def split(self) -> int:
        """When linking two tables, whose records are compared only across them: the first row of the right one."""
        return self.sizes[0] if len(self.sizes) == 2 and self.sizes[1] else 0

    def tables_of(self, rows: NDArray[Any]) -> NDArray[np.int64]:
        return np.searchsorted(np.cumsum(self.sizes[:-1]), rows, "right")

    def holders(self, records: Records, rows: NDArray[Any]) -> NDArray[np.int64]:
        """The index's rows that may share an identifier with `rows` of `records`: a sample, if very many do."""
        hashes = records.hashes[rows][:, [at for at, field in enumerate(self.model.fields) if field.identifier]]
        keys, found = value_keys(np.unique(hashes[hashes != 0])) << ROW_BITS, [np.empty(0, np.int64)]
        for entries in (self.postings.entries, self.postings.recent):
            starts = np.searchsorted(entries, keys)
            lengths = np.searchsorted(entries, keys | ROW_MASK) - starts
            counts = np.minimum(lengths, SAMPLED_HOLDERS)
            key = np.repeat(np.arange(len(keys)), counts)
            ranks = np.arange(len(key)) - (np.cumsum(counts) - counts)[key]
            found.append(entries[starts[key] + ranks * lengths[key] // counts[key]] & ROW_MASK)
        return np.unique(np.concatenate(found))

    def under(self, model: Model) -> "Index":
        """With other weights. The fields and the search must be the same."""
        return replace(self, model=model)

    def added(self, records: Records) -> "Index":
        """With more rows, numbered from `size`."""
        _check_size(self.size + records.size)
        alive = np.concatenate([self.postings.alive, np.ones(records.size, bool)])
        recent = np.concatenate([self.postings.recent, list_entries(records, self.plan, self.size)])
        if len(recent) > len(self.postings.entries) // 16:
            postings = build_postings(np.sort(np.concatenate([self.postings.entries, recent])), alive)
        else:
            postings = frozen(self.postings._replace(recent=np.sort(recent), alive=alive))
        joined, buffers = self._appended(records)
        return replace(self, records=joined, postings=postings, _buffers=buffers)

    def removed(self, rows: Any) -> "Index":
        """Searches go as if these rows had always been empty. Their numbers are not reused."""
        entries, directory, recent, alive = self.postings
        rows = np.unique(np.asarray(rows, np.int64))
        rows, alive = rows[alive[rows]], alive.copy()
        alive[rows] = False
        gone = list_entries(self.records.take(rows), self.plan, 0)
        gone = gone & ~ROW_MASK | rows[gone & ROW_MASK]
        places = np.searchsorted(entries, gone)
        places = places[np.searchsorted(entries, gone, "right") > places]
        if len(places):
            entries = np.delete(entries, places)
            directory = directory - np.searchsorted(places, directory).astype(np.uint32)
        return replace(self, postings=frozen(Postings(entries, directory, recent[alive[recent & ROW_MASK]], alive)))

    def part(self, rows: NDArray[Any]) -> "Index":
        """Of these rows, numbered afresh, to cluster them or check their rules. It cannot be searched."""
        chunks = (self.records.take(rows[start : start + CHUNK_ROWS]) for start in range(0, len(rows), CHUNK_ROWS))
        return Index(self.model, concatenate(chunks, len(self.model.fields)), self.postings, self.plan)

    def search(self, queries: Records, poor_too: bool = False) -> Pairs:
        """(query, row, score) for records from outside the index, by query and then best first."""
        floor = -CERTAIN_BITS if poor_too else self.model.floor
        model, rows, found = self.model, read_only(np.arange(queries.size), np.int32), []
        queries = Records(*queries)  # never the index's own object, whose rows would not find themselves
        index = self.records, self.postings, self.plan, model.frequencies, model.learned.weights
        for start in range(0, queries.size, 4096):
            found.append(search(queries, rows[start : start + 4096], *index, floor)[0])
        pairs = join_pairs(found)
        doubtful = np.isnan(pairs.score)
        pairs.score[doubtful] = model.rescore(queries, pairs.left[doubtful], self.records, pairs.right[doubtful])
        pairs = with_rules(self, queries, pairs) if model.has_rules else pairs
        pairs = pairs.take(pairs.score >= floor)
        return pairs.take(np.lexsort((pairs.right, -pairs.score, pairs.left)))

    @property
    def smaller(self) -> int:
        """When linking, the table with fewer rows: 0 or 1. Otherwise -1."""
        return int(2 * self.split > self.size) if self.split else -1

    def _appended(self, more: Records) -> tuple[Records, _Buffers]:
        own: Any = self.records
        buffers = self._buffers
        tails: Any = more.text, more.starts[1:].astype(np.int64) + len(own.text), more.hashes
        ends = [len(array) + len(tail) for array, tail in zip(own, tails, strict=True)]
        claimed, types = False, (np.uint16, starts_type(2 * ends[0]), np.uint32)
        if buffers and all(end <= len(array) for end, array in zip(ends, buffers.arrays, strict=True)):
            with buffers.lock:
                if claimed := buffers.rows == self.size:
                    buffers.rows = ends[2]
        if not buffers or not claimed:
            larger = (
                np.empty((end + end // 4, *old.shape[1:]), kind)
                for end, old, kind in zip(ends, own, types, strict=True)
            )
            buffers = _Buffers(list(larger), ends[2])
            for array, old in zip(buffers.arrays, own, strict=True):
                array[: len(old)] = old
        for array, tail, end in zip(buffers.arrays, tails, ends, strict=True):
            array[end - len(tail) : end] = tail
        return frozen(Records(*(array[:end] for array, end in zip(buffers.arrays, ends, strict=True)))), buffers


def _check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise LimitExceeded(f"The automatic mode takes at most {MAX_ROWS:,} records, not {rows:,}.", "TOO_MANY_RECORDS")
