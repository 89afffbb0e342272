"""Makes an earlier version's records, IDs, decisions and model the newest version."""

from dataclasses import replace

import numpy as np

from samegrain.datasets.entity_ids import events_between
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.matcher import Matcher, reopened
from samegrain.datasets.transaction import Transaction
from samegrain.errors import OutOfRange


def check_reachable(manifest: Manifest, number: int) -> None:
    if not manifest.earliest <= number <= manifest.version:
        raise OutOfRange(
            f"The dataset {manifest.name!r} can be rolled back to versions {manifest.earliest} to {manifest.version}, "
            f"not to {number}.",
            "UNKNOWN_VERSION",
        )


def roll_back(transaction: Transaction, number: int, then: Manifest, model: bytes, links: bytes) -> int:
    """`then`, `model` and `links` are that version's. Gives how many of its records have been deleted since."""
    now = transaction.version
    changes = now.changes.since()
    changes = changes[changes["version"] <= number]
    entities, scores = np.zeros_like(now.entities), np.zeros_like(now.scores)
    entities[changes["row"]], scores[changes["row"]] = changes["entity"], changes["score"]
    deleted = (entities != 0) & np.asarray(now.pages.ids().is_null())
    entities[deleted] = 0

    # An index only grows, so values that were replaced come back in new rows.
    returning = np.flatnonzero((entities != 0) & (now.entities == 0))
    returning = returning[np.argsort(now.sources[returning], kind="stable")]
    for source in np.unique(now.sources[returning]).tolist():
        records = now.pages.take(returning[now.sources[returning] == source])
        transaction.append(source, records, now.latest(source, records["id"].combine_chunks()))
    entities, scores = np.append(entities, entities[returning]), np.append(scores, scores[returning])
    entities[returning] = 0
    transaction.retire(np.flatnonzero((entities == 0) & (transaction.version.entities != 0)))

    verdicts = transaction.version.verdicts
    verdicts = verdicts[(verdicts["since"] <= number) & (verdicts["until"] > number)]
    # A record keeps its decisions when only its earlier values are erased, but cannot come back without them.
    transaction.keep_decisions(verdicts[(entities[verdicts["first"]] != 0) & (entities[verdicts["second"]] != 0)])
    current, settings = transaction.version.manifest.sources, then.settings
    sources = [old.but(records=new.records) for old, new in zip(then.sources, current, strict=False)]
    # A later source keeps its number, which the history refers to, but gives the dataset no columns.
    sources += [later.but(readings={}, doubtful=(), alignment={}) for later in current[len(sources) :]]
    transaction.configure(**settings | {"sources": tuple(sources)})

    before = np.append(now.entities, transaction.entities_replaced())
    transaction.finish(entities, scores, events_between(before, entities))
    version = transaction.version
    if not version.manifest.records:
        model = links = b""
    if (model, links) != (version.model, version.links):
        manifest = version.manifest.but(model_version=version.manifest.version, trained_rows=len(entities))
        version = replace(version, manifest=manifest, model=model, links=links)
    transaction.adopt(reopened(version, Matcher(now, transaction.matcher.index, transaction.matcher.links)))
    return int(deleted.sum())
