"""What only the SQLite store has to cope with: other processes, forks and its file."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from samegrain.errors import WrongState
from samegrain.store import Compacted, WatchCache, sqlite
from samegrain.store.sqlite import SqliteStore
from tests.support.services import eventually

PRELUDE = """
import os, sys
from samegrain.store import *
from samegrain.store.sqlite import SqliteStore
store = SqliteStore(sys.argv[1])
def count(times):
    while times:
        seen = store.get("n")
        condition = Unchanged("n", seen.revision if seen else 0)
        times -= bool(store.transact([condition], [Put("n", b"%d" % (int(seen.value if seen else 0) + 1))]))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "store.sqlite"


def run(path, script):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script, path])


def test_processes_that_create_the_file_at_once_lose_no_update(path):
    assert [process.wait() for process in [run(path, "count(25)") for _ in range(8)]] == [0] * 8
    with SqliteStore(path) as store:
        assert store.get("n").value == b"200"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_mirror_sees_another_process_come_and_die(path):
    with SqliteStore(path) as store, closing(WatchCache(store, "members/")) as cache:
        process = run(path, "Session(store, 1).announce('members/a', b''); import signal; signal.pause()")
        try:
            eventually(lambda: cache.entries)
        finally:
            process.kill()
            process.wait()
        eventually(lambda: not cache.entries)


def test_a_forked_child_shares_the_store_but_not_the_lease(path):
    script = """
session, cache = Session(store, 600), WatchCache(store, "")
election = Election(store, session, "leader", "parent")
if not (child := os.fork()):
    held = session.held() or election.fence()
    for inherited in (election, cache, session):
        inherited.close()
    count(30)
    store.close()
    os._exit(bool(held))
count(30)
assert os.waitpid(child, 0)[1] == 0
assert store.transact([election.fence()], []) and store.get("n").value == b"60"
"""
    assert run(path, script).wait() == 0


def test_history_is_bounded_and_a_mirror_gets_past_that(path, monkeypatch):
    monkeypatch.setattr(sqlite, "HISTORY_REVISIONS", 5)
    with SqliteStore(path) as store, SqliteStore(path) as other:
        start = store.put("m/old", b"")
        with closing(WatchCache(other, "m/")) as cache:
            store.delete("m/old")
            for n in range(20):
                store.put(f"churn/{n}", b"")
                store.delete(f"churn/{n}")
            eventually(lambda: not cache.entries)
        with pytest.raises(Compacted):
            store.watch("m/", start).next()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM deletions").fetchone()[0] <= 5


def test_a_lease_from_before_a_reboot_is_expired(path):
    with SqliteStore(path) as store:
        store.put("k", b"", store.grant(600))
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE leases SET renewed_s = renewed_s + 86400")
        assert store.get("k") is None


def test_a_newer_or_damaged_file_is_refused_and_left_alone(path):
    SqliteStore(path).close()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(WrongState, match="format 2"):
        SqliteStore(path)
    damaged = path.with_name("damaged")
    damaged.write_text("not a database" * 100)
    with pytest.raises(WrongState, match=r"cannot use .*damaged"):
        SqliteStore(damaged)
    assert damaged.read_text() == "not a database" * 100
