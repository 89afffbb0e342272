"""Several sources: how their columns are paired, how those may change, and how well they link."""

import random

import numpy as np
import pyarrow as pa
import pytest

from samegrain.datasets.sources.pairing import judged
from samegrain.errors import InvalidInput
from samegrain.matching.compare.levels import DIFFERENT, EQUAL
from samegrain.matching.evaluation import evaluate
from samegrain.tables.read import read_table
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies, counts, records
from tests.support.services import SHARED, needs_shared


def pairings(dataset, source=1):
    return {each.column: (each.reading, each.doubtful) for each in dataset.get().sources[source].pairings}


def dates(seed, count):
    rng = random.Random(seed)
    return [f"{rng.randrange(1990, 2024)}-{rng.randrange(1, 13):02}-{rng.randrange(1, 29):02}" for _ in range(count)]


@needs_shared
def test_two_sources_link_as_well_as_link_does(local):
    left, right, truth = (read_table(SHARED / f"data/abt_buy/{name}.csv") for name in ("left", "right", "truth"))
    local.load(left, "left")
    local.load(right, "right")
    linked = evaluate(local.sg.link(left, right, id="id").table, truth).pairwise.f1
    assert evaluate(local.export(), truth).pairwise.f1 > linked - 0.05


@needs_shared
def test_unrelated_columns_of_the_customer_files_are_not_paired(local):
    for source in ("crm", "billing", "web"):
        local.load(SHARED / f"scenarios/customers/{source}.csv", source)
    billing, web = pairings(local, 1), pairings(local, 2)
    assert billing["tax_id"] == ("tin", False) and not {"legacy_id", "lifetime_value"} & billing.keys()
    assert web.keys() == {"first_name", "last_name", "email"}
    assert evaluate(local.export(), read_table(SHARED / "scenarios/customers/truth.csv")).pairwise.f1 > 0.92


def test_a_record_is_linked_to_a_thing_that_two_earlier_sources_both_hold(local):
    table = local.sg.dedupe(companies(), id="id").unique.select(companies().column_names)
    for source, rows in zip("abc", (slice(0, 300), slice(0, 300), slice(200, 400)), strict=True):
        local.load(table[rows], source)
    entities, ids = local.entities(), table["id"].to_pylist()
    assert all(entities["a", id] == entities["b", id] == entities["c", id] for id in ids[200:300])
    assert len({*entities.values()}) >= 398


def test_dates_that_disagree_between_matching_records_are_not_paired(local):
    local.load(companies().append_column("founded", [dates(1, 1000)]))
    local.load(companies()[:400].append_column("signed_up", [dates(2, 400)]), "web")
    golden = local.export(golden=True)
    assert set(golden["founded"].to_pylist()) <= set(dates(1, 1000)) and golden["signed_up"].null_count < len(golden)
    assert "founded" not in pairings(local)


@pytest.mark.parametrize(
    ("matches", "agreeing", "by_chance", "verdict"),
    [(100, 90, 2, True), (100, 30, 2, None), (100, 22, 20, False), (10, 0, 0, False), (10, 5, 2, None)],
)
def test_a_pairing_is_dropped_only_on_evidence_that_its_values_disagree(matches, agreeing, by_chance, verdict):
    levels = (np.repeat([EQUAL, DIFFERENT], [equal, matches - equal]) for equal in (agreeing, by_chance))
    assert judged(*levels) is verdict


def test_a_doubtful_pairing_merges_no_values_until_it_is_confirmed_and_can_be_undone(local):
    local.load(companies())
    few = records(x=NEWCOMER, y=OTHER).rename_columns({"phone": "telephone"})
    notes = " ".join(local.load(few, "erp").summary["notes"])
    assert "dataset pair d --source erp 'phone=telephone'" in notes and pairings(local) == {
        "phone": ("telephone", True)
    }
    before = local.entities()

    def golden_phones():
        assert local.entities() == before
        golden = local.entity(("erp", "x")).golden
        return [name for name, value in golden.items() if value == NEWCOMER["phone"]]

    assert golden_phones() == ["telephone"]
    assert not local.pair("erp", ["phone=telephone"]).retrained and golden_phones() == ["phone"]
    local.pair("erp", unpair=["telephone"])
    assert golden_phones() == ["telephone"] and not pairings(local)
    local.pair("erp", ["website=telephone"])
    assert golden_phones() == ["website"]
    with pytest.raises(InvalidInput, match="no column 'fax'"):
        local.pair("erp", ["phone=fax"])


def test_typing_the_pairings_that_were_printed_changes_nothing(local):
    theirs = companies()[:400].rename_columns(["id", "Firma", "Straße", "Ort", "PLZ", "Telefon", "Netz"])
    typed = Dataset.create(local.sg, "typed")
    for dataset in (local, typed):
        dataset.load(companies()[200:])
    local.load(theirs, "erp")
    printed = [f"{column}={reading}" for column, (reading, _) in pairings(local).items()]
    assert len(printed) == 6
    typed.load(theirs, "erp", on=printed[:3])
    assert typed.export().drop_columns("entity_id").equals(local.export().drop_columns("entity_id"))
    assert counts(local.load(theirs, "erp", on=printed)) == {"unchanged": 400}


def test_a_source_may_rename_gain_and_lose_columns(local):
    table = companies()[:300]
    local.load(table)
    before = local.entities()

    table = table.rename_columns({"phone": "mobile"})
    renamed = local.load(table)
    assert counts(renamed) == {"unchanged": 300}
    assert "The column 'phone' is now called 'mobile'." in renamed.summary["notes"]
    assert local.get().sources[0].fields["phone"] == "mobile"

    table = table.append_column("tier", pa.repeat("gold", 300))
    assert counts(local.load(table))["updated"] == 300
    assert counts(local.load(table.drop_columns("city"))) == {"unchanged": 300}
    values = local.entity(("crm", "c0001")).records[0].values
    assert (values["tier"], values["city"]) == ("gold", "OMAHA") and local.entities() == before
    with pytest.raises(InvalidInput, match="this file has none of"):
        local.load({"id": ["1"], "colour": ["red"]})


def test_stored_records_are_explained_and_doubtful_pairs_reviewed_across_sources(dataset):
    dataset.load(companies()[:600])
    dataset.load(companies()[400:].rename_columns({"name": "firm"}), "erp")
    ours, theirs, stranger = ("crm", "c0500"), ("erp", "c0500"), ("erp", "c0900")
    found = dataset.explain(ours, theirs)
    [name] = [part for part in found.comparisons if part.field == "name"]
    assert found.together and found.score > found.threshold and name.left == name.right and name.bits > 0
    assert 1 / (1 + 2 ** -sum(part.bits for part in found.comparisons)) == pytest.approx(found.score, abs=1e-3)
    assert not dataset.explain(ours, stranger).together

    def reviewed():
        pairs = dataset.review(10, across_sources=True)
        return [((each.first.source, each.first.id), (each.second.source, each.second.id)) for each in pairs]

    pairs = reviewed()
    assert len(pairs) == 10 and all(first[0] != second[0] for first, second in pairs)
    dataset.decide([(*pairs[0], True)])
    assert pairs[0] not in reviewed() and "yourself" in dataset.explain(*pairs[0]).reason


@pytest.mark.parametrize(("true_at", "renamed"), [(0, True), (5, False)])
def test_a_flag_is_renamed_only_if_it_agrees_beyond_chance(local, true_at, renamed):
    def flagged(header, remainder):
        return companies()[:300].append_column(header, [[str(at % 10 == remainder) for at in range(300)]])

    local.load(flagged("opt_in", 0))
    local.load(flagged("do_not_call", true_at))
    assert ("opt_in" not in local.get().sources[0].columns) == renamed
    assert local.entity(("crm", "c0006")).golden["opt_in"] == "False"


def test_a_query_that_mixes_the_headers_of_two_sources_is_told_so(local):
    local.load(companies()[:300])
    local.load(records(a={"firm": "Quixby", "tel": "212-555-0142"}), "erp", on=["name=firm", "phone=tel"])
    with pytest.raises(InvalidInput, match="No one source of 'd' has 'firm' and the other columns"):
        local.match({"firm": "Quixby", "city": "Omaha"})
    with pytest.raises(InvalidInput, match=r"no column 'cty'\. Did you mean 'city'"):
        local.match({"firm": "Quixby", "cty": "Omaha"})


def test_a_column_is_not_paired_twice(local):
    local.load(companies()[:20])
    with pytest.raises(InvalidInput, match="'name' is paired with both 'street' and 'city'"):
        local.pair("crm", ["name=street", "name=city"])
