"""A dataset version's manifest: its sources, its training options and its counts."""

import secrets
import time
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, Field, NonNegativeInt

from samegrain.errors import NotFound
from samegrain.matching.compare.fields import Reading
from samegrain.matching.options import suggest

FORMAT_VERSION = 2
"""Of the manifest and of every part."""


def new_uid() -> str:
    return secrets.token_hex(8)


class _Frozen(BaseModel, frozen=True, extra="forbid", defer_build=True):
    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Source(_Frozen, frozen=True):
    name: str
    id_column: str = ""
    columns: tuple[str, ...] = ()
    """Besides the id. Values are stored by their position here, so while it has records only a rollback shortens it."""
    from_file: bool = False
    readings: Mapping[str, Reading] = {}
    """Where it keeps each of the dataset's columns, which are named by the first source to have them."""
    doubtful: tuple[str, ...] = ()
    """The dataset's columns whose readings are unconfirmed guesses: compared, but not merged in golden records."""
    alignment: Mapping[str, Reading] = {}
    """For each field of the model, the dataset's columns, and how this source spells dates and numbers."""
    records: NonNegativeInt = 0
    trained_on: NonNegativeInt = 0
    """Its records when the model was learned."""


class Manifest(_Frozen, frozen=True):
    format: int = FORMAT_VERSION
    name: str
    uid: str = Field(default_factory=new_uid)
    """Tells it from an earlier dataset of the same name."""
    lineage: str = Field(default_factory=new_uid, max_length=32)
    """Shared with its dumps, and with every dataset that is restored from them."""
    version: NonNegativeInt = 0
    etag: str = ""
    written_ms: NonNegativeInt = 0
    sources: tuple[Source, ...] = ()
    options: Mapping[str, Any] = {}
    """The fields of `Options` that training takes."""
    shard_by: str = ""
    trained_on: NonNegativeInt = 0
    trained_rows: NonNegativeInt = 0
    """The rows, empty ones included, when the model was learned."""
    model_format: int = 0
    model_version: NonNegativeInt = 0
    """The version that stored the model."""
    rebuilt: NonNegativeInt = 0
    """The version that last numbered the rows afresh."""
    earliest: NonNegativeInt = 1
    """The oldest version that it can be rolled back to."""
    entities: NonNegativeInt = 0
    decisions: NonNegativeInt = 0
    authors: tuple[tuple[str, str], ...] = ()
    """Of decisions: each principal, with the name of the person that it gave."""
    events: NonNegativeInt = 0
    erased: NonNegativeInt = 0
    jobs: tuple[str, ...] = ()
    """The latest loads, so that one that is replayed after a failover is not applied twice."""

    @property
    def records(self) -> int:
        return sum(source.records for source in self.sources)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for source in self.sources for name in source.readings))

    @property
    def settings(self) -> dict[str, Any]:
        """What a rollback takes from the manifest of the version that it goes back to."""
        kept = {name: getattr(self, name) for name in ("options", "shard_by", "trained_on", "model_format")}
        return kept | {"sources": tuple(source.but(records=0) for source in self.sources)}

    def next(self) -> "Manifest":
        return self.but(version=self.version + 1, etag=secrets.token_hex(16), written_ms=time.time_ns() // 1_000_000)

    def source(self, name: str) -> Source | None:
        return next((source for source in self.sources if source.name == name), None)

    def source_number(self, name: str) -> int:
        names = [source.name for source in self.sources]
        if name not in names:
            hint = suggest(name, names) if names else "It is empty."
            raise NotFound(f"The dataset {self.name!r} has no source {name[:128]!r}. {hint}", "UNKNOWN_SOURCE")
        return names.index(name)

    def with_source(self, source: Source) -> tuple[Source, ...]:
        """The sources, with this one in place of its namesake, or else at the end."""
        others = tuple(source if each.name == source.name else each for each in self.sources)
        return others if self.source(source.name) else (*others, source)
