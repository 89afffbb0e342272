"""Reads CSV. Arrow reads regular files; the `csv` module reads the rest, and names the line at fault."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from samegrain.tables import limits
from samegrain.tables.files import counted, unreadable
from samegrain.tables.formats.buffers import arrow_owned
from samegrain.tables.formats.headers import SAMPLE_ROWS, assemble, find_header, heads
from samegrain.tables.options import ReadOptions

DELIMITERS = ",|;\t"
"""Where several fit, the later one wins, since the earlier ones occur more often inside values."""
SAMPLE_BYTES = 4 * limits.MAX_CELL_BYTES
EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?(?=[\r\n])', re.IGNORECASE)
BATCH_CELLS = 1 << 20
BYTES_PER_RARE_QUOTE = 500
PIECE_BYTES = 1 << 19

Columns = list[pa.ChunkedArray]

csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_BYTES))


def read_delimited(text: bytes, reading: ReadOptions, usual: str = ",") -> pa.Table:
    """Every value is text. `usual` is the delimiter to assume where the file does not tell."""
    delimiter = "\t" if reading.delimiter in ("tab", r"\t") else reading.delimiter
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise unreadable(f"the delimiter must be one character, such as ';' or 'tab', not {delimiter!r}.")
    if text.endswith((b"\x1a", b"\n\n", b"\r\r", b"\n\r\n")):  # 0x1a is DOS's end-of-file mark
        text = text.rstrip(b"\r\n\x1a")
    if hint := EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], delimiter or hint[1].decode().replace('"', ",")
    lines = _first_lines(text)
    delimiter = delimiter or find_delimiter(text) or max(usual + DELIMITERS, key=_first_row(lines).count)

    regular, multiline = _quoting(text, delimiter)
    # Exports with tabs or bars seldom quote, so there a stray quotation mark is part of its value.
    seldom_quotes = delimiter not in ",;"
    quoted = regular or not seldom_quotes
    dialect: dict[str, Any] = {"delimiter": delimiter, "quoting": csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE}
    rows = csv.reader(lines, **dialect)
    sample, ends = [], [0]
    for row in itertools.islice(rows, SAMPLE_ROWS):
        sample.append(row)
        ends.append(rows.line_num)
    header, rows_above = find_header(sample, reading)
    limits.check_shape(0, len(header))
    start = len("".join(lines[: ends[rows_above]]).encode(errors="surrogateescape"))
    text[:start].decode()  # the sample was decoded leniently, so check the header now

    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    columns, suits_arrow = None, (regular or not quoted) and not spaced
    if suits_arrow:
        body = arrow_owned(memoryview(text)[start:])
        columns = _read_regular(body, len(header), delimiter, quoted, multiline)
        if columns and multiline and seldom_quotes and len(header) > 1:
            # Two stray marks can pair up and hide the rows between them. A real quoted line break leaves ragged lines.
            plain = _read_regular(body, len(header), delimiter, quoted=False, multiline=False)
            if plain and len(plain[0]) > len(columns[0]):
                columns, quoted = plain, False
    if columns is None:
        text.decode()  # so that an error has its line
        rest = _Irregular(len(header), dialect | {"skipinitialspace": spaced}, ends[rows_above])
        batches = rest.mostly_by_arrow(text, start, multiline) if suits_arrow else rest.row_by_row(text[start:])
        columns = _joined(batches, len(header), len(text))
        if rest.short_rows:
            short = counted(rest.short_rows, "row")
            reading.note(f"Filled up {short} with too few values, the first in line {rest.first_short:,}.")
    if not quoted:
        reading.note("Its quotation marks do not pair up around values, so all of them were read as text.")
    return assemble([cell.strip().strip('"') for cell in header] if spaced else header, columns, reading)


def _first_lines(text: bytes) -> list[str]:
    head = io.BytesIO(text[:SAMPLE_BYTES])
    # Decoded leniently, since the sample may end in the middle of a character.
    return list(itertools.islice(io.TextIOWrapper(head, "utf-8", "surrogateescape", newline=""), 20 * SAMPLE_ROWS))


def _first_row(lines: list[str]) -> str:
    return re.sub('"[^"]*"', "", next((line for line in lines if line.strip()), ""))


def find_delimiter(text: bytes, among: str = DELIMITERS, least_share: float = 0.5) -> str | None:
    """The delimiter that cuts the most rows into the same number of values."""
    lines = _first_lines(text)
    merits = {}
    for delimiter in among:
        rows = [row for row in _sample(lines, delimiter) if row]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            continue
        width, count = widths.most_common(1)[0]
        from_the_top = len(rows[0]) == width
        # One column of values such as "Cola; 2L" is not a table under a title.
        punctuation = len(rows[0]) == 1 and rows[1:2] and len(rows[1]) > 1 and rows[1][1].startswith(" ")
        if count > 1 and count >= least_share * len(rows) and not punctuation:
            merits[delimiter] = (count / len(rows) + from_the_top / 4, DELIMITERS.index(delimiter))
    return max(merits, key=merits.__getitem__, default=None)


def has_header(text: bytes, delimiter: str) -> bool:
    """Whether the first row is plainly one."""
    return heads(_sample(_first_lines(text), delimiter), 0)


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    return list(itertools.islice(csv.reader(lines, delimiter=delimiter), SAMPLE_ROWS))


def _quoting(text: bytes, delimiter: str) -> tuple[bool, bool]:
    """Whether the text is quoted properly, and if so, whether a value holds a line break, which slows Arrow.

    Arrow lets an unclosed quotation mark swallow the rows after it without a word, so look first.
    """
    marked = _without_unquoted_lines(text)
    if not marked or _quoted_properly(marked, delimiter, never_inside=r"\r\n"):
        return True, False
    proper = _quoted_properly(marked, delimiter)
    return proper, proper


def _without_unquoted_lines(text: bytes) -> bytes:
    """Drop the lines with no quotation mark, which cannot affect quoting. If most lines have one, keep all."""
    lines: list[bytes] = []
    stop = 0
    while (mark := text.find(b'"', stop)) >= 0:
        if len(lines) > SAMPLE_ROWS + mark // BYTES_PER_RARE_QUOTE:
            return text
        stop = text.find(b"\n", mark) + 1 or len(text)
        lines.append(text[text.rfind(b"\n", 0, mark) + 1 : stop])
    return b"".join(lines)


def _quoted_properly(data: bytes, delimiter: str, never_inside: str = "") -> bool:
    ends = rf"\x{ord(delimiter):02x}\r\n"
    value = rf'(?:"(?:[^"{never_inside}]|"")*"|[^"{ends}][^{ends}]*|)'
    whole = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.array([0, len(data)], pa.int64()).buffers()[1], pa.py_buffer(data)]
    )
    return bool(pc.match_substring_regex(whole, rf"\A{value}(?:[{ends}]{value})*\z")[0].as_py())


def _read_regular(body: pa.Buffer, width: int, delimiter: str, quoted: bool, multiline: bool) -> Columns | None:
    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, block_size=SAMPLE_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=multiline,
                ignore_empty_lines=width > 1,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _pieces(text: bytes, start: int, delimiter: str, multiline: bool) -> Iterator[bytes]:
    """Runs of whole rows, from a text whose quotation marks are either proper or mere text."""
    size = PIECE_BYTES
    while start < len(text):
        cut = text.find(b"\n", start + size) + 1
        piece = text[start : cut or len(text)]
        if cut and multiline and not _quoted_properly(piece, delimiter):  # that line break is inside a value
            size *= 2
        else:
            yield piece
            start, size = start + len(piece), PIECE_BYTES


@dataclass
class _Irregular:
    """Reads the rows of a file that Arrow cannot read whole."""

    width: int
    dialect: dict[str, Any]
    lines_above: int
    short_rows: int = 0
    first_short: int = 0

    def mostly_by_arrow(self, text: bytes, start: int, multiline: bool) -> Iterator[Columns]:
        """Only the pieces that hold an odd row are left to the `csv` module, which is several times slower."""
        delimiter, quoted = self.dialect["delimiter"], self.dialect["quoting"] != csv.QUOTE_NONE
        for piece in _pieces(text, start, delimiter, multiline):
            columns = _read_regular(arrow_owned(piece), self.width, delimiter, quoted, multiline)
            if columns and not piece.startswith(codecs.BOM_UTF8):  # which Arrow drops
                yield columns
            else:
                yield from self.row_by_row(piece)
            self.lines_above += len(piece.splitlines())

    def row_by_row(self, text: bytes) -> Iterator[Columns]:
        """Cells go into one flat list, since a list of rows would keep the garbage collector busy."""
        records, width = self._records(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")), self.width
        while cells := list(itertools.chain.from_iterable(itertools.islice(records, BATCH_CELLS // width))):
            yield [pa.chunked_array([cells[at::width]], pa.string()) for at in range(width)]

    def _records(self, lines: Iterator[str]) -> Iterator[list[str]]:
        """Rows of exactly `width` values. One that stops short is filled up, as spreadsheets leave such rows."""
        rows = csv.reader(lines, strict=True, **self.dialect)
        width, line = self.width, self.lines_above + 1
        try:
            for row in rows:
                if len(row) == width:
                    yield row
                elif row or width == 1:
                    yield self._fitted(row, line)
                line = self.lines_above + rows.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.cell_too_large(f"line {line:,} (or a quotation mark there is never closed)") from None
            raise unreadable(
                f"a quotation mark in line {line:,} opens a value and is not closed where the value ends. "
                'Inside a quoted value, write a quotation mark twice: "12"" pipe".'
            ) from None

    def _fitted(self, row: list[str], line: int) -> list[str]:
        if any(map(str.strip, row[self.width :])):
            raise unreadable(
                f"line {line:,} has {len(row):,} values, but the header names {counted(self.width, 'column')}. "
                f"Put values that hold {self.dialect['delimiter']!r} in double quotes, or check --delimiter and "
                "--header-row. For one record a line, use --format lines."
            )
        if len(row) < self.width and any(map(str.strip, row)):
            self.short_rows, self.first_short = self.short_rows + 1, self.first_short or line
        return row[: self.width] + [""] * (self.width - len(row))


def _joined(batches: Iterator[Columns], width: int, file_bytes: int) -> Columns:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = 0
    for batch in batches:
        rows += len(batch[0])
        limits.check_shape(rows, width)
        limits.check_filling(rows * width, file_bytes)
        for chunk, column in zip(chunks, batch, strict=True):
            chunk += column.chunks
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]
