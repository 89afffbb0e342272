"""Hashes and placements that other implementations produced."""

import json
from dataclasses import replace

import pytest

from samegrain.hashing import functions
from samegrain.hashing.functions import hash_function
from samegrain.hashing.keys import encode, encode_folded
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.placement import Placement
from samegrain.hashing.strategies.hashed import jump_bucket
from tests.support.services import SHARED, needs_shared


def vectors(name):
    return json.loads((SHARED / "vectors" / f"{name}.json").read_text())


def numbered(count, **options):
    return Placement(new_map([str(number) for number in range(count)], **options))


@needs_shared
@pytest.mark.parametrize("seed", [0, 42])
def test_murmur3(seed):
    for case in vectors("murmur3_x86_32")["cases"]:
        assert hash_function("murmur3", seed=seed)(encode(case["key"])) == case[f"seed{seed}"]


@needs_shared
@pytest.mark.parametrize("seed", [0, 42])
def test_murmur3_128(seed):
    for case in vectors("murmur3_x64_128")["cases"]:
        key, expected = encode(case["key"]), case[f"seed{seed}"]
        whole = functions.murmur3_128(key, seed)
        assert whole.to_bytes(16, "little").hex() == expected["digest_hex"]
        assert whole >> 64 == int(expected["h2"])
        assert hash_function("murmur3_128", seed=seed)(key) == int(expected["h1"])


@needs_shared
def test_fnv1a():
    for case in vectors("fnv1a_64")["cases"]:
        assert hash_function("fnv1a")(encode(case["key"])) == int(case["u64"])


@needs_shared
def test_jump():
    maps = {count: numbered(count, strategy="jump", hash="identity") for count in (1, 2, 3, 10, 11, 100, 1000)}
    for case in vectors("jump")["cases"]:
        assert {count: jump_bucket(int(case["key"]), int(count)) for count in case["bucket"]} == case["bucket"]
        for count, placement in maps.items():
            assert placement.shard(case["key"]) == placement.shard(int(case["key"])) == str(case["bucket"][str(count)])


@needs_shared
def test_kafka():
    cases = vectors("kafka_murmur2")["cases"]
    assert [functions.murmur2(encode(case["key"])) for case in cases] == [case["murmur2_u32"] for case in cases]
    for count in cases[0]["partition"]:
        found = numbered(int(count), strategy="kafka").shards(case["key"] for case in cases)
        assert found == [str(case["partition"][count]) for case in cases]


@needs_shared
def test_redis():
    placement = Placement(new_map(["c", "a", "b"], strategy="redis"))
    for case in vectors("redis_keyslot")["cases"]:
        assert functions.redis_slot(encode(case["key"])) == case["slot"]
        assert placement.shard(case["key"]) == ("c" if case["slot"] <= 5460 else "a" if case["slot"] <= 10922 else "b")


@needs_shared
def test_ketama():
    given = vectors("ketama")
    rings = {name: Placement(new_map(weights, strategy="ketama")) for name, weights in given["rings"].items()}
    for case in given["cases"]:
        assert functions.ketama_hash(encode(case["key"])) == case["hash_u32"]
        assert {name: ring.shard(case["key"]) for name, ring in rings.items()} == case["node"]
    for tie in given["exact_point_ties"]:
        assert rings[tie["ring"]].shard(tie["key"]) == tie["libmemcached"]


@needs_shared
def test_sha256_tenants():
    given = vectors("sha256_tenants")
    modulo = numbered(3, strategy="modulo", hash="sha256", fold_case=True, sign="abs")
    options = {"hash": "sha256", "fold_case": True, "vnodes": given["replicas"], "point_name": "{shard}{index}"}
    rings = {"ring_initial": new_map(given["rings"]["ring_initial"], strategy="ring", **options)}
    rings["ring_after_remove_02"] = apply(rings["ring_initial"], Change.of(remove=["Shard-02"]))
    rings["ring_after_add_04"] = apply(rings["ring_after_remove_02"], Change.of(add=["Shard-04"]))
    for case in given["cases"]:
        assert hash_function("sha256")(encode_folded(case["key"])) == int(case["hash_u64"])
        assert modulo.shard(case["key"]) == str(case["modulo3"])
        assert all(Placement(ring).shard(case["key"]) == case[name] for name, ring in rings.items())


@pytest.mark.parametrize(("count", "partitions"), [(12, [0, 2, 0, 2, 1, 3]), (100, [40, 38, 80, 38, 85, 75])])
def test_librdkafka(count, partitions):
    """From `rd_kafka_msg_partitioner_consistent` of librdkafka 2.0.2."""
    found = numbered(count, strategy="kafka", hash="crc32").shards(f"key-{number}" for number in range(6))
    assert found == list(map(str, partitions))


@pytest.mark.parametrize(
    ("weights", "libmemcached", "exact"),
    [
        ([1] * 5 + [4] * 5, {"key-10": 9, "key-37": 6, "key-60": 7}, [6, 5, 0]),
        ([1] * 25, {"key-0": 8, "key-77": 9, "key-140": 13}, [23, 23, 18]),
    ],
)
def test_ketama_rounds_as_libmemcached_does(weights, libmemcached, exact):
    """From `memcached_generate_hash` of libmemcached 1.1.4. A map stored by release 0.1 has no precision."""
    made = new_map({f"127.0.0.1:{11301 + n}": weight for n, weight in enumerate(weights)}, strategy="ketama")
    for precision, servers in (made.precision, libmemcached.values()), ("exact", exact), ("", exact):
        found = Placement(replace(made, precision=precision)).shards(list(libmemcached))
        assert found == [f"127.0.0.1:{11301 + number}" for number in servers]
    assert (made.format, replace(made, precision="").format) == (2, 1)
