"""Columns that say nothing, or are not what they seem, must not take over the model."""

import random
import string

import pyarrow as pa
import pytest

from tests.auto import samples
from tests.auto.samples import clusters, f1, from_rows, products, run, word

PHRASES = "call back later, sent quote, left message, wants demo, no answer, paid invoice late, asked for refund"
STOCK = PHRASES.replace(",", "").split()


def shops(rng):
    towns = [word(rng) for _ in range(8)]
    found = [
        [
            f"{word(rng)} {rng.choice(['cafe', 'grill', 'bistro'])}",
            f"{rng.randint(1, 900)} {word(rng)} avenue",
            rng.choice(towns),
            f"{rng.randint(200, 999)}-{rng.randint(200, 999)}-{rng.randint(1000, 9999)}",
        ]
        for _ in range(600)
    ]
    return samples.repeated(["name", "street", "town", "phone"], found, (1, 1, 1, 2), samples.dirty, rng)


def with_column(records, name, make):
    return records.append_column(name, pa.array([make() for _ in range(len(records))]))


@pytest.mark.parametrize("make", [shops, lambda rng: products()])
@pytest.mark.parametrize(("header", "rare_words"), [("x", 0), ("Sales_Notes", 5000)])
def test_remarks_do_not_name_the_thing(make, header, rare_words):
    rng = random.Random(1)
    records, entities = make(rng)
    words = STOCK + [word(rng) for _ in range(rare_words)]
    records = with_column(records, header, lambda: " ".join(rng.sample(words, rng.randint(2, 12))))
    result = run(records)
    assert f1(result.rows["cluster_id"], entities) > 0.95


def test_the_titles_of_an_albums_songs_are_not_remarks():
    rng = random.Random(2)
    albums = [f"{word(rng)} {word(rng)}" for _ in range(100)]
    songs = [[" ".join(rng.sample(STOCK, rng.randint(3, 9))), album] for album in albums for _ in range(6)]
    assert run(from_rows("ab", songs)).summary["clusters"] > 0.95 * len(songs)


def test_a_random_token_is_left_out():
    rng = random.Random(3)
    found = [[word(rng) for _ in range(3)] for _ in range(400)]
    records, entities = samples.repeated("abc", found, (1, 1, 2), samples.dirty, rng)
    result = run(with_column(records, "key", lambda: "".join(rng.choices(string.ascii_letters + string.digits, k=15))))
    assert "'key' is not compared: it is a random key that never repeats." in result.summary["notes"]
    assert f1(result.rows["cluster_id"], entities) > 0.9


def test_columns_of_nearly_one_value_do_not_merge_namesakes():
    rng = random.Random(4)
    families = [word(rng) for _ in range(100)]
    given = samples.GIVEN + [word(rng) for _ in range(70)]
    born = (1930, 2009), (1, 12), (1, 28)
    found = [
        [rng.choice(given), rng.choice(families), *(str(rng.randint(*span)) for span in born)]
        + [word(rng) if rng.random() < 0.03 else "NA" for _ in range(3)]
        for _ in range(450)
    ]
    records, entities = samples.repeated("abcdefgh", found, (1,) * 9 + (2,), lambda values, rng: values, rng)
    assert f1(clusters(records), entities) > 0.9


def test_bookkeeping_columns_do_not_make_duplicates_look_like_strangers():
    rng = random.Random(5)
    records, entities = shops(rng)
    records = with_column(records, "entered", lambda: f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}")
    records = with_column(records, "balance", lambda: f"{rng.random() * 1000:.2f}")
    assert f1(clusters(records), entities) > 0.95


def test_a_column_with_many_gaps_does_not_name_the_thing():
    rng = random.Random(6)
    makers = [f"{word(rng)} {word(rng)}" for _ in range(20)]
    found = [[" ".join(word(rng) for _ in range(20)), rng.choice(makers)] for _ in range(300)]

    def vary(values, rng):
        return [samples.mistype(values[0], rng), values[1] if rng.random() < 0.4 else ""]

    records, entities = samples.repeated("ab", found, (1, 2), vary, rng)
    assert f1(clusters(records), entities) > 0.95


def test_a_chinese_address_is_not_a_model_number():
    rows = [
        ["王伟", "13800138000", "北京市朝阳区建国路88号"],
        ["王伟", "138-0013-8000", "北京朝阳区建国路88号"],
        ["李娜", "13912345678", "上海市浦东新区世纪大道100号"],
        ["李娜", "13912345678", "上海浦东世纪大道100号"],
        ["王伟", "15055556666", "成都市武侯区人民南路3号"],
    ]
    assert clusters(from_rows("abc", rows)) == [1, 1, 2, 2, 3]


def test_a_whole_is_kept_if_only_the_first_rows_have_its_parts():
    rng = random.Random(7)
    rows = [[word(rng), word(rng)] for _ in range(1000)]
    rows = [[" ".join(parts), *(parts if at < 400 else ["", ""])] for at, parts in enumerate(rows)]
    assert "name" in [field["name"] for field in run(from_rows(["name", "first", "last"], rows)).summary["fields"]]


@pytest.mark.parametrize(
    "make", [lambda rng: f"AB-{rng.randrange(10**6)}", lambda rng: f"{word(rng)}{rng.randrange(99)}"]
)
def test_codes_and_user_names_are_not_taken_for_random_keys(make):
    rng = random.Random(8)
    rows = [[make(rng), rng.choice(["red", "blue"])] for _ in range(150)]
    assert len(run(from_rows("ab", rows)).summary["fields"]) == 2
