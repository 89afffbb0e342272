"""Jobs that read and write through the connections that an operator has named."""

import dataclasses
from urllib.parse import urlencode, urlsplit

import psycopg
import pytest

from samegrain.client.jobs import Jobs, ServerFile
from samegrain.er_coordinator.jobs.store.records import JobStore
from samegrain.er_coordinator.leadership import PREFIX
from samegrain.errors import AlreadyExists, InvalidInput, LimitExceeded, NotFound, PermissionDenied, SamegrainError
from samegrain.local import start
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.jobs.cluster import BY_TOWN, EVERY_TASK, EXPLICIT, Cluster, people
from tests.support.services import eventually, samegrain
from tests.support.tls import allowed, secure_cluster


@pytest.fixture
def folder(tmp_path, postgres_url, s3, s3_url):
    """The connections `warehouse` and `lake`, each with people in it."""
    (folder := tmp_path / "connections").mkdir()
    settings = {"endpoint": s3.env["AWS_ENDPOINT_URL"], "access_key_id": "lake", "secret_access_key": "sekret"}
    (folder / "warehouse").write_text(f"{postgres_url}\n")
    (folder / "lake").write_text(f"{s3_url}/team?{urlencode(settings)}")
    write_table(people(), postgres_url, out_table="people")
    for key in ("team/people/part.parquet", "team2/private.parquet", "private.parquet"):
        write_table(people(), f"{s3_url}/{key}")
    return folder


@pytest.fixture
def sg(folder):
    with start(connections=folder, max_upload_mb=1) as client:
        yield client


def test_the_rows_do_not_pass_through_the_client(sg, postgres_url, s3_url, monkeypatch):
    expected = sg.dedupe(people(), **EXPLICIT).table
    with monkeypatch.context() as patch:
        patch.setattr(Jobs, "_inputs", None)
        result = sg.dedupe("connection://warehouse", table="people", out="connection://lake/a.parquet", **EXPLICIT)
        assert "600 rows" in result.describe() and result.status.output == "connection://lake/a.parquet"
        sg.dedupe("connection://lake/people/", out="connection://warehouse", out_table="b", **EXPLICIT)
    sg.dedupe(people(), out="connection://warehouse?table=c", **EXPLICIT)
    for found in (read_table(f"{s3_url}/team/a.parquet"), *(read_table(postgres_url, table=own) for own in "bc")):
        assert found.equals(expected)
    assert result.table.equals(expected)


def test_an_existing_table_is_refused_at_submission(sg):
    keywords = {"table": "people", "out": "connection://warehouse", "out_table": "out", **EXPLICIT}
    first = sg.jobs.wait(sg.jobs.submit("connection://warehouse", request_id="a", **keywords).id)
    assert sg.jobs.submit("connection://warehouse", request_id="a", **keywords).id == first.id
    with pytest.raises(AlreadyExists, match="connection://warehouse/out"):
        sg.jobs.submit("connection://warehouse", **keywords)
    with pytest.raises(InvalidInput, match="also an input"):
        sg.jobs.submit("connection://warehouse", **keywords | {"out_table": "people"}, replace=True)
    with pytest.raises(InvalidInput, match="also an input"):
        sg.jobs.submit("connection://warehouse?query=SELECT name FROM out", **keywords | {"table": None}, replace=True)
    assert len(sg.jobs.list()) == 1
    sg.dedupe("connection://warehouse", replace=True, **keywords)


def test_a_caller_stays_inside_the_connection(sg, postgres_url, s3_url):
    def submit(**place):
        spec = pb.JobSpec(inputs=[{"connection": place}])
        sg.transport.stub(JobServiceStub).SubmitJob(iter([pb.SubmitJobRequest(spec=spec, last=True)]))

    for path in ("../private.parquet", "people/../../team2/", "/private.parquet", "..\\private.parquet"):
        with pytest.raises(PermissionDenied):
            submit(name="lake", path=path)
        with pytest.raises(PermissionDenied):
            sg.jobs.submit(people(), out=f"connection://lake/{path}")
    for path in ("%2E%2E/private.parquet", "**/private.parquet", f"{s3_url[5:]}/private.parquet", "a?region=b"):
        with pytest.raises(NotFound):
            submit(name="lake", path=path)
    for place in ({"name": "../connections/lake"}, {"name": postgres_url}, {"name": "warehouse", "path": "postgres"}):
        with pytest.raises(InvalidInput):
            submit(**place, table="people")
    with pytest.raises(NotFound, match="no connection 'other'"):
        submit(name="other", table="people")
    for source in (ServerFile(f"{postgres_url}?table=people"), "connection://warehouse?table=people&dbname=postgres"):
        with pytest.raises(InvalidInput):
            sg.jobs.submit(source)
    assert not sg.jobs.list()


def test_a_connections_folder_is_no_glob(sg, folder):
    (folder / "odd").write_text((folder / "lake").read_text().replace("/team?", "/te[a]m?"))
    with pytest.raises(SamegrainError, match="without wildcards"):
        sg.dedupe("connection://odd/people/", **EXPLICIT)


def test_limits_and_notes_apply(sg, s3_url):
    with pytest.raises(LimitExceeded, match="--max-upload-mb"):
        sg.jobs.submit("connection://warehouse", query="SELECT md5(n::text) FROM generate_series(1, 100000) AS n")
    write_table(people()[:9].drop_columns("phone"), f"{s3_url}/team/people/short.csv")
    notes = sg.dedupe("connection://lake/people/*", **EXPLICIT).summary["notes"]
    assert "connection://lake/people/*: Some parts lack 'phone'" in notes[0]


def test_a_rule_must_allow_each_connection(folder, tmp_path, postgres_url, monkeypatch):
    monkeypatch.setenv("SAMEGRAIN_CONNECTIONS", str(folder))
    with secure_cluster(tmp_path) as cluster:
        ann, acl = cluster.client("ann"), cluster.admin.acl
        acl.allow("ann", "create", "jobs")
        acl.allow("ann", "read", "connections/warehouse")
        eventually(lambda: allowed(ann.jobs.submit, "connection://warehouse?table=people", **EXPLICIT))
        for name in ("lake/people/", "absent/people"):
            assert not allowed(ann.jobs.submit, f"connection://{name}", **EXPLICIT)
        assert not allowed(ann.jobs.submit, people(), out="connection://warehouse?table=out", **EXPLICIT)

        acl.allow("ann", "update", "connections/warehouse")
        eventually(lambda: allowed(ann.jobs.submit, people(), out="connection://warehouse?table=a", **EXPLICIT))
        done = samegrain(
            *["dedupe", "connection://warehouse", "--table", "people", "--on", "name", "--scorer", "jaro"],
            *["--threshold", "0.9", "-o", "connection://warehouse", "--out-table", "out"],
            *["--server", cluster.address, "--certs", cluster.certs.user("ann")],
        )
        assert "connection://warehouse/out" in done.stderr and len(read_table(postgres_url, table="out")) == 600
        with pytest.raises(SamegrainError, match="absent"):
            ann.jobs.submit("connection://warehouse?table=absent")
        assert "read connection://warehouse/people" in cluster.log()
        kept = [path.read_bytes() for path in (tmp_path / "home").rglob("*") if path.is_file()]
        assert not any(urlsplit(postgres_url).password.encode() in own for own in [cluster.log().encode(), *kept])


def test_a_new_leader_reads_the_same_rows_and_writes_once(folder, tmp_path, postgres_url):
    with Cluster(tmp_path, lease_s=2, connections=folder) as cluster, psycopg.connect(postgres_url) as database:
        cluster.allow(0)
        id = cluster.sg.jobs.submit(
            "connection://warehouse?table=people", out="connection://warehouse?table=out", **BY_TOWN
        ).id
        eventually(cluster.runs)
        database.execute("DELETE FROM people")
        database.commit()

        def fail_over(before_the_next=lambda: None):
            cluster.leader().kill()
            before_the_next()
            cluster.allow(EVERY_TASK)
            cluster.add_coordinator()
            assert cluster.sg.jobs.wait(id).state == "succeeded"

        fail_over()
        assert read_table(postgres_url, table="out").select(range(4)).equals(people())
        written = database.execute("SELECT 'out'::regclass::oid").fetchone()

        # As if that leader had died between its commit and its record of the job's end.
        records = JobStore(cluster.store, PREFIX)
        fail_over(lambda: records.save(dataclasses.replace(records.get(id), state="running", ended_s=0)))
        assert "job resumed" in cluster.coordinators[-1].log()
        assert database.execute("SELECT 'out'::regclass::oid").fetchone() == written
