"""What the comparisons know, and that equality is of text."""

import random
import string

import numpy as np
import pytest

from samegrain.matching.columns.profiling import kind_of
from samegrain.matching.compare import features
from samegrain.matching.compare.fields import KINDS, PHONE, Field, Reading
from samegrain.matching.compare.frequencies import count_frequencies
from samegrain.matching.compare.levels import LEVELS
from samegrain.matching.compare.records import encode
from tests.auto.samples import clusters, table, word


def compared(kind, first, second):
    fields = [Field("x", KINDS.index(kind))]
    records = encode(fields, table(x=[first, second]), {"x": Reading(("x",))}, raw=False)
    described = features.describe(count_frequencies(fields, records), records, np.array([0]), records, np.array([1]))
    return LEVELS[described.levels[0]], described.features[0]


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("code", "AB1 2CD", "ab12cd"),
        ("code", "123-45-6789", "123456789"),
        ("email", "Ann.Lee+shop@googlemail.com", "annlee@gmail.com"),
        ("email", "ann+news@example.com", "ann@example.com"),
        ("phone", "+44 (0)20 7946 0958", "020 7946 0958"),
        ("phone", "+1 212-555-0100", "(212) 555 0100"),
        ("name", "Иванов", "Ivanov"),
        ("text", "㈱山田商事", "株式会社山田商事"),
        ("text", "青戸五丁目", "青戸５丁目"),
        ("text", "Power Director", "PowerDirector"),
    ],
)
def test_two_spellings_are_equal(kind, first, second):
    assert compared(kind, first, second)[0] == "equal"


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("text", "Unit 1/23", "Unit 12/3"),
        ("text", "Unit 1/23", "Unit 123"),
        ("code", "1/23", "12/3"),
        ("email", "ann.lee@example.com", "annlee@example.com"),
        ("email", "ann.lee@example.com", "ann_lee@example.com"),
        ("email", "a.b@c.com", "a@b.c.com"),
        ("number", "123 ABC", "123 XYZ"),
        ("number", "4.1.230", "41.2.30"),
        ("phone", "212-555-0100", "312-555-0100"),
        ("name", "\U00020000", "\U00021900"),
        ("prose", "word " * 2000 + "one", "word " * 2000 + "other"),
    ],
)
def test_two_values_are_not_equal(kind, first, second):
    assert compared(kind, first, second)[0] != "equal"


def test_network_addresses_are_not_phone_numbers():
    assert kind_of([f"192.168.{number}.{number + 11}" for number in range(100, 130)] + ["10.1.2.3"] * 5) != PHONE


def test_values_with_one_hash_are_not_equal():
    rng = random.Random(1)
    boxes = list({"".join(rng.choices(string.ascii_lowercase, k=12)) + "@example.com" for _ in range(200_000)})
    hashes = encode([Field("x", 0)], table(x=boxes), {"x": Reading(("x",))}, raw=False).hashes[:, 0]
    values, counts = np.unique(hashes, return_counts=True)
    colliding = [boxes[row] for row in np.flatnonzero(np.isin(hashes, values[counts > 1]))]
    assert colliding
    assert len(set(clusters(table(x=colliding + sorted(boxes)[:50])))) == len(colliding) + 50


def test_long_texts_that_differ_only_late_stay_apart():
    rng = random.Random(2)
    start = " ".join(word(rng) for _ in range(300))
    texts = [f"{start} {' '.join(word(rng) for _ in range(60))}" for _ in range(50)]
    assert clusters(table(text=[*texts, texts[0]])) == [*range(1, 51), 1]


@pytest.mark.parametrize(
    ("feature", "having", "lacking"),
    [
        (features.NICKNAMES, ("Bob Stone", "Robert Stone"), ("Bob Stone", "Roger Stone")),
        (features.NICKNAMES, ("Саша Орлов", "Aleksandr Orlov"), ("Саша Орлов", "Sergei Orlov")),
        (features.GIVEN_CONFLICT, ("Mary Stone", "Peter Stone"), ("Mary Stone", "Mray Stone")),
        (features.SEX_CONFLICT, ("Mr Stone", "Mrs Stone"), ("Ms Stone", "Mrs Stone")),
        (features.LOST_GENERATION, ("Al Stone Jr", "Al Stone Sr"), ("Al Stone Jr", "Al Stone Junior")),
        (features.FIGURE_CONFLICT, ("Fund II", "Fund III"), ("Fund II", "Fund 2")),
        (features.FIGURE_CONFLICT, ("Flat 3, 2nd Ave", "Flat 4, 2nd Ave"), ("Flat 3, 2nd Ave", "Apt 3 Second Ave")),
        (features.LOST_LEGAL, ("Acme Ltd", "Acme GmbH"), ("Acme Ltd", "Acme Limited")),
        (features.ACRONYMS, ("NBC News", "National Broadcasting Company News"), ("NBC News", "Nordic News")),
        (features.SHARED_CODES, ("Sony DVP-FX820", "DVPFX820 player"), ("Sony DVP-FX820", "DVPFX830 player")),
        (features.IS_PLACEHOLDER, ("999-999-9999", "999-999-9999"), ("402-555-0119", "402-555-0119")),
    ],
)
def test_a_fact_is_reported(feature, having, lacking):
    assert compared("text", *having)[1][feature] > 0
    assert compared("text", *lacking)[1][feature] == 0


def test_nearer_coordinates_are_reported_as_nearer():
    nearness = [compared("number", "51.5007", other)[1][features.NEAR_ABSOLUTE] for other in ("51.5008", "51.51", "53")]
    assert nearness[0] > nearness[1] > nearness[2]
