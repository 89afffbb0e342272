"""gRPC's reflection as a service like any other, so that it has the same authorizer and the same limits."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from google.protobuf.descriptor import ServiceDescriptor
from grpc_reflection.v1alpha import reflection, reflection_pb2

from samegrain.rpc.service import Call, Service, rpc_within


class ReflectionService(Service):
    descriptor: ClassVar[ServiceDescriptor] = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]

    def __init__(self, names: Sequence[str]) -> None:
        self._servicer: Any = reflection.ReflectionServicer(names)

    @rpc_within("")
    def ServerReflectionInfo(self, requests: Iterator[Any], call: Call) -> Any:
        return self._servicer.ServerReflectionInfo(requests, None)
