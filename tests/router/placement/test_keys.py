"""One key has one shard, in whatever form and container it comes."""

import hashlib
import random
import zlib
from datetime import date
from uuid import UUID

import mmh3
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput
from samegrain.hashing.batches import COMPILED_FROM_KEYS
from samegrain.hashing.functions import HASHES
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.shard_map import Restriction, Shard
from samegrain.hashing.placement import Placement

SHARDS = [Shard(name, labels=("pci",) * (name in "ab")) for name in "abcdefg"]
MANY = COMPILED_FROM_KEYS + 100


def placement(**options):
    return Placement(new_map(SHARDS, **options))


def texts(count, longest, alphabet="abcXYZ019-é租🙂"):
    rng = random.Random(longest)
    return ["".join(rng.choices(alphabet, k=rng.randint(0, longest))) for _ in range(count)]


@pytest.mark.parametrize("options", [{"hash": name} for name in HASHES] + [{"strategy": "kafka"}, {"fold_case": True}])
def test_an_integer_is_its_decimal_text(options):
    found = placement(**options)
    for number in (0, 7, -7, 2**31, 2**63 - 1, 2**64 + 5):
        assert found.shard(number) == found.shard(str(number)) == found.shard(str(number).encode())
    assert found.shard(np.int64(7)) == found.shard(np.str_("7")) == found.shard(7)


def test_dates_and_uuids_are_their_text():
    found, ids = placement(), [UUID(int=number) for number in range(50)]
    assert found.shards(ids) == found.shards(map(str, ids))
    days = [date(2026, 1, day) for day in range(1, 29)]
    assert found.shards(days) == found.shards(map(str, days)) == found.shards(np.array(days, "M8[D]"))


@pytest.mark.parametrize("key", [None, 1.0, True, np.float64(1), np.True_, ("a",), "\ud800", 10**5000], ids=type)
def test_other_things_are_not_keys(key):
    for attempt in (lambda: placement().shard(key), lambda: placement().shards([1] * MANY + [key])):
        with pytest.raises(InvalidInput):
            attempt()
    with pytest.raises(InvalidInput):
        placement().shards(["x" * 100] * MANY + [key])


@pytest.mark.parametrize(
    "keys",
    ["one", 5, pa.array(["a", None] * MANY), np.zeros(MANY), np.zeros((2, 2), int), pa.table({"a": [1]})],
    ids=type,
)
def test_other_things_are_not_batches(keys):
    with pytest.raises(InvalidInput):
        placement().shards(keys)


BATCHES = {
    "short": texts(20_000, 9),
    "long": texts(MANY, 80),
    "empty": [""] * MANY,
    "zero bytes": texts(MANY, 6, "a\0"),
    "bytes": [random.Random(number).randbytes(number % 20) for number in range(MANY)],
    "integers": [(-1919) ** (number % 5) * number for number in range(MANY)] + [-(2**63), 2**63 - 1, 5],
    "huge integers": [2**63 + number for number in range(MANY)],
    "mixed": [1, "1", b"2", 2**70] * MANY,
}


COMPILED = [
    *({}, {"seed": 9}, {"slot_count": 1000}, {"strategy": "ring"}, {"strategy": "jump"}, {"strategy": "kafka"}),
    *({"hash": "fnv1a", "strategy": strategy} for strategy in ("slots", "ring", "jump")),
    *({"hash": name, "strategy": "modulo", "sign": "mask"} for name in ("murmur3", "fnv1a", "fnv1a_32")),
]


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("options", COMPILED, ids=str)
def test_bulk_agrees_with_single_lookups(batch, options):
    keys = BATCHES[batch]
    overrides = Change.of(pin={keys[-1]: "g"}, restrict={keys[5]: "pci"} if keys[5] != keys[-1] else {})
    found = Placement(apply(new_map(SHARDS, **options), overrides))
    assert found.shards(keys) == found.shards(keys, compiled=False) == [found.shard(key) for key in keys]
    assert found.shard(keys[-1]) == "g"


def test_an_arrow_array_of_empty_keys():
    assert placement().shards(pa.array([""] * MANY)) == [placement().shard("")] * MANY


def test_bulk_honours_prefixes_and_case():
    shard_map = apply(new_map(SHARDS, fold_case=True), Change(restrict=(Restriction(b"X", "pci", prefix=True),)))
    found, keys = Placement(shard_map), BATCHES["short"]
    shards = found.shards(keys)
    assert shards == found.shards([key.upper() for key in keys])
    assert {shard for key, shard in zip(keys, shards, strict=True) if key.startswith("X")} == {"a", "b"}


@pytest.mark.parametrize("count", [0, 3, 17_000])
def test_every_container_agrees(count):
    found = Placement(apply(new_map(SHARDS), Change.of(pin={2: "g", 16_900: "f"})))
    numbers = list(range(count))
    words = [str(number) for number in numbers]
    text = pa.array(words, pa.string())
    expected = [found.shard(word) for word in words]
    for keys in (
        range(count),
        tuple(words),
        np.array(numbers, np.uint64),
        np.array(numbers, ">i4"),
        np.repeat(np.array(numbers, int), 2)[::2],
        np.array(words),
        np.array(words, "S"),
        np.array(words, object),
        np.array(words, np.dtypes.StringDType()),
        text,
        text.cast(pa.large_binary()),
        text.dictionary_encode(),
        pa.array(["before", *words])[1:],
        pa.chunked_array([text[:2], text[2:]]),
        pa.array(numbers, pa.int32()),
        pl.Series(words, dtype=pl.String),
        pl.Series(words, dtype=pl.Categorical),
        pl.Series(numbers, dtype=pl.Int64),
    ):
        assert found.shards(keys) == expected, type(keys)


@pytest.mark.parametrize(
    ("options", "existing_code"),
    [
        ({"hash": "md5", "bits": 128}, lambda key: int(hashlib.md5(key).hexdigest(), 16) % 7),
        ({"hash": "sha512", "bits": 32}, lambda key: int(hashlib.sha512(key).hexdigest()[:8], 16) % 7),
        ({"hash": "crc32"}, lambda key: zlib.crc32(key) % 7),
        ({"sign": "floor"}, lambda key: mmh3.hash(key) % 7),
        ({"sign": "abs"}, lambda key: abs(mmh3.hash(key)) % 7),
        ({"sign": "mask"}, lambda key: (mmh3.hash(key) & 0x7FFFFFFF) % 7),
        ({"hash": "murmur3_128", "sign": "floor"}, lambda key: mmh3.hash64(key)[0] % 7),
        ({"hash": "identity"}, lambda key: int(key) % 7),
        ({"hash": "codepoints"}, lambda key: sum(key) % 7),
    ],
)
def test_modulo_follows_existing_code_and_converts_without_moving(options, existing_code):
    order, keys = "gcabfed", [b"%d" % (number * 104_729) for number in range(-1000, 1000, 2)]
    modulo = new_map(list(order), strategy="modulo", **options)
    expected = [order[existing_code(key)] for key in keys]
    assert Placement(modulo).shards(keys) == expected

    slots = apply(modulo, Change(to_slots=True))
    assert slots.strategy == "slots"
    assert Placement(slots).shards(keys) == expected
    grown = Placement(apply(slots, Change.of(add=["new"]))).shards(keys)
    assert {now for was, now in zip(expected, grown, strict=True) if was != now} == {"new"}
