"""What a real etcd does when things go wrong."""

import shutil
import socket
import time
from contextlib import closing, suppress

import pytest

from samegrain.errors import LimitExceeded, Unavailable, WrongState
from samegrain.rpc.auth.certificates import Authority, write_credentials
from samegrain.rpc.client.channels import dial
from samegrain.store import Compacted, Election, Session, WatchCache
from tests.support.etcd import Etcd
from tests.support.services import eventually


def attempt(call, *arguments):
    with suppress(Unavailable):
        return call(*arguments)
    return None


def test_prefixes_keep_stores_apart(shared_etcd):
    one, two = shared_etcd.store(prefix="one/"), shared_etcd.store(prefix="two/")
    one.put("k", b"1")
    two.delete("", prefix=True)
    assert not two.range("").entries
    assert shared_etcd.ctl("get", "one/k", "--print-value-only").stdout == "1\n"


def test_a_mirror_and_a_session_carry_on_after_a_restart(etcd):
    store = etcd.store(timeout_s=1)
    with closing(WatchCache(store, "m/")) as cache, closing(Session(store, 30)) as session:
        session.announce("m/member", b"")
        etcd.kill()
        with pytest.raises(Unavailable, match=etcd.endpoints[0]):
            store.get("k")
        etcd.start()
        etcd.store().put("m/after", b"")
        eventually(lambda: list(cache.entries) == ["m/after", "m/member"])
        assert eventually(lambda: attempt(store.renew, session.lease))


def test_a_mirror_reads_again_what_was_compacted_while_it_was_cut_off(etcd):
    link, direct = etcd.link(), etcd.store()
    before = direct.put("m/old", b"")
    with closing(WatchCache(etcd.store(link.endpoints, timeout_s=2), "m/")) as cache:
        link.cut()
        eventually(lambda: cache.age_s() > 3)
        direct.delete("m/old")
        direct.put("m/new", b"")
        etcd.ctl("compact", direct.put("elsewhere", b""))
        with closing(direct.watch("m/", before)) as watch, pytest.raises(Compacted):
            list(iter(watch.next, None))
        assert list(cache.entries) == ["m/old"]
        link.heal()
        eventually(lambda: list(cache.entries) == ["m/new"] and cache.age_s() < 2)


def test_a_partitioned_leader_stands_down_before_its_successor_is_elected(etcd):
    link = etcd.link()
    far, near = etcd.store(link.endpoints), etcd.store()
    with (
        closing(Session(far, 3)) as far_session,
        closing(Session(near, 60)) as near_session,
        closing(Election(far, far_session, "leader", "far")) as first,
        closing(Election(near, near_session, "leader", "near")) as second,
    ):
        link.cut()
        eventually(second.fence)
        assert first.fence() is None
        link.heal()
        eventually(lambda: first.leader() == "near" and far_session.held())


def test_a_watch_fails_when_its_member_loses_the_quorum(etcd_cluster):
    store = etcd_cluster.store(etcd_cluster.endpoints[:1], timeout_s=10)
    with closing(store.watch("m/", store.range("").revision)) as watch:
        for member in etcd_cluster.members[1:]:
            member.kill()
        with pytest.raises(Unavailable, match="no leader"):
            list(iter(watch.next, None))
    with pytest.raises(Unavailable, match="no leader"):
        etcd_cluster.store(etcd_cluster.endpoints[:1], timeout_s=1).put("k", b"")


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_work_goes_on_without_the_leading_member(etcd_cluster, fault):
    victim = eventually(etcd_cluster.leader)
    store = etcd_cluster.store(sorted(etcd_cluster.endpoints, key=lambda at: at != victim.address), timeout_s=30)
    with closing(WatchCache(store, "m/")) as cache, closing(Session(store, 20)) as session:
        lease = session.lease
        getattr(victim, fault)()
        assert store.get("m/0") is None
        for n in range(9):
            store.put(f"m/{n}", b"", lease)
        eventually(lambda: len(cache.entries) == 9)
        assert store.renew(lease)


def test_a_write_skips_a_member_that_is_down(etcd):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert etcd.store([f"127.0.0.1:{not_listening.getsockname()[1]}", *etcd.endpoints]).put("k", b"")


def test_a_write_whose_answer_is_lost_is_not_sent_again(etcd):
    link = etcd.link()
    store = etcd.store([*link.endpoints, *etcd.endpoints], timeout_s=3)
    store.get("k")
    link.cut()
    with pytest.raises(Unavailable):
        store.put("k", b"")
    assert store.get("k") is None


def test_a_mirror_refuses_a_store_that_was_rolled_back(etcd, tmp_path):
    store = etcd.store(timeout_s=30)
    etcd.ctl("snapshot", "save", tmp_path / "snapshot")
    store.put("m/a", b"")
    with closing(WatchCache(store, "m/")) as cache:
        etcd.restore(tmp_path / "snapshot")
        with pytest.raises(WrongState, match="went back"):
            cache.refresh()
        assert list(cache.entries) == ["m/a"]


def test_etcds_own_limits_are_named():
    with Etcd(flags=["--max-request-bytes=100000", "--quota-backend-bytes=300000"]) as etcd:
        store = etcd.store()
        for size in (200_000, 1_000_000):
            with pytest.raises(LimitExceeded, match="max-request-bytes"):
                store.put("k", bytes(size))
        with pytest.raises(LimitExceeded, match="etcd is full"):
            eventually(lambda: not store.put("k", bytes(90_000)))


def test_an_expired_token_is_replaced():
    with Etcd(flags=["--auth-token-ttl=1", "--bcrypt-cost=4"]) as etcd:
        for command in (
            "user add root:root-password",
            "user grant-role root root",
            "user add app:password",
            "role add app",
            "role grant-permission app --prefix readwrite samegrain/",
            "user grant-role app app",
            "auth enable",
        ):
            etcd.ctl(*command.split())
        store = etcd.store(user="app", password="password")
        store.put("m/a", b"")
        time.sleep(3)
        store.put("m/b", b"")
        with closing(WatchCache(store, "")) as cache:
            time.sleep(3)
            store.put("m/c", b"", store.grant(60))
            eventually(lambda: len(cache.entries) == 3)
        for wrong in (
            {},
            {"user": "app", "password": "wrong"},
            {"user": "app", "password": "password", "prefix": "other/"},
        ):
            with pytest.raises(WrongState, match="refused this service"):
                etcd.store(**wrong).get("m/a")


def test_mutual_tls_refuses_strangers_and_takes_a_rotated_certificate(tmp_path):
    authority = Authority.create()
    write_credentials(authority.issue("etcd", hosts=["127.0.0.1"]), tmp_path / "server")
    write_credentials(Authority.create("Another CA").issue("stranger"), tmp_path / "foreign")
    shutil.copy(tmp_path / "server/ca.crt", tmp_path / "foreign")
    write_credentials(authority.issue("client", days=-1), tmp_path / "client")

    with Etcd(certs=tmp_path / "server") as etcd:
        plain, foreign, expired = (
            etcd.store(dial=lambda endpoint, options, certs=certs: dial([endpoint], options, certs), timeout_s=0.5)
            for certs in (None, tmp_path / "foreign", tmp_path / "client")
        )
        for store in (plain, foreign, expired):
            with pytest.raises(Unavailable):
                store.put("k", b"")
        assert etcd.store().get("k") is None
        write_credentials(authority.issue("client"), tmp_path / "client")
        eventually(lambda: attempt(expired.put, "k", b""))
