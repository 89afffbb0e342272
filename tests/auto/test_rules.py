"""What a user may say about a table, and that it holds for whole clusters."""

import itertools
import random
from collections import defaultdict

import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput
from samegrain.matching.options import Options
from samegrain.matching.verdict import explain
from tests.auto.samples import PERSON, clusters, f1, people, run, table, word

SEEDS = range(8)


def tagged(seed):
    """People, with tags that are drawn without regard to who is who."""
    rng, records = random.Random(seed), people(60, seed=seed)[0]
    for name, values, filled in (("tax", 3, 0.4), ("card", 30, 0.3)):
        tags = [f"{name}-{rng.randrange(values)}" if rng.random() < filled else "" for _ in range(len(records))]
        records = records.append_column(name, pa.array(tags))
    return records, rng


def cut_up(records, parts):
    step = -(-len(records) // parts)
    return [records.slice(start, step) for start in range(0, len(records), step)]


def spread(keys, values):
    """The most distinct values that one key has. Empty ones do not count."""
    found = defaultdict(set)
    for key, value in zip(keys, values, strict=True):
        if key and value:
            found[key].add(value)
    return max(map(len, found.values()))


def random_run(seed, **rules):
    records, rng = tagged(seed)
    method, parts = ("cohesive", "components", "keep-first")[seed % 3], 1 + seed % 4
    threshold = rng.choice([0.5, 0.01, 0.9999])
    return records, run(*cut_up(records, parts), clustering=method, threshold=threshold, **rules)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cluster_has_two_values_that_must_agree(seed):
    records, found = random_run(seed, must_agree=["tax"], identifier=["card"])
    assert spread(found.rows["cluster_id"].to_pylist(), records["tax"].to_pylist()) == 1
    assert found.summary["clusters"] < len(records)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_identifier_is_in_one_cluster(seed):
    records, found = random_run(seed, identifier=["card"])
    assert spread(records["card"].to_pylist(), found.rows["cluster_id"].to_pylist()) == 1
    assert found.summary["contradictions"] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_each_identifier_that_gave_way_is_listed(seed):
    records, found = random_run(seed, must_agree=["tax"], identifier=["card"])
    holders = defaultdict(set)
    for card, cluster in zip(records["card"].to_pylist(), found.rows["cluster_id"].to_pylist(), strict=True):
        holders[card].add(cluster)
    listed = found.summary["contradictions"]
    assert len(listed) == sum(len(own) > 1 for card, own in holders.items() if card)
    assert {(own["rule"], own["outranked_by"]) for own in listed} <= {("identifier card", "must-agree tax")}


@pytest.mark.parametrize("seed", range(3))
def test_an_ignored_column_might_as_well_be_absent(seed):
    records, _ = tagged(seed)
    assert run(records, ignore=["born"]).rows == run(records.drop_columns("born")).rows


@pytest.mark.parametrize("missing", ["ask at the desk", "street=Ask at the desk", {"street": "ask at the desk"}])
def test_a_placeholder_might_as_well_be_empty(missing):
    records, rng = tagged(0)
    streets = [rng.choice([street, street, ""]) for street in records["street"].to_pylist()]
    empty, filled = (
        records.set_column(PERSON.index("street"), "street", pa.array([street or word for street in streets]))
        for word in ("", "ASK AT THE DESK")
    )
    assert run(filled, missing=missing).rows == run(empty).rows


def test_a_kind_decides_how_a_column_is_read():
    records = table(who=["Ann Lee", "A. Lee", "Bo Kim"], reach=["ann+shop@example.org", "ann@example.org", "call me"])
    as_email, as_text = (run(records, kind={"reach": kind}, identifier="reach") for kind in ("email", "text"))
    assert [field["kind"] for field in as_email.summary["fields"]][1] == "email"
    assert explain([records], Options(identifier="reach"), as_email, 1, 2).rule == "identifier reach"
    assert explain([records], Options(identifier="reach"), as_text, 1, 2).rule is None


def test_synonyms_make_values_equal():
    records = table(firm=["Big Blue", "IBM", "Acme", "Bolt Works"])
    assert clusters(records) == [1, 2, 3, 4]
    assert clusters(records, synonyms=[["IBM", "big blue"]]) == [1, 1, 2, 3]


def test_an_identifier_that_many_unlike_records_share_is_reported_and_not_obeyed():
    records, entities = people(300)
    rng = random.Random(0)
    own = [f"{word(rng)}@example.org" for _ in range(300)]
    emails = ["desk@example.org" if entity % 2 else own[entity] for entity in entities]
    found = run(records.append_column("email", pa.array(emails)), identifier="email")
    assert f1(found.rows["cluster_id"], entities) > 0.97
    assert "'email' is not obeyed" in found.summary["notes"][0]


LARSONS = table(
    name=["Peggy Larson", "M. Olsen", "Tom Reed", "Tom Reed", "Tom Reed", "Ivy Chu"],
    email=["pl@example.org", "pl@example.org", "tom@example.org", "", "", ""],
    tax=["", "", "111-22-3333", "", "444-55-6666", ""],
    street=["4 Elm Road", "90 Quay Street", "7 Mill Lane", "7 Mill Lane", "7 Mill Lane", "1 High Street"],
)
RULES = {"identifier": ["email"], "must_agree": ["tax"]}


@pytest.mark.parametrize(
    ("pair", "more", "together", "rule"),
    [
        ((1, 2), {}, True, "identifier email"),
        ((3, 5), {}, False, "must-agree tax"),
        ((1, 6), {}, False, None),
        ((1, 2), {"never_match": [("1", "2")]}, False, "never-match"),
        ((3, 5), {"must_match": [("3", "5")]}, True, "must-match"),
        ((4, 5), {"must_match": [("3", "4")]}, False, "must-agree tax"),
    ],
)
def test_an_explanation_names_the_rule_that_decided(pair, more, together, rule):
    found = explain([LARSONS], Options(**RULES, **more), run(LARSONS, **RULES, **more), *pair)
    assert (found.together, found.rule) == (together, rule)
    assert rule in (None, "never-match", "must-match") or rule in found.reason


def test_listed_pairs_outrank_rules_and_the_summary_says_so():
    found = run(LARSONS, **RULES, must_match=[("3", "5")], never_match=[("1", "2")]).summary
    assert [(own["rule"], own["records"]) for own in found["contradictions"]] == [
        ("must-agree tax", ["3", "5"]),
        ("identifier email", ["1", "2"]),
    ]
    assert "must-agree tax gave way to a must-match pair" in " ".join(found["notes"])


def test_a_short_recipe_says_the_same_as_options_and_a_saved_one_keeps_the_rules():
    recipe = 'identifier = ["email"]\nmust-agree = "tax"\nmissing = ["none given"]\nkind = { name = "person" }\n'
    found = run(LARSONS, recipe=recipe)
    assert found.rows == run(LARSONS, **RULES, missing="none given", kind="name=person").rows
    assert run(LARSONS, recipe=found.recipe).rows == found.rows
    assert found.rows["cluster_id"].to_pylist()[:2] == [1, 1]


def test_rules_hold_across_blocks():
    assert clusters(LARSONS, identifier="email", block="street")[:2] == [1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({rule: "emial"}, "Did you mean 'email'") for rule in ("identifier", "must_agree", "ignore")),
        ({"kind": "emial=email"}, "Did you mean 'email'"),
        ({"missing": "taxx=0"}, "Did you mean 'tax'"),
        ({"kind": "name=surename"}, "Did you mean 'surname'"),
        ({"kind": "phone"}, "COLUMN=KIND"),
        ({"kind": ["name=person", "name=company"]}, "two kinds"),
        ({"ignore": "tax", "must_agree": "tax"}, "both --ignore and --must-agree"),
        ({"ignore": LARSONS.column_names}, "no column to compare"),
        ({"recipe": 'identifer = ["email"]'}, "Did you mean 'identifier'"),
        ({"identifier": "email", "scorer": "jaro", "threshold": 0.9}, "belongs to the automatic mode"),
    ],
)
def test_wrong_rules_are_refused_with_the_cause(options, message):
    with pytest.raises(InvalidInput, match=message):
        run(LARSONS, **options)


def test_a_table_without_duplicates_has_one_row_in_a_cluster():
    records, _ = people(200, copies=(2, 3, 4))
    tables = cut_up(records, 3)
    sources = [name for name, own in zip("abc", tables, strict=True) for _ in range(len(own))]
    found = clusters(*tables, sources=[*"abc"], no_duplicates="b")
    sizes = {
        name: max(
            len([*rows])
            for _, rows in itertools.groupby(sorted(c for c, s in zip(found, sources, strict=True) if s == name))
        )
        for name in "abc"
    }
    assert sizes["b"] == 1
    assert min(sizes["a"], sizes["c"]) > 1
