"""gRPC reflection, v1 and v1alpha, as ordinary services, so that access rules and limits apply to them."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from google.protobuf import descriptor_pool, text_format
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_reflection.v1alpha import reflection, reflection_pb2

from samegrain.rpc.service import Call, Service, rpc_within


def _v1_descriptor() -> ServiceDescriptor:
    """grpcio-reflection ships only v1alpha. v1 has the same messages, under another package name."""
    alpha = text_format.MessageToString(FileDescriptorProto.FromString(reflection_pb2.DESCRIPTOR.serialized_pb))
    file = text_format.Parse(alpha.replace("v1alpha", "v1"), FileDescriptorProto())
    file.ClearField("options")  # which mark the file as deprecated
    added = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    descriptor: ServiceDescriptor = added.services_by_name["ServerReflection"]
    return descriptor


class ReflectionV1Alpha(Service):
    descriptor: ClassVar[ServiceDescriptor] = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]

    def __init__(self, names: Sequence[str]) -> None:
        services = map(descriptor_pool.Default().FindServiceByName, names)
        self._services_by_method = {method.full_name: each.full_name for each in services for method in each.methods}
        self._servicer: Any = reflection.ReflectionServicer(names)

    @rpc_within("")
    def ServerReflectionInfo(self, requests: Iterator[Any], call: Call) -> Any:
        for request in requests:
            original = reflection_pb2.ServerReflectionRequest.FromString(request.SerializeToString())
            asked = original
            # The protocol allows a method as a symbol, but protobuf's pool finds only its service.
            if service := self._services_by_method.get(original.file_containing_symbol):
                asked = reflection_pb2.ServerReflectionRequest(file_containing_symbol=service)
            for reply in self._servicer.ServerReflectionInfo([asked], None):
                reply.original_request.CopyFrom(original)
                yield reply


class ReflectionV1(ReflectionV1Alpha):
    descriptor = _v1_descriptor()


REFLECTIONS = (ReflectionV1, ReflectionV1Alpha)
