"""Finds each record's candidates in three steps, as the embedded search does with an index of the whole table.

Parts send their keys to where each key's list is made. Each part gets back the lists of its keys, and votes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from samegrain.jit import kernel
from samegrain.matching.blocking.keys import (
    BUDGET,
    COPIES,
    KEY_MASK,
    NEAREST,
    PATIENCE,
    ROW_BITS,
    ROW_MASK,
    KeyPlan,
    list_entries,
    record_keys,
)
from samegrain.matching.blocking.search import build_postings
from samegrain.matching.blocking.votes import (
    WINDOW,
    add_list,
    bisect,
    count_votes,
    new_ballot,
    pass_over,
    pop,
    top_votes,
)
from samegrain.matching.compare.fields import frozen
from samegrain.matching.compare.lexicon import lexicon
from samegrain.matching.compare.words import FIELD_WORDS, WORD_WIDTH
from samegrain.matching.threads import sort
from samegrain.spark.parts import Held, Parts, distinct, ranks
from samegrain.spark.post import Array, Post, gather, items, starts_of

ENTRY = np.dtype([("key", "i8"), ("row", "i4")])
"""Below the key's bits is a hash of the whole record, which tells its copies."""
LIST = np.dtype([("key", "i8"), ("count", "i4")])
"""Below the key's bits is the length of the list in the whole table."""
CANDIDATE = np.dtype([("row", "i4"), ("other", "i4")])
LEAST_SAMPLED = 8
"""A key with fewer entries in the sample is not taken to be common."""
_RIGHT = 0x5A5A5A5A5
"""When linking two tables, it is xored into the keys of the right one's lists."""
_GLOBAL_BITS = 31


def plans(plan: KeyPlan, held: Held) -> list[KeyPlan]:
    """Each pass of the user's blocks has lists of its own."""
    return [frozen(plan._replace(blocks=column[:, None])) for column in held.blocks.T] or [frozen(plan)]


def entries_of(plan: KeyPlan, held: Held) -> Array:
    """key << ROW_BITS | place, sorted within each pass."""
    return np.concatenate([list_entries(held.records, own, 0) for own in plans(plan, held)])


def common_keys(plan: KeyPlan, sample: Held, parts: Parts) -> tuple[Array, Array]:
    """The keys that more rows have than a part holds, in order, and the number of salts that cut each to that size."""
    keys, counts = np.unique(entries_of(plan, sample) >> ROW_BITS, return_counts=True)
    salts = np.minimum(-(-counts * len(parts) // max(len(sample.rows), 1)), len(parts))
    common = (salts > 1) & (counts >= LEAST_SAMPLED)
    return np.append(keys[common], KEY_MASK + 1), np.append(salts[common], 1)


@dataclass(frozen=True, eq=False)
class Finder:
    parts: Parts
    plan: KeyPlan
    common: tuple[Array, Array]
    thorough: Array
    """Rows that take all their candidates, since the model is fitted to them."""
    probes: int
    """So many more of each table are drawn at random."""

    @property
    def _linking(self) -> bool:
        return len(self.parts.sizes) == 2

    def _salts(self, keys: Array) -> Array:
        at = np.searchsorted(self.common[0], keys)
        return np.where(self.common[0][at] == keys, self.common[1][at], 1)

    def _bucket(self, keys: Array, salt: Array) -> Array:
        return np.asarray((self.parts.scatter(keys) + salt) % len(self.parts))

    def send_keys(self, post: Post) -> None:
        """A common key's list is cut up by salts. So that its pieces still meet, a part's first entry also goes to
        another piece or, when linking, to all: there the other table may have just one record with that key."""
        held = self.parts.stored(post)
        entries = entries_of(self.plan, held)
        keys, places = entries >> ROW_BITS, entries & ROW_MASK
        odd = np.arange(1, 2 * self.parts.fields, 2, dtype=np.uint32) * np.uint32(0x9E3779B1)
        copies = (held.records.hashes * odd).sum(axis=1, dtype=np.uint32) & ROW_MASK
        sent, salts = items(ENTRY, keys << ROW_BITS | copies[places], held.rows[places]), self._salts(keys)
        salt = post.part % salts
        post.send("entries", self._bucket(keys, salt), sent)

        firsts = np.flatnonzero(salts > 1)
        lists = keys[firsts] << 5 | self.parts.table(sent["row"][firsts])
        firsts = firsts[np.unique(lists, return_index=True)[1]]
        others = salt[firsts] // 2
        if self._linking:
            others = np.arange(salts[firsts].sum()) - np.repeat(starts_of(salts[firsts])[:-1], salts[firsts])
            firsts = np.repeat(firsts, salts[firsts])
        firsts, others = firsts[others != salt[firsts]], others[others != salt[firsts]]
        post.send("entries", self._bucket(keys[firsts], others), sent[firsts])

    def send_lists(self, post: Post) -> None:
        """To each part with a record that has the key. Of a long list, only the windows around its records go."""
        entries, senders = post.read("entries", ENTRY), post.senders("entries", ENTRY)
        keys = entries["key"] >> ROW_BITS
        right = self.parts.table(entries["row"]) * self._linking
        ordered = (keys ^ right * _RIGHT) << ROW_BITS | np.arange(len(keys))
        sort(ordered)
        order, own = ordered & ROW_MASK, ordered >> ROW_BITS
        first = np.diff(own, prepend=-1) != 0
        listed, lists = own[first], np.cumsum(first) - 1
        lengths = np.bincount(lists)
        if self._linking:
            wanted = np.searchsorted(listed, own ^ _RIGHT).clip(max=len(listed) - 1)
            useful = listed[wanted] == own ^ _RIGHT
        else:
            wanted, useful = lists, lengths[lists] > 1
        order, lists, wanted = order[useful], lists[useful], wanted[useful]
        keys, rows, senders = keys[order], entries["row"][order], senders[order]
        salts = self._salts(keys)
        searching = self._bucket(keys, senders % salts) == post.part

        # Of each record, only the first few copies can be found.
        copies = (entries["key"][order] + lists * 2 + searching).astype(np.uint64) * 0x9E3779B97F4A7C15 >> 33
        found = np.flatnonzero(ranks(copies) < COPIES)
        found = np.sort(lists[found] << _GLOBAL_BITS | rows[found])  # entries for other salts came out of order
        wanted, rows, senders, salts = (own[searching] for own in (wanted, rows, senders, salts))
        bounds = np.searchsorted(found, np.arange(len(listed) + 1) << _GLOBAL_BITS)
        starts, stops, lengths = bounds[wanted], bounds[wanted + 1], np.minimum(lengths[wanted] * salts, ROW_MASK)
        long = np.flatnonzero(lengths > self.plan.limits[BUDGET])
        middles = np.searchsorted(found, wanted[long] << _GLOBAL_BITS | rows[long])
        starts[long] = np.maximum(starts[long], np.minimum(middles - WINDOW // 2, stops[long] - WINDOW))
        stops[long] = np.minimum(starts[long] + WINDOW, stops[long])

        follows = np.diff(wanted * len(self.parts) + senders, prepend=-1) == 0
        starts[follows] = np.maximum(starts, np.roll(stops, 1))[follows]
        values = gather((found & (1 << _GLOBAL_BITS) - 1).astype(np.int32), starts, stops - starts)
        firsts = np.flatnonzero(~follows)
        offsets = starts_of(stops - starts)[np.append(firsts, len(starts))]
        heads = items(LIST, listed[wanted[firsts]] << ROW_BITS | lengths[firsts], np.diff(offsets))
        post.send_lists("lists", senders[firsts], heads, values, offsets)

    def vote(self, post: Post) -> None:
        """Keeps the candidates, and asks for the records that scoring them takes."""
        parts, held = self.parts, self.parts.stored(post)
        heads, values, starts = post.read_lists("lists", LIST, np.int32)
        ordered = heads["key"] & ~ROW_MASK | np.arange(len(heads))
        sort(ordered)
        postings = build_postings(ordered, np.empty(0, bool))
        lists = postings.entries, postings.directory, heads["key"] & ROW_MASK, starts, values
        probes = parts.sample(post.part, [self.probes] * len(parts.sizes))
        thorough = np.isin(held.rows, self.thorough)
        thorough[probes] = True
        rows = held.rows, (1 - parts.table(held.rows)) * self._linking * _RIGHT, thorough
        found, unblocked = [], frozen(self.plan)
        for plan in plans(self.plan, held):
            out = np.empty((len(held.rows) * 2 * int(plan.limits[NEAREST]), 2), np.int32)
            space = new_ballot(plan), np.empty((FIELD_WORDS, WORD_WIDTH), np.int64)
            count = _vote(held.records, rows, sum(parts.sizes), lists, plan, unblocked, lexicon(), space, out)
            found.append(out[:count].view(CANDIDATE).ravel())
        pairs = np.concatenate(found)
        post.keep("candidates", pairs)
        wanted = distinct(pairs.view(np.int32))
        post.send("wanted", parts.home(wanted), wanted)
        around = pairs["other"][np.isin(pairs["row"], held.rows[thorough])]
        post.keep("probes", held.rows[probes])
        post.keep("sampled", distinct(np.append(held.rows[thorough], around)))


@kernel
def _vote(
    records: Any, own: Any, total: Any, lists: Any, plan: Any, unblocked: Any, known: Any, space: Any, out: Any
) -> Any:
    """No candidate is compared yet, so none can be seen to fail. Past the first few, those with few votes are left."""
    (rows, flips, thorough), (ordered, directory, lengths, starts, values), (ballot, words) = own, lists, space
    keys, spans, heap, width = ballot.keys, ballot.spans, ballot.heap, (KEY_MASK + 1) // (len(directory) - 1)
    found, nearest = 0, plan.limits[NEAREST]
    for place in range(len(rows)):
        key_count, held = record_keys(records, place, plan, known, words, keys), 0
        spans[0, 0] = spans[0, 1] = 0
        for at in range(key_count):
            key, keys[at] = keys[at] ^ flips[place], 0
            entry = bisect(
                ordered, np.int64(directory[key // width]), np.int64(directory[key // width + 1]), key << ROW_BITS
            )
            if entry < len(ordered) and ordered[entry] >> ROW_BITS == key:
                number = ordered[entry] & ROW_MASK
                spans[at, 0], spans[at, 1] = starts[number], starts[number + 1]
                held = add_list(ballot, held, at, lengths[number])
        count = count_votes(ballot, held, (values, values[:0]), np.int64(rows[place]), total, unblocked, _GLOBAL_BITS)
        enough, seen = top_votes(heap) // 2, 0
        least = nearest if thorough[place] else min(nearest, plan.limits[PATIENCE] + 1)
        while count and seen < 2 * nearest and (seen < least or top_votes(heap) >= enough):
            out[found, 0], out[found, 1] = rows[place], heap[0] & (1 << _GLOBAL_BITS) - 1
            found, seen = found + 1, seen + 1
            count = pass_over(heap, pop(heap, count), seen, nearest)
    return found
