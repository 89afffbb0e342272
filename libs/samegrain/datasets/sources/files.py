"""The source that a file is loaded as: a new one, or a known one that may have gained, lost or renamed columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.matcher import Matcher
from samegrain.datasets.pages import named
from samegrain.datasets.sources.pairing import SIGNIFICANT, guess, parse_pairs, reads_as, repaired, spelled
from samegrain.datasets.sources.reading import find_header, new_name, respelled, with_readings
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput
from samegrain.matching.columns.profiling import SAMPLE_ROWS
from samegrain.matching.compare.fields import Reading, sample_rows
from samegrain.matching.normalise import as_text
from samegrain.tables.text import stored_text


class FileSource(NamedTuple):
    source: Source
    table: pa.Table
    """The file under the source's headers."""
    notes: list[str]


def for_file(matcher: Matcher, name: str, table: pa.Table, id_column: str, pairs: Sequence[str]) -> FileSource:
    """`pairs` are the user's own, as COLUMN=READING."""
    manifest = matcher.version.manifest
    known = manifest.source(name)
    if known and known.records:
        table = respelled(table, [known.id_column, *known.columns])
    id_column = find_header(table.column_names, id_column)
    columns = tuple(column for column in table.column_names if column != id_column)
    if not columns:
        raise InvalidInput("There is no column to compare besides the id.", "NO_COLUMNS")
    chosen = parse_pairs(manifest, columns, pairs)
    if known and known.records:
        return _known(matcher.version, known, table, id_column, chosen)

    readings, doubtful = guess(matcher.index, table.select(columns)) if matcher.index else ({}, ())
    if matcher.index and not (readings or chosen):
        raise InvalidInput(
            f"No column resembles any of {_listed([field.name for field in matcher.model.fields])}. "
            "Name the columns after them, or pair them with --on DATASET=FILE.",
            "NOT_ALIGNED",
        )
    source = Source(name=new_name(manifest, name), id_column=id_column, columns=columns, from_file=True)
    source = repaired(_with_namesakes(manifest, source.but(readings=readings, doubtful=doubtful), table), chosen)
    notes = [
        f"{spelled(reading)!r} is read as the dataset's {column!r}."
        for column, reading in source.readings.items()
        if spelled(reading) != column and column not in source.doubtful
    ]
    if source.doubtful:
        guesses = " ".join(repr(f"{column}={spelled(source.readings[column])}") for column in source.doubtful)
        notes.append(
            "These pairings are guesses, used to match records but not for golden values. To confirm them, run "
            f"`samegrain dataset pair {manifest.name} --source {name} {guesses}`."
        )
    return FileSource(source, table, notes)


def _with_namesakes(manifest: Manifest, source: Source, table: pa.Table) -> Source:
    """Columns that the model does not compare are mapped by name, since a retrained model may compare them."""
    readings, used = dict(source.readings), {own for reading in source.readings.values() for own in reading.columns}
    unread = [column for column in source.columns if column not in used]
    for column, namesake in zip(unread, respelled(table.select(unread), manifest.columns).column_names, strict=True):
        readings.setdefault(namesake, Reading((column,)))
    return with_readings(source, readings)


def _known(
    version: Version, known: Source, table: pa.Table, id_column: str, chosen: Mapping[str, Reading]
) -> FileSource:
    headers = table.column_names
    if known.from_file and id_column != known.id_column and (known.id_column in headers or id_column in known.columns):
        raise _refusal(known, f"its records are named by {known.id_column!r}, not by {id_column!r}")
    lost = [name for name in known.columns if name not in headers]
    gained = [name for name in headers if name not in (id_column, *known.columns)]
    told = {
        old.columns[0]: new.columns[0]
        for column, new in chosen.items()
        if (old := known.readings.get(column)) and old.columns[0] in lost and new.columns[0] in gained
    }
    untold = [name for name in lost if name not in told], [name for name in gained if name not in told.values()]
    renamed = told | _renames(version, known, table, id_column, *untold)
    lost, gained = [name for name in lost if name not in renamed], [n for n in gained if n not in renamed.values()]
    if len(lost) == len(known.columns):
        raise _refusal(known, f"this file has none of {_listed(lost)}")

    source = known.but(
        id_column=id_column,
        from_file=True,
        columns=(*(renamed.get(name, name) for name in known.columns), *gained),
        readings={
            column: reading._replace(columns=tuple(renamed.get(name, name) for name in reading.columns))
            for column, reading in known.readings.items()
        },
    )
    changes = {column: reading for column, reading in chosen.items() if not reads_as(source, column, reading)}
    if any(column in source.readings or not {*own.columns} <= {*gained} for column, own in changes.items()):
        raise InvalidInput(
            f"The columns of {known.name!r} were paired at its first load. Leave --on out, or change them with "
            f"`samegrain dataset pair {version.manifest.name} --source {known.name}`.",
            "INVALID_OPTIONS",
        )
    notes = [f"The column {old!r} is now called {new!r}." for old, new in renamed.items()]
    notes += [f"The source gains {_listed(gained)}."] if gained else []
    notes += [f"This file lacks {_listed(lost)}, so stored records keep what they had there."] if lost else []
    return FileSource(repaired(_with_namesakes(version.manifest, source, table), chosen), table, notes)


def _renames(
    version: Version, known: Source, table: pa.Table, id_column: str, lost: Sequence[str], gained: Sequence[str]
) -> dict[str, str]:
    """A new header is a lost one renamed if the stored records in the file have the same values under it."""
    if not (lost and gained):
        return {}
    rows = version.find(version.manifest.source_number(known.name), as_text(table[id_column]))
    places = np.flatnonzero(rows >= 0)
    places = places[sample_rows(len(places), SAMPLE_ROWS)]
    stored, given = named(version.pages.take(rows[places]), known.columns), table.select(gained).take(places)
    values = {new: as_text(stored_text(given[new])) for new in gained}
    kappas = [(_agreement(stored[old], values[new]), old, new) for old in lost for new in gained]
    renamed: dict[str, str] = {}
    for kappa, old, new in sorted(kappas, key=lambda found: -found[0]):
        if kappa > 0.5 and old not in renamed and new not in renamed.values():
            renamed[old] = new
    return renamed


def _agreement(a: pa.ChunkedArray, b: pa.Array) -> float:
    """Cohen's kappa over the rows where either has a value, or 0 if chance explains it, as between two rare flags."""
    if not (rows := pc.sum(pc.or_(a.is_valid(), b.is_valid())).as_py()):
        return 0.0
    ours, theirs = (Counter(values.drop_null().to_pylist()) for values in (a, b))
    chance = sum(count * theirs[value] for value, count in ours.items()) / rows**2
    gain = (pc.sum(pc.equal(a, b)).as_py() or 0) / rows - chance
    return float(gain / (1 - chance)) if gain > SIGNIFICANT * np.sqrt(chance * (1 - chance) / rows) else 0.0


def _refusal(known: Source, fault: str) -> InvalidInput:
    return InvalidInput(
        f"This does not look like the source {known.name!r}: {fault}. Load it under another --source, or say "
        "which columns were renamed with --on DATASET=FILE.",
        "HEADERS_CHANGED",
    )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
