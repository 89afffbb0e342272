"""The one way from a path, uploaded bytes or a frame to an Arrow table."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.errors import InvalidInput
from samegrain.tables import files, formats, limits
from samegrain.tables.delimited import find_delimiter, read_delimited
from samegrain.tables.files import blaming, unreadable
from samegrain.tables.layout import Reading, distinct_names
from samegrain.tables.text import plain

LINE_COLUMN = "text"
SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read_table(source: Any, **reading: Any) -> pa.Table:
    """A path ("-" is standard input), any Arrow-compatible frame, a dict of columns or a list of dicts.

    The keywords are the fields of `Reading`. Values from text files stay text; typed columns keep their types.
    """
    if isinstance(source, str | os.PathLike):
        name = files.display_name(source)
        with blaming(name):
            data = files.load(source)
        return read_bytes(data, name, **reading)
    with blaming("the table"):
        return _checked(_from_frame(source), Reading(**reading))


def read_bytes(data: bytes, name: str, **reading: Any) -> pa.Table:
    """The contents of a file. Its name serves for messages, and its extension for telling text formats apart."""
    told = Reading(**reading)
    how = dataclasses.replace(told, note=lambda sentence: told.note(f"{name}: {sentence}"))
    with blaming(name):
        table = _checked(_parse(files.unpack(data), formats.extension(name), how), how)
        if not table.num_rows:
            raise InvalidInput("it has a header and no records.", "EMPTY_FILE")
        return table


def _parse(data: bytes, extension: str, reading: Reading) -> pa.Table:
    if not data or data.isspace():
        raise InvalidInput("it is empty.", "EMPTY_FILE")
    form = formats.checked(reading.format, formats.FORMATS) if reading.format else None
    signed = SIGNATURES.get(data[:4])
    if signed == "parquet" and not data.endswith(b"PAR1"):  # text may begin with those letters too
        signed = None
    form = form or signed or formats.EXTENSIONS.get(extension)
    if form == "xlsx":
        from samegrain.tables.workbook import read_workbook

        return read_workbook(data, reading)
    if form == "parquet":
        return _read_parquet(data)

    text, encoding = files.as_utf8(data, reading.encoding)
    if encoding == "cp1252" and not reading.encoding:
        reading.note("Read as Windows-1252, since it is not UTF-8; --encoding names another encoding.")
    form = form or _text_format(text, extension, reading)
    if form in ("json", "jsonl"):
        from samegrain.tables.json_lines import read_json

        return read_json(text)
    if form == "lines":
        lines = pc.split_pattern(pa.array([files.with_line_feeds(text.decode()).strip("\n")], pa.large_string()), "\n")
        return pa.table({LINE_COLUMN: lines.flatten()})
    return read_delimited(text, reading, "\t" if form == "tsv" else ",")


def _text_format(text: bytes, extension: str, reading: Reading) -> str:
    """For a name that does not tell. A `.txt` file is a table only as spreadsheets save one: with tabs."""
    if reading.delimiter or reading.header_row is not None:
        return "csv"
    if extension == ".txt":
        return "tsv" if find_delimiter(text, "\t", least_share=0.9) else "lines"
    if b"".join(text[:1000].split()).startswith((b'{"', b'[{"')):
        return "jsonl"
    return "csv" if find_delimiter(text) else "lines"


def _read_parquet(data: bytes) -> pa.Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data), arrow_extensions_enabled=True)
        limits.check_shape(file.metadata.num_rows, len(file.schema_arrow))
        groups = range(file.num_row_groups)
        limits.check_unpacked(sum(file.metadata.row_group(at).total_byte_size for at in groups), len(data))
        table = file.read()
        table.validate(full=True)
        return table
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise unreadable(f"it is not Parquet, or is damaged ({str(error).splitlines()[0]}).") from None


def _from_frame(frame: Any) -> pa.Table:
    try:
        if isinstance(frame, list | tuple) and all(isinstance(row, Mapping) for row in frame):
            names = {name: None for row in frame for name in row}
            frame = {name: [row.get(name) for row in frame] for name in names}
        return frame if isinstance(frame, pa.Table) else pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(
            f"give a path, an Arrow-compatible frame, a dict of columns or a list of dicts. This "
            f"{type(frame).__name__} does not convert: {error}",
            "UNREADABLE_TABLE",
        ) from None


def _checked(table: pa.Table, reading: Reading) -> pa.Table:
    if not table.num_columns:
        raise InvalidInput("it is empty.", "EMPTY_FILE")
    limits.check_shape(table.num_rows, table.num_columns)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.get_total_buffer_size() > limits.MAX_CELL_BYTES and (column := plain(column)).type in TEXT_TYPES:
            lengths = pc.binary_length(column)
            if (longest := pc.max(lengths)).is_valid and longest.as_py() > limits.MAX_CELL_BYTES:
                raise limits.cell_too_large(f"column {name!r} of record {pc.index(lengths, longest).as_py() + 1:,}")
    names = distinct_names(table.column_names, reading)
    return table if names == table.column_names else table.rename_columns(names)
