"""Finds a record's candidates and settles the clear ones: the same kernel for a batch task and for one live query."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.mapped import CHUNK_ITEMS, chunks, collect
from samegrain.matching.blocking.keys import (
    KEY_MASK,
    MAX_KEYS,
    MOST_COPIES,
    NEAREST,
    PATIENCE,
    ROW_BITS,
    ROW_MASK,
    KeyPlan,
    record_keys,
)
from samegrain.matching.blocking.prefetch import prefetch
from samegrain.matching.blocking.votes import add_list, bisect, count_votes, new_ballot, pass_over, pop, top_votes
from samegrain.matching.compare.fields import frozen
from samegrain.matching.compare.frequencies import Frequencies, value_slot
from samegrain.matching.compare.lexicon import lexicon
from samegrain.matching.compare.records import Records, hash_record
from samegrain.matching.compare.strings import new_marks
from samegrain.matching.compare.words import FIELD_WORDS, WORD_WIDTH
from samegrain.matching.model.weights import LOW, Weights, weigh
from samegrain.matching.threads import stable_order
from samegrain.matching.work import Arrays, unpack


class Postings(NamedTuple):
    entries: NDArray[np.int64]
    """Sorted, as `list_entries` makes them."""
    directory: NDArray[np.uint32]
    """Where the keys with each value of the top bits start. Its length is a power of two, plus one."""
    recent: NDArray[np.int64]
    """More entries, few enough to sort again at each addition."""
    alive: NDArray[np.bool_]


class Pairs(NamedTuple):
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    score: NDArray[np.float32]

    def take(self, which: Any) -> "Pairs":
        return Pairs(self.left[which], self.right[which], self.score[which])

    def where(self, test: "Callable[[Pairs], NDArray[np.bool_]]") -> "Pairs":
        """`test` is given some of the pairs at a time, which bounds the memory that it takes."""
        return _collected(own.take(test(own)) for own in map(self.take, chunks(len(self.left))))


def build_postings(entries: NDArray[np.int64], alive: NDArray[np.bool_]) -> Postings:
    bits = max(len(entries) // 8, 1).bit_length()
    directory = np.full((1 << bits) + 1, len(entries), np.uint32)
    for chunk in chunks(1 << bits):
        directory[:-1][chunk] = np.searchsorted(entries, np.arange(*chunk.indices(1 << bits)) << (63 - bits))
    return frozen(Postings(entries, directory, np.empty(0, np.int64), alive))


def join_pairs(parts: Iterable[Pairs]) -> Pairs:
    nothing = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
    return Pairs(*map(np.concatenate, zip(nothing, *parts, strict=True)))


def _collected(parts: Iterable[Pairs]) -> Pairs:
    return Pairs(*collect(parts, np.int32, np.int32, np.float32))


def pair_numbers(left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.int64]:
    """One number for each pair, the same from either end."""
    return np.asarray(np.minimum(left, right).astype(np.int64) << ROW_BITS | np.maximum(left, right))


def distinct_pairs(pairs: Pairs) -> Pairs:
    """Each pair once, with left < right, in order."""
    if len(pairs.left) <= 4 * CHUNK_ITEMS:
        return _distinct(pairs)
    lows = np.minimum(pairs.left, pairs.right)
    bounds = np.quantile(lows[::1009], np.linspace(0, 1, len(lows) // (2 * CHUNK_ITEMS) + 1)[1:-1]).astype(np.int32)
    ranges = itertools.pairwise([0, *bounds, ROW_MASK])
    return _collected(_distinct(pairs.take(np.flatnonzero((lows >= low) & (lows < high)))) for low, high in ranges)


def _distinct(pairs: Pairs) -> Pairs:
    order = stable_order(np.minimum(pairs.left, pairs.right))
    both = pair_numbers(pairs.left, pairs.right)[order]
    nearby = np.argsort(both, kind="stable")  # quick on what is nearly in order
    nearby = nearby[np.diff(both[nearby], prepend=-1) != 0]
    both = both[nearby]
    return Pairs((both >> ROW_BITS).astype(np.int32), (both & ROW_MASK).astype(np.int32), pairs.score[order[nearby]])


def search_task(inputs: Arrays, params: Mapping[str, Any]) -> Arrays:
    records, rows = unpack(Records, inputs), inputs["rows"][params["start"] : params["stop"]]
    parts = unpack(Postings, inputs), unpack(KeyPlan, inputs), unpack(Frequencies, inputs), unpack(Weights, inputs)
    pairs, compared = search(records, rows, records, *parts, floor=params["floor"], split=params["split"])
    return {**pairs._asdict(), "compared": np.array([compared])}


def search(
    queries: Records,
    rows: NDArray[np.int32],
    records: Records,
    postings: Postings,
    plan: KeyPlan,
    counted: Frequencies,
    weights: Weights,
    floor: float,
    split: int = 0,
) -> tuple[Pairs, int]:
    """The candidates of `rows`, and how many there were. Those that are settled below `floor` are left out.

    A pair that the match weights leave in doubt has NaN for its score. With a `split`, the first row of the right
    table, only the other table is searched.
    """
    candidates = 2 * int(plan.limits[NEAREST])
    room = len(rows) * candidates
    out = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32))
    space = new_ballot(plan), np.empty((FIELD_WORDS, WORD_WIDTH), np.int64), np.empty(candidates, np.int64)
    index = records, postings, plan, lexicon()
    fields = len(counted.kinds)
    scoring = counted, weights, new_marks(), np.empty(fields, np.uint8), np.empty(fields, np.float32), float(floor)
    count, compared = _search(queries, rows, queries is records, split, index, scoring, space, out)
    return out.take(np.arange(count)), compared


@kernel
def _search(queries: Any, rows: Any, indexed: Any, split: Any, index: Any, scoring: Any, space: Any, out: Any) -> Any:
    """Candidates come in order of the rarity of the keys that they share, until enough have clearly failed."""
    (records, postings, plan, known), (counted, weights, marks, levels, rarities, floor) = index, scoring
    (ballot, words, taken), segments = space, (postings.entries, postings.recent)
    heap = ballot.heap
    found, compared, nearest = 0, 0, plan.limits[NEAREST]
    for position in range(len(rows)):
        row = np.int64(rows[position])
        low, high = (split, ROW_MASK) if row < split or not split else (0, split)
        key_count = record_keys(queries, row, plan, known, words, ballot.keys)
        if not key_count:
            continue
        own = row if indexed else ROW_MASK
        lists = _find_lists(ballot, key_count, own, low, high, postings)
        count = count_votes(ballot, lists, segments, own, len(postings.alive), plan, ROW_BITS)
        _prefetch_records(queries, row, records, counted, heap, min(count, 7))
        enough, seen, misses = top_votes(heap) // 2, 0, 0
        while count and seen < len(taken) and misses < plan.limits[PATIENCE]:
            other = heap[0] & ROW_MASK
            if seen >= nearest and top_votes(heap) < enough:
                break
            count, taken[seen], copies = pop(heap, count), hash_record(records, other), 0
            for at in range(seen):
                copies += taken[at] == taken[seen]
            if copies >= plan.limits[MOST_COPIES]:
                continue
            seen += 1
            count = pass_over(heap, count, seen, nearest)
            score, settled = weigh(queries, row, records, other, counted, weights, marks, levels, rarities)
            failed = score < weights.bounds[LOW]
            misses += failed
            if not (failed and score < floor):
                out.left[found], out.right[found], out.score[found] = row, other, score if settled else np.nan
                found += 1
        compared += seen
    return found, compared


@inline
def _prefetch_records(queries: Any, row: Any, records: Any, counted: Any, heap: Any, count: Any) -> None:
    """What comparing a row with the first of its candidates will read."""
    fields = len(counted.kinds)
    for field in range(fields):
        prefetch(counted.values, value_slot(queries.hashes[row, field], field, len(counted.values)))
    for at in range(count):
        prefetch(records.hashes, (heap[at] & ROW_MASK) * fields)
        prefetch(records.starts, ((heap[at] & ROW_MASK) + 1) * fields)
    for at in range(count):
        start = records.starts[(heap[at] & ROW_MASK) * fields]
        prefetch(records.text, start)
        prefetch(records.text, start + 32)


@inline
def _find_lists(ballot: Any, key_count: Any, own: Any, low: Any, high: Any, postings: Any) -> Any:
    """Those with other rows from `low` to `high`. Gives their number."""
    keys, spans, width = ballot.keys, ballot.spans, (KEY_MASK + 1) // (len(postings.directory) - 1)
    for at in range(key_count):  # a loop of its own, so that the cache misses overlap
        spans[at, 0], spans[at, 1] = postings.directory[keys[at] // width], postings.directory[keys[at] // width + 1]
    for at in range(key_count):
        prefetch(postings.entries, spans[at, 0])
        prefetch(postings.entries, spans[at, 1])
    lists = 0
    for at in range(key_count):
        first, last = keys[at] << ROW_BITS | low, keys[at] << ROW_BITS | high
        start = bisect(postings.entries, spans[at, 0], spans[at, 1], first)
        stop = bisect(postings.entries, start, spans[at, 1], last)
        recent_start = bisect(postings.recent, 0, len(postings.recent), first)
        recent_stop = bisect(postings.recent, recent_start, len(postings.recent), last)
        spans[at, 0], spans[at, 1] = start, stop
        spans[MAX_KEYS + at, 0], spans[MAX_KEYS + at, 1] = recent_start, recent_stop
        length = stop - start + recent_stop - recent_start
        if length > (low <= own < high):
            lists = add_list(ballot, lists, at, length)
    return lists
