"""Datasets of format 1, as release 0.1.0 stored them."""

import json
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from samegrain.database import Database
from samegrain.database.datasets import parts
from samegrain.datasets.manifest import FORMAT_VERSION
from samegrain.datasets.storage.sql import PIECE_BYTES
from samegrain.errors import OutOfRange, WrongState
from samegrain.local import start
from tests.datasets.rig import NEWCOMER, Dataset, companies

STORED = Path(__file__).parent / "stored"


def open_stored(home):
    with closing(sqlite3.connect(home / "datasets.sqlite")) as database:
        database.executescript((STORED / "datasets-1.sql").read_text())


def copy_to_postgres(home, url):
    """With one part made long, by repeating its entries, so that the migration has to cut it."""
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    stored, tables = sa.create_engine(f"sqlite:///{home}/datasets.sqlite"), sa.MetaData()
    tables.reflect(stored)
    with stored.connect() as source, engine.begin() as target:
        with Operations.context(MigrationContext.configure(target)):
            import_module("samegrain.database.migrations.datasets.0001_datasets").upgrade()
        tables.tables["samegrain_datasets_version"].create(target)
        for table in tables.sorted_tables:
            rows = [dict(row) for row in source.execute(table.select()).mappings()]
            for row in rows:
                if (row.get("kind"), row.get("number")) == ("entities", 2):
                    row["data"] *= 2 * PIECE_BYTES // len(row["data"]) + 1
            target.execute(table.insert(), rows)
    engine.dispose(), stored.dispose()
    with closing(Database("datasets", url, home)) as database, database.read() as connection:
        assert connection.scalar(sa.select(sa.func.max(sa.func.length(parts.c.data)))) == PIECE_BYTES


@pytest.mark.parametrize("form", ["sqlite", "postgres", "dump"])
def test_it_migrates_with_its_entities_and_takes_every_new_kind_of_write(home, form, request):
    """Its model came from other matching code than today's, so it is learned again and no entity moves."""
    expected, url = json.loads((STORED / "expected-1.json").read_text()), None
    if form != "dump":
        open_stored(home)
    if form == "postgres":
        copy_to_postgres(home, url := request.getfixturevalue("postgres_url"))
    with start(epoch="2020-01-01T00:00:00", database=url) as sg:
        dataset = Dataset(sg)
        if form == "dump":
            dataset.restore(STORED / "d-1.dump")
        assert dataset.export().to_pylist() == expected["records"]
        assert json.loads(json.dumps([dataset.events(), dataset.decisions()])) == [
            expected["events"],
            expected["decisions"],
        ]
        entities = dataset.entities()
        assert dataset.match(NEWCOMER)[0].entity_id == entities["erp", "1"]
        assert dataset.resolve(NEWCOMER, source="web", id="new").entity_id == entities["erp", "1"]
        assert dataset.entities().items() >= entities.items()
        assert dataset.history(("web", "new"))[-1].record.id == "new"
        assert [(each.reading, each.doubtful) for each in dataset.get().sources[1].pairings] == [("Firma", True)]

        with pytest.raises(OutOfRange, match="versions 6 to"):
            dataset.rollback(5)
        dataset.rollback(6)
        assert dataset.entities() == entities
        dataset.erase(("erp", "1"))
        assert ("erp", "1") not in dataset.entities()
        answers = dataset.match_many(companies()[:50])
    with start(database=url) as sg:
        assert Dataset(sg).match_many(companies()[:50]) == answers


def test_a_newer_format_is_refused(home):
    open_stored(home)
    with closing(sqlite3.connect(home / "datasets.sqlite")) as database, database:
        newer = f'"format": {FORMAT_VERSION + 1}'
        database.execute("UPDATE datasets SET head = replace(head, ?, ?)", ['"format": 1', newer])
    with start() as sg, pytest.raises(WrongState, match="upgrade Samegrain"):
        Dataset(sg).match(NEWCOMER)
