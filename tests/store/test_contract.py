"""What both stores must do. Every test runs on SQLite and on a real etcd."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from samegrain.errors import InvalidInput, LimitExceeded, Unavailable, WrongState
from samegrain.store import (
    MAX_OPERATIONS,
    MAX_TRANSACTION_BYTES,
    Delete,
    Entry,
    LeaseExpired,
    Put,
    Unchanged,
    absent,
    decode,
    encode,
)
from tests.support.services import eventually


def values(entries):
    return {key: entry.value for key, entry in entries.items()}


def test_a_key_keeps_its_value_and_revisions(store):
    assert store.get("k") is None
    first, second = store.put("k", b""), store.put("k", b"\x00\xff")
    assert first < second
    assert store.get("k") == Entry("k", b"\x00\xff", second, first, 0)
    store.delete("k")
    assert store.get("k") is None
    assert store.put("k", b"") == store.get("k").created > second


def test_a_range_holds_exactly_the_prefix_in_order(store):
    inside = ["a/", "a/\x00", "a/%", "a/B", "a/a", "a/é", "a/\U0010ffff!"]
    for key in ["a", "a.", "a0", "A/", *reversed(inside)]:
        revision = store.put(key, key.encode())
    assert list(store.range("a/").entries) == inside
    assert store.range("a/").revision == store.range("nothing").revision == revision
    assert list(store.range("a/\x00").entries) == ["a/\x00"]
    store.delete("a/", prefix=True)
    assert list(store.range("").entries) == ["A/", "a", "a.", "a0"]


def test_a_transaction_applies_all_its_writes_or_none(store):
    old = store.put("a", b"1")
    writes = [Put("b", b"2"), Put("c", b"3"), Delete("a")]
    for wrong in (absent("a"), Unchanged("a", old + 1), Unchanged("b", old)):
        assert store.transact([Unchanged("a", old), wrong], writes) is None
    assert values(store.range("").entries) == {"a": b"1"}
    revision = store.transact([Unchanged("a", old), absent("b")], writes)
    assert {key: entry.revision for key, entry in store.range("").entries.items()} == {"b": revision, "c": revision}


def test_changing_nothing_makes_no_revision(store):
    revision = store.put("a", b"")
    assert store.transact([Unchanged("a", revision)], []) == revision
    assert store.transact([], [Delete("missing")]) == revision


def test_racing_increments_are_all_counted(store):
    store.put("n", b"0")

    def increment(_):
        while True:
            seen = store.get("n")
            if store.transact([Unchanged("n", seen.revision)], [Put("n", b"%d" % (int(seen.value) + 1))]):
                return

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(increment, range(40)))
    assert store.get("n").value == b"40"


def test_the_largest_transaction_is_taken_and_a_larger_one_refused(store):
    share = MAX_TRANSACTION_BYTES // MAX_OPERATIONS - 6
    keys = [f"{n:03}" for n in range(MAX_OPERATIONS)]
    assert store.transact([absent(key) for key in keys], [Put(key, bytes(share)) for key in keys])
    with pytest.raises(LimitExceeded, match="1,500,000 bytes"):
        store.put("k", bytes(MAX_TRANSACTION_BYTES))
    with pytest.raises(LimitExceeded, match="128"):
        store.transact([], [Put(key, b"") for key in [*keys, "k"]])
    assert store.get("k") is None


def test_a_range_may_be_larger_than_a_grpc_message(store):
    for n in range(5):
        store.put(f"big/{n}", bytes(1_000_000))
    assert len(store.range("big/").entries) == 5


@pytest.mark.parametrize("other", [Put("a/1", b""), Delete("a/1"), Delete("a/", prefix=True)])
def test_a_key_cannot_be_written_twice_in_one_transaction(store, other):
    with pytest.raises(InvalidInput, match="only once"):
        store.transact([], [other, Put("a/1", b"")])


def test_revoking_a_lease_deletes_only_the_keys_still_on_it(store):
    lease = store.grant(600)
    for key in ("gone", "kept"):
        store.put(key, b"", lease)
    store.put("kept", b"")
    assert store.get("gone").lease == lease
    assert store.renew(lease)
    store.revoke(lease)
    store.revoke(lease)
    assert list(store.range("").entries) == ["kept"]
    assert store.grant(600) != lease


def test_an_expired_lease_cannot_be_renewed_or_used(store):
    asked_at = time.monotonic()
    lease = store.grant(2)
    with suppress(LeaseExpired):
        store.put("k", b"", lease)
    eventually(lambda: store.get("k") is None)
    assert time.monotonic() - asked_at >= 2
    assert store.renew(lease) is False
    with pytest.raises(LeaseExpired):
        store.transact([], [Put("other", b""), Put("k", b"", lease)])
    assert not store.range("").entries


def test_a_watch_replays_to_the_same_state_without_splitting_a_transaction(store):
    choose = random.Random(1)
    store.put("w/before", b"")
    start = store.range("w/")
    seen = values(start.entries)
    for step in range(60):
        key, stamp = f"w/{choose.randrange(5)}", b"%d" % step
        change = choose.choice([Put(key, stamp), Delete(key), Put("elsewhere", stamp)])
        last = store.transact([], [change, Put("w/left", stamp), Put("w/right", stamp)])
    with closing(store.watch("w/", start.revision)) as watch:
        revision = start.revision
        while revision < last:
            changes = watch.next()
            assert changes.revision >= revision
            assert "w/before" not in [entry.key for entry in changes.updated]
            revision = changes.revision
            seen |= {entry.key: entry.value for entry in changes.updated}
            seen = {key: value for key, value in seen.items() if key not in changes.deleted}
            assert seen.get("w/left") == seen.get("w/right")
    assert seen == values(store.range("w/").entries)


def test_an_idle_watch_confirms_that_it_is_current_and_ends_when_closed(store):
    began = time.monotonic()
    watch = store.watch("w/", store.range("w/").revision)
    changes = watch.next()
    assert not changes.updated
    assert began <= changes.current_at <= time.monotonic()
    with ThreadPoolExecutor(1) as thread:
        drained = thread.submit(list, iter(watch.next, None))
        watch.close()
        drained.result(60)


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(Unavailable, match="closed"):
        store.get("k")


def test_a_value_from_a_newer_release_is_refused(store):
    store.put("k", encode({"a": 1}, version=2))
    assert decode(store.get("k"), version=2) == {"a": 1}
    with pytest.raises(WrongState, match="k was written by a newer Samegrain, in format 2"):
        decode(store.get("k"))
