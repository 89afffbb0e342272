"""A job's options are the same as Python keywords, as JSON and as typed fields."""

import dataclasses
import json

import pytest
from google.protobuf.field_mask_pb2 import FieldMask

from samegrain.balancing.balancers import BALANCERS
from samegrain.client.datasets import TrainingKeywords
from samegrain.client.jobs.options import ConnectorKeywords, JobKeywords, RunKeywords
from samegrain.client.router.options import Edits, MapOptions
from samegrain.datasets.training_options import TRAINING_OPTIONS
from samegrain.errors import InvalidInput
from samegrain.hashing.maps.changes import Change
from samegrain.hashing.maps.shard_map import ShardMap
from samegrain.jobs.messages import choice_of, options_of
from samegrain.matching.options import ALL_KINDS, CLUSTERINGS, DUPLICATES, SCORERS, Options
from samegrain.proto.v1 import datasets_pb2, jobs_pb2, options_pb2
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from samegrain.tables.options import ReadOptions


def fields(kind):
    return {field.name for field in dataclasses.fields(kind)}


def test_every_option_is_a_keyword_and_a_field_of_the_proto():
    assert set(options_pb2.JobOptions.DESCRIPTOR.fields_by_name) == fields(Options)
    assert set(JobKeywords.__annotations__) == fields(Options) | fields(ReadOptions) | {
        *RunKeywords.__annotations__,
        *ConnectorKeywords.__annotations__,
    }
    assert set(TrainingKeywords.__annotations__) == set(TRAINING_OPTIONS)
    assert set(Edits.__annotations__) == fields(Change) | {"weights"}
    assert fields(ShardMap) - set(MapOptions.__annotations__) == {"shards", "ranges", "pins", "restrictions", "salts"}


@pytest.mark.parametrize(
    ("name", "choices"), [("scorer", SCORERS), ("clustering", CLUSTERINGS), ("duplicates", DUPLICATES)]
)
def test_every_choice_is_a_value_of_its_enum(name, choices):
    numbers = options_pb2.JobOptions.DESCRIPTOR.fields_by_name[name].enum_type.values_by_number
    specs = [jobs_pb2.JobSpec(options={name: number, "threshold": 0.9}) for number in numbers if number]
    assert {getattr(options_of(spec), name) for spec in specs} == set(choices)


def test_rules_are_typed_fields():
    kinds = [{"column": f"c{number}", "kind": number} for number in options_pb2.Kind.values() if number]
    rules = {"missing": [{"value": "n/k"}, {"column": "tin", "value": "0"}], "synonyms": [{"words": ["Peg", "Meg"]}]}
    options = options_of(jobs_pb2.JobSpec(options={"kind": kinds, "identifier": ["email"], **rules}))
    assert [kind for _, kind in options.kind] == [*ALL_KINDS]
    assert options == Options(kind=options.kind, identifier="email", missing=["n/k", "tin=0"], synonyms={"Peg": "Meg"})


def test_every_balancer_is_a_value_of_its_enum():
    specs = [jobs_pb2.JobSpec(balancer_kind=number) for number in options_pb2.Balancer.values()]
    assert {choice_of(spec, "balancer_kind", "balancer") for spec in specs} == {"", *BALANCERS}


def submit(sg, **spec):
    spec = jobs_pb2.JobSpec(inputs=[{"name": "a.csv"}], **spec)
    request = jobs_pb2.SubmitJobRequest(spec=spec, data=b"id,name\na,ada\nb,ada\nc,ada\n", last=True)
    return sg.transport.stub(JobServiceStub).SubmitJob(iter([request])).job


def test_a_job_runs_on_typed_options(sg):
    options = options_pb2.JobOptions(
        id="id", on=["name"], scorer="SCORER_JARO_WINKLER", threshold=0, never_match=[{"left": "a", "right": "c"}]
    )
    job = submit(sg, options=options, balancer_kind="BALANCER_ROUND_ROBIN")
    result = sg.jobs.result(job.id)
    assert result.options == Options(id="id", on="name", scorer="jaro_winkler", threshold=0, never_match=[("a", "c")])
    assert result.status.balancer == "round-robin"
    request = jobs_pb2.FetchResultRequest(id=job.id, table_format="TABLE_FORMAT_JSON")
    rows = json.loads(b"".join(piece.data for piece in sg.transport.stub(JobServiceStub).FetchResult(request)))
    assert rows == result.table.to_pylist()
    assert rows[0]["cluster_id"] != rows[2]["cluster_id"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"options": {"id": "id"}, "options_json": "{}"}, "not both"),
        ({"balancer_kind": 2, "balancer": "adaptive"}, "not both"),
        ({"options": {"scorer": 99}}, "value 99 of Scorer"),
        ({"options": options_pb2.JobOptions.FromString(b"\xb8\x3e\x01")}, "field 999"),
    ],
)
def test_ambiguous_and_unknown_typed_options_are_refused(sg, spec, message):
    with pytest.raises(InvalidInput, match=message):
        submit(sg, **spec)


def test_retraining_takes_typed_options_and_a_mask_removes_one(sg):
    def retrain(**request):
        sg.transport.stub(DatasetServiceStub).RetrainDataset(
            datasets_pb2.RetrainDatasetRequest(dataset="typed", **request)
        )
        return json.loads(sg.datasets.get("typed").options_json)

    sg.datasets.create("typed")
    assert retrain(options={"threshold": 0.75, "raw": True}) == {"threshold": 0.75, "raw": True}
    assert retrain(update_mask=FieldMask(paths=["raw"])) == {"threshold": 0.75}
    unmasked = {"raw": True, "recipe": "not applied"}
    assert retrain(options=unmasked, update_mask=FieldMask(paths=["raw"])) == {"threshold": 0.75, "raw": True}


def test_the_client_sends_only_the_options_that_are_set(sg, monkeypatch):
    sent, read = [], Options.to_json
    monkeypatch.setattr(Options, "to_json", lambda *args, **kwargs: sent.append(read(*args, **kwargs)) or sent[-1])
    sg.dedupe(["ada", "ada"], scorer="jaro", threshold=1)
    assert json.loads(sent[0]) == {"version": 1, "scorer": "jaro", "threshold": 1}


@pytest.mark.parametrize("keywords", [{"raw": 1}, {"id": 5}, {"review": "3"}, {"sheet": 1.5}, {"header_row": "1"}])
def test_a_keyword_of_the_wrong_type_is_named(sg, keywords):
    with pytest.raises(InvalidInput, match=f"^.*{min(keywords)} must be of type"):
        sg.dedupe(["ada", "ada"], **keywords)


def test_a_bool_counts_as_a_whole_number_as_it_did_in_0_1_0(sg, tmp_path):
    (path := tmp_path / "names.csv").write_text("ada\nada\n")
    assert sg.dedupe(path, header_row=False, scorer="jaro", threshold=1).table.num_rows == 2
    assert Options.from_json('{"version": 1, "review": true}').review == 1  # as a kept job may hold it
    with pytest.raises(InvalidInput, match="threshold must be of type number"):
        Options(threshold=True)
    with pytest.raises(InvalidInput, match="sheet must be of type string or integer"):
        ReadOptions(sheet=1.5)


def test_a_format_too_large_for_a_float_is_newer():
    with pytest.raises(InvalidInput, match="newer Samegrain"):
        Options.from_json(json.dumps({"version": 10**400}))
