"""examples/resharding.py on real databases, while clients write, dawdle and freeze."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import psycopg

from samegrain.client import connect
from samegrain.hashing.maps.shard_map import Shard
from tests.support.services import ROOT, eventually

EXAMPLE = ROOT / "examples/resharding.py"
# Prints each write once it is acknowledged. A slow writer takes 4 s, twice its lease, over its first transaction. A
# freezing one stops itself in its first, before or after it has passed the fence, with a row that is going to move.
WRITER = """
import itertools, os, select, signal, sys
from contextlib import contextmanager, suppress
import sqlalchemy as sa
from resharding import Orders
from samegrain.local import start

name, habit, first, *tenants = sys.argv[1:]

class Troubled(Orders):
    due = True

    @contextmanager
    def transaction(self, shard, version):
        due, self.due = self.due, False
        if due and habit == "freezes-before":
            print(flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
        with super().transaction(shard, version) as connection:
            if due and habit != "freezes-before":
                print(flush=True)
            if due and habit == "slow":
                connection.execute(sa.text("SELECT pg_sleep(4)"))
            yield connection
            if due and habit == "freezes-within":
                os.kill(os.getpid(), signal.SIGSTOP)

with start() as sg:
    orders = Troubled(sg, name, max_age_s=2)
    for revision, tenant in enumerate(itertools.cycle(tenants)):
        id = int(first) + (revision % 97 if habit == "steady" else revision)
        with suppress(sa.exc.DBAPIError):  # PostgreSQL has ended the frozen transaction
            orders.put(tenant, id, revision, f"r{revision}")
            assert orders.get(tenant, id) == f"r{revision}"
            print(tenant, id, f"r{revision}", flush=True)
        if select.select([sys.stdin], [], [], 0.02)[0]:
            break
"""


def rows(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT tenant, id, body FROM orders").fetchall()


def test_every_acknowledged_write_ends_on_its_new_shard_and_no_other(server, postgres, name, monkeypatch):
    monkeypatch.setenv("SAMEGRAIN_SERVER", server)
    urls = {shard: postgres.new_database() for shard in "abc"}
    with connect() as sg, ExitStack() as running:
        sg.router.create(name, [Shard(shard, urls[shard]) for shard in "ab"], slot_count=64)
        sg.router.salt(name, "hot", 2, confirm=True)
        subprocess.run([sys.executable, EXAMPLE, name], check=True)
        tenants = [f"t{number}" for number in range(12)]
        moving = [each.key for each in sg.router.preview(name, add=[Shard("c", urls["c"])], keys=tenants).moved]

        def begin(habit, first, keys):
            command = [sys.executable, "-c", WRITER, name, habit, str(first), *keys]
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": EXAMPLE.parent}
            writer = running.enter_context(subprocess.Popen(command, **options))
            running.callback(writer.kill)
            assert writer.stdout.readline() == "\n"
            return writer

        writers = [begin("steady", 0, ["hot", *tenants])]
        eventually(lambda: len(rows(urls["a"])) > 20)
        habits = ["freezes-before", "freezes-within", "slow"]
        writers += [begin(habit, 10**6 * number, moving) for number, habit in enumerate(habits, 1)]
        subprocess.run([sys.executable, EXAMPLE, name, "c", urls["c"]], check=True)

        written = {}
        for writer in writers:
            os.kill(writer.pid, signal.SIGCONT)
            lines = [writer.stdout.readline()]
            writer.stdin.close()
            lines += writer.stdout
            assert writer.wait() == 0
            written |= {(tenant, int(id)): body for tenant, id, body in map(str.split, lines)}
        watched = sg.router.map(name)
        assert watched.names == ("a", "b", "c")
        assert {(moving[0], 10**6), (moving[0], 3 * 10**6)} <= written.keys()
        expected = {(watched.write_shard(*key), *key, body) for key, body in written.items()}
        assert {(shard, *row) for shard, url in urls.items() for row in rows(url)} == expected
