"""Running a service: settings, rotation, probes, limits, traces and the drain."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from samegrain.client import Client, connect
from samegrain.errors import InvalidInput, LimitExceeded, NotFound, SamegrainError, Unavailable
from samegrain.local import start
from samegrain.proto.v1 import access_pb2, access_pb2_grpc, ids_pb2, ids_pb2_grpc, router_pb2, router_pb2_grpc
from samegrain.rpc.auth.certificates import Authority, hosts_of, write_credentials
from samegrain.rpc.client.discovery import PROBE_TIMEOUT_S, REFRESH_S
from samegrain.rpc.client.grpc_transport import MAX_MESSAGE_BYTES
from tests.jobs.cluster import EXPLICIT, people
from tests.support.probes import http, metric
from tests.support.services import eventually, free_port, plain_channel, samegrain
from tests.support.tls import Certs


def failure_of(attempt):
    try:
        attempt()
    except SamegrainError as error:
        return error
    return None


@pytest.mark.parametrize(
    ("flags", "config", "message"),
    [
        (["--listen", "0.0.0.0:0"], "", "without TLS"),
        (["--listen", "7800"], "", "HOST:PORT"),
        (["--max-calls", "many"], "", "--max-calls"),
        (["--certs", "absent"], "", "ca.crt"),
        ([], "max_cals = 3", "max_cals"),
        ([], "[router]\nmax_calls = 0", "--max-calls"),
        ([], "listen = ", "not valid TOML"),
    ],
)
def test_bad_settings_stop_a_service_at_start(tmp_path, flags, config, message):
    (tmp_path / "config.toml").write_text(config)
    assert (
        message
        in samegrain(
            "serve", "router", "--sqlite", *flags, "--config", tmp_path / "config.toml", status=1, timeout=60
        ).stderr
    )


def test_embedded_settings_are_checked():
    with pytest.raises(InvalidInput, match="datacentre"):
        start(datacentre=1)


def test_flags_outrank_the_environment_which_outranks_the_file(tmp_path, launch):
    ports = [free_port() for _ in range(5)]
    (tmp_path / "c.toml").write_text(
        f'listen = "127.0.0.1:{ports[0]}"\nmetrics_listen = "127.0.0.1:{ports[1]}"\nadvertise = "localhost:{ports[4]}"'
    )
    env = {"SAMEGRAIN_LISTEN": f"127.0.0.1:{ports[2]}", "SAMEGRAIN_METRICS_LISTEN": f"127.0.0.1:{ports[3]}"}
    router = launch("router", listen=f"127.0.0.1:{ports[4]}", config=tmp_path / "c.toml", env=env)
    with connect(router.address) as sg:
        assert [member.address for member in eventually(sg.members)] == [f"localhost:{ports[4]}"]
    assert http(ports[3], "/livez")[0] == 200
    taken = f"127.0.0.1:{ports[4]}"
    for flags in (["--listen", taken], ["--listen", "127.0.0.1:0", "--metrics-listen", taken]):
        assert (
            f"cannot listen on {taken}" in samegrain("serve", "router", "--sqlite", *flags, status=1, timeout=60).stderr
        )


def test_a_service_needs_its_own_certificate_and_a_ca_is_never_overwritten(tmp_path):
    certs = Certs(tmp_path)
    assert (
        "service:router"
        in samegrain("serve", "router", "--sqlite", "--certs", certs.user("admin"), status=1, timeout=60).stderr
    )
    assert "already holds" in samegrain("certs", "init", "--dir", tmp_path, status=1).stderr
    assert "services' own" in samegrain("certs", "client", "service:worker", "--dir", tmp_path, status=1).stderr
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*.key")} == {0}


def test_renewed_certificates_keep_their_hosts(tmp_path):
    assert "a..b" in samegrain("certs", "init", "--dir", tmp_path, "--host", "a..b", status=1).stderr
    samegrain("certs", "init", "--dir", tmp_path, "--host", "ids.example.test")
    before = (path := tmp_path / "services/idgen/tls.crt").read_bytes()
    samegrain("certs", "renew", "--dir", tmp_path)
    assert path.read_bytes() != before
    assert hosts_of(path.read_bytes()) == ["samegrain", "ids.example.test", "localhost", "127.0.0.1"]


def test_a_whole_new_ca_takes_over_without_a_restart(tmp_path, launch):
    certs = Certs(tmp_path)
    port = free_port()
    router = launch("router", certs=certs.service("router"), superuser="admin", metrics_listen=f"127.0.0.1:{port}")
    idgen = launch("idgen", certs=certs.service("idgen"), superuser="admin")
    assert idgen.address
    with connect(router.address, certs=certs.user("admin")) as sg:
        sg.ids.create_schema("shop")
        assert 0.99 < metric(port, "samegrain_certificate_left_ratio") < 1
        old, certs.authority = certs.authority.issue_user("admin"), Authority.create()
        for role in ("router", "idgen"):
            write_credentials(certs.authority.issue_service(role), certs.service(role))
        write_credentials(certs.authority.issue_user("admin"), certs.user("admin"))

        def answers(credentials):
            with certs.channel(router.address, credentials) as channel:
                call = access_pb2_grpc.AccessServiceStub(channel).ListRules.future(access_pb2.ListRulesRequest())
                return call.code() is grpc.StatusCode.OK

        eventually(lambda: answers(certs.authority.issue_user("admin")))
        assert not answers(old)
        idgen.stop()  # its successor can be reached only over channels that were rebuilt
        assert launch("idgen", certs=certs.service("idgen"), superuser="admin").address
        assert sg.ids.generate("shop", "orders")


def test_an_instance_cut_off_from_the_store_refuses(tmp_path, launch, etcd):
    certs = Certs(tmp_path)
    router = launch("router", certs=certs.service("router"), superuser="admin", etcd=etcd.endpoints, rules_max_age_s=4)
    with (
        connect(router.address, certs=certs.user("admin")) as admin,
        connect(router.address, certs=certs.user("u")) as user,
    ):
        admin.acl.allow("u", "route", "maps")
        direct = Client(user.transport.at(router.address))
        eventually(direct.members)
        etcd.members[0].freeze()
        assert eventually(lambda: failure_of(direct.members)).reason == "RULES_STALE"
        etcd.members[0].thaw()
        eventually(lambda: not failure_of(direct.members))


def test_health_metrics_reflection_and_the_drain(launch):
    port = free_port()
    router = launch("router", metrics_listen=f"127.0.0.1:{port}", drain_delay_s=4, log_level="debug")
    with plain_channel(router.address) as channel, connect(router.address) as sg:

        def health(name):
            status = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name)).status
            return status == health_pb2.HealthCheckResponse.SERVING

        eventually(lambda: health(""))
        assert http(port, "/readyz")[0] == 200
        assert "samegrain.proto.v1.JobService" in ProtoReflectionDescriptorDatabase(channel).get_services()
        sg.router.create("private-map", ["private-shard"])
        sg.router.map("private-map").shard("private-key")
        assert isinstance(failure_of(lambda: sg.router.map("private-typo")), NotFound)
        metrics = http(port, "/metrics")[1]
        assert 'samegrain_rpc_seconds_count{code="OK",method="RouterService/CreateMap"} 1.0' in metrics
        assert "private" not in metrics

        router.process.terminate()
        eventually(lambda: http(port, "/readyz")[0] == 503 and not health(""))
        assert http(port, "/livez")[0] == 200
        assert health("liveness")
        assert sg.acl.rules() == []
        assert router.process.wait(60) == 0
    assert "private-key" not in router.log()
    assert [line["event"] for line in map(json.loads, router.log().splitlines())][-1] == "stopped"


def test_limits_answer_resource_exhausted_and_recover(launch):
    router = launch("router", max_streams=2)
    with connect(router.address) as sg:
        sg.router.create("m", ["a"])
        stub = sg.transport.stub(router_pb2_grpc.RouterServiceStub)

        def watch():
            stream = stub.Watch(router_pb2.WatchRequest(map="m"))
            next(stream)
            return stream

        streams = [watch(), watch()]
        assert failure_of(watch).reason == "OVERLOADED"
        assert sg.acl.rules() == []  # streams do not crowd out calls
        streams[0].cancel()
        eventually(lambda: not failure_of(watch))
        with pytest.raises(LimitExceeded):
            sg.acl.allow("u" * MAX_MESSAGE_BYTES, "read", "jobs")
    with plain_channel(router.address) as channel:
        call = channel.unary_unary("/samegrain.proto.v1.AccessService/CreateRule").future(b"\xff\xff")
        assert call.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_a_client_outlives_the_member_that_it_was_given(launch):
    first, second = launch("router"), launch("router", log_level="debug")
    with connect(first.address) as sg:
        assert second.address
        eventually(lambda: sg.router.maps() == [] and "RouterService/ListMaps" in second.log())
        first.kill()
        assert [sg.acl.rules() for _ in range(4)] == [[]] * 4
    with pytest.raises(Unavailable, match="closed"):
        sg.acl.rules()


def test_a_client_returns_to_a_member_whose_lease_had_lapsed(launch):
    first, second = launch("router"), launch("router", log_level="debug", member_ttl_s=2)
    with connect(first.address) as sg:
        assert second.address
        eventually(lambda: sg.router.maps() == [] and "RouterService/ListMaps" in second.log())
        second.freeze()
        with connect(first.address) as other:
            eventually(lambda: len(other.members()) == 1)
        time.sleep(2 * (REFRESH_S + PROBE_TIMEOUT_S))  # for the client to learn of it
        first.kill()
        second.thaw()
        eventually(lambda: not failure_of(sg.router.maps))


def test_a_proxy_for_the_web_is_not_used_for_this_machine(server):
    env = os.environ | {"https_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    samegrain("acl", "list", "--server", server, env=env)


def test_a_service_waits_for_its_store_at_start(launch, etcd):
    etcd.kill()
    patient, stopped = (launch("router", etcd=etcd.endpoints, store_wait_s=200) for _ in range(2))
    eventually(lambda: all("waiting for the store" in router.log() for router in (patient, stopped)))
    assert stopped.stop() == 0
    etcd.start()
    assert patient.address


def test_plain_stubs_are_forwarded_past_a_member_that_died_and_is_still_listed(launch):
    entry, *idgens = launch("router"), *(launch("idgen", member_ttl_s=60) for _ in range(2))
    with connect(entry.address) as sg, plain_channel(entry.address) as channel:
        eventually(lambda: len(sg.members()) == 3)
        idgens[0].kill()
        for name in "abcd":  # a write, which could not be repeated
            ids_pb2_grpc.IdServiceStub(channel).CreateSchema(ids_pb2.CreateSchemaRequest(name=name))
        assert sg.ids.schemas() == list("abcd")


def test_one_trace_spans_the_forwarder_the_coordinator_and_the_workers(launch):
    spans, lock = [], threading.Lock()

    class Collector(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            with lock:
                spans.extend(span for r in request.resource_spans for s in r.scope_spans for span in s.spans)
            return trace_service_pb2.ExportTraceServiceResponse()

    collector = grpc.server(ThreadPoolExecutor(2))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Collector(), collector)
    endpoint = f"http://127.0.0.1:{collector.add_insecure_port('127.0.0.1:0')}"
    collector.start()
    coordinator, idgen = (launch(role, otlp_endpoint=endpoint) for role in ("coordinator", "idgen"))
    worker = launch("worker", join=coordinator.address, otlp_endpoint=endpoint)
    assert worker.address and coordinator.address
    with connect(idgen.address) as sg:
        Client(sg.transport.at(idgen.address)).dedupe(people(20), **EXPLICIT)
    assert (worker.stop(), coordinator.stop(), idgen.stop()) == (0, 0, 0)
    collector.stop(0)
    outer, inner = sorted((s for s in spans if s.name == "JobService/SubmitJob"), key=lambda s: s.parent_span_id)
    assert (inner.trace_id, inner.parent_span_id) == (outer.trace_id, outer.span_id)
    children = {span.name.split()[0] for span in spans if span.parent_span_id == inner.span_id}
    assert children == {"IdService/Generate", "task"}
    lines = [line for line in map(json.loads, coordinator.log().splitlines()) if "job" in line]
    assert {"job started", "job finished"} < {line["event"] for line in lines}
    assert len({line["request_id"] for line in lines if line["event"] != "checkpoint saved"}) == 1
