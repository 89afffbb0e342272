"""One process's gRPC port, from binding it to draining it."""

import pkgutil
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from prometheus_client import Gauge

from samegrain.errors import InvalidInput
from samegrain.logs import log
from samegrain.proto import v1
from samegrain.rpc.auth import identity
from samegrain.rpc.auth.authorizer import Authorizer
from samegrain.rpc.auth.service import AccessService
from samegrain.rpc.auth.tokens import ServerToken, numeric
from samegrain.rpc.client.channels import RotatingCredentials, split_address
from samegrain.rpc.client.grpc_transport import MAX_MESSAGE_BYTES, Channels, GrpcTransport
from samegrain.rpc.client.picker import RoundRobinPicker
from samegrain.rpc.server.forwarding import Forwarder
from samegrain.rpc.server.interceptor import Interceptor
from samegrain.rpc.server.members import ClusterService
from samegrain.rpc.server.reflection import REFLECTIONS
from samegrain.rpc.server.settings import ServerSettings
from samegrain.rpc.service import Host, Service
from samegrain.rpc.telemetry.probes import serve_probes
from samegrain.store import Store

LIVENESS = "liveness"
"""The health service's name that is SERVING while the process runs. The empty name means ready."""
HEALTH_TICK_S = 0.1
SPARE_THREADS = 16  # so that health checks and refusals are answered when every call and stream is taken

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two servers would share a port in silence
    ("grpc.enable_channelz", 0),  # nobody reads it, and it is kept up on every call
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.keepalive_permit_without_calls", 1),
    # Callers reconnect now and then, which spreads plain stubs over new replicas. Open streams are left alone.
    ("grpc.max_connection_age_ms", 300_000),
]


def contract() -> list[ServiceDescriptor]:
    """Every service in the protos, and reflection: all that an endpoint answers, health checks aside."""
    modules = [module.name for module in pkgutil.iter_modules(v1.__path__) if module.name.endswith("_pb2")]
    files = [import_module(f"{v1.__name__}.{name}").DESCRIPTOR for name in modules]
    own = [service for file in files for service in file.services_by_name.values()]
    return [*own, *(reflection.descriptor for reflection in REFLECTIONS)]


class _Endpoint:
    """What every process that takes calls has besides its own services: the member list and access control."""

    def __init__(self, store: Store, instance: str, settings: ServerSettings, bound: str) -> None:
        self.cluster, access = ClusterService(store, instance), AccessService(store, settings.rules_max_age_s)
        self.services = self.cluster, access
        token = None if settings.certs or settings.insecure else ServerToken(bound)
        self.authorizer = Authorizer(bool(settings.certs), settings.superuser, access.rules, token)


class Server:
    """Enter it to serve the services that `build` makes, and leave it to drain them.

    Without a store it is no endpoint: it answers health checks alone, and its services only dial out.
    """

    def __init__(
        self,
        role: str,
        instance: str,
        settings: ServerSettings,
        home: Path,
        store: Store | None,
        build: Callable[[Host], Sequence[Service]],
    ) -> None:
        self._role, self._settings = role, settings
        self._certificates = RotatingCredentials(settings.certs) if settings.certs else None
        streams = settings.max_streams + settings.max_id_streams
        threads = settings.max_calls + settings.max_queued_calls + streams + SPARE_THREADS
        self._grpc = grpc.server(ThreadPoolExecutor(threads, "rpc"), options=_OPTIONS, maximum_concurrent_rpcs=threads)
        self.address, bound = self._bind()
        self._endpoint = _Endpoint(store, instance, settings, bound) if store else None
        picker = self._endpoint.cluster.picker if self._endpoint else RoundRobinPicker()
        transport = GrpcTransport(Channels(self._certificates), picker)
        tracer = None
        if settings.otlp_endpoint:
            from samegrain.rpc.telemetry.tracing import Tracer

            tracer = Tracer(settings.otlp_endpoint, role, instance)
        self.host = Host(instance, self.address, home, store, transport, tracer)
        self._services = build(self.host)
        self._taking_calls = False
        self._undo = ExitStack()

    def _bind(self) -> tuple[str, str]:
        """The address to advertise, and the one that was bound."""
        certificates = self._certificates
        listen = self._settings.listen if certificates else numeric(self._settings.listen)
        host, _ = split_address(listen)
        try:
            if certificates is None:
                port = self._grpc.add_insecure_port(listen)
            else:
                port = self._grpc.add_secure_port(listen, _mutual_tls(certificates, self._role))
        except RuntimeError:
            raise InvalidInput(f"cannot listen on {listen}: is the port taken, or the host not this one?") from None
        named = socket.getfqdn() if host in ("0.0.0.0", "::") else listen.rpartition(":")[0]
        return self._settings.advertise or f"{named}:{port}", f"{listen.rpartition(':')[0]}:{port}"

    def ready(self) -> bool:
        return self._taking_calls and all(service.ready() for service in self._services)

    def __enter__(self) -> "Server":
        settings, endpoint = self._settings, self._endpoint
        with ExitStack() as undo:
            if endpoint and endpoint.authorizer.token:
                undo.callback(endpoint.authorizer.token.remove)
            if settings.metrics_listen:
                undo.callback(serve_probes(settings.metrics_listen, self.ready).shutdown)
            if self.host.tracer:
                undo.callback(self.host.tracer.close)
            undo.callback(self.host.transport.close)
            for service in (*(endpoint.services if endpoint else ()), *self._services):
                service.start()
                undo.callback(service.stop)
            if endpoint:
                self._add_handlers(endpoint, undo)
            self._add_health(undo)
            self._grpc.start()
            undo.callback(lambda: self._grpc.stop(settings.drain_grace_s).wait())
            if endpoint:
                offered = [service.descriptor.full_name for service in self._services if service.descriptor]
                endpoint.cluster.join(self._role, self.address, offered, settings.member_ttl_s)
            self._taking_calls = True
            self._undo = undo.pop_all()
        log.info("serving", address=self.address, tls=bool(settings.certs))
        return self

    def __exit__(self, *_: object) -> None:
        log.info("draining")
        with self._undo:
            self._taking_calls = False
            if self._endpoint:
                self._endpoint.cluster.leave()
            time.sleep(self._settings.drain_delay_s)
            for service in self._services:
                service.drain()
            if self._endpoint:
                self._endpoint.authorizer.closing = True
        log.info("stopped")

    def _add_handlers(self, endpoint: _Endpoint, undo: ExitStack) -> None:
        forwarder = Forwarder(self.host.transport, endpoint.cluster.picker)
        interceptor = Interceptor(endpoint.authorizer, forwarder, self.host.tracer, self._settings)
        undo.callback(interceptor.close)
        names = [health.SERVICE_NAME, *(descriptor.full_name for descriptor in contract())]
        services = (*endpoint.services, *(reflection(names) for reflection in REFLECTIONS), *self._services)
        here = {service.descriptor: service for service in services}
        for descriptor in contract():
            handlers = {method.name: interceptor.handler(method, here.get(descriptor)) for method in descriptor.methods}
            self._grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(descriptor.full_name, handlers)])

    def _add_health(self, undo: ExitStack) -> None:
        servicer, ended = health.HealthServicer(), threading.Event()
        states = health_pb2.HealthCheckResponse
        health_pb2_grpc.add_HealthServicer_to_server(servicer, self._grpc)
        servicer.set(LIVENESS, states.SERVING)
        names = ["", *(service.descriptor.full_name for service in self._services if service.descriptor)]

        def report(ready: bool) -> bool:
            for name in names:
                servicer.set(name, states.SERVING if ready else states.NOT_SERVING)
            return ready

        def follow(reported: bool) -> None:
            while not ended.wait(HEALTH_TICK_S):
                if self.ready() != reported:
                    reported = report(not reported)

        threading.Thread(target=follow, args=[report(False)], name="health", daemon=True).start()
        undo.callback(ended.set)


def _mutual_tls(certificates: RotatingCredentials, role: str) -> grpc.ServerCredentials:
    """gRPC asks for the configuration before each handshake, which is how new certificates take effect."""
    in_use = certificates.current()
    if (name := identity.describe(in_use.certificate)[0]) != identity.SERVICE_PREFIX + role:
        raise InvalidInput(
            f"--certs holds the certificate of {name!r}, but this service needs {identity.SERVICE_PREFIX + role!r}",
            "INVALID_CERTIFICATES",
        )
    left = Gauge("samegrain_certificate_left_ratio", "The share of the serving certificate's life that is left")
    left.set_function(lambda: identity.share_left(certificates.current().certificate))

    def configuration() -> grpc.ServerCertificateConfiguration:
        return grpc.ssl_server_certificate_configuration([(in_use.key, in_use.certificate)], in_use.ca)

    def changed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal in_use
        before, in_use = in_use, certificates.current()
        return None if in_use == before else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), changed, require_client_authentication=True)  # type: ignore[arg-type]
