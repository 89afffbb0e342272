"""From a path or a URL to its sink, and the checking and writing of a command's outputs together. Light to import."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from samegrain.errors import InvalidInput
from samegrain.tables import formats
from samegrain.tables.connectors import urls
from samegrain.tables.connectors.globs import in_bucket
from samegrain.tables.connectors.interface import Sink, WriteOptions
from samegrain.tables.destination import Writer, check_outputs, inside_input, refusal, save
from samegrain.tables.files import FilePath, display_name

if TYPE_CHECKING:
    import pyarrow as pa

    Rows = tuple[pa.Schema, Iterable[pa.RecordBatch]]


def file_writer(schema: pa.Schema, batches: Iterable[pa.RecordBatch], path: FilePath, format: str) -> Writer:
    import pyarrow as pa

    from samegrain.tables.write import table_writer

    return table_writer(pa.Table.from_batches(batches, schema), path, format)


class FileSink(Sink):
    def __init__(self, path: FilePath, options: WriteOptions) -> None:
        self.name, self.path = display_name(path), path
        self.format: str = formats.output_format(path, options.format)

    def check(self) -> None:
        check_outputs([self.path])

    def write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        write_all({self: (schema, batches)})


def open_sink(place: FilePath | urls.Url, options: WriteOptions | None = None) -> Sink:
    """Nothing is touched yet."""
    options = options or WriteOptions()
    if not isinstance(place, urls.Url):
        return open_sink(url, options) if (url := urls.parse(place)) else FileSink(place, options)
    if place.is_database:
        from samegrain.tables.connectors.databases import TableSink

        return TableSink(place, options)
    if place.scheme == urls.CONNECTION:
        raise InvalidInput(
            f"Cannot write {place.name}: a connection serves only as the -o of dedupe, link, lookup or job submit.",
            "INVALID_OPTIONS",
        )
    from samegrain.tables.connectors.buckets import ObjectSink

    return ObjectSink(place, options)


def check_all(
    tables: Sequence[tuple[FilePath, WriteOptions]], inputs: Sequence[FilePath] = (), files: Sequence[FilePath] = ()
) -> None:
    """Before any work: refuse an output that cannot be written, or would land on an input or on another output.

    `files` are the outputs that are not tables.
    """
    sinks = [open_sink(path, options) for path, options in tables]
    read: list[urls.Url] = []
    for path in inputs:
        with suppress(InvalidInput):  # reading it says so
            read += filter(None, [urls.parse(path)])
    databases = [url.path for url in read if url.scheme in urls.DATABASE_FILES]
    check_outputs([*(sink.path for sink in sinks if isinstance(sink, FileSink)), *files], [*inputs, *databases])
    written: list[urls.Url] = []
    for sink, (path, options) in zip(sinks, tables, strict=True):
        if url := urls.parse(path):
            check_apart(url, read, options.replace)
            if any(_same_store(url, other) and url.name == other.name for other in written):
                raise refusal(url.name, "two outputs go there. Give each its own name.")
            written.append(url)
            sink.check()


def check_apart(output: urls.Url, inputs: Iterable[urls.Url], replace: bool) -> None:
    for url in inputs:
        same = _same_store(output, url) and (url.path, url.table) == (output.path, output.table)
        if same or (replace and _share_a_table(output, url)):
            raise refusal(output.name, "it is also an input. Choose another name.")
        if _same_store(output, url) and not url.is_database:
            glob = in_bucket(url.path)
            if output.path.startswith(glob.folder) and glob.takes(output.path.removeprefix(glob.folder)):
                raise inside_input(output.name, url.name)


def _share_a_table(one: urls.Url, other: urls.Url) -> bool:
    """Only a database knows what a query or a view reads, and which names mean one table."""
    if not (one.is_database and other.is_database):
        return False
    from samegrain.tables.connectors.databases import tables_behind

    return bool((own := tables_behind(one)) and own & tables_behind(other))


def _same_store(one: urls.Url, other: urls.Url) -> bool:
    return one.host == other.host and (one.scheme == other.scheme or {one.scheme, other.scheme} == {"s3", "s3a"})


def rows_of(table: pa.Table) -> Rows:
    return table.schema, table.to_batches()


def write_all(tables: Mapping[Sink, Rows], files: Mapping[FilePath, Writer] | None = None) -> None:
    """Local files appear together and last. Each object and each table appears on its own, in turn."""
    local = {sink: rows for sink, rows in tables.items() if isinstance(sink, FileSink)}

    def write_others() -> None:
        for sink, rows in tables.items():
            if not isinstance(sink, FileSink):
                sink.write(*rows)

    writers = {sink.path: file_writer(*rows, sink.path, sink.format) for sink, rows in local.items()}
    save(writers | dict(files or {}), before_renaming=write_others)
