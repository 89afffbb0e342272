"""Decides which fields a model has, and where each table keeps them."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.columns.declarations import (
    Place,
    all_places,
    declared_kinds,
    ignored_places,
    places_of,
    with_rules,
)
from samegrain.matching.columns.groups import Group, distinct_names, group_columns, members
from samegrain.matching.columns.names import find_columns
from samegrain.matching.columns.profiling import Column, kind_of, profile, repeated_columns, sample_of, why_idle
from samegrain.matching.compare.fields import (
    CODE,
    DATE,
    MAX_FIELDS,
    NUMBER,
    PHONE,
    Alignment,
    Field,
    Reading,
    declared_field,
)
from samegrain.matching.options import MEANINGS, Options

_RESULT_COLUMNS = ("cluster_id", "match_score", "entity_id", "shard")
MAX_COLUMNS = 200
"""Of one table, that are looked at."""


class Layout(NamedTuple):
    fields: tuple[Field, ...]
    alignments: tuple[Alignment, ...]
    notes: tuple[str, ...]


def lay_out(tables: Sequence[pa.Table], options: Options, sizes: Sequence[int] = ()) -> Layout:
    """If the tables are samples, `sizes` has the rows of the whole ones."""
    samples, kinds = [sample_of(table) for table in tables], declared_kinds(tables, options)
    ruled = [places_of(tables, name) for name in (*options.identifier, *options.must_agree)]
    left_out = ignored_places(tables, options) | all_places(tables, [options.id] if options.id else [])
    notes: list[str] = []

    @functools.cache
    def column(side: int, name: str) -> Column:
        kind = declared_field(name, kinds[side, name]).kind if (side, name) in kinds else None
        return profile(samples[side], Reading((name,)), kind)

    def group_of(places: Iterable[Place]) -> Group:
        names = dict(places)
        return [column(side, names[side]) if side in names else None for side in range(len(tables))]

    if options.on:
        if len(options.on) > MAX_FIELDS:
            raise LimitExceeded(f"At most {MAX_FIELDS} columns can be compared.", "TOO_MANY_COLUMNS")
        groups = [*map(group_of, dict.fromkeys(_chosen(tables, name) for name in options.on))]
    else:
        wanted, usable = {*kinds, *(place for places in ruled for place in places)}, []
        for side, table in enumerate(tables):
            names = _checked([name for name in table.column_names if (side, name) not in left_out])
            kept = {name for name in names if (side, name) in wanted}
            rows = sizes[side] if sizes else len(table)
            usable.append(_usable(table, rows, [column(side, name) for name in names], kept, len(tables) > 1, notes))
        given = [*map(group_of, _given_groups(ruled, kinds, left_out))]
        groups = [[own] for own in usable[0]] if len(tables) == 1 else group_columns(samples, usable, given, notes)
    for places in ruled:  # a column that was joined to others, or left out, is also compared alone
        if not all(any(_reads_alone(group, [place]) for group in groups) for place in places):
            groups.append(group_of(places))
    if len(groups) > MAX_FIELDS:
        groups = sorted(groups, key=lambda group: _worth(group, ruled), reverse=True)[:MAX_FIELDS]
        notes.append(f"Only the {MAX_FIELDS} most varied columns are compared.")

    names = distinct_names([members(group)[0].name for group in groups])
    alignments = tuple(
        {name: own.reading for name, group in zip(names, groups, strict=True) if (own := group[side])}
        for side in range(len(tables))
    )
    fields = [_field(name, group, kinds) for name, group in zip(names, groups, strict=True)]
    return Layout(with_rules(fields, alignments, tables, options), alignments, tuple(dict.fromkeys(notes)))


def _chosen(tables: Sequence[pa.Table], name: str) -> tuple[Place, ...]:
    if len(tables) > 2:
        return tuple(places_of(tables, name))
    return tuple((side, tables[side].column_names[at]) for side, at in enumerate(find_columns(tables, name)))


def _given_groups(ruled: Sequence[list[Place]], kinds: dict[Place, str], left_out: set[Place]) -> list[list[Place]]:
    """Columns of different tables that one rule names, or that are their tables' only ones of a declared kind."""
    alike = [[place for place in kinds if kinds[place] == kind] for kind in (*MEANINGS, "email", "phone")]
    groups: list[list[Place]] = []
    for places in (*ruled, *alike):
        taken = left_out.union(*groups)
        if len(places) == len(dict(places)) > 1 and taken.isdisjoint(places):
            groups.append(places)
    return groups


def _reads_alone(group: Group, places: Iterable[Place]) -> bool:
    return any((own := group[side]) and own.reading.columns == (name,) for side, name in places)


def _worth(group: Group, ruled: Sequence[list[Place]]) -> tuple[bool, bool, int]:
    is_ruled, columns = any(_reads_alone(group, places) for places in ruled), members(group)
    return is_ruled, len(columns) > 1, min(len(set(column.values)) for column in columns)


def _field(name: str, group: Group, kinds: dict[Place, str]) -> Field:
    declared = [kinds[place] for place in kinds if _reads_alone(group, [place])]
    return declared_field(name, declared[0]) if declared else Field(name, _common_kind(members(group)))


def _checked(names: list[str]) -> list[str]:
    if not names:
        raise InvalidInput("There is no column to compare besides the id and those ignored.", "NO_COLUMNS")
    if len(names) > MAX_COLUMNS:
        message = f"There are {len(names)} columns and at most {MAX_COLUMNS} are profiled. Choose some with --on."
        raise LimitExceeded(message, "TOO_MANY_COLUMNS")
    return names


def _usable(
    table: pa.Table, rows: int, columns: list[Column], kept: set[str], linking: bool, notes: list[str]
) -> list[Column]:
    """Those that may say something, and those that are `kept`."""
    names = [column.name for column in columns]
    idle = {own.name: why for own in columns if own.name not in kept and (why := why_idle(table, rows, own, linking))}
    if {"cluster_id", "match_score"} <= {_unprefixed(name) for name in names}:
        idle |= {name: "it is an earlier result" for name in set(names) - kept if _unprefixed(name) in _RESULT_COLUMNS}
    if len(idle) == len(columns):
        return columns
    columns = [column for column in columns if column.name not in idle]
    repeated = {name: parts for name, parts in repeated_columns(columns).items() if name not in kept}
    idle |= {name: f"it repeats {' and '.join(map(repr, parts))}" for name, parts in repeated.items()}
    notes += [f"{name!r} is not compared: {idle[name]}." for name in names if name in idle]
    return [column for column in columns if column.name not in idle]


def _unprefixed(name: str) -> str:
    return re.sub("^(input_)+", "", name)


def _common_kind(group: Sequence[Column]) -> int:
    kinds = {column.kind for column in group if any(column.values)}
    if len(kinds) == 1:
        return kinds.pop()
    if PHONE in kinds:
        return PHONE
    if kinds == {NUMBER, CODE}:
        return CODE
    return DATE if DATE in kinds else kind_of([value for column in group for value in column.values])
