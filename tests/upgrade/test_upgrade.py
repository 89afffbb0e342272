"""Everything that release 0.1.0 (commit 91cd855) stored must open whole. write_state.py made the fixture."""

import json
import tarfile
from pathlib import Path

import pytest

from samegrain.jobs.transfer import unpack_resolution
from samegrain.local import start
from samegrain.proto.v1 import jobs_pb2
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(old):
    return json.loads((old / "expected.json").read_text())


@pytest.fixture
def sg(old):
    with start(old / "home", keep_jobs_hours=1e6) as client:
        yield client


def as_json(value):
    return json.loads(json.dumps(value))


def test_ids_go_on_above_the_old_ones_and_rules_stay(sg, expected):
    assert sg.ids.schemas() == ["shop"]
    assert sg.ids.generate("shop", "orders")[0] > expected["last_id"]
    assert [(rule.principal, rule.deny) for rule in sg.acl.rules()] == [("user_42", True)]


def test_keys_keep_their_shards_and_a_staged_change_commits(sg, expected):
    for name, owners in expected["owners"].items():
        assert {key: list(sg.router.map(name).owners(key)) for key in owners} == owners
    sg.router.commit("slots")
    staged = expected["owners"]["slots"]
    assert sg.router.route("slots", list(staged)) == [new for _, new in staged.values()]


@pytest.mark.parametrize("name", ["firms", "restored"])
def test_a_dataset_and_its_dump_keep_their_entities_and_take_more_records(sg, old, expected, name):
    if name == "restored":
        sg.datasets.restore(name, old / "firms.dump")
    assert sg.datasets.export(name).to_pylist() == expected["export"]
    assert as_json(sg.datasets.decisions(name)) == expected["decisions"]
    assert [[event.kind, event.entity_id, event.other_id] for event in sg.datasets.feed(name)] == expected["feed"]
    known = expected["export"][-1]
    record = {column: known[column] or "" for column in sg.datasets.get(name).sources[0].columns}
    assert sg.datasets.match(name, record)[0].entity_id == known["entity_id"]
    assert sg.datasets.resolve(name, record, source="web").entity_id == known["entity_id"]


def test_a_kept_job_gives_its_result_and_keeps_its_request_id(sg, old, expected):
    result = sg.jobs.result(expected["job"])
    assert {name: getattr(result, name).to_pylist() for name in expected["tables"]} == expected["tables"]
    assert (result.summary, result.recipe) == (expected["summary"], (old / "recipe.toml").read_text())
    assert sum(worker.tasks for worker in result.workers) == expected["tasks"]
    assert f"{expected['summary']['clusters']}" in result.report()
    assert sg.jobs.submit(["other"], request_id="nightly").id == expected["job"]


def test_a_client_of_the_old_release_gets_a_result_in_its_own_format(sg, old, expected):
    def fetch(id):
        request = jobs_pb2.FetchResultRequest(id=id, part=jobs_pb2.RESULT_PART_RESOLUTION)
        return b"".join(piece.data for piece in sg.transport.stub(JobServiceStub).FetchResult(request))

    [kept] = (old / "home" / "jobs").rglob("*resolution*")
    assert fetch(expected["job"]) == kept.read_bytes()
    job = sg.jobs.submit(["ada", "ada"], scorer="jaro", threshold=1)
    summary, data = sg.jobs.result(job.id).summary, fetch(job.id)
    assert (data[:8], unpack_resolution(data).summary) == (b"SGAB\1\0\0\0", summary)


def test_a_recipe_gives_the_same_clusters(sg, old, expected):
    result = sg.dedupe(old / "input.csv", id="id", recipe=old / "recipe.toml")
    assert result.table["cluster_id"].to_pylist() == [row["cluster_id"] for row in expected["tables"]["table"]]
