"""An S3 server on loopback: moto."""

import os
import secrets
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.daemons import Daemon, steady_port


class S3:
    """A context manager. `env` holds the variables that point a client at it, and at nothing else."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="samegrain-s3-")
        port = steady_port()
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port]
        self.server = Daemon(command, port, Path(self._folder.name) / "log", env=os.environ | self.env)

    def new_bucket(self):
        """The URL of an empty bucket."""
        name = f"test-{secrets.token_hex(4)}"
        connection = HTTPConnection(self.server.address)
        connection.request("PUT", f"/{name}")
        assert connection.getresponse().status == 200
        connection.close()
        return f"s3://{name}"

    def __enter__(self):
        self.server.start().wait_until(self.server.listening)
        return self

    def __exit__(self, *_):
        self.server.kill()
        self._folder.cleanup()


@pytest.fixture(scope="session")
def s3():
    with S3() as running:
        yield running


@pytest.fixture
def s3_url(s3, monkeypatch):
    """An empty bucket, with the environment set for this process and those that it starts."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return s3.new_bucket()
