"""Samegrain's command and services, as real processes."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import grpc
import pytest

from samegrain.client import connect
from samegrain.local import start
from samegrain.rpc.auth.tokens import token_file

COMMAND = [sys.executable, "-m", "samegrain.cli"]
ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("SAMEGRAIN_SHARED", ROOT.parent / "shared"))
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="no shared data: set SAMEGRAIN_SHARED")


def limited(name, limit):
    """COMMAND under a resource limit. A `preexec_fn` would fork this process, and gRPC may abort in the child."""
    start = "import os, resource, sys; resource.setrlimit(resource.{}, [{}] * 2); os.execv(sys.argv[1], sys.argv[1:])"
    return [sys.executable, "-c", start.format(name, limit), *COMMAND]


def samegrain(*arguments, status=0, command=COMMAND, **options):
    """Run the command, and check its exit status and that it printed no traceback."""
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def eventually(condition, timeout_s=60):
    """The first true value of `condition()`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"still not true after {timeout_s} s"
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def plain_channel(address):
    """As another language makes one for a service without TLS: it sends the owner's token with each call."""
    token = token_file(address).read_text()
    local = grpc.local_channel_credentials(grpc.LocalConnectionType.LOCAL_TCP)
    return grpc.secure_channel(
        address, grpc.composite_channel_credentials(local, grpc.access_token_call_credentials(token))
    )


class Running:
    """A command that serves. It starts at once, and `address` waits until it is ready."""

    def __init__(self, *arguments, env=None, **flags):
        words = [*map(str, arguments)]
        for name, value in flags.items():
            text = ",".join(value) if isinstance(value, list) else value
            words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}"))
        descriptor, name = tempfile.mkstemp(prefix="samegrain-log-")
        self._log = Path(name)
        self.process = subprocess.Popen(
            [*COMMAND, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=descriptor,
            text=True,
            env=os.environ | (env or {}),
        )
        os.close(descriptor)

    @cached_property
    def address(self):
        address = self.process.stdout.readline().strip()
        assert address, self.log()
        return address

    def log(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        """Drain it, and give its exit status."""
        self.process.terminate()
        return self.process.wait(90)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        self.process.stdin.close()
        self.process.stdout.close()
        if failure or "PYTEST_CURRENT_TEST" in os.environ:  # pytest shows it only if the test failed
            print(self.log()[-6000:], file=sys.stderr)
        self._log.unlink()


def serve(role, listen="127.0.0.1:0", **flags):
    """`samegrain serve`, with settings as keywords."""
    flags |= {} if "etcd" in flags or role == "worker" else {"sqlite": True}
    return Running("serve", role, listen=listen, supervised=True, **flags)


def up(home, **flags):
    return Running("up", port=0, env={"SAMEGRAIN_HOME": str(home)}, **flags)


@pytest.fixture
def launch():
    """`serve`, for processes that end with the test."""
    with ExitStack() as running:
        yield lambda role, **flags: running.enter_context(serve(role, **flags))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of one `samegrain up` that all tests share, so each must use names of its own."""
    with up(tmp_path_factory.mktemp("cluster"), workers=2) as running:
        yield running.address
        assert running.stop() == 0


@pytest.fixture(params=["embedded", "grpc"])
def sg(request):
    """A client on each transport."""
    with start() if request.param == "embedded" else connect(request.getfixturevalue("server")) as client:
        yield client
