"""Datasets in the SQL database. Each version is one SQL transaction, conditional on the etag of the one before."""

import secrets
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from samegrain.database import Database
from samegrain.database.datasets import datasets, erasures, parts, requests
from samegrain.datasets.manifest import FORMAT_VERSION, Manifest
from samegrain.datasets.storage.fence import Fence
from samegrain.datasets.storage.formats import read_manifest, read_version
from samegrain.datasets.storage.parts import KINDS_BY_ROW, MODEL_KINDS, Part, assemble, differences, kept
from samegrain.datasets.version import Version
from samegrain.errors import AlreadyExists, Conflict, LimitExceeded, NotFound
from samegrain.names import checked_name

MAX_DATASETS = 10_000
MAX_MANIFEST_BYTES = 64 << 20
PIECE_BYTES = 4 << 20
PARTS_AT_ONCE = 64
MOST_IDLE_S = 10
REQUEST_KEPT_MS = 24 * 3600 * 1000
_ETAG = sa.select(datasets.c.etag).where(datasets.c.name == sa.bindparam("name"))
_MANIFEST = sa.select(datasets.c.manifest).where(datasets.c.name == sa.bindparam("name"))


class Receipt(NamedTuple):
    """What is kept of a call that had a request id. It holds no value or id of a record."""

    key: str
    digest: str
    """Of the request."""
    answer: bytes = b""


class Storage:
    """A write's `fence` is None where there is no leader: embedded, or for a change that any coordinator may make."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.scrub, self.close = database.scrub, database.close

    def names(self) -> list[str]:
        with self._database.read() as connection:
            return sorted(connection.scalars(sa.select(datasets.c.name)))

    def etag(self, name: str) -> str:
        with self._database.glance() as connection:
            return _one(connection, _ETAG, name)

    def manifest(self, name: str) -> Manifest:
        with self._database.read() as connection:
            return read_manifest(_one(connection, _MANIFEST, name))

    def read(self, name: str, known: Version | None) -> Version:
        """The latest version. What it shares with `known` is not read again."""
        with self._database.read() as connection:
            manifest = read_manifest(_one(connection, _MANIFEST, name))
            if known and known.manifest.etag == manifest.etag:
                return known
            base = kept(known, manifest)
            current = sa.or_(parts.c.kind.not_in(MODEL_KINDS), parts.c.number == manifest.model_version)
            newer = parts.c.version > base.manifest.version
            found = _read_parts(connection, name, newer, current, parts.c.kind != "settings")
        if manifest.format == FORMAT_VERSION:
            return assemble(base, manifest, found)
        with suppress(Conflict):
            return self._migrated(read_version(manifest, found))
        return self.read(name, None)

    def settings(self, name: str, numbers: Iterable[int]) -> dict[int, Manifest]:
        """A manifest with the settings of each of these versions."""
        with self._database.read() as connection:
            return _read_settings(connection, name, numbers)

    def as_of(self, name: str, number: int) -> tuple[Manifest, bytes, bytes]:
        """The settings, the model and the link models of an earlier version."""
        with self._database.read() as connection:
            then = _read_settings(connection, name, [number])[number]
            models = _read_parts(connection, name, parts.c.kind.in_(MODEL_KINDS), parts.c.number == then.model_version)
        model, links = (next(part.data for part in models if part.kind == kind) for kind in MODEL_KINDS)
        return then, model, links

    def receipt(self, name: str, key: str) -> Receipt | None:
        query = sa.select(requests.c.key, requests.c.digest, requests.c.answer)
        with self._database.glance() as connection:
            found = connection.execute(query.where(requests.c.dataset == name, requests.c.key == key)).first()
        return Receipt(*found) if found else None

    def erasures(self, lineage: str) -> NDArray[np.int64]:
        """The tombstones of every dataset of a lineage, even of one that has been deleted."""
        with self._database.read() as connection:
            query = sa.select(erasures.c.digest).where(erasures.c.lineage == lineage).distinct()
            return np.fromiter(connection.scalars(query), np.int64)

    def create(self, first: Version, fence: Fence | None) -> None:
        manifest = first.manifest
        checked_name("dataset", manifest.name)
        with self._write(fence) as connection:
            if connection.execute(sa.select(sa.func.count()).select_from(datasets)).scalar_one() >= MAX_DATASETS:
                raise LimitExceeded(f"There can be {MAX_DATASETS:,} datasets.", "TOO_MANY_DATASETS")
            insert = self._database.insert(datasets).values(name=manifest.name, **_columns(manifest))
            if not connection.scalar(insert.on_conflict_do_nothing().returning(datasets.c.name)):
                raise AlreadyExists(f"The dataset {manifest.name!r} already exists.", "DATASET_EXISTS")
            self._write_version(connection, None, first)

    def commit(self, old: Version, new: Version, fence: Fence | None, receipt: Receipt | None = None) -> None:
        """`new` may be `old`, to store a receipt alone."""
        manifest, own = new.manifest, parts.c.dataset == new.manifest.name
        with self._write(fence) as connection:
            _advance(connection, old.manifest.etag, manifest)
            if new is not old:
                if manifest.rebuilt == manifest.version:
                    connection.execute(parts.delete().where(own, parts.c.kind.in_(KINDS_BY_ROW)))
                self._write_version(connection, old, new)
            if manifest.earliest > old.manifest.earliest:
                for kind in ("settings", *MODEL_KINDS):
                    needed = connection.scalar(sa.select(_latest(manifest.name, kind, manifest.earliest)))
                    connection.execute(parts.delete().where(own, parts.c.kind == kind, parts.c.number < (needed or 0)))
            if receipt:
                now_ms = time.time_ns() // 1_000_000
                expired = requests.c.dataset == manifest.name, requests.c.time_ms < now_ms - REQUEST_KEPT_MS
                connection.execute(requests.delete().where(*expired))
                connection.execute(requests.insert().values(dataset=manifest.name, time_ms=now_ms, **receipt._asdict()))

    def delete(self, name: str, fence: Fence | None) -> None:
        with self._write(fence) as connection:
            _one(connection, _ETAG, name)
            connection.execute(datasets.delete().where(datasets.c.name == name))
            for table in (parts, requests):
                connection.execute(table.delete().where(table.c.dataset == name))

    def _migrated(self, version: Version) -> Version:
        """Store it in today's format, as the same version."""
        etag, manifest = version.manifest.etag, version.manifest.but(etag=secrets.token_hex(16))
        version = replace(version, manifest=manifest)
        with self._write(None) as connection:
            _advance(connection, etag, manifest)
            connection.execute(parts.delete().where(parts.c.dataset == manifest.name))
            self._write_version(connection, None, version)
        return version

    @contextmanager
    def _write(self, fence: Fence | None) -> Iterator[sa.Connection]:
        with self._database.write() as connection:
            if connection.dialect.name == "postgresql":  # a process that freezes here must not hold its locks for ever
                connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{MOST_IDLE_S}s'")
            if fence:
                fence.hold(connection)
            yield connection

    def _write_version(self, connection: sa.Connection, old: Version | None, new: Version) -> None:
        manifest = new.manifest
        for batch in _in_batches(differences(old, new)):
            if old:
                places = sa.tuple_(parts.c.kind, parts.c.number).in_([part[:2] for part in batch])
                connection.execute(parts.delete().where(parts.c.dataset == manifest.name, places))
            common = {"dataset": manifest.name, "version": manifest.version}
            pieces = [
                common | {"kind": kind, "number": number, "piece": piece, "data": data[start : start + PIECE_BYTES]}
                for kind, number, data in batch
                for piece, start in enumerate(range(0, len(data) or 1, PIECE_BYTES))
            ]
            connection.execute(parts.insert(), pieces)

        before = old.erased if old else new.erased[:0]
        if before is new.erased:
            return
        if added := np.setdiff1d(new.erased, before).tolist():
            rows = [{"lineage": manifest.lineage, "uid": manifest.uid, "digest": digest} for digest in added]
            connection.execute(self._database.insert(erasures).on_conflict_do_nothing(), rows)
        if lifted := np.setdiff1d(before, new.erased).tolist():
            own = erasures.c.lineage == manifest.lineage, erasures.c.uid == manifest.uid
            lift = erasures.delete().where(*own, erasures.c.digest == sa.bindparam("lifted"))
            connection.execute(lift, [{"lifted": digest} for digest in lifted])


def _columns(manifest: Manifest) -> dict[str, str]:
    if len((text := manifest.model_dump_json()).encode()) > MAX_MANIFEST_BYTES:
        raise LimitExceeded(
            f"A dataset's headers and recipe may take {MAX_MANIFEST_BYTES >> 20} MiB in all.", "MANIFEST_TOO_LARGE"
        )
    return {"etag": manifest.etag, "manifest": text}


def _advance(connection: sa.Connection, etag: str, manifest: Manifest) -> None:
    unchanged = datasets.c.name == manifest.name, datasets.c.etag == etag
    if not connection.execute(datasets.update().where(*unchanged).values(**_columns(manifest))).rowcount:
        raise Conflict(f"Another coordinator changed the dataset {manifest.name!r} first: try again.")


def _latest(name: str, kind: str, version: int) -> sa.ScalarSelect[Any]:
    """The number of the last part of a kind that is numbered by version, as of one."""
    other = parts.alias()
    own = other.c.dataset == name, other.c.kind == kind, other.c.number <= version
    return sa.select(sa.func.max(other.c.number)).where(*own).scalar_subquery()


def _read_parts(connection: sa.Connection, name: str, *conditions: sa.ColumnElement[bool]) -> list[Part]:
    query = sa.select(parts.c.kind, parts.c.number, parts.c.piece, parts.c.data)
    pieces = sorted(map(tuple, connection.execute(query.where(parts.c.dataset == name, *conditions))))
    by_part = groupby(pieces, lambda piece: piece[:2])
    return [Part(kind, number, b"".join(piece[3] for piece in own)) for (kind, number), own in by_part]


def _read_settings(connection: sa.Connection, name: str, numbers: Iterable[int]) -> dict[int, Manifest]:
    """A version that has expired gets those of the earliest that is kept."""
    _one(connection, _ETAG, name)
    query = sa.select(parts.c.number).where(parts.c.dataset == name, parts.c.kind == "settings", parts.c.piece == 0)
    stored = sorted(connection.scalars(query))
    in_force = {number: stored[max(bisect_right(stored, number) - 1, 0)] for number in numbers}
    found = _read_parts(connection, name, parts.c.kind == "settings", parts.c.number.in_({*in_force.values()}))
    manifests = {part.number: read_manifest(part.data) for part in found}
    return {number: manifests[since] for number, since in in_force.items()}


def _in_batches(found: Iterable[Part]) -> Iterator[list[Part]]:
    rest = iter(found)
    return iter(lambda: list(islice(rest, PARTS_AT_ONCE)), [])


def _one(connection: sa.Connection, query: sa.Select[Any], name: str) -> str:
    found: str | None = connection.scalar(query, {"name": checked_name("dataset", name)})
    if found is None:
        raise NotFound(
            f"There is no dataset {name!r}. Make it with `samegrain dataset create {name}`.", "UNKNOWN_DATASET"
        )
    return found
