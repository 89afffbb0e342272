"""The keys under which records find one another, derived from how selective each field is."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.mapped import collect, release
from samegrain.matching.compare.fields import (
    CODE,
    DATE,
    EMAIL,
    NAME,
    NUMBER,
    PHONE,
    PROSE,
    TEXT,
    Field,
    frozen,
    sample_rows,
)
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.lexicon import lexicon
from samegrain.matching.compare.records import Records, hash_record, hash_text, mix, span
from samegrain.matching.compare.strings import sound
from samegrain.matching.compare.words import FIELD_WORDS, HASH, JOINED, PLAIN, SORT, START, STOP, WORD_WIDTH, list_words
from samegrain.matching.threads import as_they_come, sort

ROW_BITS = 28
ROW_MASK = (1 << ROW_BITS) - 1
KEY_MASK = (1 << 35) - 1
MAX_KEYS = 256
"""Of one record."""
KEYED_WORDS = 24
"""Of one value."""
BANDS, BAND_WORDS = 8, 4
WHOLE = 255
HALF_EFFORT_ROWS = 12_000
_CHUNK_ROWS, _CHUNK_ENTRIES = 16_384, 1 << 18

Key = tuple[tuple[str, int], ...]
"""(field, characters) parts: so many from the start, from the end if negative, or WHOLE."""


@dataclass(frozen=True)
class Search:
    """How a record finds its candidates."""

    keys: tuple[Key, ...] = ()
    words: int = 200
    """More keys from a record's words: first the words themselves, then their pairs, then their starts and sounds."""
    budget: int = 1000
    """Index entries that a record reads, rarest key first."""
    patience: int = 10
    """Candidates that may clearly fail, best first, before the rest are passed over."""
    nearest: int = 8
    """Candidates that are all taken. As many more are taken at growing intervals, while they have half the votes of
    the first, so that a record of a large cluster reaches across all of it at a bounded cost."""


class KeyPlan(NamedTuple):
    """A `Search` as kernels take it."""

    parts: NDArray[np.int32]
    """(key, field, characters), key after key."""
    worded: NDArray[np.int32]
    """The fields whose words are keys."""
    limits: NDArray[np.int32]
    blocks: NDArray[np.int64]
    """(rows, passes): the user's blocks, negative for none. Only rows that share one are compared."""


WORDS, BUDGET, PATIENCE, NEAREST, MOST_COPIES = range(5)
COPIES = 3
"""Of one record, the most that are usually taken as candidates."""


def plan_search(fields: Sequence[Field], counted: Frequencies, records: Records, rows: int) -> Search:
    """The effort for each record falls smoothly, from thorough in a small table to a fixed one, so time is linear.

    The table has so many `rows`, of which `records` may be a sample.
    """
    effort = 1 / (1 + (rows / HALF_EFFORT_ROWS) ** 3)
    keys = _field_keys(fields, counted, records, rows, round(12 + 36 * effort**0.5))
    # Long text is found by its words alone, however large the table.
    cells = sample_rows(records.size, 1000)[:, None].astype(np.int64) * len(fields) + np.arange(len(fields))
    lengths = (records.starts[cells + 1] - records.starts[cells]).sum(axis=0) / max(len(cells), 1)
    words = round(min(np.maximum(lengths[counted.kinds >= TEXT] - 16, 0).sum(), 36)) + 8 * max(4 - len(fields), 0)
    budget = 40 + 3 * words + 1400 * effort
    return Search(keys, words + round(150 * effort), round(budget), round(3 + words / 18 + 20 * effort))


def _field_keys(
    fields: Sequence[Field], counted: Frequencies, records: Records, rows: int, limit: int
) -> tuple[Key, ...]:
    """Fields that narrow the table to a few rows alone, then the smallest sets of the others that do so together."""
    filled = (records.hashes[sample_rows(records.size, 2000)] != 0).sum(axis=0) / min(max(records.size, 1), 2000)
    bits = {field.name: float(own) for field, own in zip(fields, counted.selectivity, strict=True)}
    worth = {field.name: bits[field.name] * share for field, share in zip(fields, filled, strict=True)}
    kinds = {field.name: field.kind for field in fields}
    names = sorted(bits, key=lambda name: -worth[name])[:12]
    enough = np.log2(max(rows, 2)) - 4.5
    alone = [name for name in names if bits[name] >= enough]
    found: list[tuple[str, ...]] = [(name,) for name in alone]
    for size in (2, 3, 4):
        for group in itertools.combinations([name for name in names if name not in alone], size):
            if sum(bits[name] for name in group) >= enough and not any(set(key) <= set(group) for key in found):
                found.append(group)
    keys: list[Key] = [tuple((name, WHOLE) for name in group) for group in found]
    # Starts of values survive a typing error further on.
    short = {name: {NAME: 3, CODE: 4, EMAIL: 4, TEXT: 4, NUMBER: 5}.get(kinds[name], WHOLE) for name in names}
    starts: list[Key] = [tuple((name, short[name]) for name in group) for group in itertools.combinations(names[:6], 2)]
    ends: list[Key] = [((name, length),) for name in names for length in (WHOLE, 6, -6)]
    first = max(limit * 3 // 4, 12)
    return tuple(dict.fromkeys(keys[:first] + starts + keys + ends))[:limit]


def key_plan(
    fields: Sequence[Field], counted: Frequencies, search: Search, blocks: NDArray[Any] | None, copies: int = COPIES
) -> KeyPlan:
    position = {field.name: at for at, field in enumerate(fields)}
    keys = dict.fromkeys([*(((field.name, WHOLE),) for field in fields if field.identifier), *search.keys])
    parts = [(number, position[name], length) for number, key in enumerate(keys) for name, length in key]
    worded = [at for at, field in enumerate(fields) if field.kind not in (DATE, NUMBER, PHONE) and search.words]
    worded.sort(key=lambda at: (fields[at].kind >= PROSE, fields[at].kind != TEXT, counted.typical[at]))
    arrays = np.array(parts, np.int32).reshape(-1, 3), np.array(worded, np.int32)
    limits = np.array([search.words, search.budget, search.patience, search.nearest, copies], np.int32)
    return frozen(KeyPlan(*arrays, limits, np.asarray(np.empty((0, 0)) if blocks is None else blocks, np.int64)))


def list_entries(records: Records, plan: KeyPlan, first_row: int) -> NDArray[np.int64]:
    """key << ROW_BITS | row for each key of each record, sorted, each once."""

    def of_chunk(start: int) -> list[NDArray[np.int64]]:
        stop, words = min(start + _CHUNK_ROWS, records.size), np.empty((FIELD_WORDS, WORD_WIDTH), np.int64)
        out = np.empty((stop - start) * MAX_KEYS, np.int64)
        return [out[: _list_entries(records, start, stop, first_row, plan, lexicon(), words, out)].copy()]

    [entries] = collect(as_they_come(of_chunk, range(0, records.size, _CHUNK_ROWS)), np.int64)
    if records.size > _CHUNK_ROWS:
        release(*records)
    sort(entries)
    return entries


def shared_entries(entries: NDArray[np.int64]) -> NDArray[np.int64]:
    """Without the keys that only one record has. Only a record from outside the index could find those."""

    def of_chunk(start: int) -> list[NDArray[np.int64]]:
        before = min(start, 1)
        own = entries[start - before : start + _CHUNK_ENTRIES + 1]
        same = np.concatenate([[False], own[1:] ^ own[:-1] <= ROW_MASK, [False]])
        return [own[before:][:_CHUNK_ENTRIES][(same[1:] | same[:-1])[before:][:_CHUNK_ENTRIES]]]

    return collect(as_they_come(of_chunk, range(0, len(entries), _CHUNK_ENTRIES)), np.int64)[0]


@kernel
def _list_entries(
    records: Any, start: Any, stop: Any, first_row: Any, plan: Any, known: Any, words: Any, out: Any
) -> Any:
    end = 0
    for row in range(start, stop):
        first = end
        end += record_keys(records, row, plan, known, words, out[first : first + MAX_KEYS])
        for at in range(first, end):
            out[at] = out[at] << ROW_BITS | (first_row + row)
    return end


def value_keys(hashes: NDArray[np.uint32]) -> NDArray[np.int64]:
    """The keys of whole values of one field, where there are no blocks."""
    return np.asarray(_scatter(hashes.astype(np.int64)))


@inline
def _scatter(value: Any) -> Any:
    return (value * 0x2545F491 >> 13) & KEY_MASK


@inline
def _append(keys: Any, count: Any, key: Any) -> Any:
    for at in range(count):
        if keys[at] == key:
            return count
    if count < len(keys):
        keys[count] = key
    return min(count + 1, len(keys))


@inline
def record_keys(records: Any, row: Any, plan: Any, known: Any, words: Any, keys: Any) -> Any:
    """Fill `keys` and return their number. A key ignores which field held which part, so swapped values still meet."""
    whole, count = hash_record(records, row), 0
    if whole:
        count = _append(keys, count, _scatter(whole))
    key, complete = 0, True
    for part in range(len(plan.parts)):
        field, length = plan.parts[part, 1], plan.parts[part, 2]
        value = np.int64(records.hashes[row, field])
        if value and length != WHOLE:
            start, stop = span(records, row, np.int64(field))
            start, stop = (start, min(stop, start + length)) if length > 0 else (max(start, stop + length), stop)
            value = hash_text(records.text, start, stop)
        key, complete = (key + _scatter(value)) & KEY_MASK, complete and value != 0
        if part + 1 == len(plan.parts) or plan.parts[part + 1, 0] != plan.parts[part, 0]:
            count = _append(keys, count, key) if complete else count
            key, complete = 0, True
    limit = min(count + plan.limits[WORDS], len(keys))
    for turn in range(3):
        for field in plan.worded:
            if count < limit:
                start, stop = span(records, row, np.int64(field))
                length = list_words(records.text, start, stop, known, words, 0)
                for band in range(BANDS if length > BAND_WORDS and field == plan.worded[0] and not turn else 0):
                    count = _append(keys, count, _band_key(words, length, band))
                for at in range(min(length, KEYED_WORDS)):
                    count = _word_keys(records.text, words, at, turn, keys, count) if count < limit else count
    for at in range(count if plan.blocks.shape[1] == 1 else 0):  # each block has lists of its own
        keys[at] = (keys[at] + _scatter(mix(1, plan.blocks[row, 0] & 0xFFFFFFFF))) & KEY_MASK
    return count


@inline
def _word_keys(text: Any, words: Any, at: Any, turn: Any, keys: Any, count: Any) -> Any:
    word, start, stop = _scatter(words[at, HASH]), words[at, START], words[at, STOP]
    if turn == 0:
        return _append(keys, count, word)
    if turn == 1 and at:
        count = _append(keys, count, (word + _scatter(words[at - 1, HASH])) & KEY_MASK)
        return _append(keys, count, _scatter(words[at, JOINED]))
    if turn == 2 and words[at, SORT] == PLAIN and stop - start >= 4:
        # One typing error spares the start of a word or its end.
        count = _append(keys, count, _scatter(hash_text(text, start, start + 3)))
        count = _append(keys, count, _scatter(mix(hash_text(text, stop - 3, stop), 1)))
        return _append(keys, count, _scatter(mix(sound(text, start, stop) % 0xFFFFFFFB, 2)))
    return count


@inline
def _band_key(words: Any, length: Any, band: Any) -> Any:
    """MinHash: a few words that two texts pick alike if they share most, and that together are rare where none is."""
    key = band
    for seed in range(band * BAND_WORDS, (band + 1) * BAND_WORDS):
        least = 1 << 32
        for at in range(length):
            least = min(least, mix(words[at, HASH], seed * 0x9E3779B & 0xFFFFFFFF))
        key += _scatter(least)
    return key & KEY_MASK
