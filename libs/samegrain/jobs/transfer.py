"""A job's tables on their way to the coordinator, and its resolution on the way back."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from samegrain.jobs.bundles import Buffer, pack, pieces, unpack
from samegrain.matching.resolution import Resolution
from samegrain.proto.v1.jobs_pb2 import JobSpec, SubmitJobRequest
from samegrain.tables.formats.arrow_ipc import decode_table, encode_table
from samegrain.tables.read import read_bytes, read_table


@dataclass
class Upload:
    """The messages of SubmitJob, made as they are needed.

    A coordinator in the same process sees this very object. If the job is `private`, which is to say that nobody
    will come back for it, it takes the tables as they are and leaves the resolution here: nothing is written.
    """

    spec: JobSpec
    tables: Mapping[int, pa.Table]
    """By their places among the spec's inputs."""
    private: bool = False
    resolution: Resolution | None = None

    def __iter__(self) -> Iterator[SubmitJobRequest]:
        yield SubmitJobRequest(spec=self.spec)
        for number, table in self.tables.items():
            for piece in pieces([encode_table(table)]):
                yield SubmitJobRequest(input=number, data=piece)
        yield SubmitJobRequest(last=True)


def read_input(data: Buffer, name: str, arrow: bool, note: Callable[[str], object]) -> pa.Table:
    return read_table(decode_table(data), note=note) if arrow else read_bytes(bytes(data), name, note=note)


def pack_resolution(resolution: Resolution) -> list[memoryview]:
    tables = {name: np.asarray(encode_table(table)) for name, table in resolution.tables().items()}
    return pack(tables, resolution.to_json())


def unpack_resolution(data: Buffer) -> Resolution:
    tables, text = unpack(data)
    return Resolution.from_parts({name: decode_table(array.data) for name, array in tables.items()}, text)
