"""Each call needs its own right on the map."""

import pytest

from samegrain.hashing.maps.shard_map import Shard
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from tests.support.services import eventually
from tests.support.tls import allowed, secure_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with secure_cluster(tmp_path_factory.mktemp("secure")) as running:
        running.admin.router.create("other", ["a"], slot_count=64)
        yield running


def calls(router, name):
    return {
        "route": [
            lambda: router.map(name).shard("k"),
            lambda: router.map(name).write_shards("k"),
            lambda: router.route(name, ["k"]),
            lambda: router.report(name, ["k"]),
        ],
        "describe": [lambda: router.preview(name, add=["z"]), lambda: router.load(name), lambda: router.history(name)],
        "update": [
            lambda: router.add(name, "b", stage=True),
            lambda: router.abort(name),
            lambda: router.add(name, "b", stage=True),
            lambda: router.commit(name),
        ],
        "delete": [lambda: router.delete(name, confirm=True)],
        "create": [lambda: router.create(name, ["a"], slot_count=64)],
    }


def granted(cluster, action, name):
    cluster.admin.acl.allow(name, action, f"maps/{name}")
    return cluster.client(name).router


@pytest.mark.parametrize("action", ["route", "describe", "update", "delete", "create"])
def test_one_right_gives_only_its_own_calls_on_its_own_map(cluster, name, action):
    router = granted(cluster, action, name)
    if action != "create":
        cluster.admin.router.create(name, ["a"], slot_count=64)
    eventually(lambda: allowed(calls(router, name)[action][0]))  # once the rule has reached the router
    assert all(map(allowed, calls(router, name)[action][1:]))

    for needed, attempts in calls(router, name).items():
        assert needed == action or not any(map(allowed, attempts)), needed
    assert not any(allowed(attempt) for attempts in calls(router, "other").values() for attempt in attempts)
    assert allowed(router.get, name) == (action in ("route", "describe"))
    assert not allowed(router.get, "other")
    assert allowed(router.clients, name) == (action in ("describe", "update"))
    assert action != "describe" or router.maps() == [name]


def test_the_right_to_route_is_enough_to_follow_changes(cluster, name):
    router = granted(cluster, "route", name)
    cluster.admin.router.create(name, ["a"], slot_count=64)
    eventually(lambda: allowed(router.map, name))
    cluster.admin.router.isolate(name, "k", "own", confirm=True)
    eventually(lambda: router.map(name).shard("k") == "own")


def test_passwords_in_addresses_go_only_to_those_who_may_route(cluster, name):
    cluster.admin.router.create(name, [Shard("a", "postgresql://app:secret@db/a")], slot_count=64)
    cluster.admin.acl.allow(name, "update", f"maps/{name}")
    router = granted(cluster, "describe", name)
    stub = cluster.client(name).transport.stub(RouterServiceStub)
    eventually(lambda: allowed(router.get, name))
    change = {"add": [{"name": "b", "address": "host=b password=secret"}]}
    stage = pb.ChangeMapRequest(map=name, change=change, stage=True)
    replies = [
        stub.PreviewChange(pb.PreviewChangeRequest(map=name, change=change)),
        stub.ChangeMap(stage),
        stub.GetMap(pb.GetMapRequest(map=name)),
        stub.PreviewChange(pb.PreviewChangeRequest(map=name)),
        stub.AbortChange(pb.AbortChangeRequest(map=name)),
        stub.ChangeMap(stage),
        stub.CommitChange(pb.CommitChangeRequest(map=name)),
    ]
    for reply in replies:
        assert "secret" not in str(reply)
        assert "app:***@db/a" in str(reply)
    assert not allowed(stub.GetMap, pb.GetMapRequest(map=name, to_route=True))

    cluster.admin.acl.allow(name, "route", f"maps/{name}")
    eventually(lambda: allowed(router.map, name))
    addresses = [shard.address for shard in router.get(name).current.shards]
    assert addresses == ["postgresql://app:secret@db/a", "host=b password=secret"]
