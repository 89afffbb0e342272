"""One record for each entity, with each column's value chosen by a rule. Among equals the newest wins."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources.reading import find_header, unified_rows
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput
from samegrain.matching.columns import spellings
from samegrain.matching.columns.names import has_column
from samegrain.matching.options import suggest

RULES = ("most-frequent", "newest", "oldest", "longest", "newest:COLUMN", "oldest:COLUMN", "source:NAME")
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?(?:\.\d+)? ?([ap]m)?")


class Golden(NamedTuple):
    values: pa.Table
    rows: dict[str, Rows]
    """For each column, the row that each value came from, or -1."""


def golden_records(version: Version, rows: Rows, groups: NDArray[Any], rules: Sequence[str]) -> Golden:
    """One for each of the groups, which are numbered from 0. Each of `rules` is RULE or COLUMN[,COLUMN]=RULE."""
    table = unified_rows(version, rows, certain=True)[0].combine_chunks()
    # What does not depend on the values is worked out once for all the columns of a rule.
    by_record = cache(lambda rule: _record_ranks(rule, table, rows, version))
    chosen: dict[str, Rows] = {}
    for columns, rule in _parsed(table, rules).items():
        counts = sum(np.asarray(table[name].is_valid(), np.int64) for name in columns)
        filled = np.flatnonzero(counts)
        ranks = [rank[filled] for rank in by_record(rule)]
        if rule == "longest":
            ranks.append(np.asarray(pc.utf8_length(_joined(table, columns, filled))))
        elif rule == "most-frequent" or rule.startswith("source:"):
            ranks.append(_frequencies(_joined(table, columns, filled), groups[filled]))
        best = _best(filled, groups, [*ranks, np.asarray(counts)[filled]] if len(columns) > 1 else ranks)
        chosen |= dict.fromkeys(columns, best)
    values = {name: table[name].take(pa.array(chosen[name], mask=chosen[name] < 0)) for name in table.column_names}
    came_from = {name: np.where(np.asarray(own.is_valid()), rows[chosen[name]], -1) for name, own in values.items()}
    return Golden(pa.table(values), came_from)


def most_frequent(values: pa.Array) -> str:
    """The golden value of one entity's column, by the default rule."""
    filled, groups = np.flatnonzero(np.asarray(values.is_valid())), np.zeros(len(values), np.int64)
    [best] = _best(filled, groups, [_frequencies(values.take(filled), groups[filled])])
    return "" if best < 0 else str(values[best].as_py())


def _parsed(table: pa.Table, rules: Sequence[str]) -> dict[tuple[str, ...], str]:
    """The rule of each set of columns that come from one record. A later rule for the same set wins."""
    parsed = [entry.rpartition("=") for entry in rules]
    default = next((rule for columns, _, rule in reversed(parsed) if not columns), RULES[0])
    given = {_columns(table, columns): rule for columns, _, rule in parsed if columns}
    named = [name for columns in given for name in columns]
    if twice := next((name for name in named if named.count(name) > 1), None):
        raise InvalidInput(f"The column {twice!r} is in two rules. Keep one.", "INVALID_OPTIONS")
    return given | {(name,): default for name in table.column_names if name not in named}


def _columns(table: pa.Table, text: str) -> tuple[str, ...]:
    names = [text] if has_column(table, text) else text.split(",")
    return tuple(find_header(table.column_names, name, " in the dataset") for name in names)


def _record_ranks(rule: str, table: pa.Table, rows: Rows, version: Version) -> list[NDArray[Any]]:
    kind, colon, argument = rule.partition(":")
    if kind in ("newest", "oldest"):
        times = _times(table, _columns(table, argument), version.sources[rows]) if colon else rows.astype(float)
        return [np.nan_to_num(times if kind == "newest" else -times, nan=-np.inf, neginf=-np.inf)]
    if kind == "source" and colon:
        ranks = np.zeros(len(version.manifest.sources))
        for rank, name in enumerate(reversed(argument.split(",")), 1):
            ranks[version.manifest.source_number(name.strip())] = rank
        return [ranks[version.sources[rows]]]
    if rule not in RULES:
        raise InvalidInput(f"Unknown rule {rule[:80]!r}. {suggest(rule, RULES)}", "INVALID_OPTIONS")
    return []


def _best(places: Rows, groups: NDArray[Any], ranks: Sequence[NDArray[Any]]) -> Rows:
    """Each group's highest of `places` by one rank after another, and then the last. -1 if it has none."""
    count, left = groups.max(initial=-1) + 1, np.arange(len(places))
    for rank in ranks:
        highest, own = np.full(count, -np.inf), groups[places[left]]
        np.maximum.at(highest, own, rank[left].astype(float))
        left = left[rank[left] == highest[own]]
    best = np.full(count, -1)
    np.maximum.at(best, groups[places[left]], places[left])
    return best


def _joined(table: pa.Table, columns: Sequence[str], places: Rows) -> pa.Array:
    parts = [table[name].take(places) for name in columns]
    if len(parts) > 1:
        parts = [pc.binary_join_element_wise(*parts, pa.scalar("\x1f", TEXT), null_handling="replace")]
    return parts[0].combine_chunks()


def _frequencies(values: pa.Array, groups: NDArray[Any]) -> NDArray[Any]:
    codes = np.asarray(values.dictionary_encode().indices)
    _, same, counts = np.unique(groups.astype(np.int64) << 32 | codes, return_inverse=True, return_counts=True)
    return counts[same]


def _times(table: pa.Table, columns: Sequence[str], sources: NDArray[Any]) -> NDArray[np.float64]:
    """Each record's time in the first of the columns that has one, or NaN. Each source spells dates its own way."""
    times = np.full(len(table), np.nan)
    for name in columns:
        read, present = np.full(len(table), np.nan), np.asarray(table[name].is_valid(), bool)
        if (numbers := _numbers(table[name])) is not None:  # some counts of milliseconds are also ISO 8601 times
            times = np.where(np.isnan(times), numbers, times)
            continue
        for source in np.unique(sources[present]):
            own = np.flatnonzero(present & (sources == source))
            distinct = table[name].take(own).combine_chunks().dictionary_encode()
            texts = pc.utf8_trim_whitespace(distinct.dictionary).to_pylist()
            month_first = spellings.is_month_first(texts)
            read[own] = np.array([_seconds(text, month_first) for text in texts])[np.asarray(distinct.indices)]
        if present.any() and np.isnan(read).all():
            raise InvalidInput(f"The column {name!r} holds no dates, times or numbers to go by.", "INVALID_OPTIONS")
        times = np.where(np.isnan(times), read, times)
    return times


def _numbers(column: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """With NaN for an empty value. None unless all the others are finite numbers."""
    try:
        numbers = pc.cast(pc.utf8_trim_whitespace(column), pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.asarray(numbers) if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def _seconds(text: str, month_first: bool) -> float:
    """A time without a zone is taken as UTC, and a plain number as it is."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    with suppress(ValueError):
        if not (day := spellings.read_date(text.lower(), month_first)):
            return float(text) if math.isfinite(float(text)) else math.nan
        hour, minute, second, half = found.groups() if (found := _CLOCK.search(text.lower())) else ("0", "0", "", "")
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
        midnight = datetime.fromisoformat(day).replace(tzinfo=UTC)
        return midnight.timestamp() + 3600 * hours + 60 * int(minute) + int(second or 0)
    return math.nan
