"""Large arrays and tables are kept in temporary files and mapped, so that only those in use take up memory.

The files have no name, so they go with the process. Where the temporary folder has no room, the data stays in memory.
"""

import contextlib
import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

LEAST_BYTES = 96 << 20
"""Anything smaller stays in memory."""
CHUNK_ITEMS = 1 << 20

_addresses: "weakref.WeakKeyDictionary[mmap.mmap, int]" = weakref.WeakKeyDictionary()


class _Collector:
    """A flat array that is given in parts. They are copied at once, since the heap would not give their memory back."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._buffer, self._held = np.empty(0, dtype), 0
        self._file: IO[bytes] | None = None
        self._written_bytes, self._has_room = 0, True

    def append(self, part: NDArray[Any]) -> None:
        start, self._held = self._held, self._held + part.size
        if self._held > len(self._buffer):
            old, self._buffer = self._buffer, np.empty(max(self._held, 4 * start), self._buffer.dtype)
            self._buffer[:start] = old[:start]
        self._buffer[start : self._held] = np.ravel(part)
        if self._has_room and (self._file or self._held * self._buffer.itemsize >= LEAST_BYTES):
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.write(self._buffer[: self._held].data)
                self._file.flush()
            except OSError:
                self._has_room = False
            else:
                self._written_bytes, self._buffer, self._held = self._file.tell(), self._buffer[:0].copy(), 0

    def array(self) -> NDArray[Any]:
        parts = [self._buffer[: self._held]]
        if self._file:
            if self._written_bytes:
                parts.insert(0, np.frombuffer(_map(self._file, self._written_bytes), self._buffer.dtype))
            with contextlib.suppress(OSError):  # it tries again to write what had no room
                self._file.close()
        return np.concatenate(parts) if self._held and self._written_bytes else parts[0]


def collect(parts: Iterable[Sequence[NDArray[Any]]], *dtypes: DTypeLike) -> list[NDArray[Any]]:
    """Each part has an array for each dtype. They are laid end to end, flat, as they come."""
    collectors = [*map(_Collector, dtypes)]
    for arrays in parts:
        for collector, array in zip(collectors, arrays, strict=True):
            collector.append(array)
    return [collector.array() for collector in collectors]


def chunks(length: int) -> Iterator[slice]:
    """For work on long arrays whose intermediate results would take more memory than they do."""
    return (slice(start, start + CHUNK_ITEMS) for start in range(0, length, CHUNK_ITEMS))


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
    firsts = (
        chunk for own in held if isinstance(own, pa.Table) for column in own.columns for chunk in column.chunks[:1]
    )
    wanted += [buffer.address for chunk in firsts for buffer in chunk.buffers() if buffer]
    for reference in _addresses.keyrefs():
        if (mapping := reference()) and any(0 <= own - _addresses[mapping] < len(mapping) for own in wanted):
            mapping.madvise(mmap.MADV_DONTNEED)
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # the second is the heap, which NumPy uses too
        pool.release_unused()


def _map(file: IO[bytes], size: int) -> mmap.mmap:
    mapping = mmap.mmap(file.fileno(), size)
    _addresses[mapping] = np.frombuffer(mapping, np.uint8).ctypes.data
    return mapping
