"""What has nothing to do with which records match must not change the result."""

import random

import numpy as np
import pyarrow as pa
import pytest

from samegrain.tables.read import read_table
from tests.auto import samples
from tests.auto.samples import clusters, f1, people, products, run, table, word
from tests.support.services import ROOT

OWNERS = ["Grace Hall", "Tom Becker", "Priya Nair", "Luis Ortega", "Mei Chen", "Sam Okafor"]
STOCK = "call back later sent quote left message wants demo no answer paid invoice late asked for refund"
IDLE = {
    "account owner": lambda rng: rng.choice(OWNERS),
    "colour": lambda rng: rng.choice(["red", "green", "blue", "black", "white"]),
    "size": lambda rng: rng.choice(["S", "M", "L", "XL"]),
    "weight": lambda rng: f"{rng.randint(1, 90)} kg",
    "last contact": lambda rng: f"20{rng.randint(18, 26)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    "notes": lambda rng: " ".join(rng.sample(STOCK.split(), rng.randint(2, 9))),
}


def companies():
    records, truth = (read_table(ROOT / "examples" / name) for name in ("companies.csv", "companies.truth.csv"))
    return records.drop_columns("id"), truth["entity"].cast(pa.int64()).to_numpy()


@pytest.fixture(scope="module", params=[people, products, companies])
def plain(request):
    records, entities = request.param()
    return records, entities, pytest.approx(f1(clusters(records), entities), abs=0.02)


@pytest.mark.parametrize("header", IDLE)
def test_an_idle_column(plain, header):
    (records, entities, expected), rng = plain, random.Random(1)
    values = pa.array([IDLE[header](rng) for _ in range(len(records))])
    assert f1(clusters(records.append_column(header, values)), entities) == expected


def test_a_much_repeated_row(plain):
    records, entities, expected = plain
    blank = dict.fromkeys(records.column_names, "")
    walk_in = pa.Table.from_pylist([blank | {records.column_names[0]: "Walk-in Customer"}] * 1000, records.schema)
    assert f1(clusters(pa.concat_tables([records, walk_in]))[: len(records)], entities) == expected


def test_another_order_and_other_headers(plain):
    records, entities, expected = plain
    order = np.random.default_rng(1).permutation(len(records))
    other = records.take(order).select(records.column_names[::-1])
    other = other.rename_columns([f"列{at}" for at in range(other.num_columns)])
    assert f1(clusters(other), entities[order]) == expected


@pytest.mark.parametrize(
    "alphabet", ["абцдефгхийклмнопщрстувжшыз", "აბცდეფგჰიჯკლმნოპქრსტუვწხყზ", "ebgdoflkijhcnmutqsrpawvxyz"]
)
def test_names_in_another_language(alphabet):
    records, entities = people(household=2)
    letters = str.maketrans("abcdefghijklmnopqrstuvwxyz", alphabet)
    renamed = {name: [value.translate(letters) for value in records[name].to_pylist()] for name in ("given", "family")}
    found = f1(clusters(table(**records.to_pydict() | renamed)), entities)
    assert found == pytest.approx(f1(clusters(records), entities), abs=0.02)


def test_a_column_filled_on_alternate_rows_is_compared():
    rng = random.Random(1)
    records = table(name=[word(rng) for _ in range(2000)], town=[word(rng) if row % 2 else "" for row in range(2000)])
    assert [field["name"] for field in run(records).summary["fields"]] == ["name", "town"]


@pytest.mark.parametrize(("records", "copies"), [(100, 8), (50, 60), (10, 100), (1, 1000)])
def test_scattered_copies_are_one_cluster(records, copies):
    rng = random.Random(3)
    rows, entities = samples.repeated(
        samples.PERSON, samples.population(records, rng), (copies,), lambda row, _: row, rng
    )
    assert f1(clusters(rows), entities) == 1


def test_one_huge_entity_stays_whole():
    rng = random.Random(2)
    first, *others = samples.population(500, rng)
    rows = [[samples.mistype(value, rng) if rng.random() < 0.15 else value for value in first] for _ in range(20_000)]
    found = np.array(clusters(samples.from_rows(samples.PERSON, rows + others)))
    assert np.bincount(found[:20_000]).max() > 19_900
    assert len(set(found[20_000:]) - set(found[:20_000])) == len(others)
