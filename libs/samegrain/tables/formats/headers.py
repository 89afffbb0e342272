"""Where the table is in a sheet of cells: titles above it, its header, and rows and columns that hold nothing."""

import re
import statistics
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.tables.files import counted, unreadable
from samegrain.tables.options import ReadOptions

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 50
MAX_WIDE_TITLE_ROWS = 6
MARKS_OF_A_VALUE = re.compile(r"[\d@]")
PLACEHOLDERS = {"unknown", "none", "n/a", "#n/a", "na", "null", "tbc", "tbd", "missing", "-", "?"}
"""A row with one of these is a record, though it has no number where the rows below do."""


def find_header(sample: Sequence[Sequence[str]], reading: ReadOptions) -> tuple[list[str], int]:
    """The header's cells, and how many rows of the sample come before the first record."""
    filled = [[place for place, cell in enumerate(row) if cell.strip()] for row in sample]
    if not any(filled):
        raise unreadable("it is empty.")
    if reading.header_row == 0:
        return [""] * max(map(len, sample)), 0
    at = _header_row(sample, filled, reading) if reading.header_row is None else reading.header_row - 1
    if not 0 <= at < len(sample):
        raise unreadable(f"the header cannot be in row {reading.header_row}: choose from 1 to {len(sample)}.")
    if titles := sum(map(bool, filled[:at])):
        reading.note(f"Took row {at + 1} as the header and left out {counted(titles, 'row')} above it.")
    if reading.header_row is None and _looks_like_a_record(sample[at]):
        reading.note(f"Took row {at + 1} as the header, though it looks like a record. If it is, add --header-row 0.")
    if reading.header_row is None and len(sample[at]) == 1 and [*map(bool, filled[at + 1 : at + 4])] == [0, 1, 1]:
        reading.note(f"Took row {at + 1} as the header. If it is a title, add --header-row {at + 3}.")
    return list(sample[at]), at + 1


def _header_row(sample: Sequence[Sequence[str]], filled: Sequence[Sequence[int]], reading: ReadOptions) -> int:
    """The shape of the rows decides, unless their values show it to be wrong."""
    at = _first_row_below_titles(filled)
    for lower in range(at + 1, min(at + 1 + MAX_WIDE_TITLE_ROWS, len(sample))):  # below a title as wide as the table
        full = len(filled[lower]) >= max(map(len, filled[lower:]))
        rival = full and sample[lower] != sample[at] and heads(sample[at:], lower - at)
        if rival and _are_titles(sample[at : lower + 1], at, reading):
            return lower
    if at and filled[at - 1] and (_looks_like_a_record(sample[at]) or _recurs(sample[at], sample[at + 1 :])):
        reading.note(f"Took row {at} as the header, though it names few columns. --header-row chooses another.")
        return at - 1
    return at


def _are_titles(rows: Sequence[Sequence[str]], at: int, reading: ReadOptions) -> bool:
    """Whether all but the last row are. The first, which is row `at` from 0, and the last could each be the header."""
    from samegrain.matching.columns.headers import roles

    first, last, (*above, width) = rows[0], rows[-1], [sum(bool(cell.strip()) for cell in row) for row in rows]
    set_apart, gappy = not above[-1], len(above) > 1 and max(above) < width
    if not (set_apart or gappy or (len(above) == 1 and _has_marks(first) > _has_marks(last))):
        return False
    if any(cell.strip().casefold() in PLACEHOLDERS for cell in last):
        return False
    named = ([cell for cell in row if not cell.startswith("Unnamed: ")] for row in (first, last))  # as pandas pads
    known_first, known_last = (sum(map(bool, map(roles, row))) for row in named)
    if known_first > max(known_last, 1):
        reading.note(f"Took row {at + 1} as the header. If it is a title, add --header-row {at + len(rows)}.")
        return False
    if known_last > max(known_first, 1) or (known_last >= known_first and set_apart and width not in above):
        return True
    raise unreadable(
        f"its header could be row {at + 1} or row {at + len(rows)}. Say which with --header-row, which leaves out the "
        "rows above it."
    )


def heads(rows: Sequence[Sequence[str]], at: int) -> bool:
    """Whether a row names a column that holds numbers, codes, dates or e-mail addresses below it and none above."""
    for place, name in enumerate(rows[at]):
        cells = ["".join(row[place : place + 1]).strip() for row in rows]
        above, below = cells[: at + 1], [*filter(None, cells[at + 1 :])]
        marked = len(below) > 1 and all(map(MARKS_OF_A_VALUE.search, below))
        if marked and name.strip() and not _has_marks(above):
            return not _looks_like_a_record(rows[at])
    return False


def _has_marks(cells: Sequence[str]) -> bool:
    return any(map(MARKS_OF_A_VALUE.search, cells))


def _recurs(header: Sequence[str], records: Sequence[Sequence[str]]) -> bool:
    """A column's name is none of its values, except where the whole header is repeated."""
    others = (row for row in records if row != header)
    return any(name.strip() and name == cell for row in others for name, cell in zip(header, row, strict=False))


def _first_row_below_titles(filled: Sequence[Sequence[int]]) -> int:
    """A title stops short of the table's right edge, and is either sparse or set apart by an empty row."""
    rows = [at for at, places in enumerate(filled) if places]
    body = rows[len(rows) // 2 :]
    edge = statistics.median_low(filled[at][-1] for at in body)
    width = edge + 1 - min(filled[at][0] for at in body)
    first_full = next(at for at in rows if filled[at][-1] >= edge)
    last_gap = max((at for at in range(first_full) if not filled[at]), default=-1)
    header = next(at for at in rows if at == first_full or (at > last_gap and 2 * len(filled[at]) > width))
    # Names for groups of columns, as merged cells leave them: few, and above a row without a gap.
    groups = filled[header][0] == edge + 1 - width and 2 * len(filled[header]) <= width and width > 2
    header += groups and header + 2 < len(filled) and len(filled[header + 1]) >= width
    return header if header <= MAX_TITLE_ROWS else rows[0]


def _looks_like_a_record(header: Sequence[str]) -> bool:
    """It holds an e-mail address or a number. A year or a month may well name a column."""
    return any(re.fullmatch(r".+@.+|(?!(19|20)\d\d(-\d\d)?$)[\W_]*\d[\W\d_]*", cell.strip()) for cell in header)


def assemble(header: Sequence[str], columns: Sequence[pa.ChunkedArray], reading: ReadOptions) -> pa.Table:
    """The table without its empty rows, and without columns that have neither a name nor a value."""
    names = [*header, *[""] * (len(columns) - len(header))]
    kept = [at for at, name in enumerate(names) if name.strip() or not pc.all(_blank(columns[at]), min_count=0).as_py()]
    table = pa.table([columns[at] for at in kept], distinct_names([names[at].strip() for at in kept], reading))
    if table.num_columns < 2:  # here an empty row is a record whose one value is missing
        return table
    empty = _blank(table.column(0))
    for column in table.columns[1:]:
        if not pc.any(empty).as_py():
            return table
        empty = pc.and_(empty, _blank(column))
    if count := pc.sum(empty).as_py():
        reading.note(f"Left out {counted(count, 'empty row')}.")
    return table.filter(pc.invert(empty))


def _blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(column.type):
        return pc.is_null(column)
    return pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True)


def distinct_names(names: Sequence[str], reading: ReadOptions) -> list[str]:
    """A name for each column: `column_3` for a third that has none, `name_2` for the second called `name`."""
    taken = set(names)
    chosen: dict[str, None] = {}
    last_number: dict[str, int] = {}
    for at, name in enumerate(names):
        if name and name not in chosen:
            chosen[name] = None
            continue
        stem, number = (name, last_number.get(name, 2)) if name else ("column", at + 1)
        while (free := f"{stem}_{number}") in taken:
            number += 1
        if name:
            reading.note(f"Several columns are called {name!r}; column {at + 1} is now {free!r}.")
        last_number[name] = number
        taken.add(free)
        chosen[free] = None
    return list(chosen)
