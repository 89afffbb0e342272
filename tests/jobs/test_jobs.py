"""What a caller sees, embedded and over gRPC alike."""

import secrets

import polars as pl
import pyarrow as pa
import pytest

from samegrain.balancing.balancers import BALANCERS
from samegrain.client import connect
from samegrain.errors import InvalidInput, NotFound, Unavailable
from samegrain.local import start
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner, resolve
from samegrain.tables.write import write_table
from tests.jobs.cluster import BY_TOWN, EXPLICIT, TOWNS, people, same
from tests.support.services import SHARED, free_port, needs_shared, samegrain

FLAGS = ["--id", "id", "--on", "name", "--scorer", "jaro_winkler", "--threshold", 0.9]


def test_workers_and_balancers_never_change_the_result(sg):
    table = people(4000)
    expected = resolve([table], Options(**EXPLICIT), SerialRunner())
    assert 0 < expected.summary["clusters"] < 3000
    for running in [{"workers": count} for count in (1, 2, 5)] + [{"balancer": name} for name in BALANCERS]:
        result = sg.dedupe(table, **EXPLICIT, **running)
        assert result.resolution == expected
        assert 0 < len(result.workers) <= running.get("workers", 256)
        assert sum(worker.pairs for worker in result.workers) >= expected.summary["compared"]


def test_the_automatic_mode_too(sg):
    expected = resolve([people()], Options(id="id"), SerialRunner())
    assert sg.dedupe(people(), id="id").resolution == expected


@needs_shared
@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("invoice_descriptions.txt", {"scorer": "jaro", "threshold": 0.9, "raw": True, "clustering": "keep-first"}),
        ("musicbrainz_20k/records.csv", {"id": "id", "on": ["title"], "scorer": "jaro_winkler", "threshold": 0.95}),
    ],
)
def test_public_data_gives_one_output(server, path, options):
    with start() as embedded, connect(server) as remote:
        runs = [(embedded, 1), (embedded, 2), (embedded, 5), (remote, 1), (remote, 2)]
        first, *others = (sg.dedupe(SHARED / "data" / path, workers=count, **options) for sg, count in runs)
    assert len(first.unique) < len(first.table)
    assert all(other.table.equals(first.table) for other in others)


def test_whole_blocks_are_one_task_each(sg):
    result = sg.dedupe(people(), **BY_TOWN)
    assert sum(worker.tasks for worker in result.workers) == TOWNS
    for worker in result.workers:
        assert 0 < worker.shortest_s <= worker.mean_s <= worker.longest_s <= worker.busy_s <= result.status.elapsed_s


def test_files_and_frames_are_alike(sg, tmp_path):
    write_table(people(), tmp_path / "people.csv")
    expected = sg.dedupe(people(), Options(**EXPLICIT))
    assert expected.table.column_names == [*people().column_names, "cluster_id", "match_score"]
    assert len(expected.unique) == expected.summary["clusters"]
    for source in (tmp_path / "people.csv", str(tmp_path / "people.csv"), pl.DataFrame(people())):
        assert sg.dedupe(source, **EXPLICIT).table.to_pylist() == expected.table.to_pylist()


def test_link(sg):
    result = sg.link(
        {"name": ["anna berg", "otto"]}, {"who": ["zed", "anna bergh"]}, **EXPLICIT | {"id": None, "on": "name=who"}
    )
    assert result.table["source"].to_pylist() == ["left", "left", "right", "right"]
    assert result.table["cluster_id"].to_pylist() == [1, 2, 3, 1]


def test_an_input_larger_than_a_message_arrives_whole(sg):
    table = people().append_column("notes", pa.array([f"{row:060000}" for row in range(600)]))
    job = sg.jobs.submit(table, **EXPLICIT)
    assert sg.jobs.result(job.id).inputs[0].equals(table)
    sg.jobs.delete(job.id)


def test_a_job_can_be_come_back_to_and_deleted(sg):
    job = sg.jobs.submit(people(), **EXPLICIT)
    assert sg.ids.decode(int(job.id))
    assert same(sg.jobs.result(job.id), sg.dedupe(people(), **EXPLICIT))
    assert sg.jobs.cancel(job.id).state == "succeeded"
    assert job.id in [listed.id for listed in sg.jobs.list()]
    sg.jobs.delete(job.id)
    assert job.id not in [listed.id for listed in sg.jobs.list()]
    for call in (sg.jobs.status, sg.jobs.result, sg.jobs.cancel, sg.jobs.delete):
        with pytest.raises(NotFound):
            call(job.id)


def test_a_request_id_stands_for_one_job(sg):
    request_id = secrets.token_hex()
    first = sg.jobs.submit(people(), request_id=request_id, **EXPLICIT)
    assert sg.jobs.submit(people(), request_id=request_id, **EXPLICIT).id == first.id
    sg.jobs.wait(first.id)
    assert len(sg.dedupe(people(50), request_id=request_id, **EXPLICIT).table) == len(people())
    sg.jobs.delete(first.id)
    assert sg.jobs.submit(people(), request_id=request_id, **EXPLICIT).id != first.id


def test_progress_ends_with_the_final_state(sg):
    seen = []
    sg.dedupe(people(), progress=seen.append, **EXPLICIT)
    assert [status.finished for status in seen] == [False] * (len(seen) - 1) + [True]


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"on": "nmae"}, "Did you mean 'name'"),
        ({"treshold": 1}, "Did you mean 'threshold'"),
        ({"balancer": "best"}, "round-robin"),
        ({"whole_blocks": True}, "tiles"),
        ({"workers": 0}, "workers"),
        ({"request_id": "x" * 200}, "128"),
    ],
)
def test_mistakes_are_named(sg, wrong, message):
    with pytest.raises(InvalidInput, match=message):
        sg.dedupe(people(), **EXPLICIT | wrong)


def test_a_failed_job_keeps_its_cause(sg):
    job = sg.jobs.wait(sg.jobs.submit(people(), **EXPLICIT | {"on": "nmae"}).id)
    assert (job.state, type(job.error)) == ("failed", InvalidInput)
    with pytest.raises(InvalidInput, match="nmae"):
        sg.jobs.result(job.id)


def test_a_wrong_address_is_reported():
    with connect(f"127.0.0.1:{free_port()}") as sg, pytest.raises(Unavailable, match="cannot reach"):
        sg.dedupe(people(), **EXPLICIT)


@pytest.mark.parametrize("where", ["embedded", "grpc"])
def test_the_commands(where, request, tmp_path):
    at = ["--server", request.getfixturevalue("server")] if where == "grpc" else []
    write_table(people(), file := tmp_path / "people.csv")
    id = samegrain("job", "submit", file, *FLAGS, "--keep-pairs", *at).stdout.strip()
    written = samegrain("job", "result", id, "--pairs", tmp_path / "pairs.csv", *at).stdout
    assert written == samegrain("dedupe", file, *FLAGS).stdout
    assert (tmp_path / "pairs.csv").read_text().startswith("left_id,right_id,score\np")
    assert "also an input" in samegrain("job", "result", id, "-o", file, *at, status=1).stderr
    assert "timeline" in samegrain("job", "status", id, *at).stdout
    assert f"{id}  succeeded" in samegrain("job", "list", *at).stdout
    assert samegrain("job", "cancel", id, *at).stdout == "succeeded\n"
    samegrain("job", "delete", id, *at)
    assert "no job" in samegrain("job", "status", id, *at, status=1).stderr
