"""Pins, shards of a key's own, restrictions, replicas and salts, on every kind of map."""

from collections import Counter

import pytest

from samegrain.errors import InvalidInput, NotFound, WrongState
from samegrain.hashing.maps.changes import Change, ShardUpdate, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.plans import KeyMove, plan
from samegrain.hashing.maps.shard_map import STRATEGIES, Restriction, Shard
from samegrain.hashing.placement import Placement
from samegrain.hashing.strategies.rendezvous import Ranking

SHARDS = [Shard("a"), Shard("b", labels=("pci",)), Shard("c", labels=("gpu", "pci")), Shard("d")]
KEYS = [f"2026{month:02}{day:02}" for month in range(1, 13) for day in range(1, 29)]  # numbers and dates alike
KEY = KEYS[0]
RANGES = {"initials": {"a": "0-9"}, "numbers": {"a": ".."}, "dates": {"a": ".."}, "list": {"a": KEYS}}


@pytest.fixture(params=STRATEGIES)
def shard_map(request):
    return new_map(SHARDS, strategy=request.param, ranges=RANGES.get(request.param, ()))


def placed(shard_map, **edits):
    return Placement(apply(shard_map, Change.of(**edits)))


def test_a_pin_moves_one_key(shard_map):
    before = Placement(shard_map).shards(KEYS)
    target = "d" if before[0] != "d" else "a"
    pinned = placed(shard_map, pin={int(KEY): target})
    assert pinned.shards(KEYS) == [target, *before[1:]]
    assert plan(shard_map, pinned.map).keys == (KeyMove(KEY.encode(), (before[0],), (target,)),)
    assert apply(pinned.map, Change.of(unpin=[KEY])) == shard_map
    with pytest.raises(WrongState, match="unpin"):
        apply(pinned.map, Change.of(remove=[target]))


def test_a_key_gets_a_shard_of_its_own(shard_map):
    assert placed(shard_map, isolate={KEY: "own"}).shards(KEYS) == ["own", *Placement(shard_map).shards(KEYS[1:])]
    emptied = placed(shard_map, isolate={KEY: "d"})
    assert emptied.shard(KEY) == "d"
    assert "d" not in {shard for key in KEYS[1:] for shard in emptied.replicas(key, 3)}
    with pytest.raises(InvalidInput, match="dedicated"):
        apply(emptied.map, Change.of(pin={KEYS[1]: "d"}))


def test_restricted_keys_never_leave_their_label(shard_map):
    rules = [Restriction(b"202601", "pci", prefix=True), Restriction(KEY.encode(), "gpu")]
    found = placed(shard_map, restrict=rules, salt={KEYS[1]: 2})
    assert found.shard(KEY) == "c"
    assert set(found.shards(KEYS[1:28])) == set(found.fan_out(KEYS[1])) == set(found.replicas(KEYS[2], 2)) == {"b", "c"}
    assert found.shards(KEYS[28:]) == Placement(shard_map).shards(KEYS[28:])
    with pytest.raises(InvalidInput, match="only 2 shards"):
        found.replicas(KEYS[2], 3)
    for edits in ({"pin": {KEY: "b"}}, {"remove": ["c"]}, {"update": [ShardUpdate("c", remove_labels=("pci",))]}):
        with pytest.raises(InvalidInput, match="restricted"):
            placed(found.map, **edits)


def test_replicas_are_distinct_and_start_with_the_owner(shard_map):
    found = Placement(shard_map)
    for key in KEYS:
        replicas = found.replicas(key, 3)
        assert len(set(replicas)) == 3
        assert replicas[:2] == found.replicas(key, 2)
        assert replicas[0] == found.shard(key)


def test_salting_keeps_the_owner_among_the_shards_to_read(shard_map):
    salted = placed(shard_map, salt={KEY: 3})
    assert len(set(salted.fan_out(KEY))) == 3
    assert Placement(shard_map).shard(KEY) in salted.fan_out(KEY)
    assert salted.fan_out(KEYS[1]) == [salted.shard(KEYS[1])]
    assert apply(salted.map, Change.of(salt={KEY: 1})) == shard_map
    with pytest.raises(InvalidInput, match="salted"):
        placed(shard_map, salt={KEY: 5})


def test_overrides_follow_case_folding():
    assert placed(new_map(SHARDS, fold_case=True), isolate={"ÄCME": "own"}).shard("äcme") == "own"
    greek = placed(new_map(SHARDS, fold_case=True), restrict=[Restriction("ΟΔΟΣ".encode(), "gpu", prefix=True)])
    assert set(greek.shards(["ΟΔΟΣ", "οδος 1", *(f"ΟΔΟΣΑ{number}" for number in range(20))])) == {"c"}


@pytest.mark.parametrize("edits", [{"pin": {"k": "z"}}, {"unpin": ["k"]}, {"remove": ["z"]}, {"weights": {"z": 2}}])
def test_unknown_names_are_refused(edits):
    with pytest.raises(NotFound):
        placed(new_map(SHARDS), **edits)


def test_rendezvous_follows_weights():
    firsts = Counter(Ranking({"a": 1, "b": 3}).of(b"%d" % number)[0] for number in range(4000))
    assert firsts["a"] == pytest.approx(1000, rel=0.1)
