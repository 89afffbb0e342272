"""Datasets in the SQL database. Each version is one SQL transaction, conditional on the etag of the one before."""

from itertools import islice
from typing import Any

import sqlalchemy as sa

from samegrain.database import Database
from samegrain.database.datasets import datasets, parts
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.storage.parts import Part, assemble, differences, kept, obsolete_kinds
from samegrain.datasets.version import Version
from samegrain.errors import AlreadyExists, Conflict, LimitExceeded, NotFound
from samegrain.names import checked_name

MAX_DATASETS = 10_000
PARTS_AT_ONCE = 64
MOST_IDLE_S = 30
_ETAG = sa.select(datasets.c.etag).where(datasets.c.name == sa.bindparam("name"))
_MANIFEST = sa.select(datasets.c.manifest).where(datasets.c.name == sa.bindparam("name"))


class Storage:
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
            return Manifest.from_json(_one(connection, _MANIFEST, name))

    def read(self, name: str, known: Version | None) -> Version:
        """The latest version. What it shares with `known` is not read again."""
        with self._database.read() as connection:
            manifest = Manifest.from_json(_one(connection, _MANIFEST, name))
            if known and known.manifest.etag == manifest.etag:
                return known
            base = kept(known or Version(manifest), manifest)
            newer = sa.select(parts.c.kind, parts.c.number, parts.c.data).where(
                parts.c.dataset == name, parts.c.version > base.manifest.version
            )
            found = [Part(*row) for row in connection.execute(newer)]
        return assemble(base, manifest, found)

    def create(self, first: Version) -> None:
        manifest = first.manifest
        checked_name("dataset", manifest.name)
        with self._database.write() as connection:
            if connection.execute(sa.select(sa.func.count()).select_from(datasets)).scalar_one() >= MAX_DATASETS:
                raise LimitExceeded(f"There can be {MAX_DATASETS:,} datasets.", "TOO_MANY_DATASETS")
            insert = self._database.insert(datasets).values(
                name=manifest.name, etag=manifest.etag, manifest=manifest.to_json()
            )
            if not connection.scalar(insert.on_conflict_do_nothing().returning(datasets.c.name)):
                raise AlreadyExists(f"The dataset {manifest.name!r} already exists.", "DATASET_EXISTS")
            self._write_parts(connection, None, first)

    def commit(self, old: Version, new: Version) -> None:
        manifest = new.manifest
        unchanged = datasets.c.name == manifest.name, datasets.c.etag == old.manifest.etag
        advance = datasets.update().where(*unchanged).values(etag=manifest.etag, manifest=manifest.to_json())
        with self._database.write() as connection:
            if connection.dialect.name == "postgresql":  # a leader that freezes here must not hold the row for ever
                connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{MOST_IDLE_S}s'")
            if not connection.execute(advance).rowcount:
                raise Conflict(f"Another coordinator changed the dataset {manifest.name!r} first: try again.")
            if kinds := obsolete_kinds(manifest):
                connection.execute(parts.delete().where(parts.c.dataset == manifest.name, parts.c.kind.in_(kinds)))
            self._write_parts(connection, old, new)

    def delete(self, name: str) -> None:
        with self._database.write() as connection:
            _one(connection, _ETAG, name)
            connection.execute(datasets.delete().where(datasets.c.name == name))
            connection.execute(parts.delete().where(parts.c.dataset == name))

    def _write_parts(self, connection: sa.Connection, old: Version | None, new: Version) -> None:
        insert = self._database.insert(parts)
        upsert = insert.on_conflict_do_update(
            index_elements=list(parts.primary_key),
            set_={"version": insert.excluded.version, "data": insert.excluded.data},
        )
        common = {"dataset": new.manifest.name, "version": new.manifest.version}
        rows = (common | part._asdict() for part in differences(old, new))
        while batch := list(islice(rows, PARTS_AT_ONCE)):
            connection.execute(upsert, batch)


def _one(connection: sa.Connection, query: sa.Select[Any], name: str) -> str:
    found: str | None = connection.scalar(query, {"name": checked_name("dataset", name)})
    if found is None:
        raise NotFound(
            f"There is no dataset {name!r}. Make it with `samegrain dataset create {name}`.", "UNKNOWN_DATASET"
        )
    return found
