"""Reads the requests that give a choice either as a typed field or as text."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from samegrain.errors import InvalidInput
from samegrain.matching.options import Options


def options_of(request: Any) -> Options:
    """From its `options` or its `options_json`."""
    if not request.HasField("options"):
        return Options.from_json(request.options_json or "{}")
    _refuse_both("options", "options_json", request)
    if len(unknown := UnknownFieldSet(request.options)):
        raise _too_new(f"field {unknown[0].field_number} of JobOptions")
    return Options(**{field.name: _plain(field, value) for field, value in request.options.ListFields()})


def choice_of(request: Message, enum: str, text: str) -> str:
    """The name that its field `enum` or its field `text` gives, as the command spells it; empty if neither is set."""
    if not (number := getattr(request, enum)):
        return str(getattr(request, text))
    _refuse_both(enum, text, request)
    return str(_plain(request.DESCRIPTOR.fields_by_name[enum], number))


def reading_of(given: Any) -> dict[str, Any]:
    """The keywords of `read_bytes` that a JobInput sets."""
    return {field.name: value for field, value in given.reading.ListFields()}


def _plain(field: Any, value: Any) -> Any:
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        parts = field.message_type.fields
        entries = [tuple(_plain(part, getattr(each, part.name)) for part in parts) for each in value]
        return entries if len(parts) > 1 else [tuple(entry[0]) for entry in entries]  # which only wraps a list
    if field.type != FieldDescriptor.TYPE_ENUM:
        return value
    if value not in field.enum_type.values_by_number:
        raise _too_new(f"value {value} of {field.enum_type.name}")
    prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
    return field.enum_type.values_by_number[value].name.removeprefix(prefix).lower().replace("_", "-")


def _refuse_both(typed: str, text: str, request: Message) -> None:
    if getattr(request, text):
        raise InvalidInput(f"Set either {typed} or {text}, not both.", "INVALID_OPTIONS")


def _too_new(what: str) -> InvalidInput:
    return InvalidInput(f"This server does not know {what}: leave it out, or upgrade the server.", "INVALID_OPTIONS")
