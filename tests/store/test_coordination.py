"""Mirrors, sessions and elections, on both stores."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from samegrain.store import Election, Put, Session, WatchCache
from tests.support.services import eventually


@pytest.fixture
def keep(store):
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def test_a_mirror_reports_each_change_once(store, keep):
    store.put("m/a", b"1")
    reports = []
    cache = keep(WatchCache(store, "m/", lambda snapshot, keys: reports.append((list(snapshot.entries), keys))))
    first = cache.snapshot
    store.put("other", b"")
    store.put("m/0", b"2")
    eventually(lambda: len(reports) == 2)
    store.delete("m/a")
    cache.refresh()
    cache.refresh()
    assert reports == [(["m/a"], {"m/a"}), (["m/0", "m/a"], {"m/0"}), (["m/0"], {"m/a"})]
    assert list(first.entries) == ["m/a"]


def test_a_mirror_never_goes_backwards_while_refreshes_race_its_watch(store, keep):
    counts = []
    store.put("m/n", b"0")
    cache = keep(WatchCache(store, "m/", lambda snapshot, _: counts.append(int(snapshot.entries["m/n"].value))))
    with ThreadPoolExecutor(2) as threads:
        for n in range(1, 80):
            store.put("m/n", b"%d" % n)
            threads.submit(cache.refresh)
    assert counts == sorted(set(counts))
    assert counts[-1] == 79


def test_an_idle_mirror_keeps_being_confirmed(store, keep):
    cache = keep(WatchCache(store, "m/"))
    opened_at = time.monotonic()
    eventually(lambda: time.monotonic() - cache.age_s() > opened_at + 0.5)


def test_a_mirror_is_not_current_until_its_callback_succeeds(store, keep):
    failures, fixed, applied = [], threading.Event(), []

    def apply(_, keys):
        if keys and not fixed.is_set():
            failures.append(time.monotonic())
            raise ValueError("unreadable")
        applied.extend(keys)

    cache = keep(WatchCache(store, "m/", apply))
    store.put("m/a", b"")
    eventually(lambda: len(failures) >= 3)
    assert time.monotonic() - cache.age_s() < failures[0]
    fixed.set()
    assert eventually(lambda: applied) == ["m/a"]


def test_a_session_outlives_its_ttl_and_takes_its_keys_with_it(store, keep):
    session = keep(Session(store, 2))
    session.announce("members/a", b"here")
    time.sleep(3)
    assert list(eventually(lambda: store.range("members/").entries)) == ["members/a"]
    session.close()
    assert session.held() is None
    assert store.get("members/a") is None


def test_a_session_replaces_a_lost_lease_and_announces_itself_again(store, keep):
    session = keep(Session(store, 3))
    session.announce("members/a", b"here")
    old = session.lease
    store.revoke(old)
    eventually(lambda: session.held() not in (None, old))
    assert eventually(lambda: store.get("members/a")).lease != old


def test_one_candidate_leads_and_another_takes_over_when_it_resigns(store, keep):
    first, second = (keep(Election(store, keep(Session(store, 600)), "leader", name)) for name in "ab")
    assert (first.leader(), second.leader()) == ("a", "a")
    assert second.fence() is None
    old = first.fence()
    assert store.transact([old], [Put("work", b"a")])
    first.close()
    assert eventually(second.fence).revision > old.revision
    assert (first.fence(), second.leader()) == (None, "b")


def test_a_deposed_leader_can_write_nothing_even_after_it_is_elected_again(store, keep):
    terms = []
    session = keep(Session(store, 3))
    keep(Election(store, session, "leader", "a", terms.append))
    old = eventually(lambda: terms)[0]
    store.revoke(session.lease)
    assert store.transact([old], [Put("work", b"late")]) is None
    eventually(lambda: len(terms) >= 3)
    assert terms[1] is None
    assert terms[2].revision > old.revision
    assert store.transact([old], [Put("work", b"late")]) is None
