"""How each column is read, and the options that change it."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc

from samegrain.errors import InvalidInput
from samegrain.matching.columns.declarations import places_of
from samegrain.matching.normalise import as_text
from samegrain.matching.options import Options
from samegrain.review.snapshot import Snapshot

KINDS = {
    "name": "a word or name",
    "given-name": "a given name",
    "surname": "a surname",
    "person": "a person's full name",
    "company": "a company's name",
    "address": "an address",
    "postcode": "a postcode",
    "email": "an email address",
    "phone": "a phone number",
    "date": "a date",
    "birth-date": "a date of birth",
    "number": "a number",
    "latitude": "a latitude",
    "longitude": "a longitude",
    "code": "a code",
    "text": "a few words",
    "prose": "a longer text",
    "list": "a list",
}
RULES = {
    "": "no rule",
    "identifier": "same value: same thing",
    "must_agree": "different values: different things",
    "identifier must_agree": "both of those",
    "ignore": "ignore this column",
}
FORMS = {
    "month-first": "month first",
    "decimal-comma": "with a decimal comma",
    "surname-first": "surname first",
    "first-word": "its first word",
    "last-word": "its last word",
}
_OF_COLUMNS = ("identifier", "must_agree", "ignore")
_EXAMPLES, _EXAMPLE_ROWS = 3, 1000


@dataclass(frozen=True)
class Column:
    header: str
    examples: list[str]
    readings: list[str]
    """In words, one for each field that reads it."""
    weight: float
    kind: str
    rule: str
    missing: list[str]


def columns(snapshot: Snapshot, options: Options) -> list[Column]:
    return [_column(snapshot, options, header) for header in snapshot.records.headers]


def _column(snapshot: Snapshot, options: Options, header: str) -> Column:
    readings, weight = [], 0.0
    for line in snapshot.lines:
        own = [reading for reading in line.readings if reading and header in reading.columns]
        if own and line.field is not None:
            field = snapshot.fields[line.field]
            others = dict.fromkeys(name for names in field["columns"] for name in names if name != header)
            parts = [KINDS[field["kind"]], FORMS.get(own[0].form), others and f"with {', '.join(others)}"]
            readings.append(", ".join(part for part in parts if part and isinstance(part, str)))
            weight += field["weight"]
    table = next(table for table in snapshot.records.tables if header in table.column_names)
    examples = pc.unique(as_text(table[header][:_EXAMPLE_ROWS]).drop_null())[:_EXAMPLES].to_pylist()
    return Column(
        header,
        examples,
        readings,
        weight,
        kind=next((kind for name, kind in options.kind if _names(snapshot, name, header)), ""),
        rule=" ".join(r for r in _OF_COLUMNS if any(_names(snapshot, name, header) for name in getattr(options, r))),
        missing=[value for name, value in options.missing if _names(snapshot, name, header)],
    )


def with_column(snapshot: Snapshot, options: Options, header: str, kind: str, rule: str, missing: list[str]) -> Options:
    if header not in snapshot.records.headers or rule not in RULES:
        raise InvalidInput("There is no such column or rule. Reload the page.")

    def others(entries: Any) -> list[tuple[str, str]]:
        return [entry for entry in entries if not _names(snapshot, entry[0], header)]

    changes: dict[str, Any] = {
        "kind": [*others(options.kind), *([(header, kind)] if kind else [])],
        "missing": [*others(options.missing), *((header, value) for value in missing)],
    }
    for option in (*_OF_COLUMNS, *(["on"] if rule == "ignore" else [])):
        given = getattr(options, option)
        own = [name for name in given if _names(snapshot, name, header)]
        changes[option] = [name for name in given if name not in own] + ((own or [header]) * (option in rule.split()))
    return replace(options, **changes)


def _names(snapshot: Snapshot, name: str, header: str) -> bool:
    """Whether a rule's column, which may be LEFT=RIGHT or in another case, is this one."""
    try:
        return bool(name) and header in (own for _, own in places_of(snapshot.records.tables, name))
    except InvalidInput:  # the id, or a column that a dataset has lost
        return False
