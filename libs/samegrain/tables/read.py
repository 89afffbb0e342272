"""The one way from a path, a URL, uploaded bytes or a frame to an Arrow table."""

import os
from typing import Any, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.errors import InvalidInput
from samegrain.mapped import mapped_table
from samegrain.tables import files, formats, limits
from samegrain.tables.connectors.urls import with_tables
from samegrain.tables.files import blaming, unreadable
from samegrain.tables.formats.delimited import find_delimiter, has_header, read_delimited
from samegrain.tables.formats.headers import distinct_names
from samegrain.tables.frames import LINE_COLUMN, from_frame, without_views
from samegrain.tables.options import ReadKeywords, ReadOptions
from samegrain.tables.sizes import check_values

SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", formats.XLS_SIGNATURE: "xlsx"}
NOT_READ = {
    (
        b"BZh91AY",
        b"\xfd7zXZ",
        b"\x28\xb5\x2f\xfd",
        b"7z\xbc\xaf",
        b"Rar!\x1a",
    ): "it is compressed, and not by gzip. Unpack it",
    (b"%PDF-", b"ARROW1\0", b"Obj\x01"): "its format is not read. Save it as CSV or Parquet",
    (b"SQLite format 3\0",): "it is a SQLite database. Name it as sqlite:///FILE with --table, or export it",
    (b"<html", b"<!DOCTYPE", b"<!doctype", b"<?xml"): "it is a web page or XML. Save it as CSV or xlsx",
}


def read_table(
    source: Any, *, table: str | None = None, query: str | None = None, **reading: Unpack[ReadKeywords]
) -> pa.Table:
    """A path ("-" is standard input), a folder, a glob, a URL, an open file, or a frame, a dict of columns, or a list
    of dicts or of texts. A database needs a `table` or a `query`.

    Other keywords are the fields of `ReadOptions`. Values from text files stay text; typed columns keep their types.
    """
    (source,) = with_tables([source], table, query)
    if isinstance(source, str | os.PathLike):
        from samegrain.tables.connectors.sources import gather, open_source

        return mapped_table(gather(open_source(source, reading), reading))
    if hasattr(source, "read"):
        name = str(getattr(source, "name", "the file"))
        with blaming(name):
            data = source.read()
        if isinstance(data, str):
            data, reading = data.encode(errors="surrogatepass"), {**reading, "encoding": "utf-8"}
        return read_bytes(data, name, **reading)
    with blaming("the table"):
        return checked(from_frame(source), ReadOptions(**reading))


def read_bytes(data: bytes, name: str, **reading: Unpack[ReadKeywords]) -> pa.Table:
    """The contents of a file. Its name serves for messages, and its extension for telling text formats apart."""
    table = read_part(data, name, reading)
    if not table.num_rows:
        raise InvalidInput(f"Cannot read {name}: it has a header and no records.", "EMPTY_FILE")
    return table


def read_part(data: bytes, name: str, reading: ReadKeywords) -> pa.Table:
    """As `read_bytes`, but it may have no records."""
    how = ReadOptions(**reading).about(name)
    with blaming(name):
        return checked(_parse(files.unpack(data), formats.extension(name), how), how)


def _parse(data: bytes, extension: str, reading: ReadOptions) -> pa.Table:
    if not data or data.isspace():
        raise InvalidInput("it is empty.", "EMPTY_FILE")
    form = formats.checked(reading.format, formats.FORMATS) if reading.format else None
    signed = SIGNATURES.get(data[:4])
    if signed == "parquet" and not data.endswith(b"PAR1"):  # text may begin with those letters too
        signed = None
    form = form or signed or formats.EXTENSIONS.get(extension)
    if form == "xlsx":
        from samegrain.tables.formats.workbook import read_workbook

        return read_workbook(data, reading)
    if form == "parquet":
        from samegrain.tables.formats.parquet import read_parquet

        return read_parquet(data)
    for signatures, cause in NOT_READ.items():
        if data.startswith(signatures) and not reading.format:
            raise unreadable(f"{cause} first.")

    text, encoding = files.as_utf8(data, reading.encoding)
    if encoding == "cp1252" and not reading.encoding:
        reading.note(
            "Read as Windows-1252, since it is not all UTF-8. Check its accents: another code page (--encoding), or "
            "parts in UTF-8, come out garbled."
        )
    form = form or _text_format(text, extension, reading)
    if form in ("json", "jsonl"):
        from samegrain.tables.formats.json_lines import read_json

        return read_json(text, reading, lines=extension in (".jsonl", ".ndjson"))
    if form == "lines":
        limits.check_shape(text.count(b"\n"), 1)
        lines = pc.split_pattern(pa.array([files.with_line_feeds(text.decode()).strip("\n")], pa.large_string()), "\n")
        return pa.table({LINE_COLUMN: lines.flatten()})
    return read_delimited(text, reading, "\t" if form == "tsv" else ",")


def _text_format(text: bytes, extension: str, reading: ReadOptions) -> str:
    """For a name that does not tell. Lines of a `.txt` file often hold commas, so it must show that it is a table."""
    if reading.delimiter or reading.header_row is not None:
        return "csv"
    if b"".join(text[:1000].split()).startswith((b'{"', b'[{"')):
        return "jsonl"
    if extension == ".txt" and find_delimiter(text, "\t", least_share=0.9):
        return "tsv"
    delimiter = find_delimiter(text, least_share=0.9 if extension == ".txt" else 0.5)
    if delimiter and (extension != ".txt" or has_header(text, delimiter)):
        return "csv"
    if delimiter or extension != ".txt":
        reading.note("Read one record a line. If the first line is a header, add --format csv.")
    return "lines"


def checked(table: pa.Table, reading: ReadOptions) -> pa.Table:
    """Within the limits, and with distinct names."""
    if not table.num_columns:
        raise InvalidInput("it is empty.", "EMPTY_FILE")
    limits.check_shape(table.num_rows, table.num_columns)
    check_values(table)
    names = distinct_names(table.column_names, reading)
    return without_views(table if names == table.column_names else table.rename_columns(names))
