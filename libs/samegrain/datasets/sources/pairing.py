"""Pairs a source's columns with the dataset's: by a guess that is checked on matching records, or by the user."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.sources.reading import find_header, headers_only, with_readings
from samegrain.errors import InvalidInput
from samegrain.matching.auto.index import Index
from samegrain.matching.columns.alignment import align
from samegrain.matching.columns.names import has_column
from samegrain.matching.columns.profiling import sample_of
from samegrain.matching.compare.fields import Alignment, Reading
from samegrain.matching.compare.levels import CLOSE, EQUAL, MISSING, PARTIAL
from samegrain.matching.compare.records import Records, encode
from samegrain.matching.model.weights import compare

LEAST_MATCHES = 10
"""With both values filled in, to judge a pairing by."""
SIGNIFICANT = 3.0
"""Standard errors."""
MOST_GUESSES = 5


def spelled(reading: Reading) -> str:
    """As `parse_pairs` reads it."""
    joined = " + ".join(reading.columns)
    return f"{reading.form}({joined})" if reading.form.endswith("word") else joined


def parse_pairs(manifest: Manifest, headers: Sequence[str], entries: Iterable[str]) -> dict[str, Reading]:
    """Each entry is COLUMN=READING, or a header that both have."""
    pairs: dict[str, Reading] = {}
    ours, theirs = headers_only(manifest.columns), headers_only(headers)
    for entry in entries:
        ways = [(entry[:at], entry[at + 1 :]) for at, mark in enumerate(entry) if mark == "="] + [(entry, entry)]
        column, text = next((way for way in ways if has_column(ours, way[0])), ways[0])
        part = None if has_column(theirs, text) else re.fullmatch(r"((?:first|last)-word)\((.+)\)", text)
        form, text = part.groups() if part else ("", text)
        own = [text] if has_column(theirs, text) else text.split(" + ")
        reading = Reading(tuple(find_header(headers, name) for name in own), form)
        column = find_header(manifest.columns, column, " in the dataset")
        if (first := pairs.setdefault(column, reading)) != reading:
            raise InvalidInput(
                f"The column {column!r} is paired with both {spelled(first)!r} and {spelled(reading)!r}. Keep one.",
                "INVALID_OPTIONS",
            )
    return pairs


def repaired(source: Source, pairs: Mapping[str, Reading], unpair: Iterable[str] = ()) -> Source:
    """With the user's word. Naming the columns of a guess confirms it, whichever of their words it reads."""
    apart = {find_header(source.columns, name, f" in the source {source.name!r}") for name in unpair}
    if both := apart & {column for reading in pairs.values() for column in reading.columns}:
        raise InvalidInput(f"The column {min(both)!r} is both paired and unpaired. Choose one.", "INVALID_OPTIONS")
    new = {name: reading for name, reading in pairs.items() if not reads_as(source, name, reading)}
    undone = {name for name, reading in source.readings.items() if apart & {*reading.columns}}
    readings = {
        name: reading
        for name, reading in source.readings.items()
        if name not in undone and (name in pairs or not any(_overlap(reading, other) for other in new.values()))
    }
    confirmed = source.but(doubtful=tuple(name for name in source.doubtful if name not in pairs))
    return with_readings(confirmed, readings | new, undone)


def reads_as(source: Source, column: str, reading: Reading) -> bool:
    known = source.readings.get(column)
    return known is not None and reading in (known, Reading(known.columns))


def guess(index: Index, table: pa.Table) -> tuple[dict[str, Reading], tuple[str, ...]]:
    """The readings of the dataset's compared columns in a new source, and which of them are doubtful.

    Equal headers are taken at their word. Any other pairing is tried on the records that match: it is dropped if its
    values agree there no more than between strangers, and is certain only if most of them agree closely. A column
    that an identifier or must-agree names is never paired on a doubt.
    """
    column_of = {field: reading.columns[0] for field, reading in index.model.alignments[0].items()}
    headers, sample = table.column_names, sample_of(table)
    same = {name: Reading((find_header(headers, name),)) for name in column_of.values() if has_column(table, name)}
    if len(same) == len(column_of):
        return same, ()
    taken = {reading.columns[0] for reading in same.values()}
    ruled_out = {
        (field, header)
        for field, name in column_of.items()
        for header in headers
        if (name in same or header in taken) and same.get(name) != Reading((header,))
    }
    ruled = {field.name for field in index.model.fields if field.identifier or field.must_agree}
    for _ in range(MOST_GUESSES):
        found = _aligned(table, index, ruled_out)
        found = {field: own for field, own in found.items() if field not in ruled or column_of[field] not in same}
        found |= {field: same[name] for field, name in column_of.items() if name in same and field not in found}
        guessed = [field for field, reading in found.items() if same.get(column_of[field]) != _plain(reading)]
        agreement = _agreement(index, sample, found, guessed)
        if not (wrong := [field for field in guessed if agreement[field] is False]):
            break
        ruled_out |= {(field, header) for field in wrong for header in found[field].columns}
    kept = {field: reading for field, reading in found.items() if field not in wrong}
    whole = {field for field, reading in kept.items() if _plain(reading) == Reading(reading.columns[:1])}
    doubtful = [field for field in guessed if field in kept and not (agreement[field] and field in whole)]
    kept = {field: own for field, own in kept.items() if field not in ruled or field not in doubtful}
    readings = {column_of[field]: _plain(own) for field, own in kept.items()}
    return readings, tuple(column_of[field] for field in doubtful if field in kept)


def _aligned(table: pa.Table, index: Index, ruled_out: set[tuple[str, str]]) -> dict[str, Reading]:
    try:
        return dict(align(table, index, ruled_out=ruled_out))
    except InvalidInput as error:
        if error.reason != "NOT_ALIGNED":
            raise
        return {}


def _plain(reading: Reading) -> Reading:
    """The formats of dates and numbers are stored separately, since they are detected again as the source grows."""
    return reading if reading.form.endswith("word") else Reading(reading.columns)


def _agreement(index: Index, sample: pa.Table, found: Alignment, fields: Sequence[str]) -> dict[str, bool | None]:
    """For each of the fields: True if matching records agree on it, False if they do not, and None if it is unclear."""
    model, names = index.model, [field.name for field in index.model.fields]
    queries, verdicts = encode(model.fields, sample, found, model.raw), {}
    for field in fields:
        # The matches are found without the field where that is possible, so that it does not vouch for itself.
        others = encode(model.fields, sample, {name: own for name, own in found.items() if name != field}, model.raw)
        levels = (_levels(index, queries, *_matches(index, by), names.index(field)) for by in (others, queries))
        verdicts[field] = next((judged(*both) for both in levels if len(both[0]) >= LEAST_MATCHES), None)
    return verdicts


def _matches(index: Index, queries: Records) -> tuple[NDArray[Any], NDArray[Any]]:
    pairs = index.search(queries)
    best = pairs.take((np.diff(pairs.left, prepend=-1) != 0) & (pairs.score >= index.model.cut_bits))
    return best.left, best.right


def _levels(
    index: Index, queries: Records, left: NDArray[Any], right: NDArray[Any], field: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Of the matches that have both values, and of the same records paired at random."""
    filled = (queries.hashes[left, field] != 0) & (index.records.hashes[right, field] != 0)
    left, right, model = left[filled], right[filled], index.model
    matched, shuffled = (
        compare(model.frequencies, model.learned.weights, queries, left, index.records, rows).levels[:, field]
        for rows in (right, np.random.default_rng(0).permutation(right))
    )
    return matched[matched != MISSING], shuffled[shuffled != MISSING]


def judged(matched: NDArray[Any], shuffled: NDArray[Any]) -> bool | None:
    """By a test of two proportions at each level of agreement, and then by Cohen's kappa."""
    ours, chance = ((levels[:, None] <= np.arange(EQUAL, PARTIAL + 1)).mean(axis=0) for levels in (matched, shuffled))
    pooled, close = (ours + chance) / 2, CLOSE - EQUAL
    gain, margin = ours - chance, SIGNIFICANT * np.sqrt(2 * pooled * (1 - pooled) / len(matched))
    needed = (1 - chance[close]) / 2
    if (gain > margin).any():
        return True if gain[close] > needed else None
    # It shows nothing if the matches are too few to rule agreement out, or if most values are one value.
    return None if gain[close] + margin[close] > needed or ours[0] > 0.5 else False


def _overlap(a: Reading, b: Reading) -> bool:
    """A column is read once: whole, or as its first and its last word."""
    return not set(a.columns).isdisjoint(b.columns) and {a.form, b.form} != {"first-word", "last-word"}
