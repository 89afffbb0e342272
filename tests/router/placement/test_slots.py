"""Even shares, and the least movement."""

import random
from collections import Counter

import pytest

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.plans import plan, shares
from samegrain.hashing.maps.shard_map import Shard
from samegrain.hashing.placement import Placement


def owners(shard_map):
    names = shard_map.names
    return [names[position] for position in shard_map.slots]


def quotas(shard_map):
    total = sum(shard_map.weights.values())
    return {name: shard_map.slot_count * weight / total for name, weight in shard_map.weights.items()}


def peak_to_mean(shard_map):
    held = Counter(owners(shard_map))
    return max(held[name] / quota for name, quota in quotas(shard_map).items())


def random_change(shard_map, rng, step, weights):
    name, kind = rng.choice(shard_map.names), rng.random()
    new = Shard(f"{rng.choice('azm')}{step}", weight=rng.choice(weights))
    if kind < 0.3 and len(shard_map.shards) < 100:
        return Change(add=(new,))
    if kind < 0.6 and len(shard_map.shards) > 1:
        return Change(remove=(name,))
    if kind < 0.7:
        return Change(add=(new,), remove=(name,))
    return Change.of(weights={name: rng.choice(weights)})


@pytest.mark.parametrize("count", [1, 2, 3, 7, 10, 33, 99, 100])
def test_shares_are_even(count):
    assert peak_to_mean(new_map([f"s{number}" for number in range(count)])) <= 1.002


@pytest.mark.parametrize(("count", "weights"), [(2, [1]), (6, [0.5, 1, 3]), (98, [1]), (95, [1, 2, 10, 50])])
def test_every_change_stays_even_and_moves_the_least(count, weights):
    rng = random.Random(count)
    before = new_map({f"s{number}": rng.choice(weights) for number in range(count)})
    for step in range(25):
        after = apply(before, random_change(before, rng, step, weights))
        flows = Counter(pair for pair in zip(owners(before), owners(after), strict=True) if pair[0] != pair[1])
        untouched = {name for name, weight in before.weights.items() if after.weights.get(name) == weight}
        was, now = quotas(before), quotas(after)
        least = sum(max(quota - was.get(name, 0), 0) for name, quota in now.items())

        assert peak_to_mean(after) <= 1.01
        assert not [pair for pair in flows if untouched.issuperset(pair)]
        assert abs(flows.total() - least) <= len(after.shards)
        before = after


def test_the_order_of_listing_does_not_matter():
    for strategy in ("slots", "ring", "ketama", "directory"):
        one, other = (new_map(list(order), strategy=strategy) for order in ("abcde", "dbeac"))
        assert one == other
        assert apply(one, Change.of(add=["x", "y"])) == apply(other, Change.of(add=["y", "x"]))


def test_small_sequential_integers_spread_under_the_identity_hash():
    shard_map = apply(new_map(list("abc"), hash="identity"), Change.of(add=["d"]))
    assert all(235 <= count <= 265 for count in Counter(Placement(shard_map).shards(range(1000))).values())


def test_moved_slots_outlast_later_changes_until_a_rebalance():
    tuned = apply(new_map(list("abcd"), slot_count=400), Change.of(assign={"b": "0..49"}))
    assert Counter(owners(tuned)) == {"a": 50, "b": 150, "c": 100, "d": 100}
    assert Counter(owners(apply(tuned, Change.of(add=["e"])))) == {"a": 40, "b": 120, "c": 80, "d": 80, "e": 80}
    assert Counter(owners(apply(tuned, Change.of(remove=["d"])))) == {"a": 67, "b": 200, "c": 133}
    assert set(Counter(owners(apply(tuned, Change(rebalance=True)))).values()) == {100}


def test_a_shard_added_with_slots_gets_exactly_those():
    before = new_map(list("ab"), slot_count=100)
    after = apply(before, Change.of(add=["c"], assign={"c": "45..54"}))
    assert owners(after) == ["a"] * 45 + ["c"] * 10 + ["b"] * 45
    assert owners(apply(before, Change.of(add=["c"], remove=["a"], assign={"c": "0..49"}))) == ["c"] * 50 + ["b"] * 50


def test_a_table_can_be_given():
    given = new_map(strategy="redis", ranges={"x": ["0..99", "16000..16383"], "y": "100-15999"})
    assert Counter(owners(given)) == {"x": 484, "y": 15900}
    assert owners(new_map(["z", "a"], slots=(0, 1, 1))) == ["z", "a", "a"]
    for ranges, fault in (({"x": "0..9", "y": "11..16383"}, "gap"), ({"x": "0..9", "y": "9..16383"}, "overlap")):
        with pytest.raises(InvalidInput, match=fault):
            new_map(strategy="redis", ranges=ranges)


@pytest.mark.parametrize("strategy", ["slots", "ring", "ketama", "jump", "modulo", "kafka", "redis"])
@pytest.mark.parametrize("change", [Change.of(add=["f"]), Change.of(remove=["b"])], ids=["add", "remove"])
def test_a_plan_predicts_what_keys_do(strategy, change):
    before, keys = new_map(list("abcde"), strategy=strategy), [f"key {number}" for number in range(10_000)]
    after = apply(before, change)
    old, new = Placement(before).shards(keys), Placement(after).shards(keys)
    flows, planned = Counter(pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]), plan(before, after)

    assert {(move.source, move.target): move.share for move in planned.moves} == pytest.approx(
        {pair: count / len(keys) for pair, count in flows.items()}, abs=0.015
    )
    assert shares(before) == pytest.approx({name: count / len(keys) for name, count in Counter(old).items()}, abs=0.015)
    assert planned.needs_confirmation == (
        strategy in ("modulo", "kafka") or (strategy == "jump" and bool(change.remove))
    )


@pytest.mark.parametrize(
    ("shards", "options", "message"),
    [
        ([], {}, "at least one shard"),
        ("a,b", {}, "list of shards"),
        (["a", "a"], {}, "twice"),
        (["../a"], {}, "name"),
        (["a\nb"], {}, "name"),
        ({"a": 0}, {}, "weight"),
        ({"a": float("nan")}, {}, "weight"),
        ({"a": 1e6, "b": 1}, {}, "too little"),
        ({"a": 2, "b": 1}, {"strategy": "jump"}, "cannot weigh"),
        (["a"], {"strategy": "rink"}, "choose from"),
        (["a"], {"hash": "sha3"}, "choose from"),
        (["a"], {"strategy": "kafka", "hash": "md5"}, "murmur2, as Java clients do, or crc32"),
        (["a"], {"vnodes": 5}, "does not let you choose vnodes"),
        (["a"], {"hash": "md5", "seed": 1}, "seed"),
        (["a"], {"bits": 64}, "width"),
        (["a"], {"slot_count": 10**9}, "slots"),
        (["a"], {"slots": (0, 1)}, "position"),
        (["a"], {"strategy": "ring", "hash": "identity"}, "identity"),
        (["a"], {"strategy": "ring", "vnodes": 10**9}, "points"),
        ([str(number) for number in range(41)], {"strategy": "ketama", "vnodes": 4}, "too few"),
        ([f"s{number}" for number in range(3000)], {}, "2,048 shards"),
    ],
)
def test_bad_maps_are_refused(shards, options, message):
    with pytest.raises((InvalidInput, LimitExceeded), match=message):
        new_map(shards, **options)


@pytest.mark.parametrize("options", [{"hash": "redis"}, {"bits": 8}, {"bits": 16, "sign": "abs"}], ids=str)
@pytest.mark.parametrize("strategy", ["slots", "modulo"])
def test_a_hash_that_reaches_few_slots_still_spreads_keys(strategy, options):
    made = new_map(list("abc"), strategy=strategy, **options)
    grown = apply(made, Change.of(add=["d"], to_slots=strategy == "modulo"))
    for shard_map in (made, grown):
        counts = Counter(Placement(shard_map).shards(range(4000)))
        assert [counts[name] for name in shard_map.names] == [pytest.approx(4000 / len(counts), rel=0.2)] * len(counts)
