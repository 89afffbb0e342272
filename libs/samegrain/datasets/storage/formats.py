"""Reads a manifest and its parts in any format that a release has written."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from samegrain.datasets.history import log
from samegrain.datasets.history.retention import without_history
from samegrain.datasets.manifest import FORMAT_VERSION, Manifest
from samegrain.datasets.storage.parts import Part, assemble, kept
from samegrain.datasets.version import DECISION, IN_FORCE, Version
from samegrain.versions import check_format

_ASSIGNMENT_1 = np.dtype([("row", "<i4"), ("source", "<i2"), ("entity", "<i8"), ("score", "<f8")])
_DECISION_1 = np.dtype([("first", "<i4"), ("second", "<i4"), ("same", "?")])


def read_manifest(text: str | bytes) -> Manifest:
    """Its `format` stays that of the text, and so of the parts."""
    fields = json.loads(text)
    check_format("the dataset", fields["format"], FORMAT_VERSION)
    return Manifest.model_validate(fields if fields["format"] == FORMAT_VERSION else _from_format_1(fields))


def read_version(manifest: Manifest, parts: Iterable[Part]) -> Version:
    """From all of its parts, and in today's format."""
    if manifest.format == FORMAT_VERSION:
        return assemble(kept(None, manifest), manifest, parts)
    # Format 1 had no history: each row's last assignment becomes its only change.
    parts, manifest = sorted(parts), manifest.but(format=FORMAT_VERSION)
    assigned = np.frombuffer(b"".join(part.data for part in parts if part.kind == "entities"), _ASSIGNMENT_1)[::-1]
    assigned = assigned[np.unique(assigned["row"], return_index=True)[1]]
    columns = {name: assigned[name] for name in _ASSIGNMENT_1.names or ()}
    changes = log.Log(log.CHANGE).added(log.changes_of(manifest.version, kind=log.ADDED, **columns))
    decided = np.frombuffer(b"".join(part.data for part in parts if part.kind == "decisions"), _DECISION_1)
    verdicts = np.array([(*decision, manifest.version, IN_FORCE, 0, 0) for decision in decided.tolist()], DECISION)
    parts = [part for part in parts if part.kind in ("records", "feed", "model")]
    parts += [Part("changes", number, page.tobytes()) for number, page in enumerate(changes.pages)]
    return without_history(replace(read_version(manifest, parts), verdicts=verdicts), manifest.version)


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    fields["etag"], engine = fields.pop("stamp"), fields.pop("engine")
    for source in fields["sources"]:  # it did not record which pairings were guesses
        source["trained_on"] = source["records"]
        source["doubtful"] = [
            name
            for name, (columns, _) in source["readings"].items()
            if name.casefold() not in (own := " + ".join(columns).casefold(), f"{source['name'].casefold()}.{own}")
        ]
    return fields | {
        "model_format": engine if isinstance(engine, int) else 1,  # release 0.1.0 named it by a hash
        "lineage": fields["uid"],
        "trained_rows": fields["trained_on"],
        "earliest": fields["version"],
    }
