"""Large arrays and tables are kept in temporary files and mapped, so that only those in use take up memory.

The files have no name, so they go with the process. Where the temporary folder has no room, the data stays in memory.
"""

import contextlib
import mmap
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

LEAST_BYTES = 192 << 20
"""Anything smaller stays in memory."""

_addresses: "weakref.WeakKeyDictionary[mmap.mmap, int]" = weakref.WeakKeyDictionary()


class _Collector:
    """A flat array that is given in parts."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype, self._parts = dtype, list[NDArray[Any]]()
        self._held_bytes = self._written_bytes = 0
        self._file: IO[bytes] | None = None
        self._has_room = True

    def append(self, part: NDArray[Any]) -> None:
        self._parts.append(np.ravel(part).astype(self._dtype, copy=False))
        self._held_bytes += self._parts[-1].nbytes
        if self._has_room and (self._file or self._held_bytes >= LEAST_BYTES):
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(own.data for own in self._parts)
                self._file.flush()
            except OSError:
                self._has_room = False
            else:
                self._parts, self._written_bytes, self._held_bytes = [], self._written_bytes + self._held_bytes, 0

    def array(self) -> NDArray[Any]:
        written = np.empty(0, self._dtype)
        if self._file:
            with contextlib.suppress(OSError), self._file:  # closing writes again what had no room
                written = np.frombuffer(
                    _map(self._file, self._written_bytes) if self._written_bytes else b"", self._dtype
                )
        parts, self._parts = self._parts, []
        return np.concatenate([written, *parts]) if parts else written


def collect(parts: Iterable[Sequence[NDArray[Any]]], *dtypes: DTypeLike) -> list[NDArray[Any]]:
    """Each part has an array for each dtype. They are laid end to end, flat, as they come."""
    collectors = [*map(_Collector, dtypes)]
    for arrays in parts:
        for collector, array in zip(collectors, arrays, strict=True):
            collector.append(array)
    return [collector.array() for collector in collectors]


def mapped_table(table: pa.Table) -> pa.Table:
    if table.get_total_buffer_size() >= LEAST_BYTES:
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            file.flush()
            options = pa.ipc.IpcReadOptions(use_threads=False)
            table = pa.ipc.open_stream(pa.py_buffer(_map(file, file.tell())), options=options).read_all()
            release(table)
    return table


def release(*held: NDArray[Any] | pa.Table) -> None:
    """Give back the memory of those that are mapped. They stay usable: the system loads again what is read."""
    if not _addresses:
        return
    wanted = [own.ctypes.data for own in held if isinstance(own, np.ndarray)]
    chunks = (
        chunk for own in held if isinstance(own, pa.Table) for column in own.columns for chunk in column.chunks[:1]
    )
    wanted += [buffer.address for chunk in chunks for buffer in chunk.buffers() if buffer]
    for reference in _addresses.keyrefs():
        if (mapping := reference()) and any(0 <= own - _addresses[mapping] < len(mapping) for own in wanted):
            mapping.madvise(mmap.MADV_DONTNEED)
    pa.default_memory_pool().release_unused()


def _map(file: IO[bytes], size: int) -> mmap.mmap:
    mapping = mmap.mmap(file.fileno(), size)
    _addresses[mapping] = np.frombuffer(mapping, np.uint8).ctypes.data
    return mapping
