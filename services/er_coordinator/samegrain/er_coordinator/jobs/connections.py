"""The databases and buckets that the operator has named, which jobs may read and write directly."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from samegrain.errors import InvalidInput, NotFound, PermissionDenied, WrongState
from samegrain.matching.resolution import Resolution
from samegrain.names import checked_name
from samegrain.proto.v1.jobs_pb2 import ConnectionTable, JobOutput, JobSpec
from samegrain.rpc.auth.rules import Action
from samegrain.rpc.service import Call
from samegrain.tables.connectors import urls
from samegrain.tables.connectors.globs import has_wildcard
from samegrain.tables.connectors.interface import Sink, WriteOptions
from samegrain.tables.connectors.sinks import check_apart, open_sink

MAX_PLACE_BYTES = 1024
"""Of a path or a table's name, which a job's record holds."""
MAX_QUERY_CHARS = 1 << 16


def authorize(spec: JobSpec, call: Call) -> None:
    """The job will act as the coordinator, so the caller's own rights are settled here."""
    uses: list[tuple[Action, ConnectionTable]]
    uses = [("read", given.connection) for given in spec.inputs if given.HasField("connection")]
    uses += [("update", spec.output.connection)] if spec.HasField("output") else []
    for action, given in uses:
        if urls.is_url(given.name):  # which may hold a password, and so is not repeated
            raise _invalid("A connection is given by its name, not by a URL.")
        call.require(action, f"connections/{checked_name('connection', given.name)}")
    if uses:
        call.note(connections=[f"{action} {name_of(given)[:MAX_PLACE_BYTES]}" for action, given in uses])


def name_of(given: ConnectionTable) -> str:
    """As callers know it, which tells nothing of the connection's URL."""
    return urls.Url(scheme=urls.CONNECTION, host=given.name, path=given.path, table=given.table, query=given.query).name


def output_fields(output: JobOutput) -> dict[str, Any]:
    """For a job's record."""
    place = {name: getattr(output.connection, name) for name in ("name", "path", "table")}
    return {"connection": place, "replace": output.replace, "format": output.format}


class Connections:
    """Each is a file that holds a URL. It is read at each use, so a new password needs no restart."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def locate(self, given: ConnectionTable) -> urls.Url:
        """Nothing of the caller's is parsed as a URL, so it cannot choose a host or a setting."""
        if len(given.path.encode() + given.table.encode()) > MAX_PLACE_BYTES or len(given.query) > MAX_QUERY_CHARS:
            raise _invalid(f"A path or a table has at most {MAX_PLACE_BYTES:,} bytes, a query {MAX_QUERY_CHARS:,}.")
        base, alias = self._url(given.name), name_of(given)
        if base.is_database:
            if given.path or (given.table and given.query):
                raise _invalid(f"The connection {given.name} is a database: give it one table or query, and no path.")
            return dataclasses.replace(base, table=given.table, query=given.query, alias=alias)
        if given.table or given.query:
            raise _invalid(f"The connection {given.name} is a bucket: give it a path, and no table or query.")
        names = given.path.removesuffix("/").split("/") if given.path else []
        if any(name in ("", ".", "..") or "\\" in name or not name.isprintable() for name in names):
            raise PermissionDenied(
                "A path in a connection has no backslash, and no name that is empty, . or ..", "PATH_NOT_ALLOWED"
            )
        prefix = base.path.rstrip("/")
        return dataclasses.replace(base, path=f"{prefix}/{given.path}" if prefix else given.path, alias=alias)

    def check_output(self, spec: JobSpec) -> None:
        """Before the job runs."""
        if spec.HasField("output"):
            sink = self._sink(spec.output, WriteOptions())
            inputs = (self.locate(given.connection) for given in spec.inputs if given.HasField("connection"))
            check_apart(self.locate(spec.output.connection), inputs, spec.output.replace)
            sink.check()

    def write(
        self,
        job: str,
        output: Mapping[str, Any],
        inputs: Sequence[pa.Table],
        resolution: Resolution,
        before_commit: Callable[[], object],
    ) -> None:
        """After a failover it may be called again: an object gets the same bytes, and a table is left as it is."""
        from samegrain.tables.results import result_table

        table = result_table(inputs, resolution)
        sink = self._sink(JobOutput(**output), WriteOptions(job=job, before_commit=before_commit))
        sink.write(table.schema, table.to_batches())

    def _sink(self, output: JobOutput, options: WriteOptions) -> Sink:
        options = dataclasses.replace(options, format=output.format or None, replace=output.replace)
        return open_sink(self.locate(output.connection), options)

    def _url(self, name: str) -> urls.Url:
        file = self._folder and self._folder.expanduser() / checked_name("connection", name)
        if not file or not file.is_file():
            raise NotFound(f"The coordinator has no connection {name!r} (--connections).", "UNKNOWN_CONNECTION")
        try:
            url = urls.parse(file.read_text().strip())
        except (OSError, UnicodeError, InvalidInput):
            url = None
        # With a wildcard, the folder would stand for others too.
        usable = url and (url.scheme in urls.POSTGRESQL or (url.scheme in urls.BUCKETS and not has_wildcard(url.path)))
        if not url or not usable or url.table or url.query:
            raise WrongState(
                f"The file of the connection {name} must be readable, and hold the URL of a PostgreSQL database or of "
                "a bucket's folder, without wildcards.",
                "INVALID_CONNECTION",
            )
        return url


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "INVALID_OPTIONS")
