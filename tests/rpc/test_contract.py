"""What a client in another language relies on: error details, reflection and pages."""

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse
from grpc_status import rpc_status

from samegrain.client import connect
from samegrain.proto.v1 import access_pb2, cluster_pb2, datasets_pb2, ids_pb2, router_pb2
from samegrain.proto.v1.access_pb2_grpc import AccessServiceStub
from samegrain.proto.v1.cluster_pb2_grpc import ClusterServiceStub
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.rpc.server.server import contract
from tests.support.services import plain_channel, samegrain


@pytest.fixture
def channel(server):
    with plain_channel(server) as opened:
        yield opened


def test_an_error_carries_error_info_through_a_forwarder(channel):
    request = ids_pb2.GenerateRequest(schema="absent", sequence="q")
    call = IdServiceStub(channel).Generate.future(request, metadata=[("x-request-id", "mine")])
    [detail], info = rpc_status.from_call(call).details, ErrorInfo()
    assert detail.Unpack(info)
    assert info == ErrorInfo(reason="UNKNOWN_SCHEMA", domain="samegrain", metadata={"request_id": "mine"})
    assert dict(call.trailing_metadata())["samegrain-reason"] == "UNKNOWN_SCHEMA"


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_service_that_it_lists(channel, version):
    name = f"grpc.reflection.{version}.ServerReflection"
    ask = channel.stream_stream(
        f"/{name}/ServerReflectionInfo", ServerReflectionRequest.SerializeToString, ServerReflectionResponse.FromString
    )
    [listing] = ask(iter([ServerReflectionRequest(list_services="")]))
    names = [service.name for service in listing.list_services_response.service]
    assert {name, "samegrain.proto.v1.JobService"} <= set(names)
    replies = ask(ServerReflectionRequest(file_containing_symbol=each) for each in names)
    for wanted, reply in zip(names, replies, strict=True):
        file = FileDescriptorProto.FromString(reply.file_descriptor_response.file_descriptor_proto[0])
        assert wanted in [f"{file.package}.{service.name}" for service in file.service]
    symbols = ["samegrain.proto.v1.JobService.GetJob", "samegrain.proto.v1.JobService.Absent"]
    found, absent = ask(ServerReflectionRequest(file_containing_symbol=each) for each in symbols)
    assert found.file_descriptor_response.file_descriptor_proto
    assert found.original_request.file_containing_symbol == symbols[0]
    assert absent.HasField("error_response")


def test_every_list_has_the_fields_of_a_page():
    lists = [method for service in contract() for method in service.methods if method.name.startswith("List")]
    assert len(lists) >= 7
    for method in lists:
        assert {"page_size", "page_token"} <= set(method.input_type.fields_by_name), method.name
        assert "next_page_token" in method.output_type.fields_by_name, method.name


def test_small_pages_add_up_to_the_whole_list(server, channel):
    with connect(server) as sg:
        for name in ("paged-a", "paged-b", "paged-c"):
            sg.ids.create_schema(name)
            sg.router.create(name, ["s"])
            sg.datasets.create(name)
            sg.acl.allow(name, "create", "jobs")
        sg.datasets.resolve_many("paged-a", [{"name": name} for name in "wxyz"], source="s", ids=["w", "x", "y", "z"])
        sg.datasets.decide("paged-a", [(("s", "w"), ("s", other), False) for other in "xyz"])
    datasets = DatasetServiceStub(channel)
    for method, request, field in [
        (IdServiceStub(channel).ListSchemas, ids_pb2.ListSchemasRequest(), "schemas"),
        (RouterServiceStub(channel).ListMaps, router_pb2.ListMapsRequest(), "maps"),
        (AccessServiceStub(channel).ListRules, access_pb2.ListRulesRequest(), "rules"),
        (ClusterServiceStub(channel).ListMembers, cluster_pb2.ListMembersRequest(), "members"),
        (datasets.ListDatasets, datasets_pb2.ListDatasetsRequest(), "datasets"),
        (datasets.ListDecisions, datasets_pb2.ListDecisionsRequest(dataset="paged-a"), "decisions"),
    ]:
        whole = list(getattr(method(request), field))
        assert len(whole) >= 3
        request.page_size = 2
        for start in range(0, len(whole), 2):
            page = method(request)
            assert list(getattr(page, field)) == whole[start : start + 2]
            request.page_token = page.next_page_token
        assert not request.page_token


def test_members_name_their_build(server):
    build = samegrain("--version").stdout.strip()
    assert len(build.partition("+")[2]) == 12
    with connect(server) as sg:
        assert {member.build for member in sg.members()} == {build}
