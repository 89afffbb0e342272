"""A real PostgreSQL on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.daemons import Daemon, program, steady_port


class Postgres:
    """A context manager. `new_database()` gives the URL of an empty database."""

    def __init__(self, standby_of=None):
        self._primary = standby_of
        self.folder = Path(tempfile.mkdtemp(prefix="samegrain-postgres-"))
        self._password = standby_of._password if standby_of else secrets.token_hex(8)
        # PostgreSQL refuses to run as root. Popen's own `user` needs a full fork, which can crash while gRPC is busy.
        self._as_nobody = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []
        port = steady_port()
        command = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        self._server = Daemon([*self._as_nobody, *command], port, self.folder / "log", cwd=self.folder)
        self.address = self._server.address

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

    def freeze(self):
        self._server.freeze()
        self._signal_backends(signal.SIGSTOP)

    def thaw(self):
        self._signal_backends(signal.SIGCONT)
        self._server.thaw()

    def _signal_backends(self, how):
        listed = subprocess.run(["pgrep", "-P", str(self._server.process.pid)], capture_output=True, text=True)
        for pid in listed.stdout.split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), how)

    def promote(self):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute("SELECT pg_promote()")

    @contextmanager
    def behind_pgbouncer(self, url):
        """The same database in transaction mode, with fewer sessions than a client has connections."""
        port = steady_port()
        (self.folder / "users").write_text(f'"samegrain" "{self._password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        command = [*self._as_nobody, program("pgbouncer"), "pgbouncer.ini"]
        pooler = Daemon(command, port, self.folder / "pgbouncer.log", cwd=self.folder)
        try:
            pooler.start().wait_until(pooler.listening)
            yield url.replace(self.address, pooler.address)
        finally:
            pooler.kill()

    def _copy_primary(self):
        self._primary._server.kill(signal.SIGINT)
        subprocess.run(["cp", "-a", self._primary.folder / "data", self.folder], check=True)
        self._primary.start()
        (self.folder / "data/standby.signal").touch()
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"primary_conninfo = '{self._primary.url()}'\n")

    def __enter__(self):
        (self.folder / "password").write_text(self._password)
        if self._as_nobody:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "nobody")
        options = ["--username=samegrain", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        command = [*self._as_nobody, program("initdb"), "--no-locale", *options, "data"]
        if self._primary:
            self._copy_primary()
        else:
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
