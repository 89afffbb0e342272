"""Sampling, the heaviest keys, proposals, and the comparison of strategies."""

import random
from collections import Counter

import pytest

from samegrain.errors import InvalidInput
from samegrain.hashing.analysis import analyze
from samegrain.hashing.load.advice import advise
from samegrain.hashing.load.tracking import HALF_LIFE_S, MAX_SAMPLES, TRACKED_KEYS, Load, Sampler
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.shard_map import Shard
from samegrain.hashing.placement import Placement

SHARDS = [f"s{number}" for number in range(10)]


def observed(shard_map, traffic):
    placement, load = Placement(shard_map), Load()
    for key, amount in traffic.items():
        load.add(placement.shard(key), amount, key.encode())
    return advise(placement, load)


def busiest(shard_map, traffic):
    placement, loads = Placement(shard_map), Counter()
    for key, amount in traffic.items():
        loads[placement.shard(key)] += amount
    return max(loads.values()) / loads.total()


def crowded(shard_map, tenants, seed=0):
    """Half of the load comes from three tenants that share a shard."""
    names, placement = [f"tenant {seed}-{number}" for number in range(tenants)], Placement(shard_map)
    heavy = [name for name in names if placement.shard(name) == placement.shard(names[0])][:3]
    return {name: 1 / 6 if name in heavy else 0.5 / (tenants - 3) for name in names}, heavy


@pytest.mark.parametrize(("tenants", "samples"), [(300, 300), (300, 2000), (20_000, 50_000)])
@pytest.mark.parametrize("converted", [False, True])
def test_the_proposal_separates_hot_keys(tenants, samples, converted):
    shard_map = apply(new_map(SHARDS, strategy="modulo"), Change(to_slots=True)) if converted else new_map(SHARDS)
    traffic, heavy = crowded(shard_map, tenants, seed=samples)
    advice = observed(shard_map, Counter(random.Random(1).choices(list(traffic), traffic.values(), k=samples)))
    assert {each.key.decode() for each in advice.hot_keys} == set(heavy)
    assert len(advice.proposal.pin) == 2
    improved = apply(shard_map, advice.proposal)
    assert busiest(improved, traffic) < 0.2
    assert observed(improved, traffic).proposal is None


@pytest.mark.parametrize("strategy", ["ring", "modulo", "jump"])
def test_without_slots_the_proposal_is_pins(strategy):
    shard_map = new_map(SHARDS, strategy=strategy)
    traffic, _ = crowded(shard_map, 300)
    assert busiest(apply(shard_map, observed(shard_map, traffic).proposal), traffic) < 0.2


def test_a_warm_shard_without_hot_keys_sheds_slots():
    shard_map = new_map(SHARDS)
    placement = Placement(shard_map)
    traffic = {key: 3 if placement.shard(key) == "s4" else 1 for key in map(str, range(5000))}
    advice = observed(shard_map, traffic)
    assert not advice.hot_keys
    assert not advice.proposal.pin
    assert busiest(apply(shard_map, advice.proposal), traffic) < 0.125


def test_even_or_absent_load_gets_no_proposal():
    assert observed(new_map(SHARDS), dict.fromkeys(map(str, range(5000)), 1)).proposal is None
    assert observed(new_map(SHARDS), {}).proposal is None
    assert observed(new_map(["only"]), {"a": 5, "b": 1}).proposal is None


def test_proposals_are_always_valid_and_helpful():
    for seed in range(12):
        rng = random.Random(seed)
        shards = [Shard(name, weight=rng.choice([1, 2]), labels=("pci",) * (name < "s2")) for name in SHARDS[:6]]
        rules = Change.of(restrict={"k0": "pci", "k1": "pci", "k9": "pci"}, isolate={"k2": "own"}, pin={"k3": "s4"})
        shard_map = apply(new_map(shards, slot_count=rng.choice([64, 4096])), rules)
        traffic = {f"k{number}": rng.random() / (1 + number) ** 1.1 for number in range(200)}
        advice = observed(shard_map, traffic)
        if advice.proposal:
            after = observed(apply(shard_map, advice.proposal), traffic)
            assert [each.load for each in after.shards] == pytest.approx([each.load for each in advice.projected])


def test_memory_is_bounded_and_a_late_heavy_key_is_found():
    load = Load()
    for number in range(100_000):
        load.add("a", 1, b"%d" % (number % 900 if number < 60_000 else number))
        if number > 60_000 and number % 50 == 0:
            load.add("a", 1, b"late")
    assert len(load.keys) <= 2 * TRACKED_KEYS
    assert load.heaviest()[0].key == b"late"
    load.fade(2 * HALF_LIFE_S)
    assert load.shards["a"] == pytest.approx(100_799 / 4)


def test_sampling_is_bounded_and_unbiased_even_for_rhythmic_traffic():
    sampler = Sampler(random.Random(1))
    for _ in range(2):
        for number in range(200_000):
            sampler.until_next -= 1
            if sampler.until_next <= 0:
                sampler.hit(number % 4 == 0)
        sampler.hit_batch([True, False, False, False] * 25_000)
        sampler.add([(number % 4 == 0, 5) for number in range(20_000)])
        samples = sampler.drain()
        assert len(samples) <= MAX_SAMPLES
        assert sum(load for _, load in samples) == pytest.approx(400_000, rel=0.15)
        assert sum(load for key, load in samples if key) == pytest.approx(100_000, rel=0.25)


def test_analysis_tells_good_from_bad():
    keys = [f"{number:04}" for number in range(0, 10_000, 2)]
    result = analyze(keys, 10)
    trials = {(trial.strategy, trial.hash): trial for trial in result.trials}
    assert trials["slots", "murmur3"].peak_to_mean < 1.1
    assert trials["modulo", "identity"].peak_to_mean == pytest.approx(2)
    assert trials["slots", "murmur3"].moved == pytest.approx(1 / 11, abs=0.02)
    assert trials["modulo", "murmur3"].moved == pytest.approx(10 / 11, abs=0.02)
    assert result.warnings == ("codepoints gives these 5,000 keys only 36 distinct values",)
    for trial in result.trials:
        placement = Placement(new_map([f"shard-{n:04}" for n in range(10)], strategy=trial.strategy, hash=trial.hash))
        assert trial.peak_to_mean == pytest.approx(max(Counter(placement.shards(keys)).values()) / 500)


def test_analysis_is_the_same_through_the_kernels(monkeypatch):
    keys = [f"租户-{number**3}" for number in range(2000)]
    one_by_one = analyze(keys, 7, strategies=["modulo", "ring", "jump", "kafka"])
    monkeypatch.setattr("samegrain.hashing.analysis.COMPILED_FROM_KEYS", 1)
    assert analyze(keys, 7, strategies=["modulo", "ring", "jump", "kafka"]) == one_by_one


def test_analysis_weighs_load_and_warns():
    result = analyze(range(-15, 15), 4, loads=[100] + [1] * 29)
    assert min(trial.peak_to_mean for trial in result.trials) >= 4 * 100 / 129
    assert "low cardinality" in result.warnings[0]
    assert "'-15' makes 78%" in result.warnings[1]
    for keys, loads in (([], None), (["a"], [0]), (["a"], [-1]), (["a"], [1, 2]), (["a"], [float("nan")])):
        with pytest.raises(InvalidInput):
            analyze(keys, loads=loads)
