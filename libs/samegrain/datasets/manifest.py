"""A dataset version's manifest: its sources, its training options and its counts."""

import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from samegrain.errors import NotFound
from samegrain.matching.compare.fields import Reading
from samegrain.matching.options import suggest
from samegrain.versions import check_format

FORMAT_VERSION = 1
"""Of the manifest and of every part."""
_STORED_ETAG, _STORED_MODEL_FORMAT = "stamp", "engine"


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    id_column: str = ""
    columns: tuple[str, ...] = ()
    """Besides the id. Values are stored by their position here, so it only ever grows at the end."""
    from_file: bool = False
    readings: Mapping[str, Reading] = field(default_factory=dict)
    """Where it keeps each of the dataset's columns, which are named by the first source to have them."""
    alignment: Mapping[str, Reading] = field(default_factory=dict)
    """For each field of the model, the dataset's columns, and how this source spells dates and numbers."""
    records: int = 0


@dataclass(frozen=True, kw_only=True)
class Manifest:
    name: str
    uid: str = field(default_factory=lambda: secrets.token_hex(8))
    """Tells it from an earlier dataset of the same name."""
    version: int = 0
    etag: str = ""
    written_ms: int = 0
    sources: tuple[Source, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `Options` that training takes."""
    shard_by: str = ""
    trained_on: int = 0
    model_format: int = 0
    rebuilt: int = 0
    """The version that last numbered the rows afresh."""
    entities: int = 0
    decisions: int = 0
    events: int = 0
    jobs: tuple[str, ...] = ()
    """The latest loads, so that one that is replayed after a failover is not applied twice."""

    @property
    def records(self) -> int:
        return sum(source.records for source in self.sources)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for source in self.sources for name in source.readings))

    def next(self, **changes: Any) -> "Manifest":
        now_ms = time.time_ns() // 1_000_000
        return replace(self, version=self.version + 1, etag=secrets.token_hex(16), written_ms=now_ms, **changes)

    def source(self, name: str) -> Source | None:
        return next((source for source in self.sources if source.name == name), None)

    def source_number(self, name: str) -> int:
        names = [source.name for source in self.sources]
        if name not in names:
            hint = suggest(name, names) if names else "It is empty."
            raise NotFound(f"The dataset {self.name!r} has no source {name[:128]!r}. {hint}", "UNKNOWN_SOURCE")
        return names.index(name)

    def to_json(self) -> str:
        fields = {_STORED_ETAG if name == "etag" else name: value for name, value in asdict(self).items()}
        fields[_STORED_MODEL_FORMAT] = fields.pop("model_format")
        return json.dumps({"format": FORMAT_VERSION, **fields})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Manifest":
        fields = json.loads(text)
        check_format("the dataset", fields.pop("format"), FORMAT_VERSION)
        fields["etag"], model_format = fields.pop(_STORED_ETAG), fields.pop(_STORED_MODEL_FORMAT)
        fields["model_format"] = model_format if isinstance(model_format, int) else 1  # which was named by a hash
        return cls(**fields | {"sources": tuple(map(_source, fields["sources"])), "jobs": tuple(fields["jobs"])})


def _source(fields: dict[str, Any]) -> Source:
    for part in ("readings", "alignment"):
        fields[part] = {name: Reading(tuple(columns), form) for name, (columns, form) in fields[part].items()}
    return Source(columns=tuple(fields.pop("columns")), **fields)
