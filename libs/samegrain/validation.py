"""Type checks, by pydantic, of the dataclasses that callers fill in."""

import dataclasses
from functools import cache
from typing import TYPE_CHECKING, Any, get_args

from samegrain.errors import InvalidInput

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def given_fields(options: Any) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults."""
    values = ((field, getattr(options, field.name)) for field in dataclasses.fields(options))
    return {
        field.name: value for field, value in values if type(value) is not type(field.default) or value != field.default
    }


def check_types(options: Any) -> None:
    """Refuse a field that does not fit its annotation. Defaults and callbacks pass without loading pydantic."""
    given = given_fields(options)
    for field in dataclasses.fields(options):
        if field.name in given and not (callable(field.default) and callable(given[field.name])):
            _check(field.name, field.type, given[field.name])


def _check(name: str, kind: Any, value: object) -> None:
    from pydantic import ValidationError

    try:
        # As in Python, a bool is an int: `header_row=False` says that there is no header.
        counted = isinstance(value, bool) and int in (kind, *get_args(kind))
        _adapter(kind).validate_python(0 if counted else value, strict=True)
    except ValidationError as error:
        problems = error.errors()
        kinds = (problem["msg"].removeprefix("Input should be ").replace("a valid ", "") for problem in problems)
        wanted = " or ".join(dict.fromkeys(kinds))
        raise InvalidInput(
            f"{name} must be of type {wanted}, not {problems[0]['input']!r:.60}.", "INVALID_OPTIONS"
        ) from None


@cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
