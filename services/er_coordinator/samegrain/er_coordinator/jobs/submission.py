"""Validates a submitted job's specification, and receives its files."""

import hashlib
import itertools
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import cast

from samegrain.balancing.balancers import DEFAULT_BALANCER, check_balancer
from samegrain.er_coordinator.jobs import connections
from samegrain.er_coordinator.jobs.job import StoredJob
from samegrain.er_coordinator.jobs.memory import LEAST_PER_FILE_BYTE
from samegrain.er_coordinator.jobs.settings import JobSettings
from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.errors import InvalidInput, LimitExceeded, NotFound, PermissionDenied
from samegrain.jobs.bundles import PIECE_BYTES, Buffer
from samegrain.jobs.messages import choice_of, reading_of
from samegrain.matching.options import Options
from samegrain.proto.v1.jobs_pb2 import JobInput, JobSpec, SubmitJobRequest
from samegrain.rpc.service import Call
from samegrain.tables.connectors import urls
from samegrain.tables.connectors.sources import gather, open_source
from samegrain.tables.formats.arrow_ipc import encode_table
from samegrain.tables.options import ReadKeywords

MAX_REQUEST_ID_CHARS = 128
MAX_NAME_CHARS = 255
MAX_PATH_CHARS = 4096
MAX_NOTES = 20


def request_key(principal: str, request_id: str) -> str:
    """Stands for both. It is empty without a request id."""
    if len(request_id) > MAX_REQUEST_ID_CHARS:
        raise InvalidInput(f"A request id has at most {MAX_REQUEST_ID_CHARS} characters.", "INVALID_OPTIONS")
    return request_id and hashlib.sha256(json.dumps([principal, request_id]).encode()).hexdigest()


def new_record(spec: JobSpec, options: Options, call: Call) -> JobRecord:
    """The job's record, without an id yet."""
    balancer = choice_of(spec, "balancer_kind", "balancer")[:MAX_NAME_CHARS] or DEFAULT_BALANCER
    check_balancer(balancer, spec.whole_blocks)
    owner = call.principal
    return JobRecord(
        id="",
        owner=owner,
        origin=call.propagated_headers(),
        request_key=request_key(owner, spec.request_id),
        inputs=[*map(_described, spec.inputs)],
        balancer=balancer,
        whole_blocks=spec.whole_blocks,
        max_workers=spec.max_workers or None,
        output=connections.output_fields(spec.output) if spec.HasField("output") else None,
        load=f"{options.dataset}/{options.source}" if options.dataset else "",
    )


def input_name(given: JobInput) -> str:
    place = connections.name_of(given.connection) if given.HasField("connection") else given.server_path
    return urls.shown(given.name or place)


def _described(given: JobInput) -> dict[str, object]:
    if given.reading.ByteSize() > MAX_NAME_CHARS:
        raise InvalidInput(f"An input's reading options take at most {MAX_NAME_CHARS} bytes.", "INVALID_OPTIONS")
    name, reading = (input_name(given) or "the input")[-MAX_NAME_CHARS:], reading_of(given)
    if given.HasField("connection"):
        if given.server_path:
            raise InvalidInput("An input has a server_path or a connection, not both.", "INVALID_OPTIONS")
        return {"name": name, "arrow": True}
    return {"name": name, "arrow": given.arrow, **({"reading": reading} if reading else {})}


def receive(
    job: StoredJob,
    spec: JobSpec,
    options: Options,
    requests: Iterable[SubmitJobRequest],
    settings: JobSettings,
    claim: Callable[[int], object],
) -> dict[str, str]:
    """Write the job's files, and give their names by role. `claim` is told the memory that reading takes.

    What the server reads itself is copied, since it might change before a new leader runs the job again.
    """
    room = settings.max_upload_mb << 20

    def check_room(size: int) -> None:
        if size > room:
            raise LimitExceeded(
                f"A job's inputs may be {settings.max_upload_mb:,} MB at most (--max-upload-mb).", "UPLOAD_TOO_LARGE"
            )

    def counted(pieces: Iterable[Buffer]) -> Iterator[Buffer]:
        nonlocal room
        for piece in pieces:
            check_room(len(piece))
            room -= len(piece)
            yield piece

    def on_growth(size: int) -> None:
        check_room(size)
        claim(LEAST_PER_FILE_BYTE * size)

    named = connections.Connections(settings.connections)
    named.check_output(spec)
    places = {
        at: named.locate(given.connection) for at, given in enumerate(spec.inputs) if given.HasField("connection")
    }

    files = {"options": job.write("options", [options.to_json().encode()])}
    for number, given in enumerate(spec.inputs):
        if given.server_path:
            files[f"input{number}"] = job.write("input", counted(_on_server(given.server_path, settings.input_roots)))
    for number, messages in itertools.groupby(_with_data(requests), lambda request: request.input):
        if number >= len(spec.inputs) or f"input{number}" in files or number in places:
            raise InvalidInput(f"Data for input {number} was not expected there.", "MALFORMED_UPLOAD")
        files[f"input{number}"] = job.write("input", counted(request.data for request in messages))
    notes: list[str] = []
    for number, url in places.items():
        reading = cast(ReadKeywords, reading_of(spec.inputs[number]) | {"note": notes.append})
        table = gather(open_source(url, reading, room), reading, on_growth)
        files[f"input{number}"] = job.write("input", counted([encode_table(table)]))
    if notes:
        files["notes"] = job.write("notes", [json.dumps(notes[:MAX_NOTES]).encode()])
    for number, described in enumerate(job.record.inputs):
        if f"input{number}" not in files:
            raise InvalidInput(f"Cannot read {described['name']}: it is empty.", "EMPTY_FILE")
    return files


def _with_data(requests: Iterable[SubmitJobRequest]) -> Iterator[SubmitJobRequest]:
    last = False
    for request in requests:
        if last:
            raise InvalidInput("A message came after the one marked `last`.", "MALFORMED_UPLOAD")
        last = request.last
        if request.data:
            yield request
    if not last:
        raise InvalidInput("The upload ended before a message marked `last`.", "INCOMPLETE_UPLOAD")


def _on_server(name: str, roots: Sequence[Path]) -> Iterator[bytes]:
    """Links are followed before the check, and a refusal does not tell whether the file exists."""
    usable = Path(name).is_absolute() and len(name) <= MAX_PATH_CHARS and "\0" not in name
    path = Path(os.path.realpath(name)) if usable else None
    if path is None or not any(path.is_relative_to(root.expanduser().resolve()) for root in roots):
        raise PermissionDenied(
            "A file on the server needs an absolute path, under one of the coordinator's --input-roots.",
            "PATH_NOT_ALLOWED",
        )
    try:
        # Without blocking, since the path might be a pipe's.
        with open(path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            opened = os.fstat(file.fileno())
            if not stat.S_ISREG(opened.st_mode) or path.resolve() != path or not os.path.samestat(opened, path.stat()):
                raise InvalidInput(f"Cannot read {name}: it is not an ordinary file.", "UNREADABLE_FILE")
            yield from iter(partial(file.read, PIECE_BYTES), b"")
    except FileNotFoundError:
        raise NotFound(f"Cannot read {name}: there is no such file on the server.", "FILE_NOT_FOUND") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {name}: {error.strerror}.", "UNREADABLE_FILE") from None
