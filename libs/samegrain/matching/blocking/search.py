"""Finds a record's candidates and settles the clear ones: the same kernel for a batch task and for one live query."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.mapped import CHUNK_ITEMS, chunks, collect
from samegrain.matching.blocking.keys import (
    BUDGET,
    COPIES,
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
from samegrain.matching.compare.fields import frozen
from samegrain.matching.compare.frequencies import Frequencies, value_slot
from samegrain.matching.compare.lexicon import lexicon
from samegrain.matching.compare.records import Records, hash_record
from samegrain.matching.compare.strings import new_marks
from samegrain.matching.compare.words import FIELD_WORDS, WORD_WIDTH
from samegrain.matching.model.weights import LOW, Weights, weigh
from samegrain.matching.threads import stable_order
from samegrain.matching.work import Arrays, unpack

WINDOW = 8
"""Entries read from a list that is too long for the budget: those around the record's own."""
_MOST_VOTES = 1 << 17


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
    most = int(plan.limits[BUDGET]) + 4 * WINDOW
    space = (
        np.empty(MAX_KEYS, np.int64),
        np.empty((2 * MAX_KEYS, 2), np.int64),
        np.zeros(1 << (2 * most).bit_length(), np.int64),
        np.empty(most + 2 * MAX_KEYS, np.int64),
        np.empty((FIELD_WORDS, WORD_WIDTH), np.int64),
        np.empty(candidates, np.int64),
    )
    index = records, postings, plan, lexicon()
    fields = len(counted.kinds)
    scoring = counted, weights, new_marks(), np.empty(fields, np.uint8), np.empty(fields, np.float32), float(floor)
    count, compared = _search(queries, rows, queries is records, split, index, scoring, space, out)
    return out.take(np.arange(count)), compared


@kernel
def _search(queries: Any, rows: Any, indexed: Any, split: Any, index: Any, scoring: Any, space: Any, out: Any) -> Any:
    """Candidates come in order of the rarity of the keys that they share, until enough have clearly failed."""
    (records, postings, plan, known), (counted, weights, marks, levels, rarities, floor) = index, scoring
    keys, spans, votes, heap, words, taken = space
    found, compared, nearest = 0, 0, plan.limits[NEAREST]
    for position in range(len(rows)):
        row = np.int64(rows[position])
        low, high = (split, ROW_MASK) if row < split or not split else (0, split)
        key_count = record_keys(queries, row, plan, known, words, keys)
        count = _vote(keys, key_count, row if indexed else ROW_MASK, low, high, postings, plan, spans, votes, heap)
        _prefetch_records(queries, row, records, counted, heap, min(count, 7))
        enough, seen, misses = (_MOST_VOTES - (heap[0] >> 44)) // 2, 0, 0
        while count and seen < len(taken) and misses < plan.limits[PATIENCE]:
            other = heap[0] & ROW_MASK
            if seen >= nearest and _MOST_VOTES - (heap[0] >> 44) < enough:
                break
            count, taken[seen], copies = _pop(heap, count), hash_record(records, other), 0
            for at in range(seen):
                copies += taken[at] == taken[seen]
            if copies >= plan.limits[MOST_COPIES]:
                continue
            seen += 1
            for _ in range(min((1 << min(max(seen - nearest, 0), 30)) // 2, count - 1)):
                count = _pop(heap, count)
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
def _vote(
    keys: Any,
    key_count: Any,
    own: Any,
    low: Any,
    high: Any,
    postings: Any,
    plan: Any,
    spans: Any,
    votes: Any,
    heap: Any,
) -> Any:
    """Read the shortest lists within the budget. Leaves a heap of the rows on them, most votes first: its size."""
    width = (KEY_MASK + 1) // (len(postings.directory) - 1)
    for at in range(key_count):  # a loop of its own, so that the cache misses overlap
        spans[at, 0], spans[at, 1] = postings.directory[keys[at] // width], postings.directory[keys[at] // width + 1]
    for at in range(key_count):
        prefetch(postings.entries, spans[at, 0])
        prefetch(postings.entries, spans[at, 1])
    lists = 0
    for at in range(key_count):
        first, last = keys[at] << ROW_BITS | low, keys[at] << ROW_BITS | high
        start = _bisect(postings.entries, spans[at, 0], spans[at, 1], first)
        stop = _bisect(postings.entries, start, spans[at, 1], last)
        recent_start = _bisect(postings.recent, 0, len(postings.recent), first)
        recent_stop = _bisect(postings.recent, recent_start, len(postings.recent), last)
        spans[at, 0], spans[at, 1] = start, stop
        spans[MAX_KEYS + at, 0], spans[MAX_KEYS + at, 1] = recent_start, recent_stop
        length = stop - start + recent_stop - recent_start
        if length > (low <= own < high):
            lists = _push(heap, lists, length << 8 | at)
    count, most, windows, budget = 0, 0, 0, np.int64(plan.limits[BUDGET])
    taken = heap[MAX_KEYS:]
    while lists and windows < 2:
        length, at = heap[0] >> 8, heap[0] & 255
        lists = _pop(heap, lists)
        vote = np.int64(8 * np.log2(2 + len(postings.alive) / length))
        whole = length <= budget
        budget, windows = budget - length * whole, windows + (not whole)
        skipped, wanted = 0, length
        if not whole:  # the recent rows follow the others, so the two segments are one list
            mark, recent = keys[at] << ROW_BITS | own, (spans[MAX_KEYS + at, 0], spans[MAX_KEYS + at, 1])
            middle = _bisect(postings.entries, spans[at, 0], spans[at, 1], mark) - spans[at, 0]
            middle += _bisect(postings.recent, recent[0], recent[1], mark) - recent[0]
            skipped, wanted = max(0, min(middle - WINDOW // 2, length - WINDOW)), WINDOW
        for segment in range(2):
            entries = postings.recent if segment else postings.entries
            start, stop = spans[segment * MAX_KEYS + at, 0], spans[segment * MAX_KEYS + at, 1]
            first, skipped = start + skipped, skipped - (stop - start)
            for entry in range(max(first, start), min(first + wanted, stop)):
                other = entries[entry] & ROW_MASK
                if other != own:
                    slot, count = _enter(votes, taken, count, other)
                    votes[slot] += vote << ROW_BITS
                    most = max(most, votes[slot] >> ROW_BITS)
    count = _favour_first_copies(own, postings, spans, most + 1, votes, taken, count) if key_count else count
    size = 0
    for at in range(count):
        other, total = votes[taken[at]] & ROW_MASK, votes[taken[at]] >> ROW_BITS
        votes[taken[at]] = 0
        allowed = len(plan.blocks) == 0
        for at_pass in range(plan.blocks.shape[1]):
            allowed |= plan.blocks[own, at_pass] == plan.blocks[other, at_pass] >= 0
        if allowed:
            # Among equals the nearest rows come first, so that like records form a chain.
            size = _push(heap, size, (_MOST_VOTES - total) << 44 | min(abs(other - own), 0xFFFF) << ROW_BITS | other)
    return size


@inline
def _favour_first_copies(own: Any, postings: Any, spans: Any, vote: Any, votes: Any, taken: Any, count: Any) -> Any:
    """The first key is of the whole record. Its first copies are every other's candidates, which joins them all."""
    older, favoured = spans[0, 1] - spans[0, 0], 0
    for at in range(min(older + spans[MAX_KEYS, 1] - spans[MAX_KEYS, 0], COPIES)):
        entry = postings.entries[spans[0, 0] + at] if at < older else postings.recent[spans[MAX_KEYS, 0] + at - older]
        if entry & ROW_MASK != own and favoured < COPIES - 1:
            slot, count = _enter(votes, taken, count, entry & ROW_MASK)
            votes[slot], favoured = vote << ROW_BITS | entry & ROW_MASK, favoured + 1
    return count


@inline
def _enter(votes: Any, taken: Any, count: Any, row: Any) -> Any:
    """A row's slot in the hash table of votes, and the number of rows in it."""
    slot = (row * 0x9E3779B1 >> 12) & (len(votes) - 1)
    while votes[slot] and votes[slot] & ROW_MASK != row:
        slot = (slot + 1) & (len(votes) - 1)
    if votes[slot]:
        return slot, count
    votes[slot], taken[count] = row, slot
    return slot, count + 1


@inline
def _bisect(entries: Any, start: Any, stop: Any, wanted: Any) -> Any:
    while start < stop:
        middle = (start + stop) >> 1
        if entries[middle] < wanted:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def _push(heap: Any, size: Any, item: Any) -> Any:
    at = size
    while at and heap[(at - 1) >> 1] > item:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = item
    return size + 1


@inline
def _pop(heap: Any, size: Any) -> Any:
    size -= 1
    item, at = heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1 + (2 * at + 2 < size and heap[2 * at + 2] < heap[2 * at + 1])
        if heap[child] >= item:
            break
        heap[at], at = heap[child], child
    heap[at] = item
    return size
