"""Which columns of two tables are paired, among others that are spelled alike."""

import datetime
import random

import pyarrow as pa
import pytest

from samegrain.matching.columns.layout import lay_out
from samegrain.matching.options import Options
from tests.auto import samples


def digits(rng, count):
    return "".join(rng.choices("0123456789", k=count))


def day(rng, first_year, last_year):
    return datetime.date(rng.randint(first_year, last_year), rng.randint(1, 12), rng.randint(1, 28))


def customers(count=1200):
    rng = random.Random(4)
    people = samples.population(count, rng)
    for given, family, born, street, _, _ in people:
        yield {
            "given": given,
            "family": family,
            "firm": f"{rng.choice(people)[1]} {rng.choice(['and', '-'])} {rng.choice(people)[1]}",
            "email": f"{given}.{family}{digits(rng, 2)}@example.org".lower(),
            "street": street,
            "born": born,
            "tax": digits(rng, 9),
            "phone": digits(rng, 10),
        }


def crm(people):
    rng = random.Random(5)
    return pa.Table.from_pylist([
        {
            "first_name": own["given"],
            "last_name": own["family"],
            "company": own["firm"],
            "street": own["street"],
            "fax": f"+1{digits(rng, 10)}",
            "phone": f"({own['phone'][:3]}) {own['phone'][3:6]}-{own['phone'][6:]}",
            "birth_date": own["born"],
            "last_order": str(day(rng, 2019, 2025)),
            "legacy_id": digits(rng, 7),
            "tax_id": f"{own['tax'][:3]}-{own['tax'][3:5]}-{own['tax'][5:]}",
            "lifetime_value": f"{rng.expovariate(1 / 3000):.2f}",
        }
        for own in people
    ])  # fmt: skip


def billing(people):
    rng = random.Random(6)
    return pa.Table.from_pylist([
        {
            "account": f"{own['family']}, {own['given']}".upper(),
            "email_address": own["email"],
            "tel": f"+1{own['phone']}",
            "tin": own["tax"],
            "balance": f"{rng.uniform(0, 900):.2f}",
            "signup_ts": f"{day(rng, 2019, 2025)} 10:{digits(rng, 1)}0:00",
        }
        for own in people
    ])  # fmt: skip


def paired(left, right):
    ours, theirs = lay_out([left, right], Options()).alignments
    return {frozenset((*ours[field].columns, *theirs[field].columns)) for field in ours.keys() & theirs.keys()}


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("shared", [400, 0], ids=["same people", "samples that share nobody"])
def test_columns_pair_by_meaning_and_not_by_spelling_alone(shared, swapped):
    people = list(customers())
    tables = crm(people[:800]), billing(people[800 - shared :])
    expected = ["first_name last_name account", "phone tel", "tax_id tin"]
    assert paired(*tables[:: -1 if swapped else 1]) == {frozenset(names.split()) for names in expected}


def test_shared_values_pair_codes_whatever_their_headers():
    rng, people = random.Random(7), list(customers())
    left = pa.table({"ref": [digits(rng, 9) for _ in people], "k2": [own["tax"] for own in people]})
    assert paired(left, pa.table({"ref_no": [own["tax"] for own in people[::2]]})) == {frozenset(["k2", "ref_no"])}
