"""Prints messages as JSON, and rows as aligned text."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samegrain.report.summary import aligned, printable

if TYPE_CHECKING:
    from google.protobuf.message import Message


def as_json(message: "Message") -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)


def print_rows(rows: Sequence[Sequence[object]]) -> None:
    print(*aligned([[printable(str(cell)) for cell in row] for row in rows]), sep="\n")
