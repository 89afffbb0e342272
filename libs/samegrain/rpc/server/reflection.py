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
        self._servicer: Any = reflection.ReflectionServicer(names)

    @rpc_within("")
    def ServerReflectionInfo(self, requests: Iterator[Any], call: Call) -> Any:
        parse = reflection_pb2.ServerReflectionRequest.FromString
        return self._servicer.ServerReflectionInfo((parse(each.SerializeToString()) for each in requests), None)


class ReflectionV1(ReflectionV1Alpha):
    descriptor = _v1_descriptor()


REFLECTIONS = (ReflectionV1, ReflectionV1Alpha)
