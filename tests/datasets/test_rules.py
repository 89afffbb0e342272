"""What a user has said of the columns holds in loads, Match and Resolve."""

import json
import os
import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from samegrain.errors import InvalidInput
from tests.auto.samples import people, word
from tests.auto.test_rules import cut_up, spread, tagged
from tests.datasets.rig import COMPANIES, NEWCOMER, OTHER, companies, records
from tests.support.services import samegrain


def numbered(table, start=0):
    return table.append_column("id", pa.array([str(start + row) for row in range(len(table))]))


def names(count):
    rng = random.Random(1)
    return [f"{word(rng)} {word(rng)}" for _ in range(count)]


def written(dataset, seed, **rules):
    """A random table, as two sources, a later load and single records."""
    table = numbered(tagged(seed)[0])
    first, second, third, last = cut_up(table, 4) if seed % 2 else (table[:50], table[50:100], table[100:], table[:0])
    dataset.load(first, "crm", **rules)
    for part, source in ((second, "erp"), (third, "crm")):
        if len(part):
            dataset.load(part, source)
    for row in last.to_pylist():
        dataset.resolve({name: value for name, value in row.items() if name != "id"}, source="web", id=row["id"])
    entities = {id: entity for (_, id), entity in dataset.entities().items()}
    return table, [entities[id] for id in table["id"].to_pylist()]


@pytest.mark.parametrize("seed", range(4))
def test_no_entity_has_two_values_that_must_agree(local, seed):
    table, entities = written(local, seed, must_agree="tax", identifier="card")
    assert spread(entities, table["tax"].to_pylist()) == 1
    assert len(set(entities)) < len(entities)


@pytest.mark.parametrize("seed", range(4))
def test_an_identifier_is_in_one_entity(local, seed):
    table, entities = written(local, seed, identifier="card")
    assert spread(table["card"].to_pylist(), entities) == 1


def test_signups_with_a_stored_email_and_otherwise_new_details_are_found(dataset):
    stored, strangers = numbered(people(300, seed=1)[0]), people(200, seed=2)[0].to_pylist()[:200]
    stored = stored.append_column("login", pa.array([f"user{row}@mail.example" for row in range(len(stored))]))
    entities = dataset.load(stored, identifier="login").table["entity_id"].to_pylist()[:200]
    signups = [{**own, "login": f"User{row}@mail.example"} for row, own in enumerate(strangers)]
    best = [own[0] for own in dataset.match_many(signups)]
    assert [(own.entity_id, own.is_match) for own in best] == [(entity, True) for entity in entities]
    assert ("(rule)", "identifier login") in [(reason.field, reason.level) for reason in best[0].reasons]
    assert dataset.resolve(signups[7], source="web", id="w").entity_id == entities[7]
    explained = dataset.explain(("web", "w"), ("crm", "7"))
    assert (explained.rule, explained.reason) == ("identifier login", "The rule identifier login joins them.")


def test_a_record_is_kept_from_an_entity_of_which_another_record_disagrees(local):
    local.load(companies(), must_agree="postcode")
    local.load(records(a=NEWCOMER, b=NEWCOMER | {"postcode": ""}))
    moved = NEWCOMER | {"postcode": "20555"}
    assert not any(own.is_match for own in local.match(moved))
    [best, *_] = local.lookup(pa.Table.from_pylist([moved])).to_pylist()
    assert not best["is_match"]
    assert local.resolve(moved, source="web", id="c").created
    assert local.explain(("web", "c"), ("crm", "a")).rule == "must-agree postcode"
    assert local.explain(("web", "c"), ("crm", "b")).rule == "must-agree postcode"


def test_a_load_reports_an_identifier_that_unlike_records_share(local):
    table = companies()
    desk = pa.array([f"m{row}@firm.example" if row % 4 else "desk@firm.example" for row in range(len(table))])
    result = local.load(table.append_column("email", desk), identifier="email")
    assert any("not obeyed" in note and "desk@firm.example" in note for note in result.summary["notes"])
    assert local.resolve(NEWCOMER | {"email": "desk@firm.example"}, source="web").created


def test_a_later_source_names_a_rule_by_its_own_header_and_adds_rules_for_new_columns(local):
    local.load(companies(), identifier="website")
    later = companies()[:100].rename_columns({"website": "homepage"})
    later = later.append_column("vat", pa.array([f"V{row:05}" for row in range(100)]))
    entities = local.load(later, "erp", identifier=["website=homepage", "vat"]).table["entity_id"].to_pylist()
    assert local.match(OTHER | {"vat": "V00042"})[0].entity_id == entities[42]
    local.load(later, "erp", identifier="homepage")
    with pytest.raises(InvalidInput, match="dataset retrain d --must-agree"):
        local.load(later, "erp", must_agree="city")
    with pytest.raises(InvalidInput, match="Did you mean 'homepage'"):
        local.load(later, "erp", identifier="homepag")


def test_retraining_adds_and_removes_rules(local):
    local.load(companies())
    local.load(records(a=NEWCOMER, b=OTHER | {"website": NEWCOMER["website"]}))

    def together():
        entities = local.entities()
        return entities["crm", "a"] == entities["crm", "b"]

    assert not together()
    local.retrain(recipe='identifier = ["website"]', yes=True)
    assert together()
    local.retrain(identifier=None, yes=True)
    assert not together()


def test_a_lookup_gives_every_query_its_best_entities_and_carries_other_columns(dataset):
    stored = dataset.load(companies()).table
    queries = pa.table({"ticket": ["t1", "t2"], "name": [stored["name"][5].as_py(), "Quixby Holdings Ltd"]})
    with pytest.warns(UserWarning, match="not compared: 'ticket'"):
        found = dataset.lookup(queries, top=2)
    assert found.column_names[:6] == ["ticket", "name", "rank", "match_score", "is_match", "match_entity_id"]
    assert [(row["ticket"], row["rank"]) for row in found.to_pylist()] == [("t1", 1), ("t1", 2), ("t2", 1), ("t2", 2)]
    assert found["match_entity_id"][0] == stored["entity_id"][5]
    assert found["match_name"][2].is_valid and found["is_match"].to_pylist()[2:] == [False, False]


def test_an_answer_does_not_depend_on_the_other_queries(local):
    stored = local.load(companies(), identifier="website").table.filter(pc.field("website") != "")
    website, entity = stored["website"][0].as_py(), stored["entity_id"][0].as_py()
    queries = [{"name": name, "website": website} for name in names(80)]
    assert {(own[0].entity_id, own[0].is_match) for own in local.match_many(queries)} == {(entity, True)}
    found = local.sg.lookup(pa.Table.from_pylist(queries), companies(), identifier="website").table
    assert found["is_match"].to_pylist() == [True] * len(queries)


def test_a_placeholder_that_a_few_strangers_share_is_not_obeyed(local):
    table = companies()
    emails = pa.array([f"m{row}@firm.example" if row > 5 else "none@none.com" for row in range(len(table))])
    result = local.load(table.append_column("email", emails), identifier="email")
    assert len(set(result.table["entity_id"].to_pylist()[:6])) == 6
    assert any("none@none.com" in note for note in result.summary["notes"])


@pytest.mark.parametrize("others", [1, 200])
def test_a_rule_reads_its_own_header_and_no_guessed_one(local, others):
    stored = local.load(companies(), identifier="website", must_agree="city").table.filter(pc.field("website") != "")
    websites = [stored["website"][0].as_py(), *(f"site{row}.example" for row in range(others))]
    contacts = names(len(websites))
    leads = local.load(numbered(pa.table({"contact": contacts, "website": websites})), "leads").table
    assert leads["entity_id"][0] == stored["entity_id"][0]


def test_the_commands_add_rules_and_look_a_file_up(tmp_path):
    env, load = os.environ | {"SAMEGRAIN_HOME": str(tmp_path / "home")}, ["--dataset", "d", "--source", "crm"]
    samegrain("dataset", "create", "d", env=env)
    samegrain("dedupe", COMPANIES, "--id", "id", *load, "--identifier", "website", "-o", tmp_path / "a.csv", env=env)
    samegrain("dataset", "retrain", "d", "--identifier", "phone", "--yes", env=env)
    stored = json.loads(samegrain("dataset", "show", "d", "--json", env=env).stdout)
    assert json.loads(stored["options_json"])["identifier"] == ["website", "phone"]
    samegrain("match", "d", "--file", COMPANIES, "--top", "2", "-o", tmp_path / "found.jsonl", env=env)
    found = [*map(json.loads, (tmp_path / "found.jsonl").read_text().splitlines())]
    assert len(found) == 2 * len(companies())
    assert all(row["is_match"] and isinstance(row["match_entity_id"], str) for row in found[::2])
