"""Ranks a record's candidates by the keys that they share with it: the rarer a key, the more votes it gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline
from samegrain.matching.blocking.keys import BUDGET, COPIES, MAX_KEYS, KeyPlan

WINDOW = 8
"""Entries read from a list that is too long for the budget: those around the record's own."""
_MOST_VOTES, _VOTES_SHIFT = 1 << 17, 44


class Ballot(NamedTuple):
    """One thread's working space."""

    keys: NDArray[np.int64]
    spans: NDArray[np.int64]
    """Where each key's list starts and stops: among the entries and, from MAX_KEYS on, among the recent ones."""
    votes: NDArray[np.int64]
    """A hash table, all zero between records."""
    heap: NDArray[np.int64]


def new_ballot(plan: KeyPlan) -> Ballot:
    most = int(plan.limits[BUDGET]) + 4 * WINDOW
    sizes = MAX_KEYS, (2 * MAX_KEYS, 2), 1 << (2 * most).bit_length(), most + 2 * MAX_KEYS
    return Ballot(*(np.zeros(size, np.int64) for size in sizes))


@inline
def add_list(ballot: Any, lists: Any, at: Any, length: Any) -> Any:
    """The list of key number `at`, which has so many rows in the whole table. Gives the number of lists."""
    return _push(ballot.heap, lists, length << 8 | at)


@inline
def count_votes(ballot: Any, lists: Any, segments: Any, own: Any, rows: Any, plan: Any, row_bits: Any) -> Any:
    """Read the shortest lists within the budget. Leaves a heap of the rows on them, most votes first: its size.

    `segments` is the entries and the recent ones, whose low `row_bits` are a row. The table has so many `rows`.
    """
    (keys, spans, votes, heap), mask = ballot, (1 << row_bits) - 1
    count, most, windows, budget = 0, 0, 0, np.int64(plan.limits[BUDGET])
    taken = heap[MAX_KEYS:]
    while lists and windows < 2:
        length, at = heap[0] >> 8, heap[0] & 255
        lists = pop(heap, lists)
        vote = np.int64(8 * np.log2(2 + rows / length))
        whole = length <= budget
        budget, windows = budget - length * whole, windows + (not whole)
        skipped, wanted = 0, length
        if not whole:  # the recent rows follow the others, so the two segments are one list
            mark, recent = keys[at] << row_bits | own, (spans[MAX_KEYS + at, 0], spans[MAX_KEYS + at, 1])
            middle = bisect(segments[0], spans[at, 0], spans[at, 1], mark) - spans[at, 0]
            middle += bisect(segments[1], recent[0], recent[1], mark) - recent[0]
            held = spans[at, 1] - spans[at, 0] + recent[1] - recent[0]
            skipped, wanted = max(0, min(middle - WINDOW // 2, held - WINDOW)), WINDOW
        for segment in range(2):
            entries = segments[1] if segment else segments[0]
            start, stop = spans[segment * MAX_KEYS + at, 0], spans[segment * MAX_KEYS + at, 1]
            first, skipped = start + skipped, skipped - (stop - start)
            for entry in range(max(first, start), min(first + wanted, stop)):
                other = entries[entry] & mask
                if other != own:
                    slot, count = _enter(votes, taken, count, other, mask)
                    votes[slot] += vote << row_bits
                    most = max(most, votes[slot] >> row_bits)
    count = _favour_first_copies(own, segments, spans, (most + 1) << row_bits, votes, taken, count, mask)
    size, farthest = 0, (1 << _VOTES_SHIFT - row_bits) - 1
    for at in range(count):
        other, total = votes[taken[at]] & mask, votes[taken[at]] >> row_bits
        votes[taken[at]] = 0
        allowed = len(plan.blocks) == 0
        for at_pass in range(plan.blocks.shape[1]):
            allowed |= plan.blocks[own, at_pass] == plan.blocks[other, at_pass] >= 0
        if allowed:
            # Among equals the nearest rows come first, so that like records form a chain.
            near = min(abs(other - own), farthest) << row_bits
            size = _push(heap, size, (_MOST_VOTES - total) << _VOTES_SHIFT | near | other)
    return size


@inline
def top_votes(heap: Any) -> Any:
    """Of the first candidate."""
    return _MOST_VOTES - (heap[0] >> _VOTES_SHIFT)


@inline
def pass_over(heap: Any, count: Any, seen: Any, nearest: Any) -> Any:
    """After the `nearest` candidates, others are taken at growing intervals. Gives the size of the heap."""
    for _ in range(min((1 << min(max(seen - nearest, 0), 30)) // 2, count - 1)):
        count = pop(heap, count)
    return count


@inline
def _favour_first_copies(
    own: Any, segments: Any, spans: Any, vote: Any, votes: Any, taken: Any, count: Any, mask: Any
) -> Any:
    """The first key is of the whole record. Its first copies are every other's candidates, which joins them all."""
    older, favoured = spans[0, 1] - spans[0, 0], 0
    for at in range(min(older + spans[MAX_KEYS, 1] - spans[MAX_KEYS, 0], COPIES)):
        other = (segments[0][spans[0, 0] + at] if at < older else segments[1][spans[MAX_KEYS, 0] + at - older]) & mask
        if other != own and favoured < COPIES - 1:
            slot, count = _enter(votes, taken, count, other, mask)
            votes[slot], favoured = vote | other, favoured + 1
    return count


@inline
def _enter(votes: Any, taken: Any, count: Any, row: Any, mask: Any) -> Any:
    """A row's slot in the hash table of votes, and the number of rows in it."""
    slot = (row * 0x9E3779B1 >> 12) & (len(votes) - 1)
    while votes[slot] and votes[slot] & mask != row:
        slot = (slot + 1) & (len(votes) - 1)
    if votes[slot]:
        return slot, count
    votes[slot], taken[count] = row, slot
    return slot, count + 1


@inline
def bisect(entries: Any, start: Any, stop: Any, wanted: Any) -> Any:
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
def pop(heap: Any, size: Any) -> Any:
    size -= 1
    item, at = heap[size], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1 + (2 * at + 2 < size and heap[2 * at + 2] < heap[2 * at + 1])
        if heap[child] >= item:
            break
        heap[at], at = heap[child], child
    heap[at] = item
    return size
