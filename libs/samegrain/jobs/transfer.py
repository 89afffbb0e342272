"""A job's tables on their way to the coordinator, and its result on the way back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from samegrain.jobs.bundles import Buffer, pack, pieces, unpack
from samegrain.jobs.messages import choice_of
from samegrain.matching.resolution import Resolution
from samegrain.proto.v1.datasets_pb2 import ExportDatasetRequest
from samegrain.proto.v1.jobs_pb2 import DiffJobsRequest, FetchResultRequest, JobSpec, SubmitJobRequest
from samegrain.tables.formats.arrow_ipc import decode_table, encode_table
from samegrain.tables.read import read_bytes, read_table


@dataclass(frozen=True)
class Upload:
    """A job's spec and tables. Iterating gives the messages of SubmitJob, made as they are needed."""

    spec: JobSpec
    tables: Mapping[int, pa.Table]
    """By their places among the spec's inputs."""

    def __iter__(self) -> Iterator[SubmitJobRequest]:
        yield SubmitJobRequest(spec=self.spec)
        for number, table in self.tables.items():
            for piece in pieces([encode_table(table)]):
                yield SubmitJobRequest(input=number, data=piece)
        yield SubmitJobRequest(last=True)


class JobInMemory(Protocol):
    id: str
    resolution: Resolution
    """Once the job has succeeded."""


class InProcessJobService(Protocol):
    """What a coordinator offers, besides its RPCs, to a caller in the same process."""

    def run_in_memory(self, spec: JobSpec, tables: Sequence[pa.Table]) -> AbstractContextManager[JobInMemory]:
        """Queue a job that copies and stores nothing. Leaving the context cancels it if need be, and deletes it."""


def read_input(data: Buffer, name: str, arrow: bool, note: Callable[[str], object], reading: Any = None) -> pa.Table:
    return (
        read_table(decode_table(data), note=note)
        if arrow
        else read_bytes(bytes(data), name, note=note, **reading or {})
    )


def pack_resolution(resolution: Resolution) -> list[memoryview]:
    tables = {name: np.asarray(encode_table(table)) for name, table in resolution.tables().items()}
    return pack(tables, resolution.to_json())


def unpack_resolution(data: Buffer) -> Resolution:
    tables, text = unpack(data)
    return Resolution.from_parts({name: decode_table(array.data) for name, array in tables.items()}, text)


def table_file(table: pa.Table, request: FetchResultRequest | DiffJobsRequest | ExportDatasetRequest) -> Buffer:
    """In the format that the request names."""
    from samegrain.tables.write import table_bytes

    format = choice_of(request, "table_format", "format") or "csv"
    return encode_table(table) if format == "arrow" else table_bytes(table, format)
