"""`lookup`, through the command, Python and gRPC."""

import csv
import io
import random

import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from samegrain.tables.write import table_bytes, write_table
from tests.auto.samples import mistype, people, word
from tests.support.services import samegrain

PRESENT, ABSENT = 80, 20


def firms(count, rng):
    trades, forms = ["Foods", "Motors", "Logistics", "Pharma"], ["Ltd", "Inc", "GmbH"]
    return [f"{word(rng).title()} {rng.choice(trades)} {rng.choice(forms)}" for _ in range(count)]


@pytest.fixture(scope="module")
def tables():
    rng = random.Random(3)
    names = firms(1000 + ABSENT, rng)
    asked = [mistype(name, rng).upper() for name in names[:PRESENT]] + names[1000:]
    queries = pa.table({"vendor": asked, "amount": [round(rng.uniform(1, 999), 2) for _ in asked]})
    return queries, pa.table({"id": range(1000), "name": names[:1000]})


def test_every_query_gets_its_best_rows_in_order(sg, tables):
    rows = sg.lookup(*tables, top=3).table.to_pylist()
    assert [*rows[0]] == ["vendor", "amount", "rank", "match_score", "is_match", "match_id", "match_name"]
    assert [(row["amount"], row["rank"]) for row in rows] == [
        (amount, rank) for amount in tables[0]["amount"].to_pylist() for rank in (1, 2, 3)
    ]
    scores = [[row["match_score"] for row in rows[at : at + 3]] for at in range(0, len(rows), 3)]
    assert all(own == sorted(own, reverse=True) for own in scores)
    best = rows[::3]
    assert sum(row["match_id"] == at and row["is_match"] for at, row in enumerate(best[:PRESENT])) >= PRESENT - 4
    assert all(row["match_name"] for row in best[PRESENT:])
    assert sum(row["is_match"] for row in best[PRESENT:]) <= 2


def test_the_command_and_plain_stubs_give_the_same_table(sg, tables, tmp_path):
    for name, table in zip(("queries.csv", "master.csv"), tables, strict=True):
        write_table(table, tmp_path / name)
    done = samegrain("lookup", "queries.csv", "master.csv", "--top", "2", "--report", "report.html", cwd=tmp_path)
    assert f"of {PRESENT + ABSENT} queries" in done.stderr
    stub, spec = sg.transport.stub(JobServiceStub), pb.JobSpec(inputs=[{"name": "q.csv"}, {"name": "m.csv"}])
    spec.options.top = 2
    files = [pb.SubmitJobRequest(input=at, data=table_bytes(table, "csv")) for at, table in enumerate(tables)]
    id = stub.SubmitJob(iter([pb.SubmitJobRequest(spec=spec), *files, pb.SubmitJobRequest(last=True)])).job.id
    sg.jobs.wait(id)
    assert b"".join(part.data for part in stub.FetchResult(pb.FetchResultRequest(id=id))).decode() == done.stdout
    assert len([*csv.DictReader(io.StringIO(done.stdout))]) == 2 * (PRESENT + ABSENT)


def test_an_explanation_gives_the_score_of_the_table(sg, tables):
    result = sg.lookup(*tables, top=2)
    for row in result.table.to_pylist()[:2]:
        found = result.explain(1, row["match_id"] + 1)
        assert (found.score, found.together) == (pytest.approx(row["match_score"], abs=1e-5), row["is_match"])


def test_a_short_master_and_an_empty_query_leave_empty_rows(sg):
    found = sg.lookup({"name": ["Acme Ltd", None], "rank": [5, 6]}, {"name": ["ACME"], "score": [1]}, top=2, on="name")
    assert found.table.drop_columns("match_score").to_pydict() == {
        "name": ["Acme Ltd", "Acme Ltd", None, None],
        "input_rank": [5, 5, 6, 6],
        "rank": [1, 2, 1, 2],
        "is_match": [True, False, False, False],
        "match_name": ["ACME", None, None, None],
        "match_input_score": [1, None, None, None],
    }


def test_rules_hold(sg):
    queries = {"name": ["Acme Ltd", "Zenith"], "vat": ["GB111", "GB222"]}
    master = {"name": ["Acme Ltd", "Apex Holdings"], "vat": ["GB999", "GB222"]}
    rows = sg.lookup(queries, master, identifier="vat", must_agree="vat").table.to_pylist()
    assert [row["is_match"] for row in rows] == [False, True]
    assert rows[1]["match_name"] == "Apex Holdings"


@pytest.mark.parametrize(("options", "message"), [({"top": 101}, "from 1 to 100"), ({"review": 5}, "takes no review")])
def test_options_that_do_not_fit_are_refused(sg, tables, options, message):
    with pytest.raises(InvalidInput, match=message):
        sg.lookup(*tables, **options)


def test_every_copy_of_the_best_row_is_listed(sg):
    master = people(200, copies=(1,))[0]
    master = pa.concat_tables([master, *[master[:1]] * 8])
    found = sg.lookup(master[:1], master, top=10).table
    assert found["match_phone"].to_pylist().count(master["phone"][0].as_py()) == 9
