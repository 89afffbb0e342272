"""Excel workbooks. A column of one type keeps it; one that mixes types becomes text."""

import datetime
import functools
import io
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import python_calamine as calamine

from samegrain.errors import LimitExceeded
from samegrain.tables import limits
from samegrain.tables.files import unreadable
from samegrain.tables.formats import XLS_SIGNATURE
from samegrain.tables.formats.headers import SAMPLE_ROWS, assemble, find_header
from samegrain.tables.options import ReadOptions
from samegrain.tables.text import plain, spelled

MAX_ROWS = 1_048_575
MAX_CELL_CHARACTERS = 32_767
EXACT_BELOW = 10**15
"""Excel shows 15 digits of a number and zeroes for the rest."""
FIRST_DAY = datetime.date(1900, 3, 1)
"""Excel cannot count the days before this one."""
BATCH_ROWS = 20_000
SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")
SHARED_STRING_USE = re.compile(rb"""\bt=["']s["'][^>]{0,200}>\s{0,200}<(?:\w+:)?v>(\d{1,10})""")
DECLARED_CORNER = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
CELL_WITH_VALUE = re.compile(rb'c r="([A-Z]{1,3})(\d{1,7})"[^>/]{0,200}>')
STRAY_VALUE = "a sheet spans too many cells. Is there a stray value far below or to the right of its table?"
LEAST_CELL_BYTES = len('<c t="s"><v>0</v></c>')


def read_workbook(data: bytes, reading: ReadOptions) -> pa.Table:
    try:
        # An xls file often holds its theme as a zip archive.
        if not data.startswith(XLS_SIGNATURE) and zipfile.is_zipfile(io.BytesIO(data)):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _check_archive(archive, len(data))
                sheets = [name for name in archive.namelist() if re.search(r"worksheets/[^/]+\.xml$", name)]
                for name in sheets if reading.sheet is None or len(sheets) == 1 else ():
                    _check_extent(archive, name, len(data))
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(io.BytesIO(data)), reading)
    except calamine.PasswordError:
        raise unreadable("it is protected by a password. Save a copy without one.") from None
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        if "Cell limit" in str(error):
            raise limits.too_large(STRAY_VALUE) from None
        raise unreadable(f"it is not a workbook, or is damaged ({error}).") from None
    height, width = (last + 1 for last in sheet.end or (0, 0))
    limits.check_shape(height, width)
    if height * width > limits.most_filled(len(data)):
        raise limits.too_large(STRAY_VALUE)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    header, rows_above = find_header([[_shown(cell) for cell in row] for row in rows[:SAMPLE_ROWS]], reading)
    columns = list(zip(*rows[rows_above:], strict=True)) or [()] * len(header)
    return assemble(header, [_column(cells) for cells in columns], reading)


def _check_archive(archive: zipfile.ZipFile, packed: int) -> None:
    """A workbook holds each text once, and calamine copies it into every cell that uses it."""
    names = archive.namelist()
    if not any(name.lower().endswith(("workbook.xml", "workbook.bin", "content.xml")) for name in names):
        raise unreadable("it is a zip archive, not a workbook. Unpack it first.")
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.check_unpacked(unpacked, packed)
    shared = b"".join(archive.read(name) for name in names if name.lower().endswith("sharedstrings.xml"))
    ends = [end.end() for end in SHARED_STRING_END.finditer(shared)]
    lengths = [end - start for start, end in itertools.pairwise([0, *ends])]
    if max(lengths, default=0) * unpacked // LEAST_CELL_BYTES > limits.most_expanded(packed):
        uses = (int(use[1]) for name in names for use in SHARED_STRING_USE.finditer(archive.read(name)))
        limits.check_expanded(sum(lengths[at] for at in uses if at < len(lengths)), packed)


def _check_extent(archive: zipfile.ZipFile, sheet: str, packed: int) -> None:
    """Calamine makes room for every cell between the corners. The corner that a sheet declares may be mere format."""

    def cells(places: Iterable[re.Match[bytes]]) -> int:
        height, right = 0, b""
        for place in places:
            height, right = max(height, int(place[2])), max(right, place[1].rjust(3))
        return height * functools.reduce(lambda width, letter: 26 * width + letter - ord("@"), right.strip(), 0)

    with archive.open(sheet) as stream:
        declared, most = cells(DECLARED_CORNER.finditer(stream.read(4096))), limits.most_filled(packed)
    if declared > most and cells(CELL_WITH_VALUE.finditer(archive.read(sheet))) > most:
        raise limits.too_large(STRAY_VALUE)


def _choose_sheet(book: calamine.CalamineWorkbook, reading: ReadOptions) -> calamine.CalamineSheet:
    """The sheet that was asked for, or else the only one that holds a table."""
    load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if reading.sheet is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.strip().casefold(): name for name in names}
        if (name := known.get(str(reading.sheet).strip().casefold())) is None:
            raise unreadable(f"it has no sheet {reading.sheet!r}. Choose from {', '.join(map(repr, names))}.")
        return load(name)
    hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != calamine.SheetVisibleEnum.Visible}
    filled = [sheet for name in names if name not in hidden and (sheet := load(name)).height]
    if not filled:
        raise unreadable("it is empty.")
    # A cover page or a few notes is one column wide, and shorter than the data.
    longest = max(sheet.height for sheet in filled)
    tables = [sheet for sheet in filled if sheet.width > 1 or sheet.height == longest]
    if len(tables) > 1:
        choices = ", ".join(repr(sheet.name) for sheet in tables)
        raise unreadable(f"several of its sheets hold a table. Choose one of {choices} with --sheet.")
    if len(filled) > 1:
        reading.note(f"Read the sheet {tables[0].name!r}; --sheet chooses another.")
    return tables[0]


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds and kinds <= {int, float}:
        whole = all(cell is None or (abs(cell) < 2**63 and cell == int(cell)) for cell in cells)
        numbers = pa.chunked_array([pa.array([cell if cell is None else float(cell) for cell in cells], pa.float64())])
        return numbers.cast(pa.int64(), safe=False) if whole else numbers
    if kinds == {datetime.date, datetime.datetime}:
        midnight = datetime.time()
        cells = [datetime.datetime.combine(cell, midnight) if type(cell) is datetime.date else cell for cell in cells]
    elif len(kinds) != 1 or kinds == {calamine.CellError}:
        return pa.chunked_array([pa.array([cell if cell is None else _shown(cell) for cell in cells], pa.string())])
    return pa.chunked_array([pa.array(cells)])


def _shown(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, calamine.CellError):
        return cell.value
    return "" if cell is None else str(cell)


def check_fits(rows: int) -> None:
    if rows > MAX_ROWS:
        raise _does_not_fit(f"A sheet holds {MAX_ROWS:,} rows, and the result has {rows:,}.")


def _does_not_fit(cause: str) -> LimitExceeded:
    return LimitExceeded(f"{cause} Write CSV or Parquet instead.", "OUTPUT_TOO_LARGE")


def write_workbook(table: pa.Table, stream: BinaryIO) -> None:
    """Text is always written as text, so a value that starts with = is never a formula."""
    import tempfile

    import xlsxwriter

    check_fits(table.num_rows)
    table = pa.table([_for_cells(name, table[name]) for name in table.column_names], table.column_names)
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet("Samegrain")
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, table.num_rows, table.num_columns - 1)
        bold, regular = book.add_format({"bold": True}), book.add_format()
        day, moment = (book.add_format({"num_format": shape}) for shape in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))

        def write_text(row: int, column: int, text: str, style: Any = None) -> None:
            if text.startswith("<r>"):  # XlsxWriter would take it for its own rich-text markup
                sheet.write_rich_string(row, column, text[:1], style or regular, text[1:])
            elif text:
                sheet.write_string(row, column, text, style)

        def write_float(row: int, column: int, number: float) -> None:
            if math.isfinite(number):
                sheet.write_number(row, column, number)
            else:
                write_text(row, column, str(number))

        writers: dict[type, Any] = {
            str: write_text,
            int: sheet.write_number,
            float: write_float,
            bool: sheet.write_boolean,
            datetime.date: lambda *cell: sheet.write_datetime(*cell, day),
            datetime.datetime: lambda *cell: sheet.write_datetime(*cell, moment),
            type(None): lambda *cell: None,
        }
        for at, name in enumerate(table.column_names):
            longest = max(map(len, [name, *map(_shown, table[name][:SAMPLE_ROWS].to_pylist())]))
            sheet.set_column(at, at, min(longest, 48) + 3)
            write_text(0, at, name, bold)
        for start in range(0, table.num_rows, BATCH_ROWS):
            columns = [column.to_pylist() for column in table.slice(start, BATCH_ROWS).columns]
            for row, cells in enumerate(zip(*columns, strict=True), start + 1):
                for at, cell in enumerate(cells):
                    writers[type(cell)](row, at, cell)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    stream.write(packed.getbuffer())


def _for_cells(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column itself where Excel can hold its values exactly, or else their text."""
    column = plain(column)
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_boolean(kind) or column.null_count == len(column):
        return column
    if pa.types.is_integer(kind):
        least, most = (end.as_py() for end in pc.min_max(column).values())
        if max(-least, most) < EXACT_BELOW:
            return column
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None):
        exact = pa.types.is_date(kind) or pc.all(pc.equal(pc.floor_temporal(column, unit="second"), column)).as_py()
        days = column.cast(pa.date32(), safe=False)
        if exact and pc.all(pc.and_(pc.greater_equal(days, FIRST_DAY), pc.less_equal(days, datetime.date.max))).as_py():
            return column
    text = spelled(column)
    if (longest := pc.max(pc.utf8_length(text)).as_py()) > MAX_CELL_CHARACTERS:
        raise _does_not_fit(
            f"A cell holds {MAX_CELL_CHARACTERS:,} characters, and a value of {name!r} has {longest:,}."
        )
    return text
