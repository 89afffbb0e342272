"""Maps a source's columns to the dataset's. The mapping is fixed at its first load, and checked at later ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.pages import TEXT, Rows, in_order, stacked
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.auto.index import Index
from samegrain.matching.columns.alignment import align
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.compare.records import read_field
from samegrain.matching.model.model import Reading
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


def unified_rows(version: Version, rows: Rows) -> tuple[pa.Table, dict[str, pa.Table]]:
    """The rows under the dataset's columns: all of them in order, and each source's by its name."""
    parts = {source.name: (places, unified(source, table)) for source, places, table in version.by_source(rows)}
    blank = pa.table({name: pa.array([], TEXT) for name in version.manifest.columns})
    return stacked([blank, in_order([*parts.values()])]), {name: table for name, (_, table) in parts.items()}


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


def for_file(
    manifest: Manifest, index: Index | None, name: str, table: pa.Table, id_column: str, paired: Mapping[str, str]
) -> tuple[Source, pa.Table]:
    """The source that a file is loaded as, and the file under its headers. `paired` has the user's own pairings."""
    known = manifest.source(name)
    if known and known.records:
        table = respelled(table, [known.id_column, *known.columns])
    id_column = table.column_names[find_column(table, id_column)]
    columns = tuple(column for column in table.column_names if column != id_column)
    if not columns:
        raise InvalidInput("There is no column to compare besides the id.", "NO_COLUMNS")
    chosen = {_dataset_column(manifest, left): _own(table, right) for left, right in paired.items()}
    if known and known.records:
        _check_headers(known, id_column, columns)
        if any(known.readings.get(column) != reading for column, reading in chosen.items()):
            raise InvalidInput(
                f"The columns of {name!r} were paired at its first load. Leave --on out.", "INVALID_OPTIONS"
            )
        return replace(_widened(known, columns), id_column=id_column, from_file=True), table

    readings = _aligned(index, table.select(columns), chosen) if index else {}
    source = Source(name=_new_name(manifest, name), id_column=id_column, columns=columns, from_file=True)
    used = {column for reading in readings.values() for column in reading.columns}
    # Columns that the model does not compare are mapped by name too, since a retrained model may compare them.
    for column, namesake in zip(columns, respelled(table.select(columns), manifest.columns).column_names, strict=True):
        if column not in used or namesake in manifest.columns:
            free = namesake if namesake not in readings else f"{name}.{column}" if column not in used else None
            readings |= {free: Reading((column,))} if free else {}
    return _checked(replace(source, readings=readings)), table


def for_query(manifest: Manifest, name: str, table: pa.Table) -> tuple[Source, pa.Table]:
    """The source whose columns fit the query, and the query with that source's headers."""
    sources = [manifest.sources[manifest.source_number(name)]] if name else [s for s in manifest.sources if s.records]
    if not name and len(sources) > 1:  # the query may mix the columns of several sources
        sources.append(_widened(Source(name="", alignment=sources[0].alignment), manifest.columns))
    strangers = []
    for source in sources:
        renamed = respelled(table, headers := [source.id_column, *source.columns])
        if not (unknown := [column for column in renamed.column_names if column not in headers]):
            return source, renamed
        strangers.append(unknown)
    column = min(strangers, key=len)[0]
    hint = suggest(column, (header for source in sources for header in source.columns))
    where = f"The source {name!r}" if name else f"The dataset {manifest.name!r}"
    raise InvalidInput(f"{where} has no column {column[:200]!r}. {hint}", "UNKNOWN_COLUMN")


def for_records(manifest: Manifest, name: str, table: pa.Table) -> tuple[Source, pa.Table]:
    """The source that single records are stored as. Until a file has shown the columns, a record may bring new ones."""
    known = manifest.source(name)
    known = known if known and known.records else None
    if any(source.from_file and source.records for source in manifest.sources):
        source, table = for_query(manifest, name if known else "", table)
        return known or replace(source, name=_new_name(manifest, name), from_file=False, records=0), table
    table = respelled(table, manifest.columns)
    return _widened(known or Source(name=_new_name(manifest, name)), table.column_names), table


def _check_headers(known: Source, id_column: str, columns: Sequence[str]) -> None:
    faults = []
    if known.from_file and id_column != known.id_column:
        faults.append(f"its records are named by {known.id_column!r}, not by {id_column!r}")
    if missing := [name for name in known.columns if name not in (id_column, *columns)]:
        faults.append(f"this file lacks {_listed(missing)}")
    if known.from_file and (extra := [name for name in columns if name not in (known.id_column, *known.columns)]):
        faults.append(f"this file adds {_listed(extra)}")
    if faults:
        raise InvalidInput(
            f"The headers of the source {known.name!r} have changed: {'; '.join(faults)}. "
            "Change them back, or load the file under another --source.",
            "HEADERS_CHANGED",
        )


def _aligned(index: Index, table: pa.Table, chosen: Mapping[str, Reading]) -> dict[str, Reading]:
    """The readings of those dataset columns that the model compares."""
    fields = index.model.alignments[0]
    table = table.drop_columns(list({reading.columns[0] for reading in chosen.values()}))
    compared = {column for reading in fields.values() for column in reading.columns} - chosen.keys()
    if all(has_column(table, column) for column in compared):
        return {column: _own(table, column) for column in sorted(compared)} | dict(chosen)
    try:
        found = align(table, index)
    except InvalidInput as error:
        if not chosen:
            raise InvalidInput(f"{error} Or pair them with --on DATASET=FILE.", error.reason) from None
        found = {}
    readings = {
        # The formats of dates and numbers are stored separately, since they are detected again as the source grows.
        fields[field].columns[0]: reading if reading.form.endswith("word") else Reading(reading.columns)
        for field, reading in found.items()
    }
    used = {column for reading in readings.values() for column in reading.columns}
    # Fall back on equal headers: a few rows may be too little to align columns by their values.
    namesakes = {column: _own(table, column) for column in sorted(compared) if has_column(table, column)}
    return {name: own for name, own in namesakes.items() if own.columns[0] not in used} | readings | dict(chosen)


def _own(table: pa.Table, name: str) -> Reading:
    return Reading((table.column_names[find_column(table, name)],))


def _dataset_column(manifest: Manifest, name: str) -> str:
    columns = manifest.columns
    return columns[find_column(pa.table({column: [] for column in columns}), name, " in the dataset")]


def _widened(source: Source, columns: Sequence[str]) -> Source:
    more = [name for name in columns if name not in source.columns]
    readings = {**source.readings, **{name: Reading((name,)) for name in more if name not in source.readings}}
    return _checked(replace(source, columns=(*source.columns, *more), readings=readings))


def _checked(source: Source) -> Source:
    if len(source.columns) > MAX_COLUMNS:
        raise LimitExceeded(f"A source has at most {MAX_COLUMNS:,} columns.", "TOO_MANY_COLUMNS")
    return source


def _new_name(manifest: Manifest, name: str) -> str:
    if len(manifest.sources) >= MAX_SOURCES and not manifest.source(name):
        raise LimitExceeded(f"A dataset has at most {MAX_SOURCES:,} sources.", "TOO_MANY_SOURCES")
    return checked_name("source", name)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
