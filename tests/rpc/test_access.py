"""Who gets in, on real processes under mutual TLS."""

import json
import shutil
import subprocess
import time
from functools import partial
from queue import SimpleQueue

import grpc
import pytest

from samegrain.client import Client, connect
from samegrain.errors import Unavailable
from samegrain.proto.v1 import access_pb2, access_pb2_grpc, ids_pb2, ids_pb2_grpc, router_pb2, router_pb2_grpc
from samegrain.rpc.auth.certificates import Authority
from samegrain.rpc.server.forwarding import kind_of
from samegrain.rpc.server.server import contract
from tests.jobs.cluster import EXPLICIT, people
from tests.support.services import ROOT, eventually, samegrain
from tests.support.tls import allowed, secure_cluster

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


def granted(cluster, action, resource):
    """The name of a principal with this one rule, once every member knows of it."""
    name = f"only-{action}-{resource.replace('/', '-')}"
    cluster.admin.acl.allow(name, action, resource)
    user = cluster.client(name)
    for member in cluster.admin.members():
        eventually(partial(allowed, Client(user.transport.at(member.address)).members))
    return name


def command(cluster, name, *words):
    return samegrain(*words, "--server", cluster.address, "--certs", cluster.certs.user(name)).stdout


def test_one_right_is_enough_to_draw_and_decode_ids(cluster):
    cluster.admin.ids.create_schema("tickets")
    name = granted(cluster, "generate", "schemas/tickets/sequences/a")
    ids = cluster.client(name).ids
    assert len(ids.sequence("tickets", "a").take(100_000)) == 100_000
    assert ids.decode(int(command(cluster, name, "id", "next", "tickets", "a"))).datacenter >= 4
    assert not allowed(ids.generate, "tickets", "b")


@pytest.mark.parametrize("strategy", ["slots", "directory"])
def test_one_right_is_enough_to_route(cluster, strategy):
    cluster.admin.router.create(strategy, ["a", "b"], strategy=strategy)
    name, expected = granted(cluster, "route", f"maps/{strategy}"), cluster.admin.router.route(strategy, ["acme"])
    assert cluster.client(name).router.map(strategy).shards(["acme"]) == expected
    assert command(cluster, name, "route", "lookup", strategy, "acme").split() == expected


def test_one_right_is_enough_to_see_the_cluster(cluster):
    status = json.loads(command(cluster, granted(cluster, "describe", "cluster"), "cluster", "status", "--json"))
    assert (len(status["members"]), status["layout"]["time_bits"]) == (3, 41)


def test_a_job_is_its_owners_until_it_is_granted(cluster):
    admin, ann, bob = cluster.admin, cluster.client("team-ann"), cluster.client("team-bob")
    assert not allowed(ann.dedupe, people(), **EXPLICIT)
    admin.acl.allow("team-*", "create", "jobs")
    eventually(lambda: allowed(ann.jobs.list))
    result = ann.dedupe(people(), request_id="nightly", **EXPLICIT)
    job = result.status
    assert job.owner == "team-ann"
    assert len(command(cluster, "team-ann", "job", "result", job.id).splitlines()) == len(people()) + 1
    assert bob.jobs.list() == []
    calls = bob.jobs.status, bob.jobs.wait, bob.jobs.result, bob.jobs.cancel, bob.jobs.delete
    assert not any(allowed(call, job.id) for call in calls)

    admin.acl.allow("team-bob", "describe", f"jobs/{job.id}")
    eventually(lambda: [listed.id for listed in bob.jobs.list()] == [job.id])
    assert [allowed(call, job.id) for call in calls] == [True, True, False, False, False]
    admin.acl.allow("team-bob", "read", f"jobs/{job.id}")
    eventually(lambda: allowed(bob.jobs.result, job.id))
    assert bob.jobs.result(job.id).table == result.table

    assert bob.jobs.submit(people(), request_id="nightly", **EXPLICIT).id != job.id
    ann.jobs.delete(job.id)
    log = cluster.log()
    assert not any(name in log for name in people()["name"].to_pylist())


def test_why_a_job_failed_is_for_those_who_may_read_it(cluster):
    overseer = cluster.client(granted(cluster, "describe", "jobs"))
    table = {"id": ["secret-7", "secret-7"], "name": ["a", "b"]}
    job = cluster.admin.jobs.wait(
        cluster.admin.jobs.submit(table, **EXPLICIT | {"never_match": [("secret-7", "x")]}).id
    )
    assert "secret-7" in str(job.error)
    for seen in (overseer.jobs.status(job.id), next(each for each in overseer.jobs.list() if each.id == job.id)):
        assert (seen.error.reason, "secret-7" in str(seen.error)) == (job.error.reason, False)
    assert "secret-7" not in cluster.log()


def test_losing_a_rule_ends_open_streams_whether_served_or_forwarded(cluster):
    cluster.admin.router.create("watched", ["a", "b"])
    name, request = granted(cluster, "route", "maps/watched"), router_pb2.WatchRequest(map="watched")
    transport = cluster.client(name).transport
    stubs = [transport.at(member.address).stub(router_pb2_grpc.RouterServiceStub) for member in cluster.admin.members()]
    streams = [stub.Watch(request, timeout=60) for stub in stubs]
    assert [next(stream).map.name for stream in streams] == ["watched"] * 3
    cluster.admin.acl.delete(name, "route", "maps/watched")
    assert not any(allowed(list, stream) for stream in streams)


def test_an_id_stream_checks_each_request_and_ends_when_its_rule_goes(cluster):
    cluster.admin.ids.create_schema("streamed")
    name = granted(cluster, "generate", "schemas/streamed/sequences/a")
    transport = cluster.client(name).transport
    stubs = [transport.at(member.address).stub(ids_pb2_grpc.IdServiceStub) for member in cluster.admin.members()]

    def asking(stub, *sequences):
        unsent = SimpleQueue()
        for sequence in sequences:
            unsent.put(ids_pb2.GenerateStreamRequest(requests=[{"schema": "streamed", "sequence": sequence}]))
        stream = stub.GenerateStream(iter(unsent.get, None), timeout=30)
        assert next(stream).responses[0].ids
        return stream

    assert not any(allowed(next, asking(stub, "a", "b")) for stub in stubs)
    assert "may not generate schemas/streamed/sequences/b" in cluster.log()
    assert "p99" in command(cluster, name, "id", "load", "streamed", "a", "--seconds", 0.2, "--rate", 200)
    idle = [asking(stub, "a") for stub in stubs]
    cluster.admin.acl.delete(name, "generate", "schemas/streamed/sequences/a")
    assert not any(allowed(next, stream) for stream in idle)


@pytest.mark.skipif(not (ROOT / "examples/node/node_modules").is_dir(), reason="needs Node.js, and `make test`")
def test_the_node_example_gets_exact_ids_and_runs_a_job(cluster):
    sample = ROOT / "examples/companies.csv"
    words = [
        shutil.which("node"),
        ROOT / "examples/node/client.js",
        cluster.address,
        cluster.certs.user("admin"),
        sample,
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    ids = [int(line) for line in lines[:3]]
    assert 2**53 < ids[0] < ids[1] < ids[2] < cluster.admin.ids.generate("shop", "orders")[0]
    assert ids[2] - ids[0] == 2  # a double could not tell these apart
    expected = cluster.admin.dedupe(sample, id="id").table["cluster_id"].to_pylist()
    assert [int(line.split(",")[-2]) for line in lines[4:]] == expected
