import datetime
import random
import tomllib

import numpy as np
import pytest

from samegrain.errors import InvalidInput
from tests.auto import samples
from tests.auto.samples import clusters, f1, from_rows, run, table


def numbered(records):
    return records.add_column(0, "n", [[str(number) for number in range(1, len(records) + 1)]])


def billing(person, rng):
    given, family, born, street, town, phone = person
    day = datetime.date.fromisoformat(born)
    date = rng.choice([f"{day.month}/{day.day}/{day.year}", f"{day.day} {day:%b} {day.year}"])
    return ["".join(filter(str.isdigit, phone)), f"{family}, {given}".upper(), date, town, street]


def crm_and_billing(left_copies):
    rng = random.Random(1)
    everyone = samples.population(500, rng)
    left, left_entities = samples.repeated(samples.PERSON, everyone[:400], left_copies, samples.dirty, rng)
    right, right_entities = samples.repeated(["tel", "kunde", "geb", "ort", "str"], everyone[100:], (1,), billing, rng)
    return numbered(left), numbered(right), np.concatenate([left_entities, right_entities + 100])


def test_columns_are_lined_up_by_their_values():
    left, right, entities = crm_and_billing((1,))
    result = run(left, right)
    recipe = tomllib.loads(result.recipe)
    read = {frozenset(field["left_columns"]): field["right_columns"] for field in recipe["fields"].values()}
    expected = {"given family": "kunde", "born": "geb", "street": "str", "town": "ort", "phone": "tel"}
    assert read == {frozenset(names.split()): [other] for names, other in expected.items()}
    assert f1(result.rows["cluster_id"], entities, len(left)) > 0.98


@pytest.mark.parametrize("swapped", [False, True])
def test_either_side_may_have_duplicates(swapped):
    left, right, entities = crm_and_billing((1, 2, 3))
    if swapped:
        left, right, entities = right, left, np.roll(entities, len(right))
    result = run(left, right)
    assert f1(result.rows["cluster_id"], entities, len(left)) > 0.98


def test_the_flag_allows_one_row_from_each_side():
    left, right, _ = crm_and_billing((1, 2, 3))
    sizes = np.bincount(clusters(left, right, duplicates="none"))
    assert sizes.max() == 2
    assert (sizes == 2).sum() > 290


def test_products_find_their_own_variant_or_none():
    rng = random.Random(2)
    goods = samples.catalogue(900, rng)
    left, left_entities = samples.repeated(["name"], goods, (0, 1, 1, 1), lambda values, _: values, rng)
    right, right_entities = samples.repeated(["titel"], goods, (0, 1, 1, 1), samples.reword, rng)
    result = run(left, right, keep_pairs=True)
    found = result.rows["cluster_id"].to_numpy()
    assert f1(found, np.concatenate([left_entities, right_entities]), len(left)) > 0.95
    assert (found[result.pairs["left_row"]] == found[result.pairs["right_row"]]).all()


def test_three_rows_can_belong_to_one():
    crm = table(
        id=list("1234"), name=["Acme Ltd", "ACME Limited", "Acme Ltd.", "Globex"], city=["Leeds"] * 3 + ["York"]
    )
    accounts = table(id=list("12"), firma=["Initech", "Acme Ltd"], ort=["Hull", "Leeds"])
    assert clusters(crm, accounts) == [1, 1, 1, 2, 3, 1]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([], [], []),
        (["x"], [], [1]),
        ([], ["x", "x"], [1, 2]),
        (["acme ltd"], ["Acme Ltd."], [1, 1]),
        (["Cola 2L"], ["Cola 600ml"], [1, 2]),
        (["Galaxy S21 phone 128GB black"], ["Galaxy S21 phone 256GB black"], [1, 2]),
        (["John Smith", "Ann Lee"], ["Mary Smith", "Anne Lee"], [1, 2, 3, 2]),
    ],
)
def test_a_few_rows(left, right, expected):
    assert clusters(table(a=left), table(b=right)) == expected


def test_tables_with_nothing_in_common_are_refused():
    names = from_rows("ab", [["acme", "leeds"], ["globex", "york"]])
    with pytest.raises(InvalidInput, match="--on LEFT=RIGHT"):
        run(names, from_rows("cd", [["2020-01-01", "17.5"], ["2021-05-06", "930.25"]]))


def test_one_address_column_is_linked_with_four_parsed_ones():
    rng = random.Random(3)
    places = [["".join(map(chr, rng.sample(range(0x5000, 0x5400), 2))) for _ in range(count)] for count in (4, 25, 200)]
    parts = [
        [*(rng.choice(own) + end for own, end in zip(places, "県市町", strict=True)), f"{rng.randint(1, 40)}-{house}"]
        for house in range(1, 400)
    ]
    result = run(table(address=["".join(own) for own in parts]), from_rows("abcd", parts))
    assert f1(result.rows["cluster_id"], np.tile(np.arange(len(parts)), 2), len(parts)) > 0.98
