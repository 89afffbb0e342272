"""kill -9 in mid-write leaves the old table or object whole."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.jobs.cluster import people

# It sends 20 MB, which is more than a database keeps in memory and than one part of an upload, and then it waits.
WRITER = """
import sys, pyarrow as pa
from samegrain.tables.connectors.interface import WriteOptions
from samegrain.tables.connectors.sinks import open_sink

def wait():
    print("writing", flush=True)
    sys.stdin.read()

def batches():
    yield from [batch] * 4
    if sys.argv[2] == "among the rows":
        wait()

batch = pa.record_batch({"text": ["x" * 100] * 50_000})
options = WriteOptions(replace=True, before_commit=wait if sys.argv[2] == "at the commit" else lambda: None)
open_sink(sys.argv[1], options).write(batch.schema, batches())
"""


@contextmanager
def killed_writer(url, moment, **env):
    command = [sys.executable, "-c", WRITER, url, moment]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | env) as writer:
        try:
            yield writer
            assert writer.poll() is None
        finally:
            writer.kill()


@pytest.mark.parametrize("moment", ["among the rows", "at the commit"])
@pytest.mark.parametrize("scheme", ["postgresql", "sqlite", "duckdb"])
def test_a_table(scheme, moment, request, tmp_path):
    database = request.getfixturevalue("postgres_url") if scheme == "postgresql" else f"{scheme}:///{tmp_path}/a.db"
    write_table(people(), url := f"{database}?table=t")
    with killed_writer(url, moment) as writer:
        assert writer.stdout.readline() == b"writing\n"
    assert read_table(url).equals(people())
    if scheme == "postgresql":
        tables = read_table(database, query="SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert tables.to_pydict() == {"tablename": ["t"]}
    write_table(people()[:1], url, replace=True)


@contextmanager
def stalling(port, after_bytes):
    """Gives the port of a proxy, and an event that is set once it has passed on so much, and passes on no more."""
    stalled, sent, sockets = threading.Event(), [0], []

    def pump(source, sink):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and not stalled.is_set():
                sink.sendall(data)
                sent[0] += len(data)
                if sent[0] > after_bytes:
                    stalled.set()

    def serve():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                sockets.extend(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], stalled
        for own in (listener, *sockets):
            with suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)
            own.close()


def test_an_object(s3, s3_url):
    write_table(people(), url := f"{s3_url}/out.csv")
    with (
        stalling(s3.server.port, after_bytes=15 << 20) as (port, stalled),
        killed_writer(url, "never", AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}"),
    ):
        assert stalled.wait(60)
    assert read_table(url).equals(people())
    assert read_table(f"{s3_url}/").equals(people())
