"""Each call needs its own right on the dataset, and a job needs its caller's."""

import json

import pytest

from tests.datasets.rig import NEWCOMER, Dataset, companies, records
from tests.support.services import eventually
from tests.support.tls import allowed, secure_cluster

KEY = ("crm", "c0001")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with secure_cluster(tmp_path_factory.mktemp("secure")) as running:
        running.admin.router.create("m", ["a", "b"])
        Dataset.create(running.admin).load(companies()[:50], shard_by="m")
        running.admin.datasets.create("other")
        yield running


def granted(cluster, name, *rules):
    for action, resource in rules:
        cluster.admin.acl.allow(name, action, resource)
    return Dataset(cluster.client(name))


@pytest.mark.parametrize("action", ["describe", "match", "read", "resolve", "update", "erase"])
def test_one_right_gives_only_its_own_calls(cluster, action, tmp_path):
    dataset = granted(cluster, f"only-{action}", ("create", "jobs"), ("*", "datasets/other"), (action, "datasets/d"))
    calls = {
        "describe": [dataset.get, lambda: [*dataset.versions()]],
        "match": [lambda: dataset.match(NEWCOMER), lambda: dataset.follow([1])],
        "read": [
            dataset.export,
            dataset.events,
            dataset.decisions,
            dataset.review,
            lambda: dataset.entity(KEY),
            lambda: dataset.history(KEY),
            lambda: dataset.explain(KEY, ("crm", "c0002")),
            lambda: dataset.dump(tmp_path / "d"),
        ],
        "update": [
            lambda: dataset.load(records(a=NEWCOMER)),
            lambda: dataset.load(records(b=NEWCOMER), dry_run=True),
            lambda: dataset.decide([(KEY, ("crm", "c0002"), False)]),
            lambda: dataset.retrain(yes=True),
            lambda: dataset.pair("crm", ["name=name"]),
        ],
        "resolve": [lambda: dataset.resolve(NEWCOMER, source="web")],
        "erase": [
            lambda: dataset.delete_records("crm", "c0050", missing_ok=True),
            lambda: dataset.erase(("crm", "c0049")),
        ],
        "nothing given": [
            dataset.delete,
            lambda: dataset.rollback(1),
            lambda: dataset.load(records(a=NEWCOMER), snapshot=True, yes=True),
            lambda: dataset.load(records(a=NEWCOMER), with_erased=True),
            lambda: dataset.resolve(NEWCOMER, source="web", with_erased=True),
            lambda: dataset.match(NEWCOMER, with_values=True),
            lambda: dataset.sg.datasets.create("new"),
            lambda: dataset.sg.datasets.restore("new", __file__),
            lambda: dataset.match(NEWCOMER, shard_by="m"),
            lambda: dataset.export(shard_by="m"),
            lambda: dataset.load(records(a=NEWCOMER), shard_by="m"),
            lambda: dataset.resolve(NEWCOMER, source="web", shard_by="m"),
        ],
    }
    eventually(lambda: allowed(calls[action][0]))
    assert {right: {*map(allowed, own)} for right, own in calls.items()} == {
        right: {right == action or (right, action) == ("resolve", "update")} for right in calls
    }
    assert [each.name for each in dataset.sg.datasets.list()] == ["d", "other"][action != "describe" :]


def test_an_answer_holds_only_what_the_caller_may_see(cluster):
    row = companies()[:1].drop_columns("id").to_pylist()[0]
    writer = granted(cluster, "writer", ("update", "datasets/d"))
    eventually(lambda: allowed(lambda: writer.resolve(row, source="web")))
    seen, all_of_it = writer.resolve(row, source="web"), Dataset(cluster.admin).resolve(row, source="web")
    assert seen.entity_id == all_of_it.entity_id
    assert all_of_it.shard and all_of_it.candidates and not seen.shard and not seen.candidates


def test_reasons_are_only_for_those_who_may_read(cluster):
    row = companies()[:1].drop_columns("id").to_pylist()[0]
    guesser = granted(cluster, "guesser", ("update", "datasets/d"), ("match", "datasets/d"))
    eventually(lambda: allowed(guesser.match, row))
    for dataset, explained in (guesser, False), (Dataset(cluster.admin), True):
        for candidates in dataset.match(row), dataset.resolve(row, source="web").candidates:
            assert {bool(each.reasons) for each in candidates} == {explained}


def test_exports_and_dumps_are_audited(cluster, tmp_path):
    reader = granted(cluster, "reader", ("read", "datasets/d"))
    eventually(lambda: allowed(reader.export))
    reader.dump(tmp_path / "d.dump")

    def audited():
        lines = [line for line in map(json.loads, cluster.log().splitlines()) if line.get("principal") == "reader"]
        return {line["method"] for line in lines if line.get("copied") == "datasets/d" and line["records"] > 0}

    eventually(lambda: audited() == {"DatasetService/ExportDataset", "DatasetService/DumpDataset"})


def test_changing_a_record_of_a_file_needs_update(cluster):
    app, admin = granted(cluster, "app", ("resolve", "datasets/d")), Dataset(cluster.admin)
    eventually(lambda: allowed(lambda: app.resolve(NEWCOMER, source="app", id="1")))
    before = admin.entity(KEY).records

    def change(dataset, source, id, **mode):
        return allowed(lambda: dataset.resolve({"name": "x"}, source=source, id=id, **mode))

    assert not change(app, *KEY, replace=True) and not change(app, *KEY, patch=True)
    assert admin.entity(KEY).records == before
    assert change(app, "app", "1", replace=True) and change(app, "crm", "new") and change(app, "crm", "new")
    assert change(admin, "crm", "c0030", patch=True)
