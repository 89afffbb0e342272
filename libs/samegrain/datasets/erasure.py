"""Tombstones: digests of the source and id of each erased record, by which it is kept from coming back."""

import hashlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import among, follow
from samegrain.datasets.pages import Rows
from samegrain.datasets.version import Version

Digests = NDArray[np.int64]


def digests(lineage: str, source: str, ids: pa.Array) -> Digests:
    prefix = f"{lineage}/{source}/"
    hashed = (hashlib.sha256((prefix + id).encode()).digest()[:8] for id in ids.to_pylist())
    return np.frombuffer(b"".join(hashed), "<i8")


def is_erased(version: Version, source: str, ids: pa.Array) -> NDArray[np.bool_]:
    if not len(version.erased):
        return np.zeros(len(ids), bool)
    return among(digests(version.manifest.lineage, source, ids), version.erased)


def row_digests(version: Version, rows: Rows) -> Digests:
    found = np.empty(len(rows), np.int64)
    for number in np.unique(version.sources[rows]).tolist():
        own = version.sources[rows] == number
        ids = version.pages.take(rows[own])["id"]
        found[own] = digests(version.manifest.lineage, version.manifest.sources[number].name, ids)
    return found


def rows_to_erase(version: Version, entity: int) -> tuple[Rows, Rows]:
    """The entity's records, with those that a snapshot or a rollback took out of it; and the rows replaced in it.

    The record of a replaced row may have left the entity since, with other values.
    """
    changes = version.changes.since()
    ended = changes[changes["entity"] == 0]
    rows = ended["row"][among(follow(version.feed, ended["before"]), np.array([entity]))].astype(np.int64)
    rows = rows[np.asarray(version.pages.take(rows)["id"].is_valid(), bool)]
    last = [
        row
        for source in np.unique(version.sources[rows]).tolist()
        for own in [rows[version.sources[rows] == source]]
        for row in own[own == version.latest(source, version.pages.take(own)["id"].combine_chunks())]
    ]
    records = np.union1d(np.flatnonzero(version.entities == entity), np.array(last, np.int64))
    return records, np.setdiff1d(rows, records)
