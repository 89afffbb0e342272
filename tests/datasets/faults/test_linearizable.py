"""Coordinators, etcd and PostgreSQL are killed and frozen inside writes, and the clients' history is checked."""

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from samegrain.client import Client
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub
from tests.datasets.faults.clients import IDS, Writer, read, until_answered
from tests.datasets.faults.history import History, Operation
from tests.datasets.rig import Dataset, companies
from tests.jobs.cluster import Cluster
from tests.support.postgres import Postgres
from tests.support.services import eventually, plain_channel

POINTS = ("edited", "before commit", "in commit", "after commit")
FAULTS = tuple(itertools.product(("kill", "freeze"), ("leader", "etcd", "postgres")))
BUSY, PLAIN = ("one", "two"), "plain"
"""Sources: those that are written all the time under request ids, and one that a plain stub writes without."""
DEPOSITION = ("freeze", "leader"), "before commit", PLAIN
LEASE_S = 2


class Run:
    def __init__(self, cluster, etcd, postgres, seed):
        self._cluster, self._etcd, self._postgres, self._rng = cluster, etcd, postgres, random.Random(seed)
        self._dataset, self._history = Dataset.create(cluster.sg), History()
        self._dataset.load(companies()[:300])
        self._writers = {source: Writer(self._dataset, source, self._history, seed) for source in (*BUSY, PLAIN)}
        self._keys = [*itertools.product(self._writers, IDS)]
        self._ending, self._paused = threading.Event(), False

    def anomalies(self, rounds):
        for writer in self._writers.values():
            writer.load(IDS)
        with ThreadPoolExecutor() as pool:
            steps = [self._read, *(self._writers[source].step for source in BUSY)]
            clients = [pool.submit(self._repeat, step) for step in steps]
            try:
                for round in rounds:
                    self._strike(*round)
                    self._paused = False
                    self._await_write()
            finally:
                self._ending.set()
                self._release()
                for client in clients:
                    client.result()
        for member in self._members():
            until_answered(lambda member=member: member.follow([1]))
            reads = len(self._history.reads)
            for key in self._keys:
                read(member, key, self._history)
            assert len(self._history.reads) == reads + len(self._keys)
        given = set().union(*(writer.entity_ids for writer in self._writers.values()))
        assert pb.ENTITY_STATE_UNKNOWN not in {found.state for found in self._dataset.follow(given)}
        changes = [each.change for each in self._dataset.versions() if each.source != "crm"]
        print(f"{len(rounds)} faults, {len(self._history.writes)} writes, {len(self._history.reads)} reads")
        return self._history.anomalies(sum(each.added + each.updated + each.deleted for each in changes))

    def _repeat(self, step):
        while not self._ending.wait(0.02):
            if not self._paused:
                step()

    def _read(self):
        read(self._rng.choice(self._members()), self._rng.choice(self._keys), self._history)

    def _members(self):
        alive = [each for each in self._cluster.coordinators.copy() if each.process.poll() is None]
        return [Dataset(Client(self._cluster.sg.transport.at(each.address))) for each in alive]

    def _strike(self, fault, point, source):
        writer, trap = self._writers[source], self._cluster.folder / f"{point} {source}"
        if source != PLAIN:
            trap.touch()
            return self._inject(*fault, eventually(self._caught), meanwhile=self._await_write)

        writer.resolve("b")
        by_id, began_s = {id: writer.record() for id in "ab"}, time.monotonic()
        given = [{"id": id, "values": record} for id, record in by_id.items()]
        request = pb.ResolveRequest(dataset="d", source=PLAIN, records=given)

        def repeat_and_go_on():
            if caught is not called:  # the lead had just moved, and whoever forwarded the call will repeat it
                first.exception()
            until_answered(lambda: self._cluster.sg.transport.stub(DatasetServiceStub).Resolve(request))
            writer.acknowledged(by_id, began_s)
            writer.resolve("a")
            writer.delete("b")
            self._paused = True  # or an old leader's attempts could all lose to other writes, and hide a missing fence

        # The first call is never cancelled, as when the network has lost the client.
        with plain_channel((called := self._cluster.leader()).address) as channel:
            trap.touch()
            first = DatasetServiceStub(channel).Resolve.future(request)
            caught = eventually(self._caught)
            self._inject(*fault, caught, meanwhile=repeat_and_go_on)
            first.exception()
        return None if fault[1] == "leader" else repeat_and_go_on()

    def _caught(self):
        folder, coordinators = self._cluster.folder, self._cluster.coordinators
        return next((each for each in coordinators if (folder / f"caught {each.process.pid}").exists()), None)

    def _release(self):
        for path in self._cluster.folder.glob("caught *"):
            path.unlink()

    def _await_write(self):
        writes = len(self._history.writes)
        eventually(lambda: len(self._history.writes) > writes)

    def _inject(self, how, what, leader, meanwhile):
        """The caught write goes on under the fault. `meanwhile` runs if there is another leader to serve it."""
        victim = {"leader": leader, "etcd": self._etcd.members[0], "postgres": self._postgres}[what]
        getattr(victim, how)()
        try:
            self._release()
            if what == "leader":
                eventually(lambda: self._cluster.leader() is not leader)
                meanwhile()
            else:
                time.sleep(self._rng.uniform(0.5, 2) * LEASE_S)
        finally:
            if how == "freeze":
                victim.thaw()
            elif what == "leader":
                self._cluster.add_coordinator()
            else:
                (self._etcd if what == "etcd" else self._postgres).start()


def anomalies(folder, etcd, seed, rounds, fence="kept"):
    env = {"PYTHONPATH": str(Path(__file__).with_name("traps")), "RIG_FOLDER": str(folder), "RIG_FENCE": fence}
    with Postgres() as postgres:
        settings = {"database": postgres.new_database(), "env": env}
        with Cluster(folder, etcd, coordinators=2, lease_s=LEASE_S, own_homes=True, **settings) as cluster:
            return Run(cluster, etcd, postgres, seed).anomalies(rounds)


def test_no_write_is_lost_repeated_or_resurrected(tmp_path, etcd):
    rng = random.Random(0)
    others = [(fault, rng.choice(POINTS), rng.choice(BUSY)) for fault in FAULTS if fault != DEPOSITION[0]]
    assert anomalies(tmp_path, etcd, 0, [DEPOSITION, *others]) == []


def test_without_the_fence_a_deposed_leader_is_caught_undoing_writes(tmp_path, etcd):
    found = anomalies(tmp_path, etcd, 0, [DEPOSITION], fence="removed")
    assert {each.partition(":")[0] for each in found} == {"lost", "repeated", "resurrected"}


@pytest.mark.chaos
def test_every_fault_at_every_point(tmp_path, etcd):
    seed = int(os.environ.get("SEED", 0))
    rng = random.Random(seed)
    rounds = [(*way, source) for way in itertools.product(FAULTS, POINTS) for source in (PLAIN, rng.choice(BUSY))]
    assert anomalies(tmp_path, etcd, seed, rng.sample(rounds, len(rounds))) == []


@pytest.mark.parametrize(
    ("value", "began_s", "applied", "kinds"),
    [
        ("new", 2.5, 3, []),
        ("old", 2.5, 3, []),
        ("old", 3.5, 3, ["lost"]),
        (None, 3.5, 3, ["lost"]),
        ("new", 6, 3, ["resurrected"]),
        (None, 6, 4, ["repeated"]),
    ],
)
def test_the_model_allows_only_the_last_write_or_one_in_progress(value, began_s, applied, kinds):
    key = "crm", "a"
    writes = [Operation(key, written, 2 * at, 2 * at + 1) for at, written in enumerate(["old", "new", None])]
    history = History(writes, [Operation(key, value, began_s, began_s + 0.1)])
    assert [each.partition(":")[0] for each in history.anomalies(applied)] == kinds
