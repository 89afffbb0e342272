"""Lines up the columns of two tables by what they hold. Headers only help."""

import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.columns.headers import roles
from samegrain.matching.columns.names import find_column
from samegrain.matching.columns.profiling import SAMPLE_ROWS, Column, profile, sample_of, why_idle
from samegrain.matching.compare.fields import CODE, DATE, NAME, NUMBER, PHONE, TEXT, Alignment, Reading, sample_rows
from samegrain.matching.normalise import fold_text

if TYPE_CHECKING:
    from samegrain.matching.auto.index import Index

LEAST_LIKENESS = 0.5
HEADER_BONUS = 0.3
MAX_PARTS = 5
_BINS = 1 << 14


@dataclass(frozen=True)
class _Sketch:
    """Counts that add up when columns are joined."""

    columns: tuple[Column, ...]
    grams: NDArray[np.float64]
    """Of 3-grams, in the even and in the odd rows."""
    characters: NDArray[np.float64]
    length: float

    def __add__(self, other: "_Sketch") -> "_Sketch":
        counts = self.grams + other.grams, self.characters + other.characters
        return _Sketch(self.columns + other.columns, *counts, self.length + other.length + 1)

    @functools.cached_property
    def steadiness(self) -> float:
        """How like itself the column is, which bounds how like another it can look."""
        return max(_affinity(*self.grams), 0.25)


def pair_columns(left: Sequence[Column], right: Sequence[Column]) -> list[tuple[Reading, Reading]]:
    """The columns that hold the same thing. Where one table has a whole and the other its parts, these are joined."""
    return [(_reading(a, b, left), _reading(b, a, right)) for a, b in _match(left, right, join_left=True)]


def align(table: pa.Table, index: "Index", ignore: Collection[str] = ()) -> Alignment:
    """How to read a new source into the fields of an index's model."""
    fields, sample = index.model.fields, sample_of(table)
    ignored = {table.column_names[find_column(table, name)] for name in ignore}
    for alignment in index.model.alignments:
        known = {name for reading in alignment.values() for name in reading.columns}
        if known <= set(table.column_names) - ignored:
            return {name: _spelled_as(sample, reading) for name, reading in alignment.items()}
    rows = np.flatnonzero(index.postings.alive)
    rows = rows[sample_rows(len(rows), SAMPLE_ROWS)]
    stored = [
        Column(Reading((field.name,)), field.kind, [index.records.value(row, at) for row in rows])
        for at, field in enumerate(fields)
    ]
    columns = [profile(sample, Reading((name,))) for name in table.column_names if name not in ignored]
    columns = [column for column in columns if not why_idle(table, column, linking=True)]
    columns += [
        profile(sample, Reading(column.reading.columns, form))
        for column in columns
        if column.kind == TEXT and any(field.kind == NAME for field in fields)
        for form in ("first-word", "last-word")
    ]
    matched = _match(stored, columns, join_left=False)
    if not matched:
        names = ", ".join(repr(field.name) for field in fields)
        raise InvalidInput(
            f"No column resembles any of the fields {names}. Name the columns after them.", "NOT_ALIGNED"
        )
    return {field.columns[0].name: _reading(source, field, columns) for field, source in matched}


def _spelled_as(sample: pa.Table, reading: Reading) -> Reading:
    """A known reading, with the order of dates and the decimal mark of this table if it shows them."""
    return reading if reading.form else profile(sample, reading).reading


def _match(left: Sequence[Column], right: Sequence[Column], join_left: bool) -> list[tuple[_Sketch, _Sketch]]:
    free = [[_sketch(column) for column in columns] for columns in (left, right)]
    ranked = sorted(
        ((_likeness(a, b) + _header_bonus(a, b), a, b) for a in free[0] for b in free[1]), key=lambda row: -row[0]
    )
    matched: list[list[_Sketch]] = []
    for likeness, *pair in ranked:
        if likeness >= LEAST_LIKENESS and all(
            any(own is other for other in free[side]) for side, own in enumerate(pair)
        ):
            matched.append(pair)
            free = [[other for other in free[side] if not _clash(own, other)] for side, own in enumerate(pair)]
    if not matched and ranked:  # perhaps no part is much like the whole, and all of them together are
        _, *pair = ranked[0]
        free = [[other for other in free[side] if not _clash(own, other)] for side, own in enumerate(pair)]
        return [(a, b) for a, b in _joined([pair], free, join_left) if _likeness(a, b) >= LEAST_LIKENESS]
    return sorted(_joined(matched, free, join_left), key=lambda pair: left.index(pair[0].columns[0]))


def _joined(matched: list[list[_Sketch]], free: list[list[_Sketch]], join_left: bool) -> list[tuple[_Sketch, _Sketch]]:
    """Add free columns to the pairs for as long as that makes the two sides more alike."""
    while True:
        joins = [
            (_likeness(pair[side] + part, pair[1 - side]) - _likeness(*pair), pair, side, part)
            for pair in matched
            for side in ((0, 1) if join_left else (1,))
            for part in free[side]
            if len(pair[side].columns) < MAX_PARTS and len(pair[1 - side].columns) == 1
            if pair[1 - side].columns[0].kind >= TEXT and not part.columns[0].reading.form.endswith("word")
            if not pair[side].columns[0].reading.form.endswith("word")
        ]
        gain, pair, side, part = max(joins, key=lambda row: row[0], default=(0, [], 0, None))
        if not part or gain < 0.02:
            return [(a, b) for a, b in matched]
        pair[side] += part
        free[side] = [other for other in free[side] if not _clash(part, other)]


def _clash(taken: _Sketch, other: _Sketch) -> bool:
    """A column is read once: whole, or as its first and its last word."""
    a, b = taken.columns[0].reading, other.columns[0].reading
    return a.columns == b.columns and {a.form, b.form} != {"first-word", "last-word"}


def _reading(own: _Sketch, other: _Sketch, order: Sequence[Column]) -> Reading:
    """Parts come in the table's order, after the one that the whole starts with."""
    if len(own.columns) == 1:
        return own.columns[0].reading
    starts = _sketch(_starts(other.columns[0]))
    first = max(own.columns, key=lambda column: _likeness(_sketch(_starts(column)), starts))
    return Reading((first.name, *(column.name for column in order if column in own.columns and column is not first)))


def _starts(column: Column) -> Column:
    return Column(column.reading, column.kind, [value[:4] for value in column.values])


def _sketch(column: Column) -> _Sketch:
    gap = "" if column.kind in (CODE, PHONE, DATE, NUMBER) else " "
    punctuation = r"[^\w.]+" if column.kind == NUMBER else r"[\W_]+"
    values = [re.sub(punctuation, gap, value[:100]) for value in column.values if value]
    grams, characters = np.zeros((2, _BINS)), np.zeros(_BINS)
    for half in range(2):
        points = np.frombuffer(f" {'  '.join(values[half::2])} ".encode("utf-32-le"), np.uint32).astype(np.int64)
        hashes = ((points[:-2] * 1009 + points[1:-1]) * 9176 + points[2:]) % (_BINS - 3)
        grams[half] = np.bincount(hashes[points[1:-1] != 32], minlength=_BINS)
        characters += np.bincount(points[points != 32] % _BINS, minlength=_BINS)
    rows = max(len(values), 1)
    return _Sketch((column,), grams / rows, characters / rows, sum(map(len, values)) / rows)


def _likeness(a: _Sketch, b: _Sketch) -> float:
    grams = _affinity(a.grams.sum(axis=0), b.grams.sum(axis=0)) / np.sqrt(a.steadiness * b.steadiness)
    lengths = min(a.length, b.length) / max(a.length, b.length, 1)
    return float(_affinity(a.characters, b.characters) * (0.15 + 0.6 * grams + 0.25 * lengths))


def _affinity(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Bhattacharyya's coefficient of two sets of counts."""
    return float(np.sqrt(a * b).sum() / max(np.sqrt(a.sum() * b.sum()), 1e-9))


def _header_bonus(a: _Sketch, b: _Sketch) -> float:
    if b.columns[0].reading.form.endswith("word"):
        return 0.0
    names = [re.sub(r"[\W_]", "", fold_text(sketch.columns[0].name)) for sketch in (a, b)]
    if re.fullmatch(r"(c|col|column|f|field|unnamed)?\d*", names[0]):
        return 0.0
    if names[0] == names[1]:
        # A column that is all but empty has only its header to go by.
        return HEADER_BONUS if _likeness(a, b) >= LEAST_LIKENESS - HEADER_BONUS else LEAST_LIKENESS
    within = min(map(len, names)) >= 3 and (names[0] in names[1] or names[1] in names[0])
    suggested = [roles(sketch.columns[0].name) for sketch in (a, b)]
    alike = bool(suggested[0]) and suggested[0] == suggested[1]
    return HEADER_BONUS / 3 * (within + alike)
