"""What the fixtures for etcd, PostgreSQL and S3 have in common."""

import os
import random
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.services import ROOT, eventually

_given_out = set()


def program(name):
    """Where scripts/install-servers puts it."""
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    folders = [ROOT / ".tools/servers/bin", os.environ["PATH"], "/usr/sbin", *postgres]
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    assert found, f"{name} is not installed: run `make servers`"
    return found


def steady_port():
    """A free port below those that the kernel gives to clients, so that it stays free while its server is down."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given_out:
                _given_out.add(port)
                return port


class Daemon:
    """A server process on a loopback port, which can be stopped and started again."""

    def __init__(self, command, port, log, **popen):
        self.port, self.address = port, f"127.0.0.1:{port}"
        self._command, self._log, self._popen = [*map(str, command)], log, popen
        self.process = None

    def start(self):
        if not self.running():
            with self._log.open("ab") as log:
                self.process = subprocess.Popen(self._command, stdout=log, stderr=log, **self._popen)
        return self

    def running(self):
        return self.process is not None and self.process.poll() is None

    def wait_until(self, condition):
        def check():
            assert self.running(), self._log.read_text()[-3000:]
            return condition()

        eventually(check)

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    def freeze(self):
        """Returns once every thread has stopped: until then it may still answer."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
