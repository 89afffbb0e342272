"""From a path or a URL to its source, and from a source to one table."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.tables import files, limits
from samegrain.tables.connectors import local, urls
from samegrain.tables.connectors.interface import Source
from samegrain.tables.files import FilePath
from samegrain.tables.options import Note, ReadKeywords, ReadOptions
from samegrain.tables.read import checked


def open_source(place: FilePath | urls.Url, reading: ReadKeywords, most_bytes: int = limits.MAX_BYTES) -> Source:
    """Nothing is touched until its batches are asked for. `most_bytes` bounds the files of a folder or a bucket."""
    if not isinstance(place, urls.Url):
        if url := urls.parse(place):
            return open_source(url, reading, most_bytes)
        with files.blaming(name := files.display_name(place)):
            glob = files.local_glob(place)
        return local.Folder(name, glob, reading, most_bytes) if glob else local.File(place, reading)
    if place.is_database:
        from samegrain.tables.connectors.databases import TableSource

        return TableSource(place)
    if place.scheme == urls.CONNECTION:
        raise InvalidInput(f"Cannot read {place.name}: a connection serves only as a job's input.", "INVALID_OPTIONS")
    from samegrain.tables.connectors.buckets import Objects

    return Objects(place, reading, most_bytes)


def gather(source: Source, reading: ReadKeywords, on_growth: Callable[[int], object] | None = None) -> pa.Table:
    """All its rows, under all their columns. `on_growth` is told the bytes so far, and may stop it by raising."""
    how = ReadOptions(**reading).about(source.name)
    if isinstance(source, local.File):  # which has one schema, and is checked
        return pa.Table.from_batches(source.batches())
    batches, rows, size = [], 0, 0
    for batch in source.batches():
        batches.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
        with files.blaming(source.name):
            limits.check_shape(rows, batch.num_columns)
            limits.check_size(size, limits.MAX_BYTES)
            if on_growth:
                on_growth(size)
    with files.blaming(source.name):
        if not rows:
            raise InvalidInput("it has no records.", "EMPTY_FILE")
        runs = [pa.Table.from_batches(run) for _, run in groupby(batches, lambda batch: batch.schema)]
        return checked(runs[0] if len(runs) == 1 else _united([checked(run, how) for run in runs], how.note), how)


def _united(tables: Sequence[pa.Table], note: Note) -> pa.Table:
    """Columns are matched by name."""
    own = [dict(zip(table.column_names, table.columns, strict=True)) for table in tables]
    fields: dict[str, pa.Field] = {}
    for field in (field for table in tables for field in table.schema):
        if fields.setdefault(field.name, field).metadata != field.metadata:  # such as its SQL type
            fields[field.name] = field.remove_metadata()
    rows = sum(map(len, tables))
    limits.check_shape(rows, len(fields))
    limits.check_filling(rows * len(fields), sum(len(table) * table.num_columns for table in tables))
    if partial := [name for name in fields if not all(name in columns for columns in own)]:
        note(f"Some parts lack {', '.join(map(repr, partial[:20]))}, which their rows have empty.")
    united = []
    for name, field in fields.items():
        parts = [
            columns.get(name, pa.chunked_array([pa.nulls(len(table))]))
            for columns, table in zip(own, tables, strict=True)
        ]
        column = _widened(parts)
        if column is None:
            from samegrain.tables.results import end_to_end

            note(f"The column {name!r} has values of several types, so it is read as text.")
            column = end_to_end(parts)
        united.append((field.with_type(column.type).with_nullable(True), column))
    return pa.Table.from_arrays([column for _, column in united], schema=pa.schema([field for field, _ in united]))


def _widened(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray | None:
    """In a type that holds every value exactly, as int64 does for int32 and int64."""
    if all(any(is_kind(part.type) for part in parts) for is_kind in (pa.types.is_decimal, pa.types.is_floating)):
        return None  # Arrow would round the decimals
    try:
        if {part.type for part in parts} == {pa.timestamp("ns"), pa.timestamp("us")}:
            with suppress(pa.ArrowInvalid):  # INT96 times, of which some are too far off for nanoseconds
                parts = [part.cast(pa.timestamp("us")) for part in parts]
        return pa.concat_tables([pa.table([part], ["part"]) for part in parts], promote_options="permissive")[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return None
