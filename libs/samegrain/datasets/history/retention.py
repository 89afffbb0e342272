"""Drops the rows that only old versions need, and numbers the rest afresh."""

from dataclasses import replace

import numpy as np

from samegrain.datasets.history.log import CHANGE, Log
from samegrain.datasets.pages import Pages
from samegrain.datasets.version import Version, renumbered

ROWS_PER_RECORD, ALWAYS_KEPT = 3, 100_000
"""However recent, no more earlier rows are kept than so many for each record, or than so many in all."""
MORE_FOR_RESOLVE = 1_000_000
"""A Resolve leaves so many more: the right to resolve is given widely, and expiry cannot be undone."""


def expired_until(version: Version, before_ms: float, by_resolve: bool) -> int:
    """The last version whose replaced and deleted rows are too old, or too many, to keep. 0 if there is none."""
    changes, writes = version.changes.since(), version.writes.since()
    emptied = changes["version"][changes["entity"] == 0]
    too_old = writes["version"][writes["time_ms"] < before_ms].max(initial=0)
    most = max(ROWS_PER_RECORD * version.manifest.records, ALWAYS_KEPT) + (MORE_FOR_RESOLVE if by_resolve else 0)
    too_many = emptied[:-most]
    too_many = too_many[too_many < version.manifest.version]  # even a snapshot that deletes nearly all can be undone
    return int(max(emptied[emptied <= too_old].max(initial=0), too_many.max(initial=0)))


def without_history(version: Version, until: int) -> Version:
    """Without the rows that were emptied up to version `until`, which becomes the earliest to roll back to."""
    changes, kept = version.changes.since(), np.ones(len(version.entities), bool)
    kept[changes["row"][(changes["entity"] == 0) & (changes["version"] <= until)]] = False
    manifest, rows, moved = version.manifest, np.flatnonzero(kept), np.cumsum(kept) - 1
    manifest = manifest.but(earliest=max(until, manifest.earliest))
    if kept.all():
        return replace(version, manifest=manifest)
    changes, verdicts = changes[kept[changes["row"]]], version.verdicts
    changes["row"] = moved[changes["row"]]
    needed = kept[verdicts["first"]] & kept[verdicts["second"]] & (verdicts["until"] > until)
    return replace(
        version,
        manifest=manifest.but(rebuilt=manifest.version, trained_rows=int(kept[: manifest.trained_rows].sum())),
        pages=Pages().added(version.pages.take(rows)) if len(rows) else Pages(),
        sources=version.sources[rows],
        entities=version.entities[rows],
        scores=version.scores[rows],
        verdicts=renumbered(verdicts[needed], moved),
        changes=Log(CHANGE).added(changes),
    )
