"""Store values as JSON objects that carry the version of their format."""

import json
from collections.abc import Mapping
from typing import Any

from samegrain.store.contract import Entry
from samegrain.versions import check_format


def encode(fields: Mapping[str, Any], version: int = 1) -> bytes:
    return json.dumps({"format": version, **fields}, separators=(",", ":")).encode()


def decode(entry: Entry, version: int = 1) -> dict[str, Any]:
    """The fields that were given to `encode`. `version` is the newest that the caller understands."""
    fields: dict[str, Any] = json.loads(entry.value)
    check_format(entry.key, fields.pop("format"), version)
    return fields
