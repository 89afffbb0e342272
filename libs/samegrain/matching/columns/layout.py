"""Decides which fields a model has, and where each table keeps them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.columns.alignment import pair_columns
from samegrain.matching.columns.names import find_columns
from samegrain.matching.columns.profiling import Column, kind_of, profile, repeated_columns, sample_of, why_idle
from samegrain.matching.compare.fields import CODE, DATE, MAX_FIELDS, NUMBER, PHONE, Alignment, Field, Reading
from samegrain.matching.options import Options

_RESULT_COLUMNS = ("cluster_id", "match_score", "entity_id", "shard")
MAX_COLUMNS = 200
"""Of one table, that are looked at."""


class Layout(NamedTuple):
    fields: tuple[Field, ...]
    alignments: tuple[Alignment, ...]
    notes: tuple[str, ...]


def lay_out(tables: Sequence[pa.Table], options: Options) -> Layout:
    groups: Sequence[Sequence[Column | None]]
    samples = [sample_of(table) for table in tables]
    notes: list[str] = []
    if options.on:
        if len(options.on) > MAX_FIELDS:
            raise LimitExceeded(f"At most {MAX_FIELDS} columns can be compared.", "TOO_MANY_COLUMNS")
        positions = dict.fromkeys(tuple(find_columns(tables, name)) for name in options.on)
        groups = [
            [profile(sample, Reading((sample.column_names[at],))) for sample, at in zip(samples, found, strict=True)]
            for found in positions
        ]
    else:
        ids = find_columns(tables, options.id) if options.id else [-1] * len(tables)
        usable = [_usable(*parts, len(tables) == 2, notes) for parts in zip(tables, samples, ids, strict=True)]
        groups = [[column] for column in usable[0]] if len(tables) == 1 else _paired(samples, usable, notes)
    if len(groups) > MAX_FIELDS:
        groups = sorted(groups, key=lambda group: -min(len(set(own.values)) if own else 0 for own in group))[
            :MAX_FIELDS
        ]
        notes.append(f"Only the {MAX_FIELDS} most varied columns are compared.")

    names = _distinct([next(filter(None, group)).name for group in groups])
    return Layout(
        tuple(Field(name, _common_kind([*filter(None, group)])) for name, group in zip(names, groups, strict=True)),
        tuple(
            {name: column.reading for name, group in zip(names, groups, strict=True) if (column := group[side])}
            for side in range(len(tables))
        ),
        tuple(dict.fromkeys(notes)),
    )


def _usable(table: pa.Table, sample: pa.Table, id_position: int, linking: bool, notes: list[str]) -> list[Column]:
    names = [name for at, name in enumerate(table.column_names) if at != id_position]
    if not names:
        raise InvalidInput("There is no column to compare besides the id.", "NO_COLUMNS")
    if len(names) > MAX_COLUMNS:
        message = f"There are {len(names)} columns and at most {MAX_COLUMNS} are profiled. Choose some with --on."
        raise LimitExceeded(message, "TOO_MANY_COLUMNS")
    columns = [profile(sample, Reading((name,))) for name in names]
    idle = {column.name: reason for column in columns if (reason := why_idle(table, column, linking))}
    if {"cluster_id", "match_score"} <= {_unprefixed(name) for name in names}:
        idle |= {name: "it is an earlier result" for name in names if _unprefixed(name) in _RESULT_COLUMNS}
    if len(idle) == len(columns):
        return columns
    columns = [column for column in columns if column.name not in idle]
    idle |= {name: f"it repeats {' and '.join(map(repr, parts))}" for name, parts in repeated_columns(columns).items()}
    notes += [f"{name!r} is not compared: {reason}." for name, reason in idle.items()]
    return [column for column in columns if column.name not in idle]


def _unprefixed(name: str) -> str:
    return re.sub("^(input_)+", "", name)


def _paired(
    samples: Sequence[pa.Table], usable: Sequence[list[Column]], notes: list[str]
) -> list[Sequence[Column | None]]:
    """Text that only one table has is kept too, since the other table may have its words in any column."""
    pairs = pair_columns(*usable)
    if not pairs and (len(usable[0]) == len(usable[1]) == 1 or not all(map(len, samples))):
        pairs = [(usable[0][0].reading, usable[1][0].reading)]
    if not pairs:
        message = "No column of the left table resembles one of the right. Pair them with --on LEFT=RIGHT."
        raise InvalidInput(message, "NOT_ALIGNED")
    known = [{column.reading: column for column in columns} for columns in usable]
    groups = [
        [known[side].get(pair[side]) or profile(samples[side], pair[side]) for side in range(2)] for pair in pairs
    ]
    notes += [f"{left.name!r} is compared with {right.name!r}." for left, right in groups if left.name != right.name]
    unpaired: list[Sequence[Column | None]] = []
    for side, columns in enumerate(usable):
        used, where = {name for pair in pairs for name in pair[side].columns}, ("right", "left")[side]
        for column in (column for column in columns if column.name not in used):
            if column.kind in (NUMBER, DATE):
                notes.append(f"{column.name!r} is not compared: the {where} table has nothing like it.")
            else:
                notes.append(
                    f"{column.name!r} has no counterpart, so its words are sought in the whole {where} record."
                )
                unpaired.append((None, column) if side else (column, None))
    return [*groups, *unpaired]


def _common_kind(group: Sequence[Column]) -> int:
    kinds = {column.kind for column in group if any(column.values)}
    if len(kinds) == 1:
        return kinds.pop()
    if PHONE in kinds:
        return PHONE
    if kinds == {NUMBER, CODE}:
        return CODE
    return DATE if DATE in kinds else kind_of([value for column in group for value in column.values])


def _distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    return [name if seen.update([name]) or seen[name] == 1 else f"{name} ({seen[name]})" for name in names]
