"""An Arrow table as a file in any of the formats."""

import gzip
import io
import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO, cast

import pyarrow as pa

from samegrain.tables import formats
from samegrain.tables.destination import Writer, save
from samegrain.tables.files import FilePath
from samegrain.tables.frames import without_views
from samegrain.tables.text import is_json, json_texts, plain, spelled

if TYPE_CHECKING:
    import polars as pl

ID_COLUMNS = ("entity_id",)
"""Hold 64-bit IDs, which JavaScript and Excel would round: they are text in JSON and xlsx."""
BATCH_ROWS = 250_000


def write_table(table: pa.Table, path: FilePath) -> None:
    """Atomically, in the format that the extension names. "-" is standard output, as CSV."""
    save({path: table_writer(table, path)})


def table_bytes(table: pa.Table, format: str) -> bytes:
    stream = io.BytesIO()
    _encode(table, formats.checked(format, formats.WRITTEN), stream)
    return stream.getvalue()


def table_writer(table: pa.Table, path: FilePath, format: str | None = None) -> Writer:
    """For `destination.save`."""
    form = formats.checked(format, formats.WRITTEN) if format else formats.output_format(path)

    def write(stream: BinaryIO) -> None:
        if not os.fspath(path).lower().endswith(".gz"):
            return _encode(table, form, stream)
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
            return _encode(table, form, cast(BinaryIO, packed))

    return write


def _encode(table: pa.Table, form: str, stream: BinaryIO) -> None:
    if form == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(without_views(table), stream, compression="zstd")
    elif form in ("csv", "tsv"):
        stream.writelines(_delimited(table, "," if form == "csv" else "\t"))
    elif form == "xlsx":
        from samegrain.tables.formats.workbook import write_workbook

        write_workbook(_with_ids_as_text(table), stream)
    elif form == "jsonl":
        stream.writelines(_json_lines(_with_ids_as_text(table)))
    else:
        objects = b"".join(_json_lines(_with_ids_as_text(table))).rstrip(b"\n").replace(b"\n", b",\n")
        stream.writelines([b"[\n", objects, b"\n]\n"])


def _with_ids_as_text(table: pa.Table) -> pa.Table:
    columns = [spelled(table[name]) if name in ID_COLUMNS else table[name] for name in table.column_names]
    return pa.table(columns, table.column_names)


def _frames(columns: list[pa.ChunkedArray]) -> Iterator["pl.DataFrame"]:
    """In batches, at least one. Columns are named by number: Polars reads some names as patterns."""
    import polars as pl

    table = pa.table(columns, [str(at) for at in range(len(columns))])
    for start in range(0, table.num_rows or 1, BATCH_ROWS):
        yield pl.DataFrame(table.slice(start, BATCH_ROWS))


def _is_basic(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _delimited(table: pa.Table, delimiter: str) -> Iterator[bytes]:
    """Polars writes it, since Arrow would put every text in quotes."""
    import polars as pl

    header = [pa.chunked_array([[name]], pa.string()) for name in table.column_names]
    columns = [column if _is_basic(column.type) else spelled(column) for column in map(plain, table.columns)]
    for part in (header, columns):
        for frame in _frames(part):
            lines = io.BytesIO()
            unquoted_when_empty = frame.with_columns(pl.col(pl.String).replace("", None))
            unquoted_when_empty.write_csv(lines, include_header=False, separator=delimiter)
            yield lines.getvalue()


def _json_lines(table: pa.Table) -> Iterator[bytes]:
    import polars as pl

    columns, parts = [], []
    for at, (name, column) in enumerate(zip(table.column_names, map(plain, table.columns), strict=True)):
        if is_json(column.type) or pa.types.is_nested(column.type):
            columns.append(json_texts(column))
            value = pl.col(str(at)).fill_null("null")
        else:
            columns.append(column if _is_basic(column.type) else spelled(column))
            value = pl.struct(v=str(at)).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        parts += [pl.lit(f"{',' if at else '{'}{json.dumps(name, ensure_ascii=False)}:"), value]
    for frame in _frames(columns):
        lines = io.BytesIO()
        frame.select(pl.concat_str(*parts, pl.lit("}"))).write_csv(lines, include_header=False, quote_style="never")
        yield lines.getvalue()
