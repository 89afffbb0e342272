import json
import os

import pytest

from tests.e2e.cluster import NAME, WAIT_S, Release

VALUES = {
    "etcd": {"members": 3},
    "clients": [{"name": "billing"}, {"name": "stranger"}],
    "rules": [
        {"principal": "billing", "action": "generate", "resource": "schemas/shop"},
        {"principal": "billing", "action": "route", "resource": "maps"},
    ],
    "schemas": [{"name": "shop"}],
    "maps": [{"name": "tenants", "shards": ["a", "b", "c"]}],
}


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    context, image = os.environ.get("E2E_CONTEXT"), os.environ.get("E2E_IMAGE")
    assert context and image, "run this with `make e2e`, or `make e2e-run CONTEXT=name IMAGE=repository:tag`"
    release = Release(context, image, os.environ.get("E2E_VALUES"), dict(VALUES), tmp_path_factory.mktemp("e2e"))
    release.kubectl("create", "namespace", release.namespace)
    try:
        release.kubectl("label", "namespace", release.namespace, "pod-security.kubernetes.io/enforce=restricted")
        release.upgrade()
        yield release
    except BaseException:
        release.describe()
        raise
    finally:
        release.kubectl("delete", "namespace", release.namespace, f"--timeout={WAIT_S}s")


@pytest.fixture
def release(installed, request):
    failures = request.session.testsfailed
    yield installed
    if request.session.testsfailed > failures:
        installed.describe()


@pytest.fixture(scope="session")
def caller(installed):
    """The name of a pod that is no part of the release, and holds the declared client's Secret."""
    security = {"runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    container = {
        "name": "caller",
        "image": installed.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", "infinity"],
        "env": [{"name": "SAMEGRAIN_SERVER", "value": f"{NAME}:7800"}, {"name": "SAMEGRAIN_CERTS", "value": "/certs"}],
        "securityContext": security | {"seccompProfile": {"type": "RuntimeDefault"}},
        "volumeMounts": [{"name": "certs", "mountPath": "/certs"}],
    }
    volume = {"name": "certs", "secret": {"secretName": f"{NAME}-client-billing"}}
    spec = {"containers": [container], "volumes": [volume], "terminationGracePeriodSeconds": 1}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "caller"}, "spec": spec}
    installed.kubectl("create", "--filename=-", input=json.dumps(pod).encode())
    installed.kubectl("wait", "--for=condition=Ready", "pod/caller", f"--timeout={WAIT_S}s")
    return "caller"
