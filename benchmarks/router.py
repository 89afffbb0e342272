"""Routing beside uhashring: speed, evenness, movement, hot keys, and how soon a change reaches a client."""

import random
import statistics
import sys
import time
import uuid
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import PEER_PYTHON, SAMEGRAIN, SMALL, benchmark, best_s, duration, run
from samegrain.client import connect
from samegrain.hashing.functions import HASHES
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.plans import plan, shares
from samegrain.hashing.maps.shard_map import STRATEGIES
from samegrain.local import start
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from tests.support.etcd import Etcd
from tests.support.postgres import Postgres
from tests.support.services import serve

# The peer is pure Python, so it can be timed in this very process.
sys.path.append(str(next(Path(PEER_PYTHON).parents[1].glob("lib/*/site-packages"))))
from uhashring import HashRing

COUNT = 20_000 if SMALL else 500_000
SHARDS = [f"shard-{number}" for number in range(10)]
KEYS = [f"tenant-{number * 7919}" for number in range(COUNT)]


def each_s(lookup, keys):
    def loop():
        for key in keys:
            lookup(key)

    return best_s(loop) / len(keys)


def bulk_s(lookup, keys):
    return best_s(lambda: lookup(keys), 5) / len(keys)


def evenness(table):
    for count in (10, 100):
        names = [f"shard-{number}" for number in range(count)]
        ring, before = HashRing(names), new_map(names)
        points = [point for point, _ in ring.get_points()]
        arcs = Counter()
        for (point, name), previous in zip(ring.get_points(), [points[-1] - 2**128, *points], strict=False):
            arcs[name] += (point - previous) / 2**128
        peak, peer = max(shares(before).values()) * count, max(arcs.values()) * count
        table.row(f"peak to mean, {count} shards", f"{peak:.4f}", f"uhashring {peer:.2f}", "at most 1.01", peak <= 1.01)
        moved = plan(before, apply(before, Change.of(add=["new"]))).share * before.slot_count
        least = before.slot_count / (count + 1)
        target = f"{least:.1f}, give or take {count + 1}"
        table.row(f"slots moved by adding to {count}", f"{moved:.0f}", "", target, abs(moved - least) <= count + 1)


def local_lookups(table, sg, peer_s):
    sg.router.create("default", SHARDS)
    tenants, ring = sg.router.map("default"), HashRing(SHARDS)
    table.versus("`shard(key)`", each_s(tenants.shard, KEYS), "uhashring", peer_s, 4)
    table.versus("`shards(keys)`, per key", bulk_s(tenants.shards, KEYS), "uhashring", peer_s, 20)
    for size in (100, 5000):
        table.versus(f"`shards` of {size:,}, per key", bulk_s(tenants.shards, KEYS[:size]), "uhashring", peer_s)
    table.versus("`shards`, Arrow", bulk_s(tenants.shards, pa.array(KEYS)), "uhashring", peer_s)

    rng, some = random.Random(1), COUNT // 5
    kinds = {
        "IDs": [rng.getrandbits(62) for _ in range(some)],
        "UUIDs": [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(some)],
        "non-Latin keys": [f"租户-{rng.getrandbits(30)}" for _ in range(some)],
        "200-byte keys": [key.ljust(200, "x") for key in KEYS[:some]],
    }
    for kind, keys in kinds.items():
        kind_s = each_s(ring.get_node, keys)
        table.versus(f"`shard`, {kind}", each_s(tenants.shard, keys), "uhashring", kind_s)
        table.versus(f"`shards`, {kind}", bulk_s(tenants.shards, keys), "uhashring", kind_s)
    table.time("`shards`, IDs in NumPy", bulk_s(tenants.shards, np.array(kinds["IDs"])))
    table.versus(
        "`replicas(key, 3)`",
        each_s(partial(tenants.replicas, count=3), KEYS[:5000]),
        "uhashring",
        each_s(lambda key: list(ring.range(key, 3)), KEYS[:5000]),
    )
    sg.router.change("default", pin=dict.fromkeys(KEYS[:100], SHARDS[0]), confirm=True)
    table.versus("`shard`, 100 pins", each_s(tenants.shard, KEYS), "uhashring", peer_s)
    table.versus("`shards`, 100 pins", bulk_s(tenants.shards, KEYS), "uhashring", peer_s)


def every_strategy(table, sg):
    count = COUNT // 10
    numbers, days = list(range(count)), [f"20{20 + n % 10}-{1 + n % 12:02}-{1 + n % 28:02}" for n in range(count)]
    special = {
        "numbers": (
            numbers,
            {name: f"{n * count // 10}..{(n + 1) * count // 10 - 1}" for n, name in enumerate(SHARDS)},
        ),
        "dates": (days, {name: 2020 + n for n, name in enumerate(SHARDS)}),
        "list": (days, {SHARDS[0]: sorted(set(days))}),
        "identity": (numbers, ()),
    }
    for kind, names in (("strategy", STRATEGIES[1:]), ("hash", list(HASHES)[1:-3])):
        for name in names:
            keys, ranges = special.get(name, (KEYS[:count], ()))
            sg.router.create(name, SHARDS, ranges=ranges, **{kind: name})
            found = sg.router.map(name)
            found.shards(keys)
            one, many = each_s(found.shard, keys), bulk_s(found.shards, keys)
            table.row(f"{kind} {name}: `shard`; `shards`", f"{duration(one)}; {duration(many)}")


def hot_keys(table, sg):
    sg.router.create("hot", SHARDS)
    tenants, names = sg.router.map("hot"), KEYS[:300]
    owners = sg.router.route("hot", names, count_load=False)
    heavy = [name for name, shard in zip(names, owners, strict=True) if shard == SHARDS[0]][:3]
    traffic = random.Random(1).choices(names, [1 / 6 if name in heavy else 0.5 / 297 for name in names], k=COUNT)
    before = max(Counter(map(tenants.shard, traffic)).values()) / COUNT
    advice = sg.router.load("hot")
    named = {each.key.decode() for each in advice.hot_keys}
    table.row(
        "hot tenants named",
        f"{len(named & set(heavy))} of 3, and {len(named - set(heavy))} others",
        "",
        "3",
        named == set(heavy),
    )
    sg.router.apply("hot", advice, confirm=True)
    after = max(Counter(tenants.shards(traffic)).values()) / COUNT
    table.row("busiest shard after the proposal", f"{after:.1%}, from {before:.1%}", "", "under 20%", after < 0.2)


def delivery(table, what, admin, app):
    """From the start of the call that makes the change."""
    admin.router.create("changing", SHARDS)
    watched, delays_s = app.router.map("changing"), []
    for step in range(5 if SMALL else 30):
        time.sleep(random.uniform(0.05, 0.15))
        began_s = time.perf_counter()
        version = admin.router.add("changing", f"added-{step}", confirm=True).map.version
        while watched.version < version:
            time.sleep(0.001)
        delays_s.append(time.perf_counter() - began_s)
    figures = f"{duration(statistics.median(delays_s))}; {duration(max(delays_s))}"
    table.row(f"a change reaches a client, {what}: median; worst", figures, "", "under 200 ms", max(delays_s) < 0.2)


def new_keys(table, what, sg):
    sg.router.create("users", SHARDS, strategy="directory")
    users, keys = sg.router.map("users"), KEYS[: COUNT // 10]
    table.time(f"directory on {what}, one new key", best_s(lambda: [users.shard(n) for n in range(200)], 1) / 200)
    table.time(f"directory on {what}, new keys in bulk", best_s(lambda: users.shards(keys), 1) / len(keys))
    table.time(f"directory on {what}, known keys in bulk", bulk_s(partial(sg.router.route, "users"), keys))


def over_grpc(table, sg, peer_s):
    sg.router.create("default", SHARDS)
    stub, request = sg.transport.stub(RouterServiceStub), pb.RouteRequest(map="default", key="acme")
    table.time("Route", each_s(stub.Route, [request] * 500))
    for size, target in ((100, None), (1000, None), (10_000, 3), (COUNT, 3)):
        ours_s = bulk_s(partial(sg.router.route, "default"), KEYS[:size])
        table.versus(f"RouteBatch of {size:,}, per key", ours_s, "uhashring", peer_s, target)


def commands(table, scratch, address):
    file = scratch / "keys.txt"
    file.write_text("\n".join(KEYS))
    route = partial(run, SAMEGRAIN, "route", repeats=3)
    table.time("`route lookup`", route("lookup", "default", "acme").seconds, 0.8)
    table.time("`route lookup --server`", route("lookup", "default", "acme", "--server", address).seconds, 0.8)
    table.time("`route lookup`, a directory", route("lookup", "users", "acme").seconds, 0.8)
    table.time(f"`route lookup --file`, {COUNT:,} keys", route("lookup", "default", "--file", file).seconds)
    table.time(f"`route add --file`, {COUNT:,} keys", route("add", "default", "new", "--file", file).seconds)
    table.time(f"`route analyze`, {COUNT:,} keys", route("analyze", file, repeats=2).seconds)


def main():
    with benchmark("Routing") as (table, scratch):
        peer_s = each_s(HashRing(SHARDS).get_node, KEYS)
        evenness(table)
        with start() as sg, start() as app:
            local_lookups(table, sg, peer_s)
            every_strategy(table, sg)
            new_keys(table, "SQLite", sg)
            delivery(table, "embedded", sg, app)
        with Etcd() as etcd, Postgres() as postgres:
            settings = {"env": {"SAMEGRAIN_DATABASE": postgres.new_database()}, **etcd.flags()}
            with (
                serve("router", **settings) as one,
                serve("router", **settings) as other,
                connect(one.address) as sg,
                connect(other.address) as app,
            ):
                over_grpc(table, sg, peer_s)
                hot_keys(table, sg)
                new_keys(table, "PostgreSQL", sg)
                delivery(table, "two routers on etcd", sg, app)
                commands(table, scratch, one.address)


if __name__ == "__main__":
    main()
