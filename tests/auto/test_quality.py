import csv
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from samegrain.tables.read import read_table
from tests.auto import samples
from tests.auto.samples import clusters, f1, from_rows, people, products, run, table
from tests.support.services import ROOT, SHARED, needs_shared


@pytest.mark.parametrize("make", [people, products])
def test_duplicates_are_found(make):
    records, entities = make()
    assert f1(clusters(records), entities) > 0.96


def test_the_sample_companies_are_resolved():
    records, truth = (read_table(ROOT / "examples" / name) for name in ("companies.csv", "companies.truth.csv"))
    assert truth["id"] == records["id"]
    assert f1(clusters(records, id="id"), truth["entity"].cast(pa.int64()).to_numpy()) > 0.98


@pytest.mark.parametrize("whole_name", [False, True])
def test_a_household_is_not_one_person(whole_name):
    records, entities = people(household=3)
    if whole_name:
        names = [f"{row['given']} {row['family']}" for row in records.to_pylist()]
        records = records.drop_columns(["given", "family"]).append_column("name", pa.array(names))
    assert f1(clusters(records), entities) > 0.93


def test_someone_who_moved_is_still_one_person():
    rng = random.Random(2)
    homes = samples.population(600, rng)

    def vary(person, rng):
        return samples.dirty(person[:3] + (rng.choice(homes) if rng.random() < 0.1 else person)[3:], rng)

    records, entities = samples.repeated(samples.PERSON, homes, (1, 2, 3), vary, rng)
    assert f1(clusters(records), entities) > 0.95


def test_neighbours_in_towns_named_after_people_are_not_one_business():
    rng = random.Random(3)
    towns = {"san francisco": 415, "san jose": 408, "santa barbara": 805, "new york": 212}
    streets = {town: [f"{samples.word(rng)} avenue" for _ in range(5)] for town in towns}
    shops = [
        [f"{samples.word(rng)} {rng.choice(['cafe', 'grill', 'bistro'])}", f"{number} {street}", town, phone]
        for town, area in towns.items()
        for exchange, street in enumerate(streets[town], 550)
        for number in rng.sample(range(100, 3000), 25)
        for phone in [f"{area}-{exchange}-{rng.randint(1000, 9999)}"]
    ]
    records, entities = samples.repeated(["a", "b", "c", "d"], shops, (1, 1, 1, 1, 2), samples.dirty, rng)
    assert f1(clusters(records), entities) > 0.95


def addresses(rng):
    streets = [[f"{samples.word(rng)} road", samples.word(rng), str(rng.randint(10_000, 99_999))] for _ in range(80)]
    return [[f"{number} {street}", *rest] for street, *rest in streets for number in rng.sample(range(1, 99), 8)]


def sizes(rng):
    lines = [[samples.word(rng), f"{samples.word(rng)} shirt", f"{rng.randint(9, 99)}.99"] for _ in range(150)]
    return [
        [*line, size, colour]
        for line in lines
        for size in ("S", "M", "XL")
        for colour in rng.sample(["red", "blue", "grey"], 2)
    ]


def models(rng):
    brands = [samples.word(rng) for _ in range(12)]
    return [
        [brand, f"electric {good}", f"{brand[:2]}{rng.choice('abc')}-{number}", f"{rng.randint(9, 99)}.99"]
        for brand in brands
        for good in ("kettle", "toaster", "iron", "fan", "oven")
        for number in rng.sample(range(1000, 9999), 10)
    ]


@pytest.mark.parametrize("make", [addresses, sizes, models])
def test_things_that_differ_in_one_small_field_stay_apart(make):
    rng = random.Random(7)
    things = make(rng)

    def vary(values, rng):
        return [values[0], samples.mistype(values[1], rng) if rng.random() < 0.2 else values[1], *values[2:]]

    records, entities = samples.repeated("abcde"[: len(things[0])], things, (1, 1, 1, 2), vary, rng)
    assert f1(clusters(records), entities) > 0.95


@pytest.mark.parametrize("make", [people, products, lambda copies: people(copies=copies, household=3)])
def test_a_table_without_duplicates_is_left_alone(make):
    records, _ = make(copies=(1,))
    found = np.array(clusters(records))
    assert (np.bincount(found)[found] == 1).mean() >= 0.98


def test_row_numbers_noise_and_repeated_columns_do_not_mislead():
    records, entities = people()
    rng, rows = random.Random(4), records.to_pylist()
    extra = {
        "line": [str(number) for number in range(len(rows))],
        "key": [f"{rng.getrandbits(64):016x}" for _ in rows],
        "name": [f"{row['given']} {row['family']}" for row in rows],
        "seen": [f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02} 10:{rng.randint(10, 59)}:00" for _ in rows],
        "balance": [f"{rng.random() * 1000:.2f}" for _ in rows],
        "country": ["UK"] * len(rows),
    }
    result = run(table(**records.to_pydict(), **extra))
    assert f1(result.rows["cluster_id"], entities) > 0.96
    assert [field["name"] for field in result.summary["fields"]] == [*samples.PERSON, "seen", "balance"]
    assert "'name' is not compared: it repeats 'given' and 'family'." in result.summary["notes"]


def test_an_earlier_result_is_no_evidence():
    records, _ = people()
    wrong = [str(row // 2) for row in range(len(records))]
    assert clusters(table(**records.to_pydict(), cluster_id=wrong, match_score=wrong)) == clusters(records)


def test_recurring_titles_are_not_duplicates():
    rng = random.Random(8)
    words, authors = ([samples.word(rng) for _ in range(count)] for count in (1500, 300))

    def paper(title, author, year):
        return [title, f"{author} {author[::-1]}", str(year)]

    papers = [
        paper(" ".join(rng.sample(words, rng.randint(3, 12))), rng.choice(authors), rng.randint(1990, 2020))
        for _ in range(1500)
    ]
    columns = [
        paper(title, authors[at], year)
        for at, title in enumerate(["editors notes", "chairs message", "book reviews"])
        for year in range(1990, 2020)
    ]
    result = run(from_rows("abc", papers + columns))
    assert result.summary["clusters"] > 0.99 * 1590


def test_a_record_like_two_others_does_not_chain_them():
    rng = random.Random(5)
    everyone = samples.population(300, rng)
    one, two = everyone[:2]
    bridge = [*one[:3], *two[3:]]
    rows = [one] * 3 + [two] * 3 + [bridge] + [samples.dirty(person, rng) for person in everyone[2:] * 2]
    found = clusters(from_rows(samples.PERSON, rows))
    assert found[:6] == [1, 1, 1, 2, 2, 2]


def test_thousands_of_copies_are_one_cluster_at_a_bounded_cost():
    records, _ = products(200)
    result = run(pa.concat_tables([table(title=["Acme blue kettle 2L"] * 5000), records]))
    assert set(result.rows["cluster_id"].to_pylist()[:5000]) == {1}
    assert result.summary["compared"] < 60 * 5400


def test_scores_are_near_the_share_of_pairs_that_match():
    records, entities = people(3000, household=2)
    result = run(records.select(["given", "family", "born", "town"]), keep_pairs=True, threshold=0.05)
    left, right, score = (column.to_numpy() for column in result.pairs.columns)
    for low, high in [(0.05, 0.5), (0.5, 0.99), (0.99, 1.01)]:
        band = (score >= low) & (score < high)
        assert (entities[left] == entities[right])[band].mean() == pytest.approx(score[band].mean(), abs=0.2)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        (["x"], [1]),
        (["", None, "???", "n/a"], [1, 2, 3, 4]),
        (["1", "2", "1"], [1, 2, 1]),
        (["Cola 2L", "Cola 600ml", "COLA 600 ml"], [1, 2, 2]),
        (["Galaxy S21 phone 128GB black", "Galaxy S21 phone 256GB black"], [1, 2]),
        (["John Smith", "Jon Smith", "Mary Smith", "Smith, John"], [1, 1, 2, 1]),
        (["Acme Ltd", "ACME Limited"], [1, 1]),
        (["Microsoft", "Mircosoft"], [1, 1]),
        (["Power Director", "PowerDirector"], [1, 1]),
        (["C++ primer", "C# primer"], [1, 2]),
        (["SKU-1001", "SKU-1002", "sku 1001"], [1, 2, 1]),
        (["a@example.com", "b@example.com", "A@example.com"], [1, 2, 1]),
        (["2020-01-22", "22/01/2020", "22 janv. 2020", "2020-01-23"], [1, 1, 1, 2]),
        (["北京大学出版社", "北京大学出版社有限公司", "清华大学"], [1, 1, 2]),
        (["Иванов Иван Петрович", "Иванов Иван Петровичь", "Петров Сергей"], [1, 1, 2]),
    ],
)
def test_a_few_values(values, expected):
    assert clusters(table(text=values)) == expected


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("1|John Smith|1980-01-22|Leeds", "2|Jon Smith|22/01/1980|Leeds", True),
        ("John Smith|js@example.com|555-1234", "Smith, John|JS@example.com|(555) 1234", True),
        ("1|John Smith|1980-01-22|Leeds", "2|Mary Jones|1975-03-04|Leeds", False),
        ("John Smith|1 High St|Leeds", "Mary Smith|1 High St|Leeds", False),
        pytest.param(
            "Cola 2L|Acme|drinks|2.50",
            "Cola 600ml|Acme|drinks|2.50",
            False,
            marks=pytest.mark.xfail(strict=True, reason="without headers, they score just over the threshold"),
        ),
        ("||", "||", False),
    ],
)
def test_two_rows(first, second, same):
    rows = [first.split("|"), second.split("|")]
    assert clusters(from_rows("abcd"[: len(rows[0])], rows)) == [1, 1 if same else 2]


def test_two_sizes_of_a_product_under_plain_headers():
    rows = [[f"Cola {size}", "Acme", "drinks", "2.50"] for size in ("2L", "600ml")]
    assert clusters(from_rows(["title", "brand", "category", "price"], rows)) == [1, 2]


def test_two_members_of_a_household():
    rows = [["John", "Smith", "1 High St", "Leeds"], ["Mary", "Smith", "1 High St", "Leeds"]]
    assert clusters(from_rows(["first", "last", "street", "city"], rows)) == [1, 2]


def test_twenty_rows():
    records, entities = people(12, seed=6)
    assert f1(clusters(records), entities) > 0.9


def read_shared(folder):
    tables = [read_table(path) for path in sorted(folder.glob("*.csv")) if path.stem != "truth"]
    return tables, [id for part in tables for id in part["id"].to_pylist()]


@needs_shared
@pytest.mark.parametrize(
    ("name", "best_peer"),
    [("fake_1000", 0.843), ("abt_buy", 0.947), ("fodors_zagats", 0.968), ("cora", 0.833), ("patstat", 0.816)],
)
def test_public_sets_reach_the_best_peer(name, best_peer):
    """The networks learned from these, so this shows that the product runs them as training did, and no more."""
    folder = SHARED / "data" / name
    tables, ids = read_shared(folder)
    with (folder / "truth.csv").open(encoding="utf-8") as file:
        truth = {row["id"]: row["entity"] for row in csv.DictReader(file)}
    entities = np.unique([truth[id] for id in ids], return_inverse=True)[1]
    assert f1(clusters(*tables, id="id"), entities, len(tables[0]) if len(tables) == 2 else None) >= best_peer


@needs_shared
def test_the_hard_cases_pass(tmp_path):
    failed = {}
    for folder in sorted((SHARED / "cases").iterdir()):
        tables, ids = read_shared(folder)
        with (tmp_path / "result.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("id", "cluster_id"), *zip(ids, clusters(*tables, id="id"), strict=True)])
        command = [sys.executable, SHARED / "tools/check-case", tmp_path / "result.csv", folder]
        if (checked := subprocess.run(command, capture_output=True, text=True)).returncode:
            failed[folder.name] = checked.stdout
    assert len(failed) <= 2, failed
