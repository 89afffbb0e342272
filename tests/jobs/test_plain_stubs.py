"""As a caller in another language meets the coordinator: generated stubs, file bytes, and the operator's limits."""

import json
import os
from queue import SimpleQueue

import grpc
import pytest

from samegrain.client.jobs import ServerFile
from samegrain.errors import Cancelled, InvalidInput, LimitExceeded, NotFound, PermissionDenied
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from tests.jobs.cluster import BY_TOWN, EVERY_TASK, EXPLICIT, Cluster, people
from tests.support.services import eventually, plain_channel

CSV = b"id;name\n007;Anna Berg\n008;Otto\n009;anna bergh\n"
OPTIONS = json.dumps(EXPLICIT)
ONE_FILE = [pb.JobInput(name="people.csv")]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "open").mkdir()
    limits = {"max_upload_mb": 1, "max_running_jobs": 1, "max_queued_jobs": 2, "upload_wait_s": 4}
    with Cluster(folder, input_roots=folder / "open", **limits) as running:
        yield running


@pytest.fixture(scope="module")
def stub(cluster):
    with plain_channel(cluster.idgen.address) as channel:
        yield JobServiceStub(channel)


def message(data=CSV, last=True, inputs=ONE_FILE, options_json=OPTIONS, input=0, **spec):
    spec = pb.JobSpec(inputs=inputs, options_json=options_json, **spec)
    return pb.SubmitJobRequest(spec=spec, input=input, data=data, last=last)


def finished(stub, *messages):
    id = stub.SubmitJob(iter(messages)).job.id
    return list(stub.WatchJob(pb.WatchJobRequest(id=id)))[-1].job


def fetch(stub, job, **request):
    return b"".join(reply.data for reply in stub.FetchResult(pb.FetchResultRequest(id=job.id, **request))).decode()


def reason(call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **keywords)
    return dict(raised.value.trailing_metadata())["samegrain-reason"]


def test_csv_in_and_csv_out(stub):
    job = finished(stub, message())
    assert job.state == pb.JOB_STATE_SUCCEEDED
    rows = [line.split(",")[:3] for line in fetch(stub, job).splitlines()]
    assert rows == [
        ["id", "name", "cluster_id"],
        ["007", "Anna Berg", "1"],
        ["008", "Otto", "2"],
        ["009", "anna bergh", "1"],
    ]
    assert fetch(stub, job, part=pb.RESULT_PART_PAIRS).splitlines()[1].startswith("007,009,0.9")
    assert len(fetch(stub, job, part=pb.RESULT_PART_UNIQUE, format="jsonl").splitlines()) == 2
    assert json.loads(fetch(stub, job, part=pb.RESULT_PART_SUMMARY))["clusters"] == 2
    assert fetch(stub, job, part=pb.RESULT_PART_INPUT) == CSV.decode()
    assert reason(fetch, stub, job, format="pdf") == "UNKNOWN_FORMAT"
    assert reason(fetch, stub, job, part=pb.RESULT_PART_INPUT, input=1) == "INVALID_INPUT"


def test_two_files_in_pieces(stub, cluster):
    pieces = [pb.SubmitJobRequest(input=side, data=CSV[at : at + 7]) for side in (0, 1) for at in range(0, len(CSV), 7)]
    job = finished(stub, message(b"", False, ONE_FILE * 2), *pieces, pb.SubmitJobRequest(last=True))
    assert fetch(stub, job).count(",right,") == 3
    assert cluster.sg.jobs.result(job.id).table["id"].to_pylist() == ["007", "008", "009"] * 2


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([message(last=False)], "INCOMPLETE_UPLOAD"),
        ([message(), message()], "MALFORMED_UPLOAD"),
        ([message(input=1)], "MALFORMED_UPLOAD"),
        ([message(b"")], "EMPTY_FILE"),
        ([message(inputs=[])], "INVALID_OPTIONS"),
        ([message(options_json="[1]")], "INVALID_OPTIONS"),
        ([message(options_json='{"scorrer": "jaro"}')], "INVALID_OPTIONS"),
        ([message(options_json='{"labels": 3}')], "INVALID_OPTIONS"),
        ([message(options_json='{"version": 99}')], "NEWER_FORMAT"),
        ([message(b"x" * 600_000, False), message(b"x" * 600_000)], "UPLOAD_TOO_LARGE"),
    ],
)
def test_a_bad_upload_makes_no_job_and_leaves_no_file(stub, cluster, messages, expected):
    jobs, files = len(cluster.sg.jobs.list()), cluster.files()
    assert reason(stub.SubmitJob, iter(messages)) == expected
    assert (len(cluster.sg.jobs.list()), cluster.files()) == (jobs, files)


def test_an_upload_that_stalls_is_cut_off_and_leaves_no_file(stub, cluster):
    files, messages = cluster.files(), SimpleQueue()
    messages.put(message(last=False))
    stalled = stub.SubmitJob.future(iter(messages.get, None))
    assert stalled.exception(timeout=60)
    messages.put(None)
    eventually(lambda: cluster.files() == files)


def test_an_unreadable_file_fails_its_job(stub):
    job = finished(stub, message(inputs=[pb.JobInput(name="a", arrow=True)]))
    assert (job.state, job.error.reason) == (pb.JOB_STATE_FAILED, "UNREADABLE_TABLE")


def test_lists_come_in_pages_newest_first(stub):
    ids = [finished(stub, message()).id for _ in range(3)]
    first = stub.ListJobs(pb.ListJobsRequest(page_size=2))
    second = stub.ListJobs(pb.ListJobsRequest(page_size=1, page_token=first.next_page_token))
    assert [job.id for job in (*first.jobs, *second.jobs)] == ids[::-1]


def test_files_on_the_server_are_read_only_under_the_roots(cluster):
    root, sg = cluster.folder / "open", cluster.sg
    for path in (root / "a.csv", cluster.folder / "open-not.csv"):
        path.write_bytes(CSV)
    (root / "link.csv").symlink_to(cluster.folder / "open-not.csv")
    os.mkfifo(root / "pipe")
    assert sg.dedupe(ServerFile(root / "a.csv"), **EXPLICIT).table["cluster_id"].to_pylist() == [1, 2, 1]
    (root / "b.csv").write_bytes("名前:town\n東京商事:港区\n".encode("shift_jis"))
    told = sg.dedupe(
        ServerFile(root / "b.csv"),
        encoding="shift_jis",
        delimiter=":",
        header_row=0,
        on="column_1",
        scorer="jaro",
        threshold=0.9,
    )
    assert told.table["column_1"].to_pylist() == ["名前", "東京商事"]
    for outside in (f"{root}-not.csv", f"{root}/../open-not.csv", f"{root}/link.csv", f"{root}-absent", "a.csv"):
        with pytest.raises(PermissionDenied, match="--input-roots"):
            sg.dedupe(ServerFile(outside), **EXPLICIT)
    for name, error in (("absent.csv", NotFound), ("pipe", InvalidInput), ("", InvalidInput)):
        with pytest.raises(error):
            sg.dedupe(ServerFile(root / name), **EXPLICIT)


def test_the_queue_is_bounded_and_cancelling_frees_the_workers(cluster, stub):
    jobs, before = cluster.sg.jobs, cluster.runs()
    cluster.allow(before + 2)
    running, second, third = (jobs.submit(people(), **BY_TOWN) for _ in range(3))
    with pytest.raises(LimitExceeded, match="waiting"):
        jobs.submit(people(), **BY_TOWN)
    eventually(lambda: cluster.runs() == before + 3)
    assert (jobs.status(running.id).tasks_done, jobs.status(second.id).state) == (2, "queued")
    assert reason(fetch, stub, running) == "JOB_NOT_FINISHED"

    assert [jobs.cancel(job.id).state for job in (second, running)] == ["cancelled"] * 2
    cluster.allow(EVERY_TASK)
    tasks = sum(worker.tasks for worker in jobs.result(third.id).workers)
    assert cluster.runs() == before + 3 + tasks
    with pytest.raises(Cancelled):
        jobs.result(running.id)
    eventually(lambda: not any(name.startswith((running.id, second.id)) for name in cluster.files()))
