"""The HTTP port: Prometheus metrics, liveness and readiness. Kubernetes' gRPC probes cannot speak TLS."""

import socket
import threading
from collections.abc import Callable
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from samegrain.errors import InvalidInput
from samegrain.rpc.client.channels import split_address


def serve_probes(address: str, ready: Callable[[], bool]) -> ThreadingHTTPServer:
    host, port = split_address(address)

    class Probes(MetricsHandler):
        timeout = 5

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
                return
            self.send_response({"/livez": 200, "/readyz": 200 if ready() else 503}.get(path, 404))
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """Probes arrive every few seconds, and are not events."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Probes)
    except OSError as error:
        raise InvalidInput(f"--metrics-listen: cannot listen on {address}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    return server
