"""The router through its client and through plain stubs, embedded and over gRPC."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from prometheus_client import REGISTRY, generate_latest

from samegrain.errors import AlreadyExists, Conflict, InvalidInput, LimitExceeded, NotFound, WrongState
from samegrain.hashing.maps.changes import ShardUpdate
from samegrain.hashing.maps.shard_map import Shard
from samegrain.local import start
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from tests.support.services import eventually

KEYS = [f"tenant-{number}" for number in range(3000)]


def test_create_list_and_delete(sg, name):
    made = sg.router.create(name, [Shard("b", "10.0.0.2:50", 2, ("pci",)), "a"])
    assert sg.router.get(name) == made
    assert made.current.shards == (Shard("a"), Shard("b", "10.0.0.2:50", 2, ("pci",)))
    assert name in sg.router.maps()
    with pytest.raises(AlreadyExists):
        sg.router.create(name, ["a"])
    watched = sg.router.map(name)

    sg.router.delete(name, confirm=True)
    assert name not in sg.router.maps()
    for attempt in (sg.router.map, sg.router.get, sg.router.delete, watched.shard, lambda _: watched.shards(["k"])):
        with pytest.raises(NotFound):
            attempt(name)
    assert sg.router.create(name, ["z"]).version > made.version + 1
    assert watched.shard("k") == "z"


@pytest.mark.parametrize("bad", ["", "a/b", "../x", "a*", "x" * 200, 5])
def test_bad_names_are_refused(sg, bad):
    with pytest.raises(InvalidInput):
        sg.router.create(bad, ["a"])


def test_server_and_client_agree(sg, name):
    sg.router.create(name, [Shard(shard, f"{shard}:1") for shard in "abcde"])
    sg.router.change(name, pin={7: "e"}, salt={"big": 3}, confirm=True)
    local, stub = sg.router.map(name), sg.transport.stub(RouterServiceStub)
    for keys in (KEYS, list(range(30_000)), [b"\xff", "é", 7], []):
        assert sg.router.route(name, keys) == local.shards(keys)
    for key in ({"key": "7"}, {"integer_key": 7}, {"binary_key": b"7"}):
        reply = stub.Route(pb.RouteRequest(map=name, replicas=2, **key))
        assert (reply.shard, reply.address, reply.next_shard, reply.replicas) == ("e", "e:1", "", local.replicas(7, 2))
    batch = stub.RouteBatch(pb.RouteBatchRequest(map=name, integer_keys=range(50)))
    assert [batch.shards[owner] for owner in batch.owners] == local.shards(range(50))

    assert stub.Route(pb.RouteRequest(map=name, key="big")).fan_out == local.read_shards("big")
    assert {local.write_shard("big") for _ in range(200)} == set(local.read_shards("big"))
    assert len({local.write_shard("big", spread_by="row 1") for _ in range(20)}) == 1


@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("Route", {}),
        ("Route", {"key": "k", "replicas": 3}),
        ("Route", {"key": "k", "replicas": -1}),
        ("RouteBatch", {"keys": ["k"], "integer_keys": [1]}),
        ("RouteBatch", {"integer_keys": [0] * 1_000_001}),
        ("ReportLoad", {"keys": [b"k"], "loads": [float("nan")]}),
        ("ReportLoad", {"keys": [b"k"]}),
        ("ChangeMap", {}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_refused(sg, name, method, fields):
    sg.router.create(name, ["a", "b"])
    with pytest.raises((InvalidInput, LimitExceeded)):
        getattr(sg.transport.stub(RouterServiceStub), method)(getattr(pb, f"{method}Request")(map=name, **fields))


def test_a_preview_changes_nothing_and_names_the_keys(sg, name):
    made = sg.router.create(name, list("abc"))
    before = sg.router.route(name, KEYS)
    preview = sg.router.preview(name, add=["d"], keys=KEYS)
    assert sg.router.get(name) == made

    changed = sg.router.add(name, "d", expected_version=preview.version, confirm=True)
    after = sg.router.route(name, KEYS)
    assert changed.plan == preview.plan
    assert preview.plan.share == pytest.approx(0.25)
    assert preview.moved == [each for each in zip(KEYS, before, after, strict=True) if each[1] != each[2]]


@pytest.mark.parametrize("ending", ["commit", "abort"])
def test_a_staged_change_gives_both_owners(sg, name, ending):
    sg.router.create(name, list("abc"))
    local, stub = sg.router.map(name), sg.transport.stub(RouterServiceStub)
    old = local.shards(KEYS)
    sg.router.change(name, add=[Shard("d", "d:1")], remove=["a"], stage=True)
    new = ["d" if shard == "a" else shard for shard in old]
    moving = KEYS[old.index("a")]

    assert local.shards(KEYS) == old
    assert [local.owners(key) for key in KEYS] == list(zip(old, new, strict=True))
    assert local.read_shards(moving) == ["a", "d"]
    reply = stub.Route(pb.RouteRequest(map=name, key=moving))
    assert (reply.shard, reply.next_shard, reply.next_address) == ("a", "d", "d:1")
    batch = stub.RouteBatch(pb.RouteBatchRequest(map=name, keys=KEYS))
    assert [batch.shards[owner] for owner in batch.next_owners] == new
    assert len(sg.router.preview(name, keys=KEYS).moved) == old.count("a")
    with pytest.raises(WrongState, match="commit or abort"):
        sg.router.add(name, "e", confirm=True)

    getattr(sg.router, ending)(name)
    assert local.shards(KEYS) == (new if ending == "commit" else old)
    with pytest.raises(WrongState, match="no staged change"):
        getattr(sg.router, ending)(name)


def test_concurrent_edits_are_all_kept(sg, name):
    first = sg.router.create(name, ["a"], slot_count=1024).version
    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(lambda number: sg.router.add(name, f"s{number}", confirm=True).map.version, range(12)))
    assert sorted(versions) == list(range(first + 1, first + 13))
    assert len(sg.router.get(name).current.shards) == 13
    for stale in (
        lambda: sg.router.remove(name, "a", expected_version=first, confirm=True),
        lambda: sg.router.delete(name, expected_version=first, confirm=True),
    ):
        with pytest.raises(Conflict):
            stale()


def test_moving_most_keys_needs_confirmation(sg, name):
    made = sg.router.create(name, list("abcd"), strategy="modulo")
    for stage in (False, True):
        with pytest.raises(WrongState, match="80% of all keys where 20% would do"):
            sg.router.add(name, "e", stage=stage)
    assert sg.router.get(name) == made
    with pytest.raises(WrongState, match=r"67% of all keys\. To go ahead"):
        sg.router.change(name, add=range(8))
    sg.router.add(name, "e", confirm=True)
    assert sg.router.change(name, to_slots=True).plan.share == 0
    assert sg.router.add(name, "f", confirm=True).plan.share == pytest.approx(1 / 6, abs=1e-3)


def test_dates_come_from_ids(sg, name):
    today = datetime.now(UTC).date()
    ranges = {"archive": f"..{today - timedelta(400)}", "live": f"{today - timedelta(399)}.."}
    sg.router.create(name, strategy="dates", ranges=ranges, from_ids=True)
    sg.ids.create_schema(name)
    stub, drawn = sg.transport.stub(RouterServiceStub), sg.ids.generate(name, "orders")[0]
    reply = stub.Route(pb.RouteRequest(map=name, integer_key=drawn))
    assert (reply.shard, reply.tier) == ("live", "hot")
    assert stub.RouteRange(pb.RouteRangeRequest(map=name, high=str(drawn))).shards == ["archive", "live"]

    day = sg.ids.decode(drawn).time.date()
    sg.router.change(name, add=["that-day"], assign={"that-day": day}, confirm=True)
    assert sg.router.map(name).shards([drawn, str(drawn), day + timedelta(1)]) == ["that-day", "that-day", "live"]


@pytest.mark.parametrize("way", ["shard", "shards", "route", "report"])
def test_hot_tenants_are_named_and_relieved(sg, name, way):
    sg.router.create(name, [f"s{number}" for number in range(10)])
    local, tenants = sg.router.map(name), KEYS[:300]
    heavy = [tenant for tenant in tenants if sg.router.map(name, report_load=False).shard(tenant) == "s3"][:3]
    weights = [1 / 6 if tenant in heavy else 0.5 / 297 for tenant in tenants]
    traffic = random.Random(1).choices(tenants, weights, k=30_000)
    if way == "shard":
        for key in traffic:
            local.shard(key)
    elif way == "shards":
        local.shards(traffic)
    else:
        getattr(sg.router, way)(name, traffic)

    advice = sg.router.load(name)
    assert {each.key.decode() for each in advice.hot_keys} == set(heavy)
    assert max(advice.shards, key=lambda each: each.load).shard == "s3"
    sg.router.apply(name, advice, confirm=True)
    assert max(Counter(local.shards(traffic)).values()) / len(traffic) < 0.2
    with pytest.raises(Conflict):
        sg.router.apply(name, advice, confirm=True)


def test_load_is_reported_in_the_background_and_outlives_the_process(name):
    with start() as app, start() as operator:
        app.router.create(name, ["a", "b"])
        app.router.map(name, report_load=False).shard("unreported")
        app.router.map(name).shard("seen")
        assert [each.key for each in eventually(lambda: operator.router.load(name).heaviest)] == [b"seen"]
        app.router.map(name).record("last", 500)
    with start() as later:
        assert later.router.load(name).heaviest[0].key == b"last"


def test_metrics_count_work_and_name_no_map(name):
    def routed():
        return REGISTRY.get_sample_value("samegrain_router_keys_routed_total", {"strategy": "jump"}) or 0

    before = routed()
    with start() as sg:
        sg.router.create(name, ["a"], strategy="jump")
        sg.router.route(name, KEYS)
        assert routed() == before + len(KEYS)
        assert name.encode() not in generate_latest()


def test_channel_for_reaches_the_owner(sg, name):
    servers, shards = [], []
    for shard in "ab":
        answer = grpc.unary_unary_rpc_method_handler(lambda _request, _context, shard=shard: shard.encode())
        servers.append(grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("S", {"Who": answer})]))
        shards.append(Shard(shard, f"127.0.0.1:{servers[-1].add_insecure_port('127.0.0.1:0')}"))
        servers[-1].start()
    sg.router.create(name, shards)
    local = sg.router.map(name)
    try:
        assert [local.channel_for(key).unary_unary("/S/Who")(b"").decode() for key in KEYS[:20]] == local.shards(
            KEYS[:20]
        )
        assert local.channel_for("k") is local.channel_for("k")
    finally:
        for server in servers:
            server.stop(0)

    sg.router.change(name, add=[Shard("far", "far.invalid:1")], pin={"k": "far", "j": "a"}, confirm=True)
    sg.router.change(name, update=[ShardUpdate("a", address="")])
    with pytest.raises(InvalidInput, match="credentials"):
        local.channel_for("k")
    with pytest.raises(WrongState, match="no address"):
        local.channel_for("j")


def test_channel_for_knows_a_shard_that_a_directory_names_before_the_watch_does():
    with start() as admin, start() as app:
        admin.router.create("m", ["old"], strategy="directory", slot_count=64)
        watched = app.router.map("m")
        watched.watch.pause()
        admin.router.change("m", add=["new"], remove=["old"], confirm=True)
        app.router.maps()  # brings its router up to date
        with pytest.raises(WrongState, match="shard new has no address"):
            watched.channel_for("k")


def test_a_closed_map_is_not_handed_out_again():
    with start() as admin, start() as app:
        admin.router.create("m", ["a"], slot_count=64)
        app.router.map("m").close()
        reopened = app.router.map("m")
        admin.router.isolate("m", "k", "own", confirm=True)
        eventually(lambda: reopened.shard("k") == "own")
        assert app.router.map("m") is reopened


def test_a_pinned_key_that_no_range_could_hold_is_answered_everywhere(sg, name):
    sg.router.create(name, strategy="dates", ranges={"a": ".."})
    sg.router.pin(name, "undated", "a", confirm=True)
    assert sg.router.preview(name, unpin=["undated"], keys=["undated"]).moved == [("undated", "a", "")]
    sg.router.change(name, unpin=["undated"], stage=True)
    stub = sg.transport.stub(RouterServiceStub)
    reply = stub.Route(pb.RouteRequest(map=name, key="undated"))
    assert (reply.shard, reply.next_shard, reply.tier) == ("a", "", "")
    assert stub.RouteBatch(pb.RouteBatchRequest(map=name, keys=["undated", "2026-01-01"])).next_owners == [-1, 0]
    assert sg.router.map(name).owners("undated") == ("a", "")


def test_shards_may_be_numbers_wherever_they_are_named(sg, name):
    sg.router.create(name, range(3), slot_count=64)
    changed = sg.router.change(
        name, add=[3], remove=[0], weights={1: 2}, pin={"k": 2}, assign={3: "0..3"}, confirm=True
    )
    assert changed.map.current.weights == {"1": 2, "2": 1, "3": 1}
    assert sg.router.route(name, ["k"]) == ["2"]


def test_bad_reports_are_refused(sg, name):
    with pytest.raises(NotFound):
        sg.router.report(name, [])
    sg.router.create(name, ["a"], slot_count=64)
    for load in (None, "5", -1, 10**400):
        with pytest.raises(InvalidInput):
            sg.router.report(name, ["k"], [load])
