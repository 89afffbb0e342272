"""Records as kernels read them: each one's cleaned text in one piece, with a hash of every value."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.columns.spellings import read_date, read_number
from samegrain.matching.model.model import CODE, DATE, NUMBER, PROSE, Alignment, Model, Reading, frozen, read_only
from samegrain.matching.normalise import as_text, code_points, fold, fold_text, join

MAX_CHARACTERS, MAX_PROSE = 1500, 400
"""Of a value, and of a description or a list. The rest is not compared."""
CHUNK_ROWS = 32_768
PLACEHOLDERS = ("null", "none", "n/a", "#n/a", "\\n", "unknown", "undefined")
SPACE, POINT, MINUS = 32, 46, 45

_WORD_PARTS = {"first-word": (r"\s.*", ""), "last-word": (r"^\S+$|^.*\s", "")}


class Records(NamedTuple):
    text: NDArray[np.uint16]
    starts: NDArray[np.int64]
    """Where each value starts, row after row, and where the last ends."""
    hashes: NDArray[np.uint32]
    """(rows, fields), regardless of spaces. 0 is a missing value."""

    @property
    def size(self) -> int:
        return len(self.hashes)

    def value(self, row: Any, field: int) -> str:
        at = row * self.hashes.shape[1] + field
        return "".join(map(chr, self.text[self.starts[at] : self.starts[at + 1]]))

    def take(self, rows: NDArray[Any]) -> "Records":
        cells = (rows[:, None].astype(np.int64) * self.hashes.shape[1] + np.arange(self.hashes.shape[1])).ravel()
        starts = np.concatenate([[0], np.cumsum(lengths := self.starts[cells + 1] - self.starts[cells])])
        text = self.text[np.repeat(self.starts[cells] - starts[:-1], lengths) + np.arange(starts[-1])]
        return frozen(Records(text, starts, self.hashes[rows]))


def encode(model: Model, table: pa.Table, alignment: Alignment) -> Records:
    """A table's rows in the model's fields. A column that the table lacks counts as empty."""
    if len(table) <= CHUNK_ROWS:
        return _encode_chunk(model, table, alignment)
    chunks = [table.slice(start, CHUNK_ROWS) for start in range(0, len(table), CHUNK_ROWS)]
    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        return concatenate(list(pool.map(lambda chunk: _encode_chunk(model, chunk, alignment), chunks)))


def concatenate(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    shifts = np.cumsum([0] + [len(part.text) for part in parts])
    starts = np.concatenate([[0]] + [part.starts[1:] + shift for part, shift in zip(parts, shifts, strict=False)])
    text, hashes = np.concatenate([part.text for part in parts]), np.concatenate([part.hashes for part in parts])
    return frozen(Records(text, starts, hashes))


def read_field(table: pa.Table, reading: Reading | None) -> pa.Array:
    """A field's values as the user wrote them."""
    columns = [name for name in reading.columns if has_column(table, name)] if reading else []
    if not reading or not columns:
        return pa.nulls(len(table), pa.large_string())
    text = join([as_text(table[find_column(table, name)]) for name in columns])
    if reading.form in _WORD_PARTS:
        text = pc.replace_substring_regex(pc.utf8_trim_whitespace(text), r"^([^,]+),\s*([^,]+)$", r"\2 \1")
        text = pc.replace_substring_regex(text, *_WORD_PARTS[reading.form], max_replacements=1)
    return text


def without_placeholders(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(PLACEHOLDERS, text.type)), None, text)


def _encode_chunk(model: Model, table: pa.Table, alignment: Alignment) -> Records:
    columns = [_canonical(table, alignment.get(field.name), field.kind) for field in model.fields]
    cells = pa.concat_arrays(columns)
    points, offsets = code_points(without_placeholders(cells if model.raw else fold(cells)))
    shape = len(table), len(model.fields)
    out = Records(np.empty(len(points), np.uint16), np.zeros(len(cells) + 1, np.int64), np.empty(shape, np.uint32))
    _clean(read_only(points), read_only(offsets), model.scorer.kinds, out.text, out.starts, out.hashes)
    return frozen(out._replace(text=out.text[: out.starts[-1]]))


def _canonical(table: pa.Table, reading: Reading | None, kind: int) -> pa.Array:
    text, form = read_field(table, reading), reading.form if reading else ""
    if kind == DATE:
        return _respell(text, r"^\d{4}-\d\d-\d\d$|^\d{8}$", lambda value: read_date(value, form == "month-first"))
    if kind == NUMBER:
        plain = r"^[1-9]\d*$" if form else r"^-?[1-9]\d*(\.\d*[1-9])?$"
        return _respell(text, plain, lambda value: read_number(value, form == "decimal-comma"))
    return text


def _respell(text: pa.Array, plain: str, read: Callable[[str], str | None]) -> pa.Array:
    """Python reads each distinct value that is not plain already. What it cannot read stays as it is."""
    unusual = pc.invert(pc.fill_null(pc.match_substring_regex(text, plain), True))
    if not unusual.true_count:
        return text
    distinct = text.filter(unusual).dictionary_encode()
    values = pa.array([read(fold_text(value)) or value for value in distinct.dictionary.to_pylist()], text.type)
    return pc.replace_with_mask(text, unusual, values.take(distinct.indices))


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
        if text[at] != SPACE:
            state = mix(state, text[at])
    return max(mix(state, 0), 1)


@kernel
def _clean(points: Any, offsets: Any, kinds: Any, text: Any, starts: Any, hashes: Any) -> None:
    """From column after column to row after row, with one space for each run of punctuation, or none in a code.

    Punctuation that carries meaning stays: a decimal point, a number's sign, the end of "C++" or "C#".
    """
    rows, fields = hashes.shape
    end = 0
    for row in range(rows):
        for field in range(fields):
            start, first = end, offsets[field * rows + row]
            last = min(
                offsets[field * rows + row + 1], first + (MAX_PROSE if kinds[field] >= PROSE else MAX_CHARACTERS)
            )
            previous = SPACE
            for at in range(first, last):
                character: Any = np.int64(points[at])
                if not (is_letter(character) or is_digit(character)):
                    before_digit = at + 1 < last and is_digit(points[at + 1])
                    if character == 39:
                        continue
                    if character in (44, POINT) and is_digit(previous) and before_digit:
                        character = SPACE if kinds[field] in (CODE, DATE) else POINT
                    elif not (
                        (character in (35, 43) and previous != SPACE and not before_digit)
                        or (character == MINUS and at == first and before_digit and kinds[field] == NUMBER)
                    ):
                        character = SPACE
                elif character > 0xFFFF:
                    character = 0xE000 + character % 0x1900  # the private use area
                if character != SPACE or (previous != SPACE and kinds[field] not in (CODE, DATE)):
                    text[end] = previous = character
                    end += 1
            if end > start and previous == SPACE:
                end -= 1
            starts[row * fields + field + 1] = end
            hashes[row, field] = hash_text(text, start, end) if end > start else 0
