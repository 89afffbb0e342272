"""An Arrow table as a file in any of the formats."""

import gzip
import io
import os
from typing import BinaryIO, cast

import pyarrow as pa

from samegrain.tables import formats
from samegrain.tables.connectors.interface import WriteOptions
from samegrain.tables.connectors.sinks import open_sink
from samegrain.tables.connectors.urls import with_out_table
from samegrain.tables.destination import Writer
from samegrain.tables.files import FilePath
from samegrain.tables.formats.text_rows import delimited_rows, json_rows
from samegrain.tables.frames import ID_COLUMNS, for_pandas, without_views
from samegrain.tables.text import spelled


def write_table(
    table: pa.Table, path: FilePath, *, out_table: str | None = None, format: str | None = None, replace: bool = False
) -> None:
    """Atomically, to a file or an object in the format that its extension names, or to a database's `out_table`.

    "-" is standard output, as CSV. A database's table that exists is replaced only with `replace`.
    """
    sink = open_sink(with_out_table(os.fspath(path), out_table), WriteOptions(format=format, replace=replace))
    sink.write(table.schema, table.to_batches())


def table_bytes(table: pa.Table, format: str) -> bytes:
    stream = io.BytesIO()
    _encode(table, formats.checked(format, formats.WRITTEN), stream)
    return stream.getvalue()


def table_writer(table: pa.Table, path: FilePath, format: str | None = None) -> Writer:
    """For `destination.save`."""
    form = formats.output_format(path, format)

    def write(stream: BinaryIO) -> None:
        if not os.fspath(path).lower().endswith(".gz"):
            return _encode(table, form, stream)
        with gzip.GzipFile("", "wb", compresslevel=3, fileobj=stream, mtime=0) as packed:
            return _encode(table, form, cast(BinaryIO, packed))

    return write


def _encode(table: pa.Table, form: str, stream: BinaryIO) -> None:
    if form == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(for_pandas(without_views(table)), stream, compression="zstd")
    elif form in ("csv", "tsv"):
        stream.writelines(delimited_rows(table, "," if form == "csv" else "\t"))
    elif form == "xlsx":
        from samegrain.tables.formats.workbook import write_workbook

        write_workbook(_with_ids_as_text(table), stream)
    elif form == "jsonl":
        stream.writelines(json_rows(_with_ids_as_text(table)))
    else:
        objects = b"".join(json_rows(_with_ids_as_text(table))).rstrip(b"\n").replace(b"\n", b",\n")
        stream.writelines([b"[\n", objects, b"\n]\n"])


def _with_ids_as_text(table: pa.Table) -> pa.Table:
    """JavaScript and Excel would round them."""
    columns = [spelled(table[name]) if name in ID_COLUMNS else table[name] for name in table.column_names]
    return pa.table(columns, table.column_names)
