"""Real etcd clusters on loopback."""

import json
import os
import platform
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.support.daemons import Daemon, program, steady_port
from tests.support.proxy import Proxy

# etcd 3.4 asks for this before it will run on Arm.
_ENVIRONMENT = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {}


class Etcd:
    """A context manager. Each of `members` has `kill`, `start`, `freeze` and `thaw`.

    With `certs`, a folder of ca.crt, tls.crt and tls.key, it serves mutual TLS. `flags` go to etcd.
    """

    def __init__(self, size=1, certs=None, flags=()):
        self._closing = ExitStack()
        self.folder = Path(self._closing.enter_context(tempfile.TemporaryDirectory(prefix="samegrain-etcd-")))
        self._certs = certs
        peers = {f"m{n}": f"http://127.0.0.1:{steady_port()}" for n in range(size)}
        self._cluster = ",".join(f"{name}={url}" for name, url in peers.items())
        self._peers = peers
        self.members = [self._member(name, flags) for name in peers]
        self.endpoints = [member.address for member in self.members]

    def _identity(self, name):
        return [
            f"--name={name}",
            f"--data-dir={self.folder / name}",
            f"--initial-cluster={self._cluster}",
            f"--initial-advertise-peer-urls={self._peers[name]}",
        ]

    def _member(self, name, flags):
        port = steady_port()
        url = f"{'https' if self._certs else 'http'}://127.0.0.1:{port}"
        command = [program("etcd"), *self._identity(name), f"--listen-peer-urls={self._peers[name]}", *flags]
        command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}", "--logger=zap"]
        if self._certs:
            command += ["--client-cert-auth", *self._tls_flags("trusted-ca-file", "cert-file", "key-file")]
        member = Daemon(command, port, self.folder / f"{name}.log", env=os.environ | _ENVIRONMENT)
        self._closing.callback(member.kill)
        return member

    def _tls_flags(self, *names):
        files = ("ca.crt", "tls.crt", "tls.key")
        return [f"--{name}={self._certs / file}" for name, file in zip(names, files, strict=True) if self._certs]

    def start(self):
        """Start the members that are down, and wait until all of them answer."""
        for member in self.members:
            member.start()
        for member in self.members:
            member.wait_until(lambda at=member: at.listening() and self._answers(at))

    def _answers(self, member):
        done = self.ctl("get", "health", endpoints=[member.address], check=False)
        return done.returncode == 0 or "user name is empty" in done.stderr

    def kill(self):
        for member in self.members:
            member.kill()

    def restart(self):
        self.kill()
        self.start()

    def leader(self):
        for member in self.members:
            done = self.ctl("endpoint", "status", "--write-out=json", endpoints=[member.address], check=False)
            status = json.loads(done.stdout)[0]["Status"] if done.returncode == 0 else None
            if status and status.get("leader") == status["header"]["member_id"]:
                return member
        return None

    def restore(self, snapshot, only=None):
        """Replace the data of every member, or of those named, with a file from `ctl("snapshot", "save", path)`."""
        self.kill()
        token = secrets.token_hex(4)
        for name in only or self._peers:
            (self.folder / name).rename(self.folder / f"{name}-{token}")
            self.ctl("snapshot", "restore", snapshot, f"--initial-cluster-token={token}", *self._identity(name))
        if only:  # some will find no quorum
            for member in self.members:
                member.start().wait_until(member.listening)
        else:
            self.start()

    def ctl(self, *arguments, endpoints=None, check=True):
        """Run etcdctl."""
        endpoint = (endpoints or [member.address for member in self.members if member.running()] or self.endpoints)[0]
        command = [program("etcdctl"), f"--endpoints={endpoint}", *self._tls_flags("cacert", "cert", "key")]
        done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def link(self):
        """Endpoints for one client alone, which can then be partitioned from the whole cluster."""
        return Link([self._closing.enter_context(closing(Proxy(member.port))) for member in self.members])

    def flags(self):
        """Settings for `launch` that give its processes an empty store of their own."""
        return {"etcd": self.endpoints, "etcd_prefix": f"{secrets.token_hex(4)}/"}

    def store(self, endpoints=None, **options):
        from samegrain.rpc.client.channels import dial
        from samegrain.store.etcd import EtcdStore

        options.setdefault("dial", lambda endpoint, settings: dial([endpoint], settings, self._certs))
        return self._closing.enter_context(EtcdStore(endpoints or self.endpoints, **options))

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._closing.close()


class Link:
    def __init__(self, proxies):
        self._proxies = proxies
        self.endpoints = [proxy.address for proxy in proxies]

    def cut(self):
        for proxy in self._proxies:
            proxy.cut()

    def heal(self):
        for proxy in self._proxies:
            proxy.heal()


@pytest.fixture(scope="session")
def shared_etcd():
    """One member for tests that do it no harm and keep to a prefix of their own."""
    with Etcd() as running:
        yield running


@pytest.fixture
def etcd():
    with Etcd() as running:
        yield running


@pytest.fixture
def etcd_cluster():
    with Etcd(3) as running:
        yield running


@pytest.fixture(params=["sqlite", "etcd"])
def store(request, tmp_path):
    """An empty store of each kind."""
    from samegrain.store.sqlite import SqliteStore

    if request.param == "sqlite":
        opened = SqliteStore(tmp_path / "store.sqlite")
    else:
        opened = request.getfixturevalue("shared_etcd").store(prefix=f"{secrets.token_hex(4)}/")
    with opened:
        yield opened
