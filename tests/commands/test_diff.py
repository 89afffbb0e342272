import itertools
import json
import random

import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput
from samegrain.matching.diff import diff
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from tests.support.services import samegrain


def result(clusters, ids=None):
    return pa.table({"id": [*ids] if ids else [*map(str, range(len(clusters)))], "cluster_id": clusters})


def test_merges_splits_and_regroups_are_told_apart():
    old = result([1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7], "abcdefghijk")
    new = result([9, 9, 1, 2, 3, 4, 4, 5, 6, 6, 8], "abcdefghijz")
    found = diff(old, new.take([*range(10, -1, -1)]))
    changes = {row["id"]: row["change"] for row in found.table.to_pylist()}
    assert changes == dict.fromkeys("ab", "merge") | dict.fromkeys("cd", "split") | dict.fromkeys("efgh", "regroup")
    assert vars(found.counts) == {"records": 10, "merges": 1, "splits": 1, "regroups": 1} | {
        "pairs_gained": 2,
        "pairs_lost": 3,
        "added": 1,
        "removed": 1,
    }


@pytest.mark.parametrize("seed", range(20))
def test_it_lists_just_the_records_whose_company_changed(seed):
    rng = random.Random(seed)
    old = [rng.randrange(15) for _ in range(30)]
    new = [rng.randrange(20) if rng.random() < 0.15 else own for own in old]
    before, after = (
        {(a, b) for a, b in itertools.combinations(range(30), 2) if own[a] == own[b]} for own in (old, new)
    )
    found = diff(result(old), result(new))
    assert {*map(int, found.table["id"].to_pylist())} == {row for pair in before ^ after for row in pair}
    assert (found.counts.pairs_gained, found.counts.pairs_lost) == (len(after - before), len(before - after))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (result([1, 2], "aa"), result([1, 2], "ab"), "repeated in some rows of the old"),
        (result([1], "a"), result([1], "b"), "no record in common"),
        (
            pa.table({"name": ["a", "b"], "cluster_id": [1, 2]}),
            pa.table({"name": ["b", "a"], "cluster_id": [1, 2]}),
            "--id",
        ),
        (result([1]), pa.table({"id": ["0"]}), "no column 'cluster_id' in the new result"),
    ],
)
def test_results_that_cannot_be_paired_are_refused(old, new, message):
    with pytest.raises(InvalidInput, match=message):
        diff(old, new)


def test_the_command(tmp_path):
    (tmp_path / "old.csv").write_text("id,name,cluster_id\na,Ann,1\nb,Anne,2\nc,Bo,3\n")
    (tmp_path / "new.csv").write_text("id,name,cluster_id\na,Ann,1\nb,Anne,1\nc,Bo,2\n")
    done = samegrain("diff", "old.csv", "new.csv", cwd=tmp_path)
    assert done.stdout == "change_id,change,old_cluster,new_cluster,id,name\n1,merge,1,1,a,Ann\n1,merge,2,1,b,Anne\n"
    assert done.stderr.startswith("Merges: 1. Splits: 0.")
    assert json.loads(samegrain("diff", "old.csv", "old.csv", "--json", cwd=tmp_path).stdout)["merges"] == 0
    assert samegrain("diff", "old.csv", "old.csv", cwd=tmp_path).stdout.count("\n") == 1
    samegrain("diff", "old.csv", "new.csv", "-o", "old.csv", cwd=tmp_path, status=1)


def test_stored_jobs_are_explained_compared_and_scored_over_grpc(sg):
    records = {"id": [*"abc"], "name": ["Ann Lee", "Anne Lee", "Bo Kim"]}
    old, new = (sg.jobs.submit(records, id="id", scorer="jaro", threshold=own).id for own in (1, 0.9))
    stub, found = sg.transport.stub(JobServiceStub), sg.diff(sg.jobs.result(old), sg.jobs.result(new))

    replies = [*stub.DiffJobs(pb.DiffJobsRequest(old_id=old, new_id=new, table_format="TABLE_FORMAT_JSON"))]
    assert replies[0].counts.merges == found.counts.merges == 1
    assert json.loads(b"".join(reply.data for reply in replies)) == found.table.to_pylist()

    explained = stub.ExplainPair(pb.ExplainPairRequest(id=new, left="a", right="b"))
    assert (explained.together, [*explained.clusters], explained.comparisons[0].left) == (True, [1, 1], "Ann Lee")
    with pytest.raises(InvalidInput, match="'z', which is no record"):
        stub.ExplainPair(pb.ExplainPairRequest(id=new, left="a", right="z"))

    for truth in (b"id,entity\na,1\nb,1\nc,1\n", b"left_id,right_id,match\na,b,yes\na,c,yes\nb,c,yes\n"):
        scored = stub.EvaluateJob(pb.EvaluateJobRequest(id=new, truth=truth, truth_name="truth.csv"))
        assert (scored.pairwise.f1, scored.missed_pairs) == (0.5, 2)


def test_an_entity_id_of_the_input_is_not_taken_for_the_cluster():
    old, new = (result(own).add_column(1, "entity_id", [[7, 8]]) for own in ([1, 2], [1, 1]))
    assert diff(old, new).counts.merges == 1


def test_another_order_is_noticed_behind_a_constant_column():
    old = pa.table({"country": ["uk"] * 3, "name": [*"abc"], "cluster_id": [1, 1, 2]})
    with pytest.raises(InvalidInput, match="different rows"):
        diff(old, old.take([2, 1, 0]))
