"""What the interceptor makes of a handler, with both ends in this process."""

import grpc
import pytest

from samegrain.idgen.service import IdService
from samegrain.proto.v1 import ids_pb2 as pb
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.router.service import RouterService
from samegrain.router.settings import Settings
from samegrain.rpc.server.server import Server
from samegrain.rpc.server.settings import ServerSettings
from samegrain.rpc.service import Service, rpc_within
from samegrain.store.sqlite import SqliteStore
from tests.support.services import plain_channel


class Panic(BaseException):
    """As a Rust extension raises."""


class Odd(IdService):
    __init__, start, stop, ready = Service.__init__, Service.start, Service.stop, Service.ready

    @rpc_within("")
    def CreateSchema(self, request, call):
        raise {"error": ValueError, "panic": Panic}[request.name]("a record's contents")

    @rpc_within("")
    def Generate(self, request, call):
        return pb.GenerateResponse(ids=[int(call.context.time_remaining())])


@pytest.fixture(scope="module")
def forwarded(tmp_path_factory):
    home, settings = tmp_path_factory.mktemp("home"), ServerSettings(listen="127.0.0.1:0")
    with (
        SqliteStore(home / "store.sqlite") as store,
        Server("idgen", "far", settings, home, store, lambda _: [Odd()]),
        Server("router", "near", settings, home, store, lambda host: [RouterService(host, Settings())]) as near,
        plain_channel(near.address) as channel,
    ):
        yield IdServiceStub(channel)


@pytest.mark.parametrize("kind", ["error", "panic"])
def test_an_unexpected_failure_is_answered_with_the_request_id_and_without_its_message(forwarded, kind):
    request, metadata = pb.CreateSchemaRequest(name=kind), [("x-request-id", "mine")]
    call = forwarded.CreateSchema.future(request, timeout=30, metadata=metadata)
    assert call.code() is grpc.StatusCode.INTERNAL
    assert call.details() == "Samegrain failed; its log has the cause, under request id mine"


def test_forwarding_keeps_the_callers_deadline_and_adds_none(forwarded):
    assert 900 < forwarded.Generate(pb.GenerateRequest(), timeout=1000).ids[0] < 1100
    assert forwarded.Generate(pb.GenerateRequest()).ids[0] > 86_400
