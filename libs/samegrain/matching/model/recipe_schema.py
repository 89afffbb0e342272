"""The settings of a recipe, and the messages for those that are wrong."""

import math
import tomllib
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from samegrain.errors import InvalidInput
from samegrain.matching.blocking.keys import MAX_KEYS, WHOLE, Search
from samegrain.matching.compare.fields import FORMS, MAX_FIELDS
from samegrain.matching.model.recipe import FORMAT_VERSION, MOST_BITS, invalid
from samegrain.matching.options import ALL_KINDS, DUPLICATES, MAX_TABLES, suggest
from samegrain.versions import check_format

MOST_KEYS, MOST_BUDGET, MOST_PATIENCE = 64, 20_000, 200
OPTIONS = (
    *("on", "kind", "identifier", "must_agree", "ignore", "missing", "synonyms"),
    *("threshold", "block", "clustering", "no_duplicates"),
)
"""The settings that are read as `Options` reads them."""

Bits = Annotated[float, Field(ge=-MOST_BITS, le=MOST_BITS)]
Form = Literal[FORMS]  # type: ignore[valid-type]
Length = Literal["all"] | Annotated[int, Field(gt=0, lt=WHOLE)] | Annotated[int, Field(gt=-WHOLE, lt=0)]


class _Settings(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", defer_build=True)


class WeightSettings(_Settings):
    equal: Bits = 0
    typo: Bits = 0
    close: Bits = 0
    partial: Bits = 0
    different: Bits = 0
    moved: Bits = 0
    term_frequency: Bits = 0


class FieldSettings(_Settings):
    kind: Literal[ALL_KINDS] = "name"  # type: ignore[valid-type]
    columns: list[str] | None = None
    form: Form = ""
    left_columns: list[str] | None = None
    left_form: Form = ""
    right_columns: list[str] | None = None
    right_form: Form = ""
    table_columns: list[list[str]] = []
    table_forms: list[Form] = []
    identifier: bool = False
    must_agree: bool = False
    missing: list[str] = []
    learned: str = ""
    taught: str = ""
    weights: WeightSettings = Field(default_factory=WeightSettings)


class SearchSettings(_Settings):
    words: int = Field(Search.words, ge=0, le=MAX_KEYS)
    budget: int = Field(Search.budget, ge=1, le=MOST_BUDGET)
    patience: int = Field(Search.patience, ge=1, le=MOST_PATIENCE)
    keys: list[Annotated[dict[str, Length], Field(min_length=1)]] = Field([], max_length=MOST_KEYS)


class RecipeSettings(_Settings):
    version: int = Field(FORMAT_VERSION, ge=1)
    tables: int = Field(1, ge=1, le=MAX_TABLES)
    raw: bool = False
    cut: float = Field(0.5, ge=0, le=1)
    duplicates: Literal[DUPLICATES] = "both"  # type: ignore[valid-type]
    distinct_tables: list[int] = []
    prior: Bits = 0
    reject_below: float = Field(-math.inf, le=MOST_BITS)
    accept_from: float = Field(math.inf, ge=-MOST_BITS)
    learned: str = ""
    taught: str = ""
    fields: dict[str, FieldSettings] = Field({}, max_length=MAX_FIELDS)
    search: SearchSettings = Field(default_factory=SearchSettings)


def parse(text: str) -> tuple[RecipeSettings, dict[str, Any]]:
    """Its own settings, and those of OPTIONS."""
    try:
        document = {key.replace("-", "_"): value for key, value in tomllib.loads(text).items()}
    except (ValueError, RecursionError) as error:
        raise invalid(f"it is not TOML ({error})") from error
    if not document:
        raise invalid("it is empty")
    if "fields" in document and "version" not in document:
        raise invalid("version is missing")
    if type(version := document.get("version")) is int:
        check_format("the recipe", version, FORMAT_VERSION, InvalidInput)
    options = {name: document.pop(name) for name in OPTIONS if name in document}
    try:
        return RecipeSettings.model_validate(_from_version_1(document) if version == 1 else document), options
    except ValidationError as error:
        raise _explained(error.errors()[0]) from None


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Its weights belong to comparisons that are gone. With `ties`, its duplicates were only a guess."""
    kept = ["version", "tables", "raw", "cut", *([] if document.get("ties", True) else ["duplicates"])]
    fields = document.get("fields", {})
    if isinstance(fields, dict) and all(isinstance(field, dict) for field in fields.values()):
        fields = {
            name: {key: value for key, value in field.items() if key.endswith(("kind", "columns", "form"))}
            for name, field in fields.items()
        }
    return {name: document[name] for name in kept if name in document} | {"fields": fields}


def _explained(problem: Any) -> InvalidInput:
    path = [str(part) for part in problem["loc"]]
    if path[:2] == ["search", "keys"]:
        return invalid(
            f'search.keys takes up to {MOST_KEYS} tables such as {{ surname = 3, dob = "all" }}, and each part of a '
            'key is "all", a number of first characters, or minus a number of last ones'
        )
    name = ".".join(path)
    if problem["type"] == "extra_forbidden":
        owner: Any = {1: RecipeSettings, 2: SearchSettings, 3: FieldSettings, 4: WeightSettings}[len(path)]
        known = [*owner.model_fields, *(OPTIONS if owner is RecipeSettings else ())]
        return invalid(f"there is no setting {name}", suggest(path[-1], known))
    advice = problem["msg"].replace("Input", "It") + "."
    if problem["type"] == "literal_error" and path[-1] == "kind":
        advice = suggest(str(problem["input"]), get_args(FieldSettings.model_fields["kind"].annotation))
    return invalid(f"{name} cannot be {problem['input']!r:.60}", advice)
