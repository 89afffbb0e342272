"""Watching clients, through faults. No client may see a map go backwards."""

import random
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from samegrain.client import Client, connect
from samegrain.errors import AlreadyExists, NotFound, Unavailable
from samegrain.local import start
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from tests.support.daemons import steady_port
from tests.support.services import eventually


@contextmanager
def observing(watched):
    """Every change in these tests pins the key "step" to a shard with a higher number, which must never fall."""
    seen, done = [], threading.Event()

    def observe():
        while not done.wait(0.002):
            with suppress(NotFound):
                held = watched.held
                seen.append((held.version, int(watched.shard("step"))))

    thread = threading.Thread(target=observe)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    versions, steps = zip(*seen, strict=True)
    assert list(versions) == sorted(versions)
    assert list(steps) == sorted(steps)


def persistently(write):
    """A write that fails with Unavailable may have been applied."""

    def attempt():
        try:
            write()
        except Unavailable:
            return False
        except (AlreadyExists, NotFound):
            pass
        return True

    eventually(attempt)


def advance(sg, step, recreate=False):
    if recreate:
        persistently(lambda: sg.router.delete("m", confirm=True))
        persistently(lambda: sg.router.create("m", [str(step)], slot_count=64))
    else:
        persistently(lambda: sg.router.change("m", add=[str(step)], pin={"step": str(step)}, confirm=True))


def reaches(watched, step):
    def arrived():
        with suppress(NotFound):
            return watched.shard("step") == str(step)

    eventually(arrived)


def test_embedded_processes_follow_each_other():
    with start() as admin, start() as app:
        admin.router.create("m", ["0"], slot_count=64)
        watched = app.router.map("m")
        with observing(watched):
            for step in range(1, 9):
                advance(admin, step, recreate=step % 3 == 0)
                reaches(watched, step)
        admin.router.delete("m", confirm=True)
        eventually(lambda: watched.deleted)


def test_through_a_router_kill_an_etcd_restart_and_recreation(etcd, launch):
    flags = {"listen": f"127.0.0.1:{steady_port()}", **etcd.flags()}
    router = launch("router", **flags)
    with connect(router.address) as admin, connect(router.address) as app:
        admin.router.create("m", ["0"], slot_count=64)
        watched = app.router.map("m")
        with observing(watched):
            advance(admin, 1)
            reaches(watched, 1)

            router.kill()
            eventually(lambda: watched.age_s > 3)
            assert watched.shard("step") == "1"
            router = launch("router", **flags)
            eventually(lambda: router.address and watched.age_s < 3)

            advance(admin, 2, recreate=True)
            reaches(watched, 2)

            etcd.kill()
            eventually(lambda: watched.age_s > 4)
            with connect(router.address) as newcomer:
                assert newcomer.router.map("m").shard("step") == admin.router.route("m", ["step"])[0] == "2"
                assert newcomer.router.map("m").age_s > 2
            etcd.start()
            advance(admin, 3)
            reaches(watched, 3)
            eventually(lambda: watched.age_s < 3)


def test_routers_share_load_and_one_that_falls_behind_tells_a_newer_client_nothing(shared_etcd, launch):
    flags, link = shared_etcd.flags(), shared_etcd.link()
    routers = launch("router", **flags), launch("router", **flags | {"etcd": link.endpoints})
    with connect(routers[0].address) as sg:
        admin = Client(sg.transport.at(routers[0].address))
        current, behind = (sg.transport.at(router.address).stub(RouterServiceStub) for router in routers)

        def heaviest(stub):
            return [each.key for each in stub.GetLoad(pb.GetLoadRequest(map="busy")).advice.heaviest]

        admin.router.create("old", ["a"], slot_count=64)
        admin.router.create("busy", ["a", "b"], slot_count=64)
        current.ReportLoad(pb.ReportLoadRequest(map="busy", keys=[b"both", b"first"], loads=[600, 1000]))
        behind.ReportLoad(pb.ReportLoadRequest(map="busy", keys=[b"both", b"second"], loads=[600, 800]))
        eventually(lambda: heaviest(current) == heaviest(behind) == [b"both", b"first", b"second"])

        link.cut()
        newer = [admin.router.add("old", "b", confirm=True).map, admin.router.create("new", ["a"], slot_count=64)]
        streams = [behind.Watch(pb.WatchRequest(map=held.name, after_version=held.version)) for held in newer]
        for stream in streams:
            with pytest.raises(Unavailable):
                next(stream)
        with pytest.raises(Unavailable):
            behind.Route(pb.RouteRequest(map="old", key="k", min_version=newer[0].version))
        assert behind.Route(pb.RouteRequest(map="old", key="k")).version == newer[0].version - 1

        routers[1].kill()
        assert heaviest(current) == [b"both", b"first", b"second"]


FORKING = """
import os, sys, time
from samegrain.client import connect
from samegrain.local import start

def await_shard(shard):
    deadline_s = time.monotonic() + 60
    while watched.shard("k") != shard:
        assert time.monotonic() < deadline_s
        time.sleep(0.01)

name, address = sys.argv[1:]
with connect(address) if address else start() as sg:
    sg.router.create(name, ["first", "by-parent", "by-child"])
    sg.router.pin(name, "k", "first", confirm=True)
    watched = sg.router.map(name)
    time.sleep(0.3)
    if not (child := os.fork()):
        await_shard("by-parent")
        sg.router.pin(name, "k", "by-child", confirm=True)
        os._exit(0)
    sg.router.pin(name, "k", "by-parent", confirm=True)
    await_shard("by-child")
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize("remote", [False, True])
def test_a_forked_child_goes_on_watching(request, name, remote):
    address = request.getfixturevalue("server") if remote else ""
    subprocess.run([sys.executable, "-c", FORKING, name, address], check=True)


@pytest.mark.chaos
@pytest.mark.timeout(900)
def test_many_faults(etcd_cluster, launch):
    rng, flags = random.Random(1), etcd_cluster.flags()
    addresses = [f"127.0.0.1:{steady_port()}" for _ in range(3)]
    routers = [launch("router", listen=address, **flags) for address in addresses]
    with connect(routers[0].address) as admin, connect(routers[1].address) as one, connect(routers[2].address) as two:
        admin.router.create("m", ["0"], slot_count=64)
        watchers = one.router.map("m"), two.router.map("m")
        with observing(watchers[0]), observing(watchers[1]):
            for step in range(1, 21):
                fault, victim = ("kill", "freeze", "etcd", "none")[step % 4], rng.randrange(3)
                if fault == "etcd":
                    etcd_cluster.restart()
                elif fault != "none":
                    getattr(routers[victim], fault)()
                advance(admin, step, recreate=rng.random() < 0.4)
                if fault == "kill":
                    routers[victim] = launch("router", listen=addresses[victim], **flags)
                    assert routers[victim].address
                routers[victim].thaw()
                for watched in watchers:
                    reaches(watched, step)
