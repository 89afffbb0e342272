"""Finds the columns that the user's rules name, and attaches the rules to fields."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_some_columns
from samegrain.matching.compare.fields import Alignment, Field
from samegrain.matching.options import Options

Place = tuple[int, str]
"""A table's number, and one of its headers."""


def places_of(tables: Sequence[pa.Table], name: str) -> list[Place]:
    found = enumerate(find_some_columns(tables, name))
    return [(side, tables[side].column_names[at]) for side, at in found if at is not None]


def all_places(tables: Sequence[pa.Table], names: Iterable[str]) -> set[Place]:
    return {place for name in names for place in places_of(tables, name)}


def declared_kinds(tables: Sequence[pa.Table], options: Options) -> dict[Place, str]:
    kinds: dict[Place, str] = {}
    for name, kind in options.kind:
        for place in places_of(tables, name):
            if kinds.setdefault(place, kind) != kind:
                raise _contradiction(f"{place[1]!r} is given two kinds, {kinds[place]} and {kind}.")
    return kinds


def ignored_places(tables: Sequence[pa.Table], options: Options) -> set[Place]:
    ignored = all_places(tables, options.ignore)
    for option in ("on", "identifier", "must_agree"):
        if both := ignored and ignored & all_places(tables, getattr(options, option)):
            raise _contradiction(f"{min(both)[1]!r} is named by both --ignore and --{option.replace('_', '-')}.")
    return ignored


def with_rules(
    fields: Sequence[Field], alignments: Sequence[Alignment], tables: Sequence[pa.Table], options: Options
) -> tuple[Field, ...]:
    """An identifier, or a column that must agree, needs a field that reads it alone."""
    ruled = list(fields)
    read = [
        [(side, own[field.name].columns) for side, own in enumerate(alignments) if field.name in own]
        for field in fields
    ]
    for rule in ("identifier", "must_agree"):
        for side, column in all_places(tables, getattr(options, rule)):
            if not (found := [at for at, own in enumerate(read) if (side, (column,)) in own]):
                message = f"The recipe has no field of the column {column!r} alone. Learn a new one with this rule."
                raise InvalidInput(message, "INVALID_RECIPE")
            ruled[found[-1]] = ruled[found[-1]]._replace(**{rule: True})  # type: ignore[arg-type]
    placeholders = [(set(places_of(tables, name)) if name else None, value) for name, value in options.missing]
    for at, (field, own) in enumerate(zip(ruled, read, strict=True)):
        places = {(side, column) for side, columns in own for column in columns}
        missing = [*field.missing, *(value for named, value in placeholders if named is None or named & places)]
        synonyms = [*field.synonyms, *map(tuple, options.synonyms)]
        ruled[at] = field._replace(missing=tuple(dict.fromkeys(missing)), synonyms=tuple(dict.fromkeys(synonyms)))
    return tuple(ruled)


def _contradiction(message: str) -> InvalidInput:
    return InvalidInput(message, "CONTRADICTORY_RULES")
