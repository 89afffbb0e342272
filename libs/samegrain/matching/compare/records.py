"""Records as kernels read them: each one's cleaned text in one piece, with a hash of every value."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.mapped import chunks, collect, release
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.compare import respelling
from samegrain.matching.compare.fields import (
    CODE,
    DATE,
    EMAIL,
    NAME,
    NUMBER,
    PHONE,
    TEXT,
    Alignment,
    Field,
    Reading,
    frozen,
    read_only,
)
from samegrain.matching.normalise import as_text, code_points, fold, join
from samegrain.matching.threads import as_they_come

MAX_CHARACTERS = 400
"""Of a value. A longer one is kept as its start, a sample of its other words, and a digest of it all."""
DIGEST_LETTERS = 14
PHONE_DIGITS = 7
"""So many last digits of a phone number are the same with any prefix."""
CHUNK_ROWS = 32_768
BREAK, SPACE, POINT, MINUS = 31, 32, 46, 45
"""BREAK is a space that ends a part of a value, where there was a comma, a bracket or an @."""
UNDERSCORE, HYPHEN = 30, 29
"""The blanks that stand for these in an email address, where they tell mailboxes apart."""

_WORD_PARTS = {"first-word": (r"\s.*", ""), "last-word": (r"^\S+$|^.*\s", "")}


class Records(NamedTuple):
    text: NDArray[np.uint16]
    starts: NDArray[np.int32] | NDArray[np.int64]
    """Where each value starts, row after row, and where the last ends."""
    hashes: NDArray[np.uint32]
    """(rows, fields), regardless of spaces. 0 is a missing value. Equal hashes only suggest equal values."""

    @property
    def size(self) -> int:
        return len(self.hashes)

    def value(self, row: Any, field: int) -> str:
        at = row * self.hashes.shape[1] + field
        text = self.text[self.starts[at] : self.starts[at + 1]].astype("<u2").tobytes()
        return text.decode("utf-16-le", "replace").translate(dict.fromkeys((BREAK, UNDERSCORE, HYPHEN), " "))

    def take(self, rows: NDArray[Any]) -> "Records":
        cells = (rows[:, None].astype(np.int64) * self.hashes.shape[1] + np.arange(self.hashes.shape[1])).ravel()
        starts = np.concatenate([[0], np.cumsum(lengths := self.starts[cells + 1] - self.starts[cells])])
        text = self.text[np.repeat(self.starts[cells] - starts[:-1], lengths) + np.arange(starts[-1])]
        return with_starts(text, starts, self.hashes[rows])


def no_records() -> Records:
    return concatenate([], 0)


def encode(fields: Sequence[Field], table: pa.Table, alignment: Alignment, raw: bool) -> Records:
    """A table's rows in these fields. A column that the table lacks counts as empty."""
    return encode_tables(fields, [table], [alignment], raw)


def encode_tables(
    fields: Sequence[Field], tables: Sequence[pa.Table], alignments: Sequence[Alignment], raw: bool
) -> Records:
    def of_chunk(chunk: tuple[int, int]) -> Records:
        side, start = chunk
        records = _encode_chunk(fields, tables[side].slice(start, CHUNK_ROWS), alignments[side], raw)
        if start % (16 * CHUNK_ROWS) == 15 * CHUNK_ROWS:
            release(tables[side])
        return records

    parts = [(side, start) for side, table in enumerate(tables) for start in range(0, len(table), CHUNK_ROWS)]
    if len(parts) == 1:
        return of_chunk(parts[0])
    records = concatenate(as_they_come(of_chunk, parts), len(fields))
    release(*tables)
    return records


def concatenate(parts: Iterable[Records], fields: int) -> Records:
    def shifted() -> Iterator[tuple[NDArray[Any], ...]]:
        yield np.empty(0), np.zeros(1), np.empty(0)
        end = 0
        for part in parts:
            yield part.text, part.starts[1:].astype(np.int64) + end, part.hashes
            end += len(part.text)

    text, starts, hashes = collect(shifted(), np.uint16, np.int64, np.uint32)
    [starts] = collect(([starts[chunk]] for chunk in chunks(len(starts))), starts_type(len(text)))
    return with_starts(text, starts, hashes.reshape(len(hashes) // max(fields, 1), fields))


def with_starts(text: NDArray[np.uint16], starts: NDArray[Any], hashes: NDArray[np.uint32]) -> Records:
    return frozen(Records(text, starts.astype(starts_type(len(text)), copy=False), hashes))


def starts_type(characters: int) -> type[np.signedinteger]:
    """Kernels are compiled again for the rare table that needs 64 bits."""
    return np.int32 if characters <= np.iinfo(np.int32).max else np.int64


def read_field(table: pa.Table, reading: Reading | None, missing: Sequence[str] = ()) -> pa.Array:
    """A field's values as the user wrote them, but for the placeholders that are `missing`."""
    columns = [name for name in reading.columns if has_column(table, name)] if reading else []
    if not reading or not columns:
        return pa.nulls(len(table), pa.large_string())
    parts = [as_text(table[find_column(table, name)]) for name in columns]
    text = join([respelling.without(pa.array(missing), part) for part in parts] if missing else parts)
    if reading.form in _WORD_PARTS:
        text = respelling.given_name_first(pc.utf8_trim_whitespace(text))
        text = pc.replace_substring_regex(text, *_WORD_PARTS[reading.form], max_replacements=1)
    return text


def _encode_chunk(fields: Sequence[Field], table: pa.Table, alignment: Alignment, raw: bool) -> Records:
    cells = pa.concat_arrays([_spelled(table, field, alignment.get(field.name, Reading(()))) for field in fields])
    cells = respelling.without_nulls(cells if raw else respelling.in_latin_letters(fold(cells)))
    if synonyms := fields[0].synonyms:
        parts = (cells.slice(at * len(table), len(table)) for at in range(len(fields)))
        worded = ((part, field.kind == NAME or field.kind >= TEXT) for part, field in zip(parts, fields, strict=True))
        cells = pa.concat_arrays([respelling.with_synonyms(part, synonyms) if own else part for part, own in worded])
    points, offsets = code_points(cells)
    hashes = np.empty((len(table), len(fields)), np.uint32)
    out = Records(np.empty(2 * len(points), np.uint16), np.zeros(len(cells) + 1, np.int64), hashes)
    kinds = read_only(np.array([field.kind for field in fields]), np.int32)
    _clean(read_only(points), read_only(offsets), kinds, out.text, out.starts, out.hashes)
    return with_starts(out.text[: out.starts[-1]], out.starts, hashes)


def _spelled(table: pa.Table, field: Field, reading: Reading) -> pa.Array:
    text = respelling.by_kind(read_field(table, reading, field.missing), field.kind, reading.form)
    if field.missing and field.kind in (DATE, NUMBER, EMAIL, PHONE):  # which may be spelled in other ways
        text = respelling.without(
            respelling.by_kind(pa.array(field.missing, text.type), field.kind, reading.form), text
        )
    return text


@inline
def span(records: Any, row: Any, field: Any) -> Any:
    """Where a value starts and stops in the text."""
    cell = row * records.hashes.shape[1] + field
    return np.int64(records.starts[cell]), np.int64(records.starts[cell + 1])


@inline
def is_digit(character: Any) -> Any:
    return 48 <= character <= 57


@inline
def is_letter(character: Any) -> Any:
    if character < 128:
        return 97 <= character | 32 <= 122
    return character >= 0xC0 and not (0x2000 <= character < 0x2C00 or 0x3000 <= character < 0x3005)


@inline
def mix(state: Any, value: Any) -> Any:
    """One step of a 32-bit hash, kept in a signed 64-bit number that cannot overflow."""
    state = ((state ^ value) * 0x2C1B3C6D) & 0xFFFFFFFF
    return state ^ (state >> 15)


@inline
def hash_text(text: Any, start: Any, stop: Any) -> Any:
    state = 0x811C9DC5
    for at in range(start, stop):
        if text[at] > SPACE:
            state = mix(state, text[at])
    return max(mix(state, 0), 1)


@inline
def hash_record(records: Any, row: Any) -> Any:
    whole = 0
    for field in range(records.hashes.shape[1]):
        whole = mix(whole, np.int64(records.hashes[row, field]))
    return whole


@kernel
def _clean(points: Any, offsets: Any, kinds: Any, text: Any, starts: Any, hashes: Any) -> None:
    """From column after column to row after row."""
    rows, fields = hashes.shape
    end = 0
    for row in range(rows):
        for field in range(fields):
            start, cell = end, field * rows + row
            end = _clean_value(points, offsets[cell], offsets[cell + 1], kinds[field], text, start)
            if end - start > MAX_CHARACTERS:
                end = _abridge(text, start, end)
            starts[row * fields + field + 1] = end
            hashed = max(start, end - PHONE_DIGITS) if kinds[field] == PHONE else start
            hashes[row, field] = hash_text(text, hashed, end) if end > start else 0


@inline
def _clean_value(points: Any, first: Any, last: Any, kind: Any, text: Any, start: Any) -> Any:
    """Write a value as UTF-16 with one blank for each run of punctuation, or none in a date or a phone number.

    Punctuation that carries meaning stays: a decimal point, a number's sign, the end of "C++" or "C#".
    """
    end = start
    previous: Any = np.int64(SPACE)
    for at in range(first, last):
        character: Any = np.int64(points[at])
        if not (is_letter(character) or is_digit(character)):
            before_digit = at + 1 < last and is_digit(points[at + 1])
            if character == 39:
                continue
            if character in (44, POINT) and is_digit(previous) and before_digit:
                character = SPACE if kind in (CODE, DATE, PHONE) else POINT
            elif kind == EMAIL and character in (95, MINUS):
                character = HYPHEN if character == MINUS else UNDERSCORE
            elif character in (40, 41, 44, 58, 59, 64, 91, 93, 124) or (character == MINUS and previous == SPACE):
                character = MINUS if character == MINUS and at == first and before_digit and kind == NUMBER else BREAK
            elif not (character in (35, 43) and previous > SPACE and not before_digit):
                character = SPACE
        if character > 0xFFFF:
            text[end], character = 0xD7C0 + (character >> 10), 0xDC00 + (character & 0x3FF)
            end += 1
        if character > SPACE or (previous > SPACE and kind not in (DATE, PHONE)):
            text[end] = previous = character
            end += 1
        elif character == BREAK and end > start and previous == SPACE:
            text[end - 1] = previous = BREAK
    return end - (end > start and previous <= SPACE)


@inline
def _abridge(text: Any, start: Any, stop: Any) -> Any:
    """Shorten a value in place. Words are sampled by their hash, so two like texts keep the same ones."""
    low, high = hash_text(text, start, stop), 0
    for at in range(start, stop):
        high = mix(high + 0x9E3779B1 & 0xFFFFFFFF, text[at])
    limit, every = start + MAX_CHARACTERS - DIGEST_LETTERS - 1, 2
    while stop - start > every * MAX_CHARACTERS // 3:
        every *= 2
    end = word = start + MAX_CHARACTERS // 2
    for at in range(word + 1, stop + 1):
        if at == stop or text[at] <= SPACE:
            if word == start + MAX_CHARACTERS // 2 or hash_text(text, word, at) % every == 0:
                for source in range(word, min(at, word + limit - end)):
                    text[end] = text[source]
                    end += 1
            word = at
    text[end] = BREAK
    for letter in range(DIGEST_LETTERS // 2):
        text[end + 1 + 2 * letter], text[end + 2 + 2 * letter] = 97 + low % 26, 97 + high % 26
        low, high = low // 26, high // 26
    return end + 1 + DIGEST_LETTERS
