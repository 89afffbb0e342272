"""Made-up records, and a cluster of processes whose tasks a test can hold back."""

import random
import string
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pyarrow as pa

from samegrain.client import connect
from samegrain.er_coordinator.leadership import LEADER_KEY
from samegrain.store import decode
from samegrain.store.sqlite import SqliteStore
from tests.support.services import eventually, serve

EXPLICIT = {"id": "id", "on": ["name"], "scorer": "jaro_winkler", "threshold": 0.9, "keep_pairs": True}
BY_TOWN = EXPLICIT | {"block": ["town"], "balancer": "least-connections", "whole_blocks": True}
"""One task for each of the `TOWNS`."""
TOWNS = 24
EVERY_TASK = 10**9


@cache
def people(rows=600, seed=0):
    """About a third of the rows are misspelt copies."""
    rng = random.Random(seed)

    def word(length):
        return "".join(rng.choices(string.ascii_lowercase, k=length))

    records = []
    while len(records) < rows:
        name, town = f"{word(6)} {word(8)}", f"town {len(records) % TOWNS}"
        record = {"name": name, "town": town, "phone": str(rng.randrange(10**8, 10**9))}
        records.append(record)
        if rng.random() < 0.5:
            at = rng.randrange(len(name))
            records.append(record | {"name": name[:at] + word(1) + name[at + 1 :]})
    rng.shuffle(records)
    return pa.Table.from_pylist([{"id": f"p{number}", **record} for number, record in enumerate(records[:rows])])


def same(result, expected):
    return result.table.equals(expected.table) and result.pairs.equals(expected.pairs)


class Cluster:
    """On etcd if one is given, and otherwise on SQLite. Keywords are settings of its coordinators.

    With `own_homes` they share no lock file, as on separate machines.
    """

    def __init__(
        self, folder, etcd=None, coordinators=1, workers=1, pause_s=0, lease_s=60, own_homes=False, **settings
    ):
        self._own_homes = own_homes
        self.folder, self._settings, self._pause_s, self._lease_s = folder, settings, pause_s, lease_s
        self._closing = ExitStack()
        self._flags = {"home": folder / "home", **(etcd.flags() if etcd else {})}
        (folder / "home").mkdir()
        (folder / "runs").touch()
        self.allow(EVERY_TASK)
        if etcd:
            self.store = etcd.store(prefix=self._flags["etcd_prefix"])
        else:
            self.store = self._closing.enter_context(SqliteStore(folder / "home/store.sqlite"))
        self.idgen = self._launch("idgen")
        self.coordinators, self.workers = [], []
        for _ in range(coordinators):
            self.add_coordinator()
        for _ in range(workers):
            self.add_worker()

    def _launch(self, role, **flags):
        return self._closing.enter_context(serve(role, **self._flags | flags))

    def add_coordinator(self):
        defaults = {"lease_ttl_s": self._lease_s, "checkpoint_s": 0.1, "env": {"SAMEGRAIN_WARM_UP": "false"}}
        if self._own_homes:
            defaults |= {"home": self.folder / f"home{len(self.coordinators)}", "job_files": self.folder / "home/jobs"}
        self.coordinators.append(self._launch("coordinator", **defaults | self._settings))
        return self.coordinators[-1]

    def add_worker(self, **flags):
        rig = {"PYTHONPATH": Path(__file__).with_name("rig"), "RIG_FOLDER": self.folder, "RIG_PAUSE_S": self._pause_s}
        env = {name: str(value) for name, value in rig.items()} | {"SAMEGRAIN_WARM_UP": "false"}
        defaults = {"join": self.idgen.address, "cores": 1, "lease_ttl_s": self._lease_s, "env": env}
        self.workers.append(self._closing.enter_context(serve("worker", **defaults | flags)))
        return self.workers[-1]

    def allow(self, runs):
        """Tasks wait, once this many have begun since the cluster did."""
        (self.folder / "next").write_text(str(runs))
        (self.folder / "next").replace(self.folder / "allowed")

    def runs(self):
        return (self.folder / "runs").stat().st_size

    def leader(self):
        def find():
            leader = self.store.get(LEADER_KEY)
            alive = [one for one in self.coordinators if one.process.poll() is None]
            return leader and next((one for one in alive if one.address == decode(leader)["name"]), None)

        return eventually(find)

    def files(self):
        return sorted(path.name for path in (self.folder / "home/jobs").glob("*/*"))

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            assert all(process.address for process in self.coordinators + self.workers)
            # The ID service forwards job calls, and no test harms it.
            self.sg = self._closing.enter_context(connect(self.idgen.address))
            self.sg.jobs.list()  # waits until it has heard of a leader
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._closing.close()
