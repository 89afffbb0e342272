"""Converts between this package's dataclasses and the protobuf messages with the same names and fields."""

from dataclasses import is_dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from samegrain.errors import InvalidInput
from samegrain.hashing.load.advice import Advice
from samegrain.hashing.load.tracking import KeyLoad, ShardLoad
from samegrain.hashing.maps.changes import Change, ShardUpdate
from samegrain.hashing.maps.plans import KeyMove, Move, Plan
from samegrain.hashing.maps.shard_map import FORMAT, MapVersion, Pin, Range, Restriction, Salt, Shard, ShardMap
from samegrain.versions import check_format

AnyMessage = TypeVar("AnyMessage", bound=Message)
Value = TypeVar("Value")

_MAPS = (MapVersion, ShardMap, Shard, Range, Pin, Restriction, Salt)
_CLASSES = {cls.__name__: cls for cls in (*_MAPS, Change, ShardUpdate, Plan, Move, KeyMove, Advice, KeyLoad, ShardLoad)}


def message(kind: type[AnyMessage], **fields: Any) -> AnyMessage:
    """A message, any of whose fields may be given as a dataclass."""
    try:
        return kind(**{name: _plain(value) for name, value in fields.items()})
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"a value has the wrong type or is out of range: {error}") from None


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {name: _plain(each) for name, each in vars(value).items() if each is not None}
    if isinstance(value, tuple | list) and value and is_dataclass(value[0]):
        return list(map(_plain, value))
    return value


def parsed(kind: type[Value], given: Message) -> Value:
    fields: dict[str, Any] = {}
    for field, value in given.ListFields():
        if field.message_type is None:
            fields[field.name] = tuple(value) if field.is_repeated else value
        else:
            inner = _CLASSES[field.message_type.name]
            repeated = field.is_repeated
            fields[field.name] = tuple(parsed(inner, each) for each in value) if repeated else parsed(inner, value)
    if kind is MapVersion:
        check_format(f"the map {fields.get('name')}", fields.get("format", 0), FORMAT)
    return kind(**fields)
