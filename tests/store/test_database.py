"""Transactions, errors and migrations, on SQLite and on a real PostgreSQL."""

import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from samegrain.database import Database, migration
from samegrain.errors import Conflict, InvalidInput, Unavailable, WrongState

NOTES = sa.Table("notes", sa.MetaData(), sa.Column("key", sa.Text, primary_key=True), sa.Column("n", sa.Integer))
CREATE = "op.execute('CREATE TABLE notes (key TEXT PRIMARY KEY, n INTEGER)')"


def add_revision(number, body):
    previous = f"{number - 1:04}" if number > 1 else None
    (migration.FOLDER / "notes" / f"{number:04}_step.py").write_text(
        f"from alembic import op\nrevision, down_revision = '{number:04}', {previous!r}\ndef upgrade(): {body}\n"
    )


@pytest.fixture(autouse=True)
def _migrations(tmp_path, monkeypatch):
    monkeypatch.setattr(migration, "FOLDER", tmp_path / "100% mine")
    (migration.FOLDER / "notes").mkdir(parents=True)
    add_revision(1, CREATE)


@pytest.fixture
def database(database_url, home):
    with closing(Database("notes", database_url, home)) as opened:
        yield opened


def put(database, key, n=0):
    with database.write() as connection:
        connection.execute(NOTES.insert(), {"key": key, "n": n})


def rows(database):
    with database.read() as connection:
        return dict(connection.execute(sa.select(NOTES)).all())


def python(url, script):
    prelude = f"""
import os, pathlib, sys
from samegrain.database import Database, migration
migration.FOLDER = pathlib.Path({str(migration.FOLDER)!r})
database = Database("notes", {url!r}, pathlib.Path())
def put(key):
    with database.write() as connection:
        connection.exec_driver_sql(f"INSERT INTO notes VALUES ('{{key}}', 0)")
"""
    return subprocess.Popen([sys.executable, "-c", prelude + script])


def test_a_failed_write_leaves_nothing_and_quotes_no_record(database):
    private = "Ada " + "Lovelace"
    put(database, private)
    with pytest.raises(Conflict) as caught, database.write() as connection:
        connection.execute(NOTES.insert(), {"key": "other"})
        connection.execute(NOTES.insert(), {"key": private})
    assert rows(database) == {private: 0}
    assert private not in "".join(traceback.format_exception(caught.value))


def test_a_read_sees_one_state_throughout(database):
    put(database, "a")
    with database.read() as connection:
        before = connection.execute(sa.select(NOTES)).all()
        put(database, "b")
        assert connection.execute(sa.select(NOTES)).all() == before
    assert len(rows(database)) == 2


def test_racing_writers_lose_no_update(database):
    def increment(_):
        with database.write() as connection:
            connection.execute(database.insert(NOTES).values(key="a", n=0).on_conflict_do_nothing())
            n = connection.scalar(sa.select(NOTES.c.n).with_for_update())
            connection.execute(NOTES.update().values(n=n + 1))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(increment, range(30)))
    assert rows(database) == {"a": 30}


def test_processes_that_start_at_once_migrate_once_and_later_ones_skip_alembic(database, database_url):
    add_revision(2, "import time; time.sleep(0.5); op.execute(\"INSERT INTO notes VALUES ('seed', 0)\")")
    assert [process.wait() for process in [python(database_url, f"put({n})") for n in range(3)]] == [0] * 3
    assert python(database_url, "put(3); assert 'alembic' not in sys.modules").wait() == 0
    assert rows(database).keys() == {"seed", "0", "1", "2", "3"}


def test_a_migration_is_all_or_nothing_and_an_older_release_refuses_its_result(database, database_url, home):
    put(database, "kept")
    add_revision(2, "op.execute('DROP TABLE notes'); raise RuntimeError")
    with closing(Database("notes", database_url, home)) as newer:
        with pytest.raises(RuntimeError):
            rows(newer)
        add_revision(2, "op.execute('UPDATE notes SET n = 777')")
        assert rows(newer) == {"kept": 777}
    (migration.FOLDER / "notes/0002_step.py").unlink()
    with closing(Database("notes", database_url, home)) as older, pytest.raises(WrongState, match="format 2"):
        rows(older)


def test_both_sides_of_a_fork_go_on_writing(database, database_url):
    script = """
put("before")
child = os.fork()
for n in range(20):
    put(f"{child}-{n}")
if not child:
    database.close()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
put("after")
"""
    assert python(database_url, script).wait() == 0
    assert len(rows(database)) == 42


def test_deleted_values_leave_the_sqlite_files(home):
    def on_disk():
        return subprocess.run(["grep", "-rq", "Lovelace", home]).returncode == 0

    with closing(Database("notes", None, home)) as database:
        put(database, "Ada Lovelace")
        with database.write() as connection:
            connection.execute(NOTES.delete())
        assert on_disk()
        database.scrub()
        assert not on_disk()
    assert (home / "notes.sqlite").stat().st_mode & 0o777 == 0o600


def test_postgres_is_unavailable_while_down_and_used_again_after(postgres, postgres_url, home):
    with closing(Database("notes", postgres_url, home)) as database:
        put(database, "a")
        postgres.kill()
        try:
            with pytest.raises(Unavailable, match="PostgreSQL") as caught:
                rows(database)
        finally:
            postgres.start()
        assert sa.make_url(postgres_url).password not in str(caught.value)
        assert rows(database) == {"a": 0}


@pytest.mark.parametrize("url", ["mysql://a:secret@b/c", "secret", "sqlite://", "postgresql://a:secret@b:port/c"])
def test_a_bad_url_is_refused_without_being_repeated(url, home):
    with pytest.raises(InvalidInput, match="must be postgresql") as caught:
        Database("notes", url, home)
    assert "secret" not in "".join(traceback.format_exception(caught.value))
