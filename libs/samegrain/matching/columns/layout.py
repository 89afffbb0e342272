"""Decides which fields a model has, and where each table keeps them."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.columns.alignment import pair_columns
from samegrain.matching.columns.names import find_columns
from samegrain.matching.columns.profiling import Column, kind_of, profile, repeated_columns, sample_of, why_idle
from samegrain.matching.model.model import CODE, DATE, MAX_FIELDS, NUMBER, TEXT, Field, Model, Reading
from samegrain.matching.options import Options

_RESULT_COLUMNS = ("cluster_id", "match_score", "entity_id", "shard")
MAX_COLUMNS = 200
"""Of one table, that are looked at."""


def lay_out(tables: Sequence[pa.Table], options: Options) -> Model:
    """A model with fields and alignments, and no weights yet."""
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
        groups = sorted(groups, key=lambda group: -len(set(group[0].values)))[:MAX_FIELDS]
        notes.append(f"Only the {MAX_FIELDS} most varied columns are compared.")

    kinds = [_common_kind(group) for group in groups]
    if (naming := _long_name(groups, kinds)) is not None:
        kinds[naming] = TEXT
    names = _distinct([group[0].name for group in groups])
    return Model(
        tuple(map(Field, names, kinds)),
        tuple(
            {name: group[side].reading for name, group in zip(names, groups, strict=True)}
            for side in range(len(tables))
        ),
        raw=options.raw,
        notes=tuple(dict.fromkeys(notes)),
    )


def _long_name(groups: Sequence[Sequence[Column]], kinds: Sequence[int]) -> int | None:
    """The description or list that has to name the thing, if little else can. A column with many gaps cannot."""
    filled = {
        at: min(sum(map(bool, column.values)) / max(len(column.values), 1) for column in groups[at])
        for at, kind in enumerate(kinds)
        if kind >= TEXT
    }
    full = [at for at in filled if filled[at] >= 0.75 * max(filled.values())]
    if any(kinds[at] == TEXT for at in full) or sum(kind <= TEXT for kind in kinds) >= 3:
        return None
    return min(full, key=lambda at: (kinds[at], sum(map(len, groups[at][0].values))), default=None)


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


def _paired(samples: Sequence[pa.Table], usable: Sequence[list[Column]], notes: list[str]) -> list[list[Column]]:
    pairs = pair_columns(*usable)
    if not pairs and (len(usable[0]) == len(usable[1]) == 1 or not all(map(len, samples))):
        pairs = [(usable[0][0].reading, usable[1][0].reading)]
    if not pairs:
        message = "No column of the left table resembles one of the right. Pair them with --on LEFT=RIGHT."
        raise InvalidInput(message, "NOT_ALIGNED")
    for side, columns in enumerate(usable):
        used = {name for pair in pairs for name in pair[side].columns}
        where = ("right", "left")[side]
        notes += [
            f"{c.name!r} is not compared: the {where} table has nothing like it." for c in columns if c.name not in used
        ]
    known = [{column.reading: column for column in columns} for columns in usable]
    groups = [
        [known[side].get(pair[side]) or profile(samples[side], pair[side]) for side in range(2)] for pair in pairs
    ]
    notes += [f"{left.name!r} is compared with {right.name!r}." for left, right in groups if left.name != right.name]
    return groups


def _common_kind(group: Sequence[Column]) -> int:
    kinds = {column.kind for column in group if any(column.values)}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds == {NUMBER, CODE}:
        return CODE
    return DATE if DATE in kinds else kind_of([value for column in group for value in column.values])


def _distinct(names: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    return [name if seen.update([name]) or seen[name] == 1 else f"{name} ({seen[name]})" for name in names]
