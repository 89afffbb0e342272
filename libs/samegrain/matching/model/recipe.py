"""A model as TOML that people can read and edit. Only the frequencies are left out: a replay counts them again."""

import base64
import math
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tomli_w
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.blocking.keys import MAX_KEYS, WHOLE, Key, Search
from samegrain.matching.columns.names import find_column
from samegrain.matching.compare.fields import FORMS, KINDS, MAX_FIELDS, Field, Reading, frozen
from samegrain.matching.compare.levels import LEVELS
from samegrain.matching.model.context import FIELD_WIDTH, OUTCOME_WIDTH, TABLE_WIDTH, Context
from samegrain.matching.model.model import Design, Learned, Model
from samegrain.matching.model.weights import HIGH, LOW, PRIOR, Weights
from samegrain.matching.options import DUPLICATES, Options, suggest
from samegrain.versions import check_format

FORMAT_VERSION = 2
MOST_BITS = 1000
MOST_KEYS, MOST_BUDGET, MOST_PATIENCE = 64, 20_000, 200
WEIGHTS = (*LEVELS[1:], "term_frequency")
_SIDES = {1: ("",), 2: ("left_", "right_")}
_HEADING = """\
# A Samegrain recipe. Replay it with --recipe; docs/automatic.md explains each setting.
# Weights are in bits: each one doubles the odds that two records match. Leave `learned` as it is.

"""
_MIGRATED = (
    "The recipe is of version 1. Its columns, kinds, cut and duplicates were kept, and its weights learned again; "
    "--save-recipe writes the new one."
)


class Recipe(NamedTuple):
    """What is left out is learned from the tables."""

    design: Design
    search: Search | None = None
    learned: Learned | None = None


def dumps(model: Model) -> str:
    learned, search = model.learned, model.search
    document: dict[str, Any] = {"version": FORMAT_VERSION, "tables": len(model.alignments), "raw": model.raw}
    bounds = _rounded(learned.weights.bounds)
    document |= {"cut": model.cut, "prior": bounds[PRIOR], "reject_below": bounds[LOW], "accept_from": bounds[HIGH]}
    if len(model.alignments) == 2:
        document["duplicates"] = model.duplicates
    document["learned"] = _packed(learned.fitted.bounds[:1], np.concatenate([learned.context.table, learned.outcome]))
    document["fields"] = {field.name: _dump_field(model, at) for at, field in enumerate(model.fields)}
    keys = [{name: "all" if length == WHOLE else length for name, length in key} for key in search.keys]
    document["search"] = {"words": search.words, "budget": search.budget, "patience": search.patience, "keys": keys}
    return _HEADING + tomli_w.dumps(document)


def _dump_field(model: Model, at: int) -> dict[str, Any]:
    (name, kind), learned = model.fields[at], model.learned
    entry: dict[str, Any] = {"kind": KINDS[kind]}
    for side, alignment in zip(_SIDES[len(model.alignments)], model.alignments, strict=True):
        columns, form = alignment.get(name, Reading(()))
        entry |= {f"{side}columns": columns} | ({f"{side}form": form} if form else {})
    entry["learned"] = _packed(learned.fitted.levels[at], learned.context.fields[at])
    return entry | {"weights": dict(zip(WEIGHTS, _rounded(learned.weights.levels[at, 1:]), strict=True))}


def _rounded(bits: NDArray[np.float32]) -> list[float]:
    return [round(float(own), 2) for own in bits]


def _packed(weights: NDArray[np.float32], context: NDArray[np.float32]) -> str:
    return base64.b64encode(weights.astype("<f4").tobytes() + context.astype("<f2").tobytes()).decode()


def loads_for(options: Options, tables: Sequence[pa.Table]) -> Recipe:
    """That of `options.recipe`, which must fit these tables."""
    recipe = loads(options.recipe or "")
    if options.on or (options.raw and not recipe.design.raw):
        raise _invalid("it decides the columns and their folding, so edit it instead of passing --on or --raw")
    if len(recipe.design.alignments) != len(tables):
        raise _invalid(f"it is for {'linking two tables' if len(tables) == 1 else 'deduplicating one table'}")
    for table, alignment in zip(tables, recipe.design.alignments, strict=True):
        for reading in alignment.values():
            for name in reading.columns:
                find_column(table, name, ", which the recipe reads")
    return recipe


def loads(text: str) -> Recipe:
    try:
        top = _Table(tomllib.loads(text), "")
    except (ValueError, RecursionError) as error:
        raise _invalid(f"it is not TOML ({error})") from error
    check_format("the recipe", version := top.number("version", 1, 1e9), FORMAT_VERSION, InvalidInput)
    sides = _SIDES[int(top.number("tables", 1, 2, 1))]
    listed = top.table("fields")
    if not 1 <= len(listed.entries) <= MAX_FIELDS:
        raise _invalid(f"it needs from 1 to {MAX_FIELDS} fields")
    tables = {name: listed.table(name) for name in listed.entries}
    design = Design(
        tuple(Field(name, KINDS.index(table.choice("kind", KINDS))) for name, table in tables.items()),
        tuple(_alignment(tables, side) for side in sides),
        raw=top.take("raw", bool, False),
        cut=top.number("cut", 0, 1, 0.5),
        duplicates=top.choice("duplicates", DUPLICATES[::-1]),
    )
    if version < 2:  # its weights belong to comparisons that are gone; with `ties`, its duplicates were only a guess
        duplicates = "both" if top.take("ties", bool, True) else design.duplicates
        return Recipe(replace(design, duplicates=duplicates, notes=(_MIGRATED,)))

    search = top.table("search")
    words = int(search.number("words", 0, MAX_KEYS, Search.words))
    budget = int(search.number("budget", 1, MOST_BUDGET, Search.budget))
    patience = int(search.number("patience", 1, MOST_PATIENCE, Search.patience))
    keys = _keys(search)
    usable = tuple(key for key in keys if all(name in tables for name, _ in key))
    unknown = dict.fromkeys(name for key in keys for name, _ in key if name not in tables)
    notes = tuple(f"The recipe has no field {name!r:.60}, so the search keys with it are left out." for name in unknown)
    recipe = Recipe(
        replace(design, notes=notes), Search(usable, words, budget, patience), _learned(top, tables.values())
    )
    for table in (top, search, *tables.values()):
        table.finish()
    return recipe


def _alignment(tables: dict[str, "_Table"], side: str) -> dict[str, Reading]:
    readings = {
        name: Reading(table.names(f"{side}columns", [name]), table.choice(f"{side}form", FORMS))
        for name, table in tables.items()
    }
    return {name: reading for name, reading in readings.items() if reading.columns}


def _learned(top: "_Table", fields: Any) -> Learned:
    prior, table = top.packed("learned", 1, TABLE_WIDTH + OUTCOME_WIDTH)
    fitted, contexts = zip(*(field.packed("learned", len(WEIGHTS) + 1, FIELD_WIDTH) for field in fields), strict=True)
    bounds = [top.number("prior", -MOST_BITS, MOST_BITS)]
    for name, never in (("reject_below", -math.inf), ("accept_from", math.inf)):
        bounds.append(never if top.take(name, int | float, never) == never else top.number(name, -MOST_BITS, MOST_BITS))
    weights = Weights(np.array([*map(_weights, fields)], np.float32), np.array(bounds, np.float32))
    original = Weights(np.array(fitted), np.concatenate([prior, weights.bounds[LOW:]]))
    return Learned(
        Context(np.array(contexts), table[:TABLE_WIDTH]), table[TABLE_WIDTH:], frozen(original), frozen(weights)
    )


def _weights(field: "_Table") -> list[float]:
    table = field.table("weights")
    weights = [0.0, *(table.number(name, -MOST_BITS, MOST_BITS, 0) for name in WEIGHTS)]
    table.finish()
    return weights


def _keys(search: "_Table") -> tuple[Key, ...]:
    keys = search.take("keys", list, [])
    if len(keys) > MOST_KEYS or not all(isinstance(key, dict) and key for key in keys):
        raise _invalid(f'search.keys takes up to {MOST_KEYS} tables such as {{ surname = 3, dob = "all" }}')
    if not all(
        length == "all" or (type(length) is int and 0 < abs(length) < WHOLE) for key in keys for length in key.values()
    ):
        raise _invalid('each part of a key is "all", a number of first characters, or minus a number of last ones')
    return tuple(tuple((name, WHOLE if length == "all" else length) for name, length in key.items()) for key in keys)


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

    def packed(self, name: str, weights: int, context: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        layout = np.dtype([("weights", "<f4", (weights,)), ("context", "<f2", (context,))])
        try:
            (parts,) = np.frombuffer(base64.b64decode(self.take(name, str, None), validate=True), layout).tolist()
        except ValueError:
            parts = (np.nan,)
        if not all((np.abs(part) <= MOST_BITS).all() for part in parts):
            raise _invalid(f"{self._path}{name} is damaged; copy it again from the saved recipe")
        return np.array(parts[0], np.float32), np.array(parts[1], np.float32)

    def names(self, name: str, default: list[str]) -> tuple[str, ...]:
        values = self.take(name, list, default)
        if not all(isinstance(value, str) for value in values):
            raise _invalid(f"{self._path}{name} must be a list of names")
        return tuple(values)

    def finish(self) -> None:
        if unknown := [name for name in self.entries if name not in self._asked]:
            raise _invalid(f"there is no setting {self._path}{unknown[0]}", suggest(unknown[0], self._asked))


def _invalid(problem: str, advice: str = "") -> InvalidInput:
    return InvalidInput(f"The recipe cannot be used: {problem}. {advice}".strip(), "INVALID_RECIPE")
