"""Lines up the columns of two tables. Where one has a whole and the other its parts, the parts are joined."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.likeness import HEADER_BONUS, LEAST_FIT, Sketch, fit, likeness, sketch
from samegrain.matching.columns.names import find_column
from samegrain.matching.columns.profiling import SAMPLE_ROWS, Column, profile, sample_of, why_idle
from samegrain.matching.compare.fields import NAME, TEXT, Alignment, Reading, sample_rows

if TYPE_CHECKING:
    from samegrain.matching.auto.index import Index

MAX_PARTS = 5
LEAST_GAIN = 0.02
"""In likeness, for which one more part is joined."""
FIRST_PARTS = 4
"""How many columns are tried as the first part of a whole."""
LEAST_JOINED = 0.85
"""The likeness at which parts are paired with a whole that none of them fits alone."""

RuledOut = Collection[tuple[str, str]]
"""Fields and columns that are known not to hold the same thing."""


def pair_columns(left: Sequence[Column], right: Sequence[Column]) -> list[tuple[Reading, Reading]]:
    """The columns that hold the same thing."""
    return [(_reading(a, b, left), _reading(b, a, right)) for a, b in _match(left, right, join_left=True)]


def align(table: pa.Table, index: "Index", ignore: Collection[str] = (), ruled_out: RuledOut = ()) -> Alignment:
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
    columns = [column for column in columns if not why_idle(table, len(table), column, linking=True)]
    columns += [
        profile(sample, Reading(column.reading.columns, form))
        for column in columns
        if column.kind == TEXT and any(field.kind == NAME for field in fields)
        for form in ("first-word", "last-word")
    ]
    matched = _match(stored, columns, join_left=False, ruled_out=ruled_out)
    if not matched:
        names = ", ".join(repr(field.name) for field in fields)
        raise InvalidInput(
            f"No column resembles any of the fields {names}. Name the columns after them.", "NOT_ALIGNED"
        )
    return {field.first.name: _reading(source, field, columns) for field, source in matched}


def _spelled_as(sample: pa.Table, reading: Reading) -> Reading:
    """A known reading, with the order of dates and the decimal mark of this table if it shows them."""
    return reading if reading.form else profile(sample, reading).reading


def _match(
    left: Sequence[Column], right: Sequence[Column], join_left: bool, ruled_out: RuledOut = ()
) -> list[list[Sketch]]:
    free = [[sketch(column) for column in columns] for columns in (left, right)]
    fits = {(a, b): fit(a, b) for a in free[0] for b in free[1] if (a.first.name, b.first.name) not in ruled_out}
    matched: list[list[Sketch]] = []
    for pair in sorted(fits, key=lambda pair: -fits[pair]):
        if fits[pair] >= LEAST_FIT and all(own in free[side] for side, own in enumerate(pair)):
            matched.append([*pair])
            free = [_without(free[side], own) for side, own in enumerate(pair)]
    sides = (0, 1) if join_left else (1,)
    _join_parts(matched, free, sides)
    for side in sides:
        _pair_wholes(matched, free, side, fits)
    return sorted(matched, key=lambda pair: left.index(pair[0].first))


def _join_parts(matched: list[list[Sketch]], free: list[list[Sketch]], sides: Iterable[int]) -> None:
    """Move free columns into the pairs for as long as that makes the two sides more alike."""
    while True:
        joins = [
            (likeness(pair[side] + part, pair[1 - side]) - likeness(*pair), pair, side, part)
            for pair in matched
            for side in sides
            if len(pair[side].columns) < MAX_PARTS and _is_whole(pair[1 - side]) and _is_part(pair[side])
            for part in filter(_is_part, free[side])
        ]
        gain, pair, side, part = max(joins, key=lambda row: row[0], default=(0, [], 0, None))
        if not part or gain < LEAST_GAIN:
            return
        pair[side] += part
        free[side] = _without(free[side], part)


def _pair_wholes(
    matched: list[list[Sketch]], free: list[list[Sketch]], side: int, fits: dict[tuple[Sketch, Sketch], float]
) -> None:
    """Free parts on `side` may together be more like a whole than its partner is, as two names are than a company."""
    for pair in [*matched, *([whole, whole] for whole in free[1 - side])]:
        whole, is_paired = pair[1 - side], pair[0] is not pair[1]
        if not _is_whole(whole) or (not is_paired and whole not in free[1 - side]):
            continue
        least = LEAST_JOINED if matched else LEAST_FIT
        if is_paired:  # what its header adds still counts
            least = max(likeness(*pair), fits.get((pair[0], pair[1]), 0) - HEADER_BONUS / 3) + LEAST_GAIN
        own = {part: fits.get((whole, part) if side else (part, whole), 0) for part in filter(_is_part, free[side])}
        tried = []
        for part in sorted((part for part in own if own[part] > 0), key=lambda part: -own[part])[:FIRST_PARTS]:
            tried.append([whole, part] if side else [part, whole])
            _join_parts(tried[-1:], [_without(columns, part) for columns in free], [side])
        best = max((each for each in tried if len(each[side].columns) > 1), key=lambda p: likeness(*p), default=None)
        if best and likeness(*best) >= least:
            pair[:] = best
            free[:] = [_without(columns, taken) for columns, taken in zip(free, best, strict=True)]
            matched += [] if is_paired else [pair]


def _is_whole(own: Sketch) -> bool:
    return len(own.columns) == 1 and own.first.kind >= TEXT


def _is_part(own: Sketch) -> bool:
    return not own.first.reading.form.endswith("word")


def _without(free: Iterable[Sketch], taken: Sketch) -> list[Sketch]:
    return [own for own in free if not any(_clash(column.reading, own.first.reading) for column in taken.columns)]


def _clash(a: Reading, b: Reading) -> bool:
    """A column is read once: whole, or as its first and its last word."""
    return a.columns == b.columns and {a.form, b.form} != {"first-word", "last-word"}


def _reading(own: Sketch, other: Sketch, order: Sequence[Column]) -> Reading:
    """Parts come in the table's order, after the one that the whole starts with."""
    if len(own.columns) == 1:
        return own.first.reading
    starts = sketch(_starts(other.first))
    first = max(own.columns, key=lambda column: likeness(sketch(_starts(column)), starts))
    return Reading((first.name, *(column.name for column in order if column in own.columns and column is not first)))


def _starts(column: Column) -> Column:
    return Column(column.reading, column.kind, [value[:4] for value in column.values])
