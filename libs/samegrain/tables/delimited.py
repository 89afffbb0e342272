"""CSV and its kin. Arrow reads a regular file; the `csv` module reads any other, and names the line at fault."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from samegrain.tables import limits
from samegrain.tables.files import counted, unreadable
from samegrain.tables.layout import SAMPLE_ROWS, Reading, assemble, find_header, heads

DELIMITERS = ",|;\t"
"""From the likeliest to be found inside values, which is the last to be chosen where several fit."""
SAMPLE_BYTES = 4 * limits.MAX_CELL_BYTES
EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?(?=[\r\n])', re.IGNORECASE)
BATCH_CELLS = 1 << 20

csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_BYTES))


def read_delimited(text: bytes, reading: Reading, usual: str = ",") -> pa.Table:
    """Every value is text. `usual` is the delimiter to assume where the file does not tell."""
    delimiter = "\t" if reading.delimiter in ("tab", r"\t") else reading.delimiter
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise unreadable(f"the delimiter must be one character, such as ';' or 'tab', not {delimiter!r}.")
    if text.endswith((b"\x1a", b"\n\n", b"\r\r", b"\n\r\n")):  # DOS ended a file with the first of these
        text = text.rstrip(b"\r\n\x1a")
    if hint := EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() :], delimiter or hint[1].decode().replace('"', ",")
    lines = _first_lines(text)
    delimiter = delimiter or find_delimiter(text) or max(usual + DELIMITERS, key=_first_row(lines).count)

    regular = _quoted_properly(text, delimiter)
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
    text[:start].decode()  # raises what the sample let pass

    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    columns = None
    if (regular or not quoted) and not spaced:
        body, has_quotes = pa.py_buffer(text)[start:], quoted and b'"' in text
        columns = _read_regular(body, len(header), delimiter, has_quotes)
        if columns and has_quotes and seldom_quotes and len(header) > 1:
            # Two stray marks can pair up and hide the rows between them. A real quoted line break leaves ragged lines.
            plain = _read_regular(body, len(header), delimiter, False)
            if plain and len(plain[0]) > len(columns[0]):
                columns, quoted = plain, False
    if columns is None:
        text.decode()  # so that an error has its line
        rest = itertools.islice(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""), ends[rows_above], None)
        records = _records(rest, ends[rows_above], len(header), dialect | {"skipinitialspace": spaced}, reading)
        columns = _columns(records, len(header), len(text))
    if not quoted:
        reading.note("Its quotation marks do not pair up around values, so all of them were read as text.")
    return assemble([cell.strip().strip('"') for cell in header] if spaced else header, columns, reading)


def _first_lines(text: bytes) -> list[str]:
    head = io.BytesIO(text[:SAMPLE_BYTES])
    # A character that the cut falls in is no fault of the file.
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


def _quoted_properly(data: bytes, delimiter: str) -> bool:
    """Arrow lets an unclosed quotation mark swallow the rows after it without a word, so look first."""
    if b'"' not in data:
        return True
    ends = rf"\x{ord(delimiter):02x}\r\n"
    value = rf'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*|)'
    whole = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.array([0, len(data)], pa.int64()).buffers()[1], pa.py_buffer(data)]
    )
    return bool(pc.match_substring_regex(whole, rf"\A{value}(?:[{ends}]{value})*\z")[0].as_py())


def _read_regular(body: pa.Buffer, width: int, delimiter: str, quoted: bool) -> list[pa.ChunkedArray] | None:
    names = [str(at) for at in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, block_size=SAMPLE_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=width > 1,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _records(
    lines: Iterator[str], lines_above: int, width: int, dialect: dict[str, Any], reading: Reading
) -> Iterator[list[str]]:
    """Rows of exactly `width` values. One that stops short is filled up, as spreadsheets leave such rows."""
    rows = csv.reader(lines, strict=True, **dialect)
    line, short_rows, first_short = lines_above + 1, 0, 0
    try:
        for row in rows:
            if any(cell.strip() for cell in row[width:]):
                raise unreadable(
                    f"line {line:,} has {len(row):,} values, but the header names {counted(width, 'column')}. "
                    f"Put values that hold {dialect['delimiter']!r} in double quotes, or check --delimiter and "
                    "--header-row. For one record a line, use --format lines."
                )
            if len(row) < width and any(cell.strip() for cell in row):
                short_rows, first_short = short_rows + 1, first_short or line
            if row or width == 1:
                yield row[:width] + [""] * (width - len(row))
            line = lines_above + rows.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.cell_too_large(f"line {line:,} (or a quotation mark there is never closed)") from None
        raise unreadable(
            f"a quotation mark in line {line:,} opens a value and is not closed where the value ends. "
            'Inside a quoted value, write a quotation mark twice: "12"" pipe".'
        ) from None
    if short_rows:
        reading.note(f"Filled up {counted(short_rows, 'row')} with too few values, the first in line {first_short:,}.")


def _columns(records: Iterator[list[str]], width: int, file_bytes: int) -> list[pa.ChunkedArray]:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = 0
    while batch := list(itertools.islice(records, BATCH_CELLS // width)):
        rows += len(batch)
        limits.check_shape(rows, width)
        limits.check_filling(rows * width, file_bytes)
        for chunk, values in zip(chunks, zip(*batch, strict=True), strict=True):
            chunk.append(pa.array(values, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]
