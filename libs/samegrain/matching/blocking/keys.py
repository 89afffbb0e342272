"""The keys under which records find one another, derived from how selective each field is."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.compare.records import Records, hash_text, mix
from samegrain.matching.compare.words import HASH, MAX_WORDS, PLAIN, SORT, START, STOP, WORD_WIDTH, list_words
from samegrain.matching.model.model import CODE, NAME, PROSE, TEXT, WHOLE, WORD_KEYS, Key, Model, Search, frozen

ROW_BITS = 28
ROW_MASK = (1 << ROW_BITS) - 1
KEY_MASK = (1 << 35) - 1
MAX_KEYS = 256
"""Of one record."""
BANDS, BAND_WORDS = 8, 4
_SMALL_ROWS = 30_000
_CHUNK_ROWS = 16_384


class KeyPlan(NamedTuple):
    """A `Search` as kernels take it."""

    parts: NDArray[np.int32]
    """(key, field, characters), key after key."""
    worded: NDArray[np.int32]
    """The fields whose words are keys."""
    limits: NDArray[np.int32]
    blocks: NDArray[np.int64]
    """(rows, passes): the user's blocks, negative for none. Only rows that share one are compared."""


STEMS, BUDGET, PATIENCE = range(3)


def plan_search(model: Model, rows: int) -> Search:
    """A small table gets a thorough search. In a large one each record gets a fixed effort, so time grows linearly."""
    small = rows <= _SMALL_ROWS
    if model.method == "text":
        naming = [model.fields[at].name for at in _by_importance(model, TEXT)]
        keys = [((name, length),) for name in naming[:4] for length in (WHOLE, 6, -6)]
        keys += [((field.name, WHOLE),) for field in model.fields if field.kind == CODE][:4]
        return Search(tuple(keys), "stems" if small else "words", 1500 if small else 150, 15 if small else 5)
    return Search(_field_keys(model, rows), "words" if small else "none", 200 if small else 40, 12 if small else 3)


def _by_importance(model: Model, *kinds: int) -> list[int]:
    """Nothing that a fit learns may count here: a replay has to build the index that the fit searched."""
    worded = [at for at, field in enumerate(model.fields) if field.kind in kinds]
    typical = model.frequencies.typical
    return sorted(worded, key=lambda at: (at != model.main_field, model.fields[at].kind != TEXT, -typical[at]))


def _field_keys(model: Model, rows: int) -> tuple[Key, ...]:
    """Fields that narrow the table to a few rows alone, then the smallest sets of the others that do so together."""
    bits = {field.name: float(model.frequencies.typical[at]) for at, field in enumerate(model.fields)}
    kinds = {field.name: field.kind for field in model.fields}
    names = sorted(bits, key=lambda name: -bits[name])[:12]
    enough = np.log2(max(rows, 2)) - 4.5
    alone = [name for name in names if bits[name] >= enough]
    found: list[tuple[str, ...]] = [(name,) for name in alone]
    for size in (2, 3, 4):
        for group in itertools.combinations([name for name in names if name not in alone], size):
            if sum(bits[name] for name in group) >= enough and not any(set(key) <= set(group) for key in found):
                found.append(group)
    keys: list[Key] = [tuple((name, WHOLE) for name in group) for group in found]
    # Starts of values survive a typing error further on.
    short = {name: 3 if kinds[name] == NAME else 4 if kinds[name] in (CODE, TEXT) else WHOLE for name in names}
    starts: list[Key] = [tuple((name, short[name]) for name in group) for group in itertools.combinations(names[:6], 2)]
    limit = 36 if rows <= _SMALL_ROWS else 20 if rows <= 200_000 else 12
    return tuple(dict.fromkeys(keys[: limit * 3 // 4] + (starts if rows <= 200_000 else []) + keys + starts))[:limit]


def key_plan(model: Model, blocks: NDArray[Any] | None = None) -> KeyPlan:
    position = {field.name: at for at, field in enumerate(model.fields)}
    parts = [(number, position[name], length) for number, key in enumerate(model.search.keys) for name, length in key]
    if model.method == "text":
        worded = _by_importance(model, TEXT, NAME)
    else:
        worded = [at for at, field in enumerate(model.fields) if field.kind in (NAME, TEXT, PROSE)]
    words = WORD_KEYS.index(model.search.words)
    limits = [words == 2, model.search.budget, model.search.patience]
    arrays = (
        np.array(parts, np.int32).reshape(-1, 3),
        np.array(worded if words else [], np.int32),
        np.array(limits, np.int32),
    )
    return frozen(KeyPlan(*arrays, np.asarray(np.empty((0, 0)) if blocks is None else blocks, np.int64)))


def list_entries(records: Records, plan: KeyPlan, first_row: int) -> NDArray[np.int64]:
    """key << ROW_BITS | row for each key of each record, sorted, each once."""
    chunks = [np.empty(0, np.int64)]
    for start in range(0, records.size, _CHUNK_ROWS):
        stop = min(start + _CHUNK_ROWS, records.size)
        out = np.empty((stop - start) * MAX_KEYS, np.int64)
        count = _list_entries(records, start, stop, first_row, plan, np.empty((MAX_WORDS, WORD_WIDTH), np.int64), out)
        chunks.append(out[:count].copy())
    entries = np.concatenate(chunks)
    entries.sort()
    return entries


@kernel
def _list_entries(records: Any, start: Any, stop: Any, first_row: Any, plan: Any, words: Any, out: Any) -> Any:
    end = 0
    for row in range(start, stop):
        first = end
        end += record_keys(records, row, plan, words, out[first : first + MAX_KEYS])
        for at in range(first, end):
            out[at] = out[at] << ROW_BITS | (first_row + row)
    return end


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
def record_keys(records: Any, row: Any, plan: Any, words: Any, keys: Any) -> Any:
    """Fill `keys` and return their number. A key ignores which field held which part, so swapped values still meet."""
    fields = records.hashes.shape[1]
    whole = count = 0
    for field in range(fields):
        whole = mix(whole, np.int64(records.hashes[row, field]))
    if whole:
        count = _append(keys, count, _scatter(whole))
    key, complete = 0, True
    for part in range(len(plan.parts)):
        field, length = plan.parts[part, 1], plan.parts[part, 2]
        value = np.int64(records.hashes[row, field])
        if value and length != WHOLE:
            start, stop = records.starts[row * fields + field], records.starts[row * fields + field + 1]
            start, stop = (start, min(stop, start + length)) if length > 0 else (max(start, stop + length), stop)
            value = hash_text(records.text, start, stop)
        key, complete = (key + _scatter(value)) & KEY_MASK, complete and value != 0
        if part + 1 == len(plan.parts) or plan.parts[part + 1, 0] != plan.parts[part, 0]:
            count = _append(keys, count, key) if complete else count
            key, complete = 0, True
    limit = len(keys) if plan.limits[STEMS] else min(count + 36, len(keys))
    for field in plan.worded:
        cell = row * fields + field
        length = list_words(records.text, records.starts[cell], records.starts[cell + 1], words, 0)
        for band in range(BANDS if length > BAND_WORDS and field == plan.worded[0] else 0):
            count = _append(keys, count, _band_key(words, length, band))
        for at in range(length):
            if count >= limit:
                break
            word, start, stop = _scatter(words[at, HASH]), words[at, START], words[at, STOP]
            count = _append(keys, count, word)
            if at:
                count = _append(keys, count, (word + _scatter(words[at - 1, HASH])) & KEY_MASK)
            if plan.limits[STEMS] and words[at, SORT] == PLAIN and stop - start >= 4:
                # One typing error spares the start of a word or its end.
                count = _append(keys, count, _scatter(hash_text(records.text, start, start + 3)))
                count = _append(keys, count, _scatter(mix(hash_text(records.text, stop - 3, stop), 1)))
    for at in range(count if plan.blocks.shape[1] == 1 else 0):  # each block has lists of its own
        keys[at] = (keys[at] + _scatter(mix(1, plan.blocks[row, 0] & 0xFFFFFFFF))) & KEY_MASK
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
