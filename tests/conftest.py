import os
import signal
from pathlib import Path

import pytest

from tests.support.spark import LOOPBACK

pytest_plugins = ["tests.support.services", "tests.support.etcd", "tests.support.postgres", "tests.support.s3"]

os.environ["SAMEGRAIN_WARM_UP"] = "false"  # most services in tests never run a kernel
os.environ.update(LOOPBACK)
os.environ["PATH"] = f"{Path(__file__).parents[1]}/.tools/servers/bin{os.pathsep}{os.environ['PATH']}"  # for Java
for name in ("SAMEGRAIN_SERVER", "SAMEGRAIN_CERTS", "SAMEGRAIN_CONFIG", "KUBERNETES_SERVICE_HOST"):
    os.environ.pop(name, None)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background ignores it, and so would children


@pytest.fixture(autouse=True, scope="session")
def _never_the_real_home(tmp_path_factory):
    os.environ["SAMEGRAIN_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test's own SAMEGRAIN_HOME."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SAMEGRAIN_HOME", str(folder))
    return folder
