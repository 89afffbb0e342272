"""Named arrays and a little JSON, as bytes that can be used where they lie: on the wire and in job files."""

import hashlib
import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from samegrain.errors import Internal
from samegrain.matching.work import Arrays
from samegrain.versions import check_format

FORMAT_VERSION = 1
PIECE_BYTES = 1 << 20
ALIGNMENT = 64
_START = struct.Struct("<4sIQ")  # magic, version, length of the JSON header
_MAGIC = b"SGAB"

Buffer = bytes | bytearray | memoryview


def pack(arrays: Arrays, notes: Any = None) -> list[memoryview]:
    """The parts of the bundle, which share the arrays' memory."""
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    header = json.dumps({"arrays": layout, "notes": notes}).encode()
    parts = [memoryview(_START.pack(_MAGIC, FORMAT_VERSION, len(header)) + header)]
    for array in arrays.values():
        padding = memoryview(bytes(-len(parts[-1]) % ALIGNMENT))
        parts += [padding, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data]
    return parts


def unpack(data: Buffer) -> tuple[Arrays, Any]:
    """Read-only views of `data`, and the notes."""
    view = memoryview(data).toreadonly()
    try:
        magic, version, length = _START.unpack_from(view)
        if magic != _MAGIC:
            raise ValueError
        check_format("a job's data", version, FORMAT_VERSION)
        end = _START.size + length
        header = json.loads(bytes(view[_START.size : end]))
        arrays = {}
        for name, kind, shape in header["arrays"]:
            start = end + -end % ALIGNMENT
            arrays[name] = np.frombuffer(view, kind, math.prod(shape), start).reshape(shape)
            end = start + arrays[name].nbytes
    except (struct.error, ValueError):
        raise Internal("a job's data is damaged or cut short", "DAMAGED_DATA") from None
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
