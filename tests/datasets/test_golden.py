"""One record for each entity."""

import pytest

from samegrain.errors import InvalidInput
from tests.datasets.rig import NEWCOMER, companies, records


def test_golden_records(local):
    local.load(companies()[:300])
    names = ["Quixby Zeppelin Works", "Quixby Zeppelin Works", "Quixby Zeppelin Works Ltd", ""]
    local.load(records(**{f"q{at}": NEWCOMER | {"name": name, "city": ""} for at, name in enumerate(names)}))
    id = local.resolve(NEWCOMER | {"name": "Quixby Zeppelin", "city": ""}, source="web").entity_id

    def golden(*rules):
        return next(row for row in local.export(golden=True, rules=rules).to_pylist() if row["entity_id"] == id)

    assert golden() == {"entity_id": id, "records": 5, **NEWCOMER, "city": None}
    assert dict(local.entity(id).golden) == {name: value for name, value in NEWCOMER.items() if name != "city"}
    assert golden("longest")["name"] == golden("newest", "name=longest")["name"] == names[2]
    assert golden("newest")["name"] == golden("source:web")["name"] == "Quixby Zeppelin"
    assert golden("oldest")["name"] == golden("source:crm")["name"] == names[0]
    assert len(local.export(golden=True)) == local.get().entities
    with pytest.raises(InvalidInput, match="Did you mean 'longest'"):
        golden("longst")


@pytest.fixture
def entity(local):
    """Of three records, which arrived in another order than that of their timestamps."""
    rows = {
        "crm": {"street": "1 Old Road", "city": "Omaha", "phone": "111", "changed": "2021-05-01T09:00:00Z"},
        "erp": {"street": "2 New Road", "city": "", "phone": "", "changed": "March 3, 2024 2:30 pm"},
        "web": {"street": "3 Mid Road", "city": "Reno", "phone": "333", "changed": "2024-03-03 14:00:00"},
    }
    for source, row in rows.items():
        local.resolve({"name": "Quixby", **row}, source=source, id="1")
    local.decide([(("crm", "1"), (source, "1"), True) for source in ("erp", "web")])
    return lambda *rules: local.entity(("crm", "1"), rules=rules)


@pytest.mark.parametrize(
    ("rules", "street", "city", "phone"),
    [
        (["newest"], "3 Mid Road", "Reno", "333"),
        (["newest:changed"], "2 New Road", "Reno", "333"),
        (["oldest:changed"], "1 Old Road", "Omaha", "111"),
        (["source:erp,crm"], "2 New Road", "Omaha", "111"),
        (["source:crm", "street,city=newest:changed"], "2 New Road", None, "111"),
    ],
)
def test_values_go_by_a_timestamp_or_by_rank_and_may_travel_together(entity, rules, street, city, phone):
    assert [*map(entity(*rules).golden.get, ["street", "city", "phone"])] == [street, city, phone]


def test_each_value_names_the_record_that_it_came_from(local, entity):
    [row] = local.export(golden=True, rules=["source:erp,crm"], provenance=True).to_pylist()
    assert (row["street_from"], row["city_from"]) == ("erp:1", "crm:1")
    assert entity("source:erp,crm").golden_from["city"].source == "crm"


@pytest.mark.parametrize(
    ("rules", "advice"),
    [
        (["newest:name"], "holds no dates"),
        (["newest:chnged"], "Did you mean 'changed'"),
        (["city=newest", "street,city=oldest"], "in two rules"),
    ],
)
def test_bad_rules_are_refused(entity, rules, advice):
    with pytest.raises(InvalidInput, match=advice):
        entity(*rules)


def test_a_column_of_numbers_is_compared_as_numbers(local):
    for id, changed in (("new", "1701011231230"), ("old", "1600000000000"), ("undated", "")):
        local.resolve({"name": "Quixby", "street": id, "changed": changed}, source="crm", id=id)
    local.decide([(("crm", "new"), ("crm", id), True) for id in ("old", "undated")])
    streets = [local.entity(("crm", "new"), rules=f"{rule}:changed").golden["street"] for rule in ("newest", "oldest")]
    assert streets == ["new", "old"]
