"""A model as TOML that people can read and edit. Only the frequencies are left out: a replay counts them again."""

import math
import tomllib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import tomli_w

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column
from samegrain.matching.model.model import (
    DETAILS,
    FORMS,
    KINDS,
    LEVELS,
    MAX_FIELDS,
    NO_KIN,
    WHOLE,
    WORD_KEYS,
    Field,
    Key,
    Model,
    Reading,
    Search,
)
from samegrain.matching.options import DUPLICATES, Options, suggest

FORMAT_VERSION = 1
MOST_BITS = 1000
MOST_KEYS, MOST_BUDGET, MOST_PATIENCE = 64, 20_000, 200
_SIDES = {1: ("",), 2: ("left_", "right_")}
_HEADING = """\
# A Samegrain recipe. Replay it with --recipe; docs/automatic.md explains each setting.
# Weights are in bits: each one doubles the odds that two records match.

"""


def dumps(model: Model) -> str:
    document: dict[str, Any] = {"version": FORMAT_VERSION, "tables": len(model.alignments), "method": model.method}
    document |= {"raw": model.raw, "cut": model.cut, "prior": model.prior}
    if model.kin != NO_KIN:
        document["kin"] = model.kin
    if len(model.alignments) == 2:
        document |= {"duplicates": model.duplicates, "ties": model.ties}
    if model.method == "text":
        document |= {
            "slope": model.slope,
            "main": model.main,
            "commonness": model.commonness,
            "details": dict(zip(DETAILS, map(_levels, model.details), strict=True)),
        }
    document["fields"] = {field.name: _dump_field(model, field) for field in model.fields}
    search = model.search
    document["search"] = {"words": search.words, "budget": search.budget, "patience": search.patience}
    document["search"]["keys"] = [
        {name: "all" if length == WHOLE else length for name, length in key} for key in search.keys
    ]
    return _HEADING + tomli_w.dumps(document)


def _dump_field(model: Model, field: Field) -> dict[str, Any]:
    entry: dict[str, Any] = {"kind": KINDS[field.kind]}
    for side, alignment in zip(_SIDES[len(model.alignments)], model.alignments, strict=True):
        entry |= {f"{side}columns": alignment[field.name].columns, f"{side}form": alignment[field.name].form}
    entry |= {"share": field.share, "personal": field.personal, "implied_by": field.implied_by}
    return {name: value for name, value in entry.items() if value} | {"weights": _levels(field.weights)}


def _levels(weights: Sequence[float]) -> dict[str, float]:
    return dict(zip(LEVELS[1:], weights[1:], strict=True))


def loads_for(options: Options, tables: Sequence[pa.Table]) -> Model:
    """The model of `options.recipe`, which must fit these tables."""
    model = loads(options.recipe or "")
    if options.on or (options.raw and not model.raw):
        raise _invalid("it decides the columns and their folding, so edit it instead of passing --on or --raw")
    if len(model.alignments) != len(tables):
        raise _invalid(f"it is for {'linking two tables' if len(tables) == 1 else 'deduplicating one table'}")
    for table, alignment in zip(tables, model.alignments, strict=True):
        for reading in alignment.values():
            for name in reading.columns:
                find_column(table, name, ", which the recipe reads")
    return model


def loads(text: str) -> Model:
    try:
        top = _Table(tomllib.loads(text), "")
    except (ValueError, RecursionError) as error:
        raise _invalid(f"it is not TOML ({error})") from error
    if top.number("version", 1, math.inf) > FORMAT_VERSION:
        raise InvalidInput("This recipe was written by a newer Samegrain; upgrade it.", "NEWER_FORMAT")
    sides = _SIDES[int(top.number("tables", 1, 2, 1))]
    listed = top.table("fields")
    names = list(listed.entries)
    if not 1 <= len(names) <= MAX_FIELDS:
        raise _invalid(f"it needs from 1 to {MAX_FIELDS} fields")
    tables = {name: listed.table(name) for name in names}
    alignments = tuple({name: _reading(table, side, name) for name, table in tables.items()} for side in sides)
    details, search = top.table("details"), top.table("search")
    model = Model(
        tuple(_field(name, table, names) for name, table in tables.items()),
        alignments,
        method=top.choice("method", ("fields", "text")),
        raw=top.take("raw", bool, False),
        prior=top.number("prior", -MOST_BITS, MOST_BITS),
        kin=top.number("kin", -MOST_BITS, MOST_BITS, NO_KIN),
        slope=top.number("slope", 0, MOST_BITS, 0),
        main=top.take("main", str, ""),
        commonness=top.number("commonness", 0, MOST_BITS, 0),
        details=tuple(_weights(details.table(name)) for name in DETAILS),
        cut=top.number("cut", 0, 1, 0.5),
        search=Search(
            _keys(search, names),
            search.choice("words", WORD_KEYS),
            int(search.number("budget", 1, MOST_BUDGET, Search.budget)),
            int(search.number("patience", 1, MOST_PATIENCE, Search.patience)),
        ),
        duplicates=top.choice("duplicates", DUPLICATES[::-1]),
        ties=top.take("ties", bool, True),
    )
    for table in (top, details, search):
        table.finish()
    return model


def _reading(table: "_Table", side: str, name: str) -> Reading:
    return Reading(table.names(f"{side}columns") or (name,), table.choice(f"{side}form", FORMS))


def _field(name: str, table: "_Table", names: Sequence[str]) -> Field:
    kind, weights = KINDS.index(table.choice("kind", KINDS)), _weights(table.table("weights"))
    # A field that was deleted takes its mentions with it.
    implied_by = tuple(cause for cause in table.names("implied_by") if cause in names and cause != name)
    field = Field(name, kind, weights, table.number("share", 0, 1, 0), implied_by, table.take("personal", bool, False))
    table.finish()
    return field


def _weights(table: "_Table") -> tuple[float, ...]:
    weights = (0.0, *(table.number(level, -MOST_BITS, MOST_BITS, 0) for level in LEVELS[1:]))
    table.finish()
    return weights


def _keys(search: "_Table", names: Sequence[str]) -> tuple[Key, ...]:
    keys = search.take("keys", list, [])
    if len(keys) > MOST_KEYS or not all(isinstance(key, dict) and key for key in keys):
        raise _invalid(f'search.keys takes up to {MOST_KEYS} tables such as {{ surname = 3, dob = "all" }}')
    if not all(
        length == "all" or (type(length) is int and 0 < abs(length) < WHOLE) for key in keys for length in key.values()
    ):
        raise _invalid('each part of a key is "all", a number of first characters, or minus a number of last ones')
    usable = [key for key in keys if set(key) <= set(names)]
    return tuple(tuple((name, WHOLE if length == "all" else length) for name, length in key.items()) for key in usable)


class _Table:
    """Hands out checked settings, and refuses any that nobody asked for."""

    def __init__(self, entries: dict[str, Any], path: str) -> None:
        self.entries, self._path = entries, path
        self._asked: list[str] = []

    def take(self, name: str, kind: Any, default: Any) -> Any:
        self._asked.append(name)
        value = self.entries.get(name, default)
        if value is None:
            raise _invalid(f"{self._path}{name} is missing")
        if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
            raise _invalid(f"{self._path}{name} cannot be {value!r:.60}")
        return value

    def table(self, name: str) -> "_Table":
        return _Table(self.take(name, dict, {}), f"{self._path}{name}.")

    def number(self, name: str, least: float, most: float, default: float | None = None) -> float:
        if not least <= (value := self.take(name, int | float, default)) <= most:
            raise _invalid(f"{self._path}{name} must be from {least} to {most}, not {value}")
        return float(value)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first is the default."""
        if (value := self.take(name, str, choices[0])) not in choices:
            raise _invalid(f"{self._path}{name} cannot be {value!r:.60}", suggest(value, choices))
        return str(value)

    def names(self, name: str) -> tuple[str, ...]:
        values = self.take(name, list, [])
        if not all(isinstance(value, str) for value in values):
            raise _invalid(f"{self._path}{name} must be a list of names")
        return tuple(values)

    def finish(self) -> None:
        if unknown := [name for name in self.entries if name not in self._asked]:
            raise _invalid(f"there is no setting {self._path}{unknown[0]}", suggest(unknown[0], self._asked))


def _invalid(problem: str, advice: str = "") -> InvalidInput:
    return InvalidInput(f"The recipe cannot be used: {problem}. {advice}".strip(), "INVALID_RECIPE")
