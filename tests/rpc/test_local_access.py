"""Without TLS, a service answers only the user who started it, and a worker needs no store."""

import grpc
import pytest

from samegrain.client import connect
from samegrain.errors import Unauthenticated
from samegrain.proto.v1 import datasets_pb2, router_pb2
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.rpc.auth.tokens import token_file
from tests.jobs.cluster import EXPLICIT, people
from tests.support.daemons import steady_port
from tests.support.probes import http
from tests.support.services import eventually, samegrain


def test_every_port_of_up_needs_its_token_which_only_the_owner_can_read(server):
    with connect(server.replace("127.0.0.1", "localhost")) as sg:
        addresses = [member.address for member in sg.members()]
    assert len(addresses) == 3
    for address in addresses:
        file = token_file(address)
        assert file.stat().st_mode & 0o077 == file.parent.stat().st_mode & 0o077 == 0
        right, wrong = ([("authorization", f"Bearer {token}")] for token in (file.read_text(), "guess"))
        with grpc.insecure_channel(address) as channel:
            call, request = DatasetServiceStub(channel).ListDatasets.future, datasets_pb2.ListDatasetsRequest()
            codes = [call(request, metadata=metadata).code().name for metadata in ([], wrong, right)]
        assert codes == ["UNAUTHENTICATED", "UNAUTHENTICATED", "OK"]


def test_a_command_that_lacks_the_token_is_told_why(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert "only the user who started it" in samegrain("dataset", "list", "--server", server, status=1).stderr


def test_a_restart_makes_a_new_token_which_an_open_client_takes_up(launch):
    address = f"127.0.0.1:{steady_port()}"
    first = launch("router", listen=address)
    with connect(first.address) as sg:
        sg.router.create("m", ["a"], slot_count=64)
        old = token_file(address).read_text()
        assert first.stop() == 0 and not token_file(address).exists()
        assert launch("router", listen=address).address
        assert sg.router.maps() == ["m"]
        token_file(address).write_text(old)
        with pytest.raises(Unauthenticated):
            sg.router.maps()


def test_a_list_of_addresses_needs_only_one_that_answers(launch):
    first, second = launch("router"), launch("router")
    addresses = f"{first.address},{second.address.replace('127.0.0.1', 'localhost')}"
    with connect(addresses) as sg:
        sg.router.create("both", ["a"], slot_count=64)
    first.kill()
    with connect(addresses) as sg:
        sg.router.create("second", ["a"], slot_count=64)  # a call that is not tried twice
        assert "second" in sg.router.maps()


def test_insecure_lets_anyone_in(launch):
    with grpc.insecure_channel(launch("router", insecure=True).address) as channel:
        assert RouterServiceStub(channel).ListMaps(router_pb2.ListMapsRequest()).maps == []


def test_a_worker_opens_no_store_and_tries_each_address(shared_etcd, launch, tmp_path):
    assert "--join" in samegrain("serve", "worker", "--listen=127.0.0.1:0", status=1, timeout=60).stderr
    flags = shared_etcd.flags()
    coordinator, idgen = launch("coordinator", **flags), launch("idgen", **flags)
    launch("worker", join=[f"127.0.0.1:{steady_port()}", idgen.address], home=tmp_path / "worker", cores=1)
    eventually(lambda: "worker joined" in coordinator.log())
    with connect(coordinator.address) as sg:
        assert sg.dedupe(people(20), **EXPLICIT).table.num_rows == 20
    assert list((tmp_path / "worker").iterdir()) == []


def test_a_worker_is_ready_only_while_it_has_a_coordinator(launch):
    address, port = f"127.0.0.1:{steady_port()}", steady_port()
    worker = launch("worker", join=address, cores=1, metrics_listen=f"127.0.0.1:{port}")
    eventually(lambda: "no stream to the leader" in worker.log())
    assert (http(port, "/livez")[0], http(port, "/readyz")[0]) == (200, 503)
    coordinator = launch("coordinator", listen=address)
    eventually(lambda: http(port, "/readyz")[0] == 200)
    coordinator.kill()
    eventually(lambda: http(port, "/readyz")[0] == 503)
