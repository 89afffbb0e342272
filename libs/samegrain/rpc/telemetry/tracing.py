"""OpenTelemetry spans, one for each call served and each task run. Imported only when a collector is configured."""

from collections.abc import Mapping

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_W3C = TraceContextTextMapPropagator()


class Span:
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def propagated_headers(self) -> Mapping[str, str]:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, trace.set_span_in_context(self._span))
        return carrier

    def end(self, code: str, request_id: str) -> None:
        self._span.set_attributes({"rpc.response.status_code": code, "samegrain.request_id": request_id})
        self._span.set_status(trace.StatusCode.OK if code == "OK" else trace.StatusCode.ERROR)
        self._span.end()


class Tracer:
    def __init__(self, endpoint: str, role: str, instance: str) -> None:
        resource = Resource.create({"service.name": f"samegrain-{role}", "service.instance.id": instance})
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=2)))
        self._tracer = self._provider.get_tracer("samegrain")

    def begin(self, method: str, metadata: Mapping[str, object]) -> Span:
        attributes = {"rpc.system.name": "grpc", "rpc.method": method}
        return Span(self._tracer.start_span(method, _W3C.extract(metadata), trace.SpanKind.SERVER, attributes))

    def begin_task(self, kernel: str, headers: Mapping[str, str]) -> Span:
        return Span(self._tracer.start_span(f"task {kernel}", _W3C.extract(headers), trace.SpanKind.CONSUMER))

    def close(self) -> None:
        self._provider.shutdown()
