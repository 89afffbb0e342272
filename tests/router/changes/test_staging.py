"""Whatever is written at any point of a staged change can be read after it."""

import random
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from samegrain.client import connect
from samegrain.errors import Conflict, InvalidInput, SamegrainError, TimedOut, Unavailable, WrongState
from samegrain.hashing.maps.shard_map import NUMBERED, RANGED, SLOTTED, STRATEGIES, Shard
from samegrain.local import start
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from tests.support.services import eventually, samegrain

SHARDS = [Shard(name, labels=("pci",) * (name != "a")) for name in "abcde"]
WORDS = [f"{letter}-tenant" for letter in "ACEGIKMOQSUW"]
# For each strategy of ranges: its keys, its first ranges, and spans that a change may assign.
RANGES = {
    "initials": (WORDS, {}, ["A-C", "F-P", "T-Z"]),
    "list": (WORDS, {shard: WORDS[n::5] for n, shard in enumerate("abcde")}, WORDS),
    "numbers": (list(range(12)), {"a": "..3", "b": "4..7", "c": "8.."}, ["0..1", "3..8", "10.."]),
    "dates": ([f"20{n + 10}-01-01" for n in range(12)], {"a": "..2015", "b": "2016.."}, ["2011..2012", "2014..2019"]),
}


def random_edits(rng, held, keys, new_names):
    names, key, strategy = held.names, rng.choice(keys[:4]), held.strategy
    choices = [
        {"add": [Shard(next(new_names), labels=("pci",))]},
        {"remove": rng.sample(names, rng.choice([1, 1, 2]))},
        {"pin": {key: rng.choice(names)}},
        {"unpin": [key]},
        {"isolate": {key: next(new_names)}},
        {"restrict": {key: "pci"}},
        {"unrestrict": {key: "pci"}},
        *({"salt": {key: ways}} for ways in (1, 2, 3)),
    ]
    if strategy in RANGED:
        choices.append({"assign": {rng.choice(names): rng.choice(RANGES[strategy][2])}})
    elif strategy not in NUMBERED:
        choices.append({"weights": {rng.choice(names): rng.choice([0.2, 5])}})
    return rng.choice(choices) | rng.choice(choices)


class Application:
    """Keeps rows in every documented way, and migrates them with nothing but the public calls."""

    def __init__(self, watched, keys, rng):
        self.map, self.keys, self.rng = watched, keys, rng
        self.shards, self.written, self.numbers = defaultdict(set), [], count()

    def write(self):
        for key in self.keys:
            way, number = self.rng.choice(["random", "spread", "one shard", "owners", "replicated"]), next(self.numbers)
            with suppress(WrongState):  # a refused write is not a lost one
                for shard in self._targets(key, way, number):
                    self.shards[shard].add((key, way, number))
                self.written.append((key, way, number))

    def _targets(self, key, way, number):
        if way == "one shard":
            return [self.map.write_shard(key)]
        if way == "owners":
            return self.map.owners(key)
        return self.map.write_shards(key, number if way == "spread" else None, replicas=1 + (way == "replicated"))

    def copy(self, moved):
        before = {shard: set(rows) for shard, rows in self.shards.items()}
        for key, old, new in moved:
            for row in before.get(old, ()):
                if row[0] == key and (row[1] != "spread" or self.map.owners(key, row[2]).new == new):
                    self.shards[new].add(row)

    def homes(self, key, way, number):
        if way == "spread":
            return [self.map.owners(key, number).old]
        return self.map.replicas(key, 2) if way == "replicated" else self.map.read_shards(key)

    def check(self):
        for row in self.written:
            found = [row in self.shards[shard] for shard in self.homes(*row)]
            assert all(found) if row[1] == "replicated" else any(found), row

    def clean_up(self):
        for shard, rows in self.shards.items():
            rows -= {row for row in rows if shard not in self.homes(*row)}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_row_is_lost_in_any_series_of_staged_changes(strategy):
    rng, new_names, ended = random.Random(strategy), (f"s{number}" for number in count()), 0
    keys, ranges, _ = RANGES.get(strategy, (WORDS, {}, []))
    options = {"slot_count": 64} if strategy in SLOTTED and strategy != "redis" else {}
    with start() as sg:
        sg.router.create("m", SHARDS, strategy=strategy, ranges=ranges, **options)
        sg.router.change("m", salt={keys[0]: 3, keys[1]: 2}, confirm=True)
        app = Application(sg.router.map("m", report_load=False), keys, rng)
        app.write()
        while ended < 15:
            try:
                sg.router.change(
                    "m", **random_edits(rng, app.map.held.current, keys, new_names), stage=True, confirm=True
                )
            except SamegrainError:
                continue
            eligible = [shard for shard in app.map.held.staged.shards if shard.labels and not shard.dedicated]
            app.write()
            app.check()
            app.copy(sg.router.preview("m", keys=keys, replicas=2).moved)
            app.write()
            app.check()
            (sg.router.commit if rng.random() < 0.8 and len(eligible) > 2 else sg.router.abort)("m")
            app.clean_up()
            app.write()
            app.check()
            ended += 1
    assert len(app.written) > 450


def test_a_salt_that_moves_is_listed_although_the_first_owner_stays(sg, name, request):
    sg.router.create(name, list("abcd"), slot_count=64)
    sg.router.salt(name, "hot", 3, confirm=True)
    watched = sg.router.map(name)
    first, second, leaving = watched.read_shards("hot")
    [joining] = set("abcd") - {first, second, leaving}
    sg.router.change(name, remove=[leaving], stage=True)

    assert sg.router.preview(name, keys=["hot"]).moved == [("hot", leaving, joining)]
    assert watched.owners("hot") == (leaving, joining)
    assert {watched.write_shard("hot") for _ in range(100)} == {first, second}
    row = next(row for row in range(99) if watched.write_shards("hot", row) == [joining, leaving])
    with pytest.raises(WrongState, match="writing"):
        watched.write_shard("hot", row)
    reply = sg.transport.stub(RouterServiceStub).Route(pb.RouteRequest(map=name, key="hot", replicas=3))
    assert reply.next_fan_out == reply.next_replicas == [first, second, joining]
    where = [] if sg.transport.embedded else ["--server", request.getfixturevalue("server")]
    assert samegrain("route", "staged", name, "--file", "-", *where, input="hot").stdout.split() == [
        "hot",
        leaving,
        joining,
    ]
    assert samegrain("route", "lookup", name, "hot", "--owners", *where).stdout.split() == [leaving, joining]


def test_staging_and_committing_wait_for_a_write_in_progress(server, name):
    with connect(server) as operator, connect(server) as app, ThreadPoolExecutor(1) as pool:
        first = operator.router.create(name, ["a", "b"], slot_count=64).version
        watched = app.router.map(name)
        with watched.writing("k") as route:
            assert route.version == first
            with pytest.raises(TimedOut, match="do not copy rows yet"):
                operator.router.add(name, "c", stage=True, wait_s=1.5)
            assert watched.version == first + 1
            [line] = samegrain("route", "clients", name, "--server", server).stdout.splitlines()[1:]
            assert line.split()[2:] == [str(first), "30", "s", "behind"]
            with pytest.raises(WrongState, match=f"still routes by version {first}"):
                operator.router.commit(name, wait_s=0)
            committing = pool.submit(operator.router.commit, name)
        committed = committing.result().version
        assert [client.version for client in operator.router.clients(name)] == [committed]
        watched.close()
        assert operator.router.clients(name) == []
        with pytest.raises(WrongState, match="closed"):
            watched.write_shards("k")


@pytest.mark.parametrize("last", ["pass", "watched.write_shard(2); sg.close()"])
def test_a_client_that_exits_unclosed_leaves_no_lease_and_its_exit_handlers_can_write(launch, last):
    program = f"""
import atexit, sys
from samegrain.client import connect
@atexit.register
def finish():
    {last}
sg = connect(sys.argv[1])
watched = sg.router.map("m", max_age_s=600)
watched.write_shard(1)
"""
    address = launch("router").address
    with connect(address) as sg:
        sg.router.create("m", ["a"], slot_count=64)
        done = subprocess.run([sys.executable, "-c", program, address], capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, "")
        sg.router.change("m", add=["b"], stage=True, wait_s=10)
        sg.router.commit("m", wait_s=10)


def test_a_commit_can_be_forced(sg, name):
    sg.router.create(name, ["a"], slot_count=64)
    with sg.router.map(name).writing("k"):
        sg.router.add(name, "b", stage=True, wait_s=0)
        assert sg.router.commit(name, force=True).current.names == ("a", "b")


def test_a_client_that_is_cut_off_stops_routing_writes_and_fails_the_one_in_progress(launch):
    own, other = launch("router"), launch("router")
    with connect(own.address) as app, connect(other.address) as operator:
        app, operator = (type(sg)(sg.transport.at(at.address)) for sg, at in ((app, own), (operator, other)))
        operator.router.create("m", ["a"], slot_count=64)
        watched = app.router.map("m", max_age_s=2)
        with pytest.raises(Conflict, match="write again"), watched.writing("k"):
            own.freeze()
            operator.router.change("m", add=["b"], remove=["a"], stage=True)
            operator.router.commit("m")
            assert watched.shard("k") == "a"
            with pytest.raises(Unavailable, match="not safe to write"):
                watched.write_shards("k")
            own.thaw()
            eventually(lambda: watched.shard("k") == "b")
        assert watched.write_shards("k") == ["b"]
        app.router.close()


@pytest.mark.parametrize("fields", [{"client": "a/b", "lease_s": 5}, {"client": "c", "lease_s": 10**6}])
def test_bad_leases_are_refused(sg, name, fields):
    sg.router.create(name, ["a"], slot_count=64)
    with pytest.raises(InvalidInput):
        sg.transport.stub(RouterServiceStub).RenewClient(pb.RenewClientRequest(map=name, **fields))


@pytest.mark.parametrize("wait_s", ["3", -1, float("nan")])
def test_a_wrong_wait_is_refused_before_anything_is_staged(sg, name, wait_s):
    created = sg.router.create(name, ["a", "b"])
    with pytest.raises(InvalidInput, match="wait_s"):
        sg.router.add(name, "c", stage=True, wait_s=wait_s)
    assert sg.router.get(name).version == created.version
