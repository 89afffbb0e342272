"""Bundles: named NumPy arrays and a little JSON, as bytes that are read without a copy. Tasks and job files use them.

A bundle is a 16-byte prefix with the format number, then an Arrow IPC stream of one row. Each array is a binary column,
with its dtype and shape in the schema's metadata.
"""

import hashlib
import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from samegrain.errors import Internal, InvalidInput
from samegrain.matching.work import Arrays
from samegrain.tables.formats.arrow_ipc import decode_table
from samegrain.versions import check_format

FORMAT_VERSION = 2
PIECE_BYTES = 1 << 20
_PREFIX = struct.Struct("<4sIQ")  # magic, format, and in format 1 the length of its JSON header
_MAGIC = b"SGAB"

Buffer = bytes | bytearray | memoryview


class _Parts(list[memoryview]):
    """A file that keeps what Arrow writes to it, without copying."""

    closed = False

    def write(self, data: Any) -> None:
        self.append(memoryview(data).cast("B"))


def pack(arrays: Arrays, notes: Any = None) -> list[memoryview]:
    """The parts of the bundle, which share the arrays' memory."""
    columns = []
    for array in arrays.values():
        buffers = [None, *map(pa.py_buffer, (np.array([0, array.nbytes]), np.ravel(array).view(np.uint8)))]
        columns.append(pa.Array.from_buffers(pa.large_binary(), 1, buffers))
    batch = pa.record_batch(columns, list(arrays), metadata={"samegrain": json.dumps(_header(arrays, notes))})
    parts = _Parts([memoryview(_PREFIX.pack(_MAGIC, FORMAT_VERSION, 0))])
    with pa.ipc.new_stream(parts, batch.schema) as writer:
        writer.write_batch(batch)
    return parts


def unpack(data: Buffer) -> tuple[Arrays, Any]:
    """Read-only views of `data`, and the notes."""
    view = memoryview(data).toreadonly()
    try:
        magic, version, length = _PREFIX.unpack_from(view)
        if magic != _MAGIC:
            raise ValueError
        check_format("a job's data", version, FORMAT_VERSION)
        if version == 1:
            return _unpack_format_1(view, length)
        table = decode_table(view[_PREFIX.size :])
        header = json.loads(table.schema.metadata[b"samegrain"])
        arrays = {
            name: np.frombuffer(column.chunk(0).buffers()[-1], kind, math.prod(shape)).reshape(shape)
            for (name, kind, shape), column in zip(header["arrays"], table.columns, strict=True)
        }
    except (struct.error, ValueError, LookupError, InvalidInput):
        raise Internal("a job's data is damaged or cut short", "DAMAGED_DATA") from None
    return arrays, header["notes"]


def pack_format_1(arrays: Arrays, notes: Any) -> bytearray:
    """For the clients of 0.1.0, which read no other."""
    header = json.dumps(_header(arrays, notes)).encode()
    data = bytearray(_PREFIX.pack(_MAGIC, 1, len(header)) + header)
    for array in arrays.values():
        data += bytes(-len(data) % 64)
        data += np.ravel(array).view(np.uint8).data
    return data


def _header(arrays: Arrays, notes: Any) -> dict[str, Any]:
    return {"arrays": [(name, array.dtype.str, array.shape) for name, array in arrays.items()], "notes": notes}


def _unpack_format_1(view: memoryview, header_bytes: int) -> tuple[Arrays, Any]:
    """As in the jobs that 0.1.0 kept: the JSON header, then each array at a multiple of 64 bytes."""
    end = _PREFIX.size + header_bytes
    header, arrays = json.loads(bytes(view[_PREFIX.size : end])), {}
    for name, kind, shape in header["arrays"]:
        start = end + -end % 64
        arrays[name] = np.frombuffer(view, kind, math.prod(shape), start).reshape(shape)
        end = start + arrays[name].nbytes
    return arrays, header["notes"]


def content_hash(parts: Iterable[Buffer]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32]


def pieces(parts: Iterable[Buffer]) -> Iterator[bytes]:
    """The same bytes, in pieces that suit one message each."""
    gathered: list[memoryview] = []
    room = PIECE_BYTES
    for whole in parts:
        part = memoryview(whole)
        while len(part) >= room:
            yield b"".join([*gathered, part[:room]])
            gathered, part, room = [], part[room:], PIECE_BYTES
        gathered.append(part)
        room -= len(part)
    if room < PIECE_BYTES:
        yield b"".join(gathered)


def gather(parts: Iterable[Buffer]) -> bytearray:
    """Unlike `join`, this never holds all the parts and the whole at once."""
    whole = bytearray()
    for part in parts:
        whole += part
    return whole


def size_of(arrays: Mapping[str, Any]) -> int:
    return sum(array.nbytes for array in arrays.values())
