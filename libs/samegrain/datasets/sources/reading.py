"""Reads a source's records under the dataset's columns, and finds the source that fits a record."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.pages import TEXT, Rows, in_order, stacked
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.compare.fields import Reading
from samegrain.matching.compare.records import read_field
from samegrain.matching.normalise import as_text
from samegrain.matching.options import suggest
from samegrain.names import checked_name
from samegrain.tables.text import stored_text

MAX_SOURCES = 1000
MAX_COLUMNS = 1000


def unified(source: Source, table: pa.Table) -> pa.Table:
    """A table with some or all of a source's headers, under the dataset's."""
    own = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(
        {
            name: own[reading.columns[0]] if reading == Reading(reading.columns[:1]) else read_field(table, reading)
            for name, reading in source.readings.items()
            if not own.keys().isdisjoint(reading.columns)
        }
    )


def unified_rows(version: Version, rows: Rows, certain: bool = False) -> tuple[pa.Table, dict[str, pa.Table]]:
    """The rows under the dataset's columns: all of them in order, and each source's by its name.

    With `certain`, a column whose pairing is doubtful stays a column of its own.
    """
    sources = {source.name: _without_guesses(source) if certain else source for source in version.manifest.sources}
    parts = {each.name: (at, unified(sources[each.name], table)) for each, at, table in version.by_source(rows)}
    blank = pa.table({name: pa.array([], TEXT) for source in sources.values() for name in source.readings})
    return stacked([blank, in_order([*parts.values()])]), {name: table for name, (_, table) in parts.items()}


def with_readings(source: Source, readings: Mapping[str, Reading], taken: Collection[str] = ()) -> Source:
    """With these readings, and each of its other columns as a column of the dataset, though not one of `taken`."""
    if len(source.columns) > MAX_COLUMNS:
        raise LimitExceeded(f"A source has at most {MAX_COLUMNS:,} columns.", "TOO_MANY_COLUMNS")
    readings, used = dict(readings), {column for reading in readings.values() for column in reading.columns}
    for column in (column for column in source.columns if column not in used):
        name = column
        while name in readings or name in taken:
            name = f"{source.name}.{name}"
        readings[name] = Reading((column,))
    return source.but(readings=readings, doubtful=tuple(name for name in source.doubtful if name in readings))


def _without_guesses(source: Source) -> Source:
    sure = {name: reading for name, reading in source.readings.items() if name not in source.doubtful}
    return with_readings(source, sure, source.doubtful)


def find_header(headers: Sequence[str], name: str, where: str = "") -> str:
    """The one that a user means, as `find_column` finds it."""
    return headers[find_column(headers_only(headers), name, where)]


def headers_only(headers: Sequence[str]) -> pa.Table:
    return pa.table([pa.nulls(0)] * len(headers), list(headers))


def respelled(table: pa.Table, known: Sequence[str]) -> pa.Table:
    """Rename each header that differs from a known one only in case or spacing to that one."""
    names = table.column_names
    for name in known:
        if name and has_column(table, name) and names[at := find_column(table, name)] not in known:
            names[at] = name
    return table.rename_columns(names)


def stored_values(table: pa.Table, source: Source) -> list[pa.Array]:
    """As text, in the source's order. A column that the table lacks is empty."""
    given = set(table.column_names)
    return [
        as_text(stored_text(table[name])) if name in given else pa.nulls(len(table), TEXT) for name in source.columns
    ]


def for_query(manifest: Manifest, name: str, table: pa.Table) -> tuple[Source, pa.Table]:
    """The source whose columns fit the query, and the query with that source's headers."""
    sources = [manifest.sources[manifest.source_number(name)]] if name else [s for s in manifest.sources if s.records]
    if not name and sources:  # the query may mix the columns of several sources
        columns = manifest.columns
        readings = {column: Reading((column,)) for column in columns}
        sources.append(Source(name="", columns=tuple(columns), readings=readings, alignment=sources[0].alignment))
    strangers = []
    for source in sources:
        renamed = respelled(table, headers := [source.id_column, *source.columns])
        if not (unknown := [column for column in renamed.column_names if column not in headers]):
            return source, renamed
        strangers.append(unknown)
    nowhere = [column for column in strangers[0] if all(column in unknown for unknown in strangers)]
    if not nowhere:
        raise InvalidInput(
            f"No one source of {manifest.name!r} has {min(strangers, key=len)[0][:200]!r} and the other columns given. "
            "Use the headers of one source, or the dataset's own columns.",
            "UNKNOWN_COLUMN",
        )
    column = nowhere[0]
    hint = suggest(column, (header for source in sources for header in source.columns))
    where = f"The source {name!r}" if name else f"The dataset {manifest.name!r}"
    raise InvalidInput(f"{where} has no column {column[:200]!r}. {hint}", "UNKNOWN_COLUMN")


def for_records(manifest: Manifest, name: str, table: pa.Table) -> tuple[Source, pa.Table]:
    """The source that single records are stored as. Until a file has shown the columns, a record may bring new ones."""
    known = manifest.source(name)
    known = known if known and known.records else None
    if any(source.from_file and source.records for source in manifest.sources):
        source, table = for_query(manifest, name if known else "", table)
        return known or source.but(name=new_name(manifest, name), from_file=False, records=0), table
    table = respelled(table, manifest.columns)
    return _widened(known or Source(name=new_name(manifest, name)), table.column_names), table


def _widened(source: Source, columns: Sequence[str]) -> Source:
    more = [name for name in columns if name not in source.columns]
    return with_readings(source.but(columns=(*source.columns, *more)), source.readings) if more else source


def new_name(manifest: Manifest, name: str) -> str:
    if len(manifest.sources) >= MAX_SOURCES and not manifest.source(name):
        raise LimitExceeded(f"A dataset has at most {MAX_SOURCES:,} sources.", "TOO_MANY_SOURCES")
    return checked_name("source", name)
