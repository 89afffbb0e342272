"""A model as TOML that people can read and edit. Only the frequencies are left out: a replay counts them again.

A recipe without fields holds only what its writer knows, and the rest is learned.
"""

import base64
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import tomli_w
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.blocking.keys import WHOLE, Search
from samegrain.matching.columns.declarations import with_rules
from samegrain.matching.columns.names import find_column
from samegrain.matching.compare.fields import KINDS, Field, Reading, declared_field, frozen
from samegrain.matching.compare.levels import LEVELS
from samegrain.matching.model.context import FIELD_WIDTH, OUTCOME_WIDTH, TABLE_WIDTH, Context
from samegrain.matching.model.model import Design, Learned, Model
from samegrain.matching.model.scoring import Taught
from samegrain.matching.model.weights import HIGH, LOW, PRIOR, Weights
from samegrain.matching.options import Options

if TYPE_CHECKING:
    from samegrain.matching.model.recipe_schema import FieldSettings, RecipeSettings

FORMAT_VERSION = 2
MOST_BITS = 1000
WEIGHTS = (*LEVELS[1:], "term_frequency")
_SIDES = {1: ("",), 2: ("left_", "right_")}
_HEADING = """\
# A Samegrain recipe. Replay it with --recipe; docs/automatic.md explains each setting.
# Weights are in bits: each one doubles the odds that two records match. Leave `learned` and `taught` as they are.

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
    document |= _filled(
        distinct_tables=[table + 1 for table in model.distinct_tables], synonyms=model.fields[0].synonyms
    )
    document["learned"] = _packed(learned.fitted.bounds[:1], np.concatenate([learned.context.table, learned.outcome]))
    document |= _taught(learned.taught.fact_weights)
    document["fields"] = {field.name: _dump_field(model, at) for at, field in enumerate(model.fields)}
    keys = [{name: "all" if length == WHOLE else length for name, length in key} for key in search.keys]
    document["search"] = {"words": search.words, "budget": search.budget, "patience": search.patience, "keys": keys}
    return _HEADING + tomli_w.dumps(document)


def _dump_field(model: Model, at: int) -> dict[str, Any]:
    field, learned = model.fields[at], model.learned
    entry: dict[str, Any] = {"kind": field.declared or KINDS[field.kind]}
    readings = [alignment.get(field.name, Reading(())) for alignment in model.alignments]
    if len(readings) in _SIDES:
        for side, (columns, form) in zip(_SIDES[len(readings)], readings, strict=True):
            entry |= {f"{side}columns": columns} | _filled(**{f"{side}form": form})
    else:
        columns, forms = zip(*readings, strict=True)
        entry |= _filled(table_columns=columns, table_forms=any(forms) and forms)
    entry |= _filled(identifier=field.identifier, must_agree=field.must_agree, missing=field.missing)
    entry["learned"] = _packed(learned.fitted.levels[at], learned.context.fields[at])
    entry |= _taught(learned.taught.feature_weights[at])
    return entry | {"weights": dict(zip(WEIGHTS, _rounded(learned.weights.levels[at, 1:]), strict=True))}


def _taught(weights: NDArray[np.float32]) -> dict[str, str]:
    return {"taught": _packed(weights[:0], weights)} if weights.any() else {}


def _filled(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}


def _rounded(bits: NDArray[np.float32]) -> list[float]:
    return [round(float(own), 2) for own in bits]


def _packed(weights: NDArray[np.float32], context: NDArray[np.float32]) -> str:
    return base64.b64encode(weights.astype("<f4").tobytes() + context.astype("<f2").tobytes()).decode()


def as_options(options: Options) -> Options:
    """With what the recipe says added to the options, which win. Its text is kept only if it has fields."""
    if options.recipe is None:
        return options
    from samegrain.matching.model.recipe_schema import parse  # pydantic takes a tenth of a second to load

    settings, known = parse(options.recipe)
    if not settings.fields:
        own = {"raw": settings.raw, "threshold": settings.cut, "duplicates": settings.duplicates}
        known = {
            name: own[name] for name in own if name.replace("threshold", "cut") in settings.model_fields_set
        } | known
    return options.over(Options(**known), recipe=options.recipe if settings.fields else None)


def loads_for(options: Options, tables: Sequence[pa.Table]) -> Recipe:
    """That of `options.recipe`, which must fit these tables, with the rules of the options."""
    recipe = loads(options.recipe or "")
    design = recipe.design
    if options.on or options.kind or options.ignore or (options.raw and not design.raw):
        raise invalid("it decides how columns are read, so edit it instead of passing --on, --kind, --ignore or --raw")
    if (count := len(design.alignments)) != len(tables):
        raise invalid(f"it is for {'deduplicating one table' if count == 1 else f'linking {count} tables'}")
    for table, alignment in zip(tables, design.alignments, strict=True):
        for reading in alignment.values():
            for name in reading.columns:
                find_column(table, name, ", which the recipe reads")
    return recipe._replace(design=replace(design, fields=with_rules(design.fields, design.alignments, tables, options)))


def loads(text: str) -> Recipe:
    from samegrain.matching.model.recipe_schema import parse

    settings, known = parse(text)
    if not settings.fields:
        raise invalid("it has no fields")
    synonyms = tuple(map(tuple, Options(synonyms=known.get("synonyms", ())).synonyms))
    readings = {name: _readings(name, field, settings.tables) for name, field in settings.fields.items()}
    design = Design(
        tuple(_field(name, field)._replace(synonyms=synonyms) for name, field in settings.fields.items()),
        tuple(
            {name: own[side] for name, own in readings.items() if own[side].columns} for side in range(settings.tables)
        ),
        raw=settings.raw,
        cut=settings.cut,
        duplicates=settings.duplicates,
        distinct_tables=tuple(table - 1 for table in settings.distinct_tables),
    )
    if settings.version < 2:
        return Recipe(replace(design, notes=(_MIGRATED,)))
    if not settings.learned:
        return Recipe(design)

    search = settings.search
    keys = [
        tuple((name, WHOLE if length == "all" else int(length)) for name, length in key.items()) for key in search.keys
    ]
    usable = tuple(key for key in keys if all(name in readings for name, _ in key))
    unknown = dict.fromkeys(name for key in keys for name, _ in key if name not in readings)
    notes = tuple(f"The recipe has no field {name!r:.60}, so the search keys with it are left out." for name in unknown)
    return Recipe(
        replace(design, notes=notes), Search(usable, search.words, search.budget, search.patience), _learned(settings)
    )


def _field(name: str, own: "FieldSettings") -> Field:
    rules = {"identifier": own.identifier, "must_agree": own.must_agree, "missing": tuple(own.missing)}
    return declared_field(name, own.kind)._replace(**rules)  # type: ignore[arg-type]


def _readings(name: str, field: "FieldSettings", tables: int) -> list[Reading]:
    """For each table. Columns that are not given are named like the field."""
    if tables in _SIDES:
        given = [(getattr(field, f"{side}columns"), getattr(field, f"{side}form")) for side in _SIDES[tables]]
    else:
        given = [*zip([*field.table_columns, *[None] * tables], [*field.table_forms, *[""] * tables], strict=False)]
    return [Reading((name,) if columns is None else tuple(columns), form) for columns, form in given[:tables]]


def _learned(settings: "RecipeSettings") -> Learned:
    prior, table = _unpacked(settings.learned, "learned", 1, TABLE_WIDTH + OUTCOME_WIDTH)
    packed = [
        _unpacked(field.learned, f"fields.{name}.learned", len(WEIGHTS) + 1, FIELD_WIDTH)
        for name, field in settings.fields.items()
    ]
    fitted, contexts = zip(*packed, strict=True)
    levels = [[0.0, *(getattr(field.weights, name) for name in WEIGHTS)] for field in settings.fields.values()]
    bounds = [settings.prior, settings.reject_below, settings.accept_from]
    weights = Weights(np.array(levels, np.float32), np.array(bounds, np.float32))
    original = Weights(np.array(fitted), np.concatenate([prior, weights.bounds[LOW:]]))
    taught = Taught.nothing(len(levels))
    texts = {f"fields.{name}.taught": own.taught for name, own in settings.fields.items()} | {"taught": settings.taught}
    for (name, text), own in zip(texts.items(), [*taught.feature_weights, taught.fact_weights], strict=True):
        own[:] = _unpacked(text, name, 0, len(own))[1] if text else 0
    context = Context(np.array(contexts), table[:TABLE_WIDTH])
    return Learned(context, table[TABLE_WIDTH:], frozen(original), frozen(weights), taught)


def _unpacked(text: str, name: str, weights: int, context: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    layout = np.dtype([("weights", "<f4", (weights,)), ("context", "<f2", (context,))])
    try:
        (parts,) = np.frombuffer(base64.b64decode(text, validate=True), layout).tolist()
    except ValueError:
        parts = (np.nan,)
    if not all((np.abs(part) <= MOST_BITS).all() for part in parts):
        raise invalid(f"{name} is damaged; copy it again from the saved recipe")
    return np.array(parts[0], np.float32), np.array(parts[1], np.float32)


def invalid(problem: str, advice: str = "") -> InvalidInput:
    return InvalidInput(f"The recipe cannot be used: {problem}. {advice}".strip(), "INVALID_RECIPE")
