"""Store values as JSON objects that carry the version of their format."""

import json
from collections.abc import Mapping
from typing import Any

from samegrain.errors import WrongState
from samegrain.store.contract import Entry


def encode(fields: Mapping[str, Any], version: int = 1) -> bytes:
    return json.dumps({"format": version, **fields}, separators=(",", ":")).encode()


def decode(entry: Entry, version: int = 1) -> dict[str, Any]:
    """The fields that were given to `encode`. `version` is the newest that the caller understands."""
    fields: dict[str, Any] = json.loads(entry.value)
    check_format(entry.key, fields.pop("format"), version)
    return fields


def check_format(what: str, found: int, known: int) -> None:
    if found > known:
        raise WrongState(
            f"{what} has format {found}, and this release reads up to {known}: upgrade Samegrain", "NEWER_FORMAT"
        )
