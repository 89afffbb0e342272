"""Kubernetes Secrets, through the API server."""

import json
import os
import ssl
from base64 import b64decode, b64encode
from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple

from samegrain.errors import Conflict, WrongState

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TIMEOUT_S = 30


class Secret(NamedTuple):
    name: str
    files: Mapping[str, bytes]
    version: str


class Secrets:
    """Those of this pod's namespace, as its service account."""

    def __init__(self) -> None:
        if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
            raise WrongState("this command runs only in a pod of the Helm chart: elsewhere, use `samegrain certs`")
        trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        self._api = HTTPSConnection(host, int(os.environ["KUBERNETES_SERVICE_PORT"]), timeout=TIMEOUT_S, context=trust)
        self._namespace = (ACCOUNT / "namespace").read_text()

    def read(self, name: str) -> Secret:
        found = self._request("GET", name)
        files = {file: b64decode(content) for file, content in found.get("data", {}).items()}
        return Secret(name, files, found["metadata"]["resourceVersion"])

    def update(self, secret: Secret, files: Mapping[str, bytes]) -> None:
        """Raises `Conflict` if it has changed since it was read, so two jobs at once cannot make two CAs."""
        data = {file: b64encode(content).decode() for file, content in files.items()}
        self._request("PATCH", secret.name, json.dumps({"metadata": {"resourceVersion": secret.version}, "data": data}))

    def _request(self, method: str, name: str, body: str | None = None) -> Any:
        headers = {
            "Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}",
            "Content-Type": "application/merge-patch+json",
        }
        self._api.request(method, f"/api/v1/namespaces/{self._namespace}/secrets/{name}", body, headers)
        reply = self._api.getresponse()
        content = reply.read()
        if reply.status != HTTPStatus.OK:
            kind = Conflict if reply.status == HTTPStatus.CONFLICT else WrongState
            raise kind(f"Kubernetes answered {method} of the Secret {name} with {reply.status} {reply.reason}")
        return json.loads(content)
