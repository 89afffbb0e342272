"""Who gets in, on real processes under mutual TLS."""

import json
import shutil
import subprocess
import time

import grpc
import pytest

from samegrain.client import connect
from samegrain.errors import PermissionDenied, Unavailable
from samegrain.proto.v1 import access_pb2, access_pb2_grpc
from samegrain.rpc.certificates import Authority
from samegrain.rpc.forwarding import kind_of
from samegrain.rpc.server import contract
from tests.support.services import ROOT, eventually
from tests.support.tls import secure_cluster

METHODS = [method for service in contract() for method in service.methods]
WORK = [method for method in METHODS if method.containing_service.name == "WorkerService"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with secure_cluster(tmp_path_factory.mktemp("secure")) as running:
        yield running


def outcome(channel, method, metadata=()):
    """The code that an empty request gets."""
    call = getattr(channel, kind_of(method))(f"/{method.containing_service.full_name}/{method.name}")
    try:
        answer = call(iter([b""]) if method.client_streaming else b"", timeout=30, metadata=metadata)
        if method.server_streaming:
            next(answer, None)
    except grpc.RpcError as failure:
        return failure.code().name
    return "OK"


def outcomes(cluster, credentials, methods=METHODS, **options):
    """At every member, so that each RPC is tried both where it is served and where it is forwarded."""
    found = {}
    for member in cluster.admin.members():
        with cluster.certs.channel(member.address, credentials) as channel:
            found |= {(member.role, method.full_name): outcome(channel, method, **options) for method in methods}
    assert len(found) == 3 * len(methods) > 0
    return found


def allowed(attempt):
    try:
        attempt()
    except PermissionDenied:
        return False
    return True


@pytest.mark.parametrize("caller", ["no credentials", "foreign CA", "expired", "no rule"])
def test_every_rpc_refuses(cluster, caller):
    authority = cluster.certs.authority
    credentials, refusal = {
        "no credentials": (None, "UNAVAILABLE"),  # the handshake fails
        "foreign CA": (Authority.create().issue_user("admin"), "UNAVAILABLE"),
        "expired": (authority.issue_user("admin", days=-1), "UNAVAILABLE"),
        "no rule": (authority.issue_user("stranger"), "PERMISSION_DENIED"),
    }[caller]
    assert {key: code for key, code in outcomes(cluster, credentials).items() if code != refusal} == {}


def test_every_rpc_answers_the_superuser_without_failing(cluster):
    methods = [method for method in METHODS if method not in WORK]
    found = outcomes(cluster, cluster.certs.authority.issue_user("admin"), methods)
    assert {key: code for key, code in found.items() if code not in {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}} == {}


def test_no_user_can_work_or_forward_and_a_worker_can_do_nothing_else(cluster):
    admin, worker = cluster.certs.authority.issue_user("admin"), cluster.certs.authority.issue_service("worker")
    as_another = [("samegrain-principal-bin", b"service:coordinator")]
    for found in (
        outcomes(cluster, admin, WORK),
        outcomes(cluster, admin, metadata=as_another),
        outcomes(cluster, worker, metadata=as_another),
        outcomes(cluster, worker, [method for method in METHODS if method not in WORK]),
    ):
        assert set(found.values()) == {"PERMISSION_DENIED"}


def test_a_certificate_that_expires_while_connected_is_refused(cluster):
    lifetime_s = 5
    brief = cluster.certs.authority.issue_user("admin", days=lifetime_s / 86400)
    with cluster.certs.channel(cluster.address, brief) as channel:
        stub = access_pb2_grpc.AccessServiceStub(channel)
        stub.ListRules(access_pb2.ListRulesRequest())
        time.sleep(lifetime_s)
        with pytest.raises(grpc.RpcError) as failure:
            stub.ListRules(access_pb2.ListRulesRequest())
    assert dict(failure.value.trailing_metadata())["samegrain-reason"] == "CERTIFICATE_EXPIRED"


def test_a_client_without_tls_is_told_what_to_check(cluster):
    with connect(cluster.address) as sg, pytest.raises(Unavailable, match="certificates"):
        sg.acl.rules()


def test_only_one_user_may_generate_from_a_schema_and_it_is_audited(cluster):
    admin, user, other = cluster.admin, cluster.client("user_42"), cluster.client("user_43")
    for schema in ("products", "private"):
        admin.ids.create_schema(schema)
    admin.acl.allow("user_42", "*", "schemas/products")
    admin.acl.deny("user_42", "generate", "schemas/products/sequences/secret")
    eventually(lambda: allowed(lambda: user.ids.generate("products", "sku")))
    eventually(lambda: not allowed(lambda: user.ids.generate("products", "secret")))
    assert not allowed(lambda: user.ids.generate("private", "sku"))
    assert not allowed(lambda: other.ids.generate("products", "sku"))
    assert not allowed(lambda: user.acl.allow("user_42", "*", "*"))
    assert user.ids.schemas() == ["products"]

    audit = [line for line in map(json.loads, cluster.log().splitlines()) if line["event"] == "audit"]
    assert all(line["request_id"] for line in audit)
    assert any(line["principal"] == "admin" and line.get("changes") == ["create schemas/private"] for line in audit)
    assert any(line["principal"] == "admin" and line.get("rule", {}).get("deny") for line in audit)
    assert any(line["principal"] == "user_43" and "schemas/products" in line.get("refused", "") for line in audit)


def test_a_jobs_data_is_its_owners_until_granted(cluster):
    admin, owner, other = cluster.admin, cluster.client("analyst-1"), cluster.client("analyst-2")
    admin.acl.allow("analyst-*", "create", "jobs")
    eventually(lambda: allowed(owner.jobs.list))
    job = owner.jobs.submit(ROOT / "examples/companies.csv", on=["name"], scorer="jaro", threshold=0.9)
    owner.jobs.wait(job.id)
    rows = owner.jobs.result(job.id).table
    assert not list(other.jobs.list())
    for attempt in (other.jobs.status, other.jobs.result, other.jobs.cancel, other.jobs.delete):
        assert not allowed(lambda attempt=attempt: attempt(job.id))
    admin.acl.allow("analyst-2", "*", f"jobs/{job.id}")
    eventually(lambda: allowed(lambda: other.jobs.status(job.id)))
    assert other.jobs.result(job.id).table == rows
    assert not any(name in cluster.log() for name in rows["name"].to_pylist() if len(name or "") > 12)


def test_losing_a_rule_ends_an_open_stream(cluster):
    from samegrain.proto.v1 import router_pb2, router_pb2_grpc

    admin, user = cluster.admin, cluster.client("watcher")
    admin.router.create("watched", ["a", "b"])
    admin.acl.allow("watcher", "route", "maps/watched")
    eventually(lambda: allowed(lambda: user.router.map("watched")))
    stream = user.transport.stub(router_pb2_grpc.RouterServiceStub).Watch(
        router_pb2.WatchRequest(map="watched"), timeout=60
    )
    next(stream)
    admin.acl.delete("watcher", "route", "maps/watched")
    with pytest.raises(PermissionDenied):
        list(stream)


@pytest.mark.skipif(not (ROOT / "examples/node/node_modules").is_dir(), reason="needs Node.js, and `make test`")
def test_the_node_example_gets_exact_ids_and_runs_a_job(cluster):
    sample = ROOT / "examples/companies.csv"
    command = [
        shutil.which("node"),
        ROOT / "examples/node/client.js",
        cluster.address,
        cluster.certs.user("admin"),
        sample,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    ids = [int(line) for line in lines[:3]]
    assert 2**53 < ids[0] < ids[1] < ids[2] < cluster.admin.ids.generate("shop", "orders")[0]
    assert ids[2] - ids[0] == 2  # a double could not tell these apart
    expected = cluster.admin.dedupe(sample, id="id").table["cluster_id"].to_pylist()
    assert [int(line.split(",")[-2]) for line in lines[4:]] == expected
