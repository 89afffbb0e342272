"""Files, loaded again and again."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from samegrain.errors import AlreadyExists, InvalidInput, NotFound, WrongState
from samegrain.matching.evaluation import evaluate
from samegrain.tables.read import read_table
from tests.datasets.rig import NEWCOMER, OTHER, companies, counts, f1, records
from tests.support.services import SHARED, needs_shared


def test_a_first_load_is_a_plain_run_with_ids_and_a_second_changes_nothing(dataset):
    first, plain = dataset.load(companies(), keep_pairs=True), dataset.sg.dedupe(companies(), id="id", keep_pairs=True)
    assert first.table.drop_columns("entity_id").equals(plain.table) and first.pairs.equals(plain.pairs)
    assert len(first.table.group_by(["cluster_id", "entity_id"]).aggregate([])) == plain.summary["clusters"]
    assert pc.count_distinct(first.table["entity_id"]).as_py() == plain.summary["clusters"] == dataset.get().entities

    again = dataset.load(companies(), keep_pairs=True, review=5)
    assert again.table.equals(first.table) and again.pairs.equals(first.pairs) and len(again.review) == 5
    assert counts(again) == {"unchanged": 1000} and again.summary["compared"] == 0
    assert dataset.get().version == 2


def test_a_later_load_compares_only_what_is_new(local):
    first = local.load(companies()[:980])
    later = local.load(companies())
    assert counts(later).items() >= {"added": 20, "unchanged": 980}.items() and "retrained" not in counts(later)
    assert 0 < later.summary["compared"] < first.summary["compared"] / 20
    followed = [found.entity_id for found in local.follow(first.table["entity_id"].to_pylist())]
    assert followed == later.table["entity_id"].to_pylist()[:980]
    assert f1(local.export()) > 0.97


@needs_shared
def test_ten_parts_are_as_good_as_one_load_and_every_id_still_resolves(local):
    table, truth = (read_table(SHARED / f"data/fake_1000/{name}.csv") for name in ("records", "truth"))
    given = [id for at in range(0, 1000, 100) for id in local.load(table[at : at + 100]).table["entity_id"].to_pylist()]
    whole = evaluate(local.sg.dedupe(table, id="id").table, truth).pairwise.f1
    assert evaluate(local.export(), truth).pairwise.f1 > whole - 0.015
    assert {found.entity_id for found in local.follow(given)} <= set(local.entities().values())


def test_an_update_keeps_or_changes_the_entity(local):
    local.load(companies())
    kept, _, other = local.load(records(a=NEWCOMER, b=NEWCOMER, c=OTHER)).table["entity_id"].to_pylist()
    assert counts(local.load(records(a=NEWCOMER | {"street": "77 Vermillion Pde"}))) == {"updated": 1}
    moved = local.load(records(b=OTHER))
    assert moved.table["entity_id"].to_pylist() == [other] and local.entities()["crm", "a"] == kept
    assert local.events() == [("split", kept, other)]
    assert local.entity(("crm", "a")).records[0].values["street"] == "77 Vermillion Pde"


def test_a_second_source_is_lined_up_and_may_use_the_same_ids(local):
    local.load(companies())
    headers = ["nr", "Firma", "Straße", "Ort", "PLZ", "Telefon", "Netz"]
    theirs = companies()[:300].rename_columns(headers).select(headers[::-1]).append_column("Notiz", pa.repeat("-", 300))
    result = local.load(theirs, "erp", id="nr")
    assert counts(result)["added"] == 300 and "'Firma' is read as the dataset's 'name'." in result.summary["notes"]
    for _ in range(2):
        entities = local.entities()
        assert sum(entities["crm", id] == entities["erp", id] for id in theirs["nr"].to_pylist()) >= 297
        assert local.get().sources[1].fields["phone"] == "Telefon"
        local.retrain(yes=True)
    assert local.match({"Firma": "Marlwick Bakery", "Telefon": "402-555-0119"})[0].entity_id == entities["crm", "c0001"]
    assert "Notiz" in local.export(golden=True).column_names and "Firma" in local.export().column_names


def test_a_column_that_is_not_yet_compared_still_joins_its_namesake(local):
    local.load(companies()[:50].set_column(5, "phone", pa.nulls(50, pa.string())))
    assert "phone" not in local.get().sources[0].fields
    local.load(companies().rename_columns([name.upper() for name in companies().column_names]), source="erp")
    assert local.export(golden=True).column_names[2:] == companies().column_names[1:]
    assert local.get().sources[1].fields["phone"] == "PHONE"


def test_columns_can_be_paired_by_hand(local):
    local.load(companies())
    theirs = pa.table({"id": ["x"], "a": ["Marlwick Bakery Corp"], "b": ["402-555-0119"]})
    joined = local.load(theirs, "erp", on=["name=a", "phone=b"]).table["entity_id"][0].as_py()
    assert joined == local.entities()["crm", "c0001"]
    with pytest.raises(InvalidInput, match="were paired at its first load"):
        local.load(theirs, "erp", on=["city=a"])


def test_each_source_has_its_own_spelling_of_dates(local):
    days = [(1950 + at % 50, 1 + at % 12, 1 + at * 7 % 28) for at in range(300)]
    table = companies()[:300].select(["id", "name", "phone"])
    local.load(table.append_column("since", [[f"{day}/{month}/{year}" for year, month, day in days]]))
    local.load(table[:100].append_column("since", [[f"{month}/{day}/{year}" for year, month, day in days[:100]]]), "us")
    for source, since in (("crm", "8/2/1951"), ("us", "2/8/1951")):
        best = local.match({"name": table["name"][1].as_py(), "since": since}, source=source)[0]
        assert {reason.field: reason.level for reason in best.reasons}["since"] == "equal"


def test_the_order_and_case_of_headers_are_no_change_and_another_id_column_is_refused(local):
    table = companies()[:50]
    local.load(table)
    shuffled = table.select(table.column_names[::-1])
    assert counts(local.load(shuffled.rename_columns([name.upper() for name in shuffled.column_names]))) == {
        "unchanged": 50
    }
    with pytest.raises(InvalidInput, match="named by 'id', not by 'name'"):
        local.load(table, id="name")


def test_a_snapshot_deletes_only_its_sources_absent_records_and_asks_when_they_are_many(local):
    local.load(companies())
    local.load(records(a=NEWCOMER), "web")
    assert counts(local.load(companies()[5:], snapshot=True))["deleted"] == 5
    with pytest.raises(WrongState, match="495 of the 995") as refusal:
        local.load(companies()[500:], snapshot=True)
    assert refusal.value.reason == "MANY_DELETIONS" and local.get().records == 996
    local.load(companies()[500:], snapshot=True, yes=True)
    assert local.entities().keys() == {("web", "a"), *(("crm", id) for id in companies()["id"][500:].to_pylist())}


def test_a_dry_run_previews_exactly_what_the_load_then_does(dataset):
    dataset.load(pa.concat_tables([companies(), records(a=NEWCOMER, b=OTHER)]))
    before = dataset.export()
    later = pa.concat_tables([companies()[1:], records(a=OTHER, b=OTHER, new=dict.fromkeys(OTHER, "zzzz"))])
    preview = dataset.load(later, snapshot=True, dry_run=True)
    assert dataset.export().equals(before) and not dataset.events()
    assert preview.table["entity_id"].null_count == 1

    report, done = counts(preview), dataset.load(later, snapshot=True)
    assert report.pop("deleted_ids") == ["c0001"]
    assert [(e["kind"], int(e["entity_id"]), int(e["other_id"] or 0)) for e in report.pop("events")] == dataset.events()
    assert report == counts(done) and report["merged"] >= 1
    assert preview.table["entity_id"][:-1].equals(done.table["entity_id"][:-1])


def test_values_are_kept_as_they_came(local):
    given = {
        "id": [7, 8],
        "name": ["=Null", "NA"],
        "source": ["007", None],
        "tags": [["a", "b"], []],
        "size": [2.0, 0.5],
    }
    local.load(given)
    assert local.export().select(["id", "name", "input_source", "tags", "size"]).to_pylist() == [
        {"id": "7", "name": "=Null", "input_source": "007", "tags": '["a","b"]', "size": "2"},
        {"id": "8", "name": "NA", "input_source": None, "tags": "[]", "size": "0.5"},
    ]


def test_a_record_may_be_repeated_but_not_its_id(local):
    twice = pa.concat_tables([records(a=NEWCOMER, b=OTHER), records(a=NEWCOMER)])
    assert local.load(twice).table["cluster_id"].to_pylist() == [1, 2, 1] and local.get().records == 2
    with pytest.raises(InvalidInput, match="'b' names two different records, numbers 2 and 4"):
        local.load(pa.concat_tables([twice, records(b=NEWCOMER)]))
    with pytest.raises(InvalidInput, match="first in number 2"):
        local.load(records(**{"c": NEWCOMER, " ": OTHER}))
    assert local.get().version == 2


def test_training_options_belong_to_the_dataset(local):
    table = companies()[:300]
    first = local.load(table, on=["name", "phone"], threshold=0.9)
    assert counts(local.load(table, on=["name", "phone"])) == counts(local.load(table)) == {"unchanged": 300}
    with pytest.raises(InvalidInput, match="dataset retrain d --threshold"):
        local.load(table, threshold=0.5)
    local.retrain(on=None, yes=True)
    assert len(local.get().sources[0].fields) > 2 and local.load(table).summary["cut"] == 0.9
    local.retrain(recipe=first.recipe, yes=True)
    assert local.load(table).table["cluster_id"].equals(first.table["cluster_id"])


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"source": None}, "--source NAME"),
        ({"source": "a/b"}, "A source's name"),
        ({"id": None}, "--id COLUMN"),
        ({"scorer": "jaro", "threshold": 0.9}, "takes no --scorer"),
        ({"block": ["city"]}, "takes no --block"),
        ({"clustering": "components"}, "takes no --clustering"),
        ({"dataset": None}, "--source applies to a dataset"),
        ({"dataset": None, "source": None, "shard_by": "m"}, "--shard-by applies to a dataset"),
        ({"dataset": None, "source": None, "dry_run": True}, "--dry-run applies to a dataset"),
    ],
)
def test_no_option_is_ignored(local, options, advice):
    with pytest.raises(InvalidInput, match=advice):
        local.sg.dedupe(companies(), **{"dataset": "d", "source": "crm", "id": "id"} | options)
    assert local.get().version == 1


def test_nothing_is_made_or_changed_by_accident(dataset):
    sg, table = dataset.sg, companies()[:20]
    with pytest.raises(NotFound, match="dataset create typo"):
        sg.dedupe(table, dataset="typo", source="crm", id="id")
    with pytest.raises(NotFound):
        dataset.load(table, shard_by="no-such-map")
    with pytest.raises(InvalidInput, match="one file at a time"):
        sg.link(table, table, dataset=dataset.name, source="crm", id="id")
    with pytest.raises(AlreadyExists):
        sg.datasets.create(dataset.name)
    with pytest.raises(InvalidInput):
        sg.datasets.create("../up")
    listed = {each.name: each.version for each in sg.datasets.list()}
    assert listed[dataset.name] == 1 and "typo" not in listed
    assert len(dataset.export()) == len(dataset.export(golden=True)) == 0 and dataset.match(NEWCOMER) == []
