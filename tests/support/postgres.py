"""A real PostgreSQL on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.daemons import Daemon, program, steady_port


class Postgres:
    """A context manager. `new_database()` gives the URL of an empty database."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="samegrain-postgres-"))
        self._password = secrets.token_hex(8)
        # PostgreSQL refuses to run as root. Popen's own `user` needs a full fork, which can crash while gRPC is busy.
        self._as_nobody = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []
        port = steady_port()
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        self._server = Daemon([*self._as_nobody, *command], port, self.folder / "log", cwd=self.folder)

    def url(self, database="postgres"):
        return f"postgresql://samegrain:{self._password}@{self._server.address}/{database}"

    def new_database(self):
        import psycopg

        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        import psycopg

        def answers():
            try:
                psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                return False
            return True

        self._server.start().wait_until(answers)

    def kill(self):
        """As in a crash: no checkpoint, and every connection is dropped."""
        self._server.kill(signal.SIGQUIT)

    def __enter__(self):
        (self.folder / "password").write_text(self._password)
        if self._as_nobody:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--username=samegrain", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        command = [*self._as_nobody, program("initdb"), "--no-locale", *options, "data"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self.folder)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)


@pytest.fixture(scope="session")
def postgres():
    """Shared: a test that kills it must start it again."""
    with Postgres() as running:
        yield running


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'database.sqlite'}"
    return request.getfixturevalue("postgres_url")
