"""Hashes of many keys at once, in compiled kernels."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.hashing.batches import Batch
from samegrain.hashing.functions import FNV_CONSTANTS, HASHES, fnv1a_from
from samegrain.hashing.keys import encode
from samegrain.hashing.maps.shard_map import ShardMap
from samegrain.jit import inline, kernel

CHUNK_KEYS = 16384  # few enough for their bytes to stay in the CPU cache between joining and hashing

Hashes = NDArray[np.unsignedinteger[Any]]


def hash_chunks(keys: Batch, shard_map: ShardMap) -> Iterator[Hashes]:
    """For a map whose hash `functions.has_kernel`. Case is not folded here."""
    name, bits = shard_map.hash, HASHES[shard_map.hash].widest_bits
    for start in range(0, len(keys), CHUNK_KEYS):
        chunk = keys[start : start + CHUNK_KEYS]
        data, starts, gap = _lay_out_list(chunk) if isinstance(chunk, list) else _lay_out_arrow(chunk)
        hashes = np.empty(len(chunk), f"uint{bits}")
        data.flags.writeable = starts.flags.writeable = False  # so that one compilation serves every source
        if name == "murmur3":
            _murmur3_each(data, starts, gap, shard_map.seed, hashes)
        elif name == "murmur2":
            _murmur2_each(data, starts, gap, hashes)
        else:
            _fnv1a_each(data, starts, gap, np.array(FNV_CONSTANTS[name], np.uint64), hashes)
        yield hashes & (2 ** (bits - 1) - 1) if shard_map.sign == "mask" else hashes


PackedKeys = tuple[NDArray[np.uint8], NDArray[np.int64], int]
"""All the keys' bytes, where each key starts (and where one more would), and the bytes of gap after each."""


def _lay_out_list(keys: list[Any]) -> PackedKeys:
    """Joining is far quicker than visiting each key from Python, and the separators show where they start."""
    try:
        joined = "\0".join(keys).encode()
    except (TypeError, UnicodeError):
        if (numbers := _as_integers(keys)) is not None:
            return _lay_out_integers(numbers)
        joined = b"\0".join(keys if set(map(type, keys)) == {bytes} else map(encode, keys))
    data = np.frombuffer(joined, np.uint8)
    separators = np.flatnonzero(data == 0)
    if len(separators) == len(keys) - 1:
        return data, np.concatenate(([0], separators + 1, [len(data) + 1])), 1
    return data, np.cumsum([0, *(len(encode(key)) + 1 for key in keys)]), 1


def _as_integers(keys: list[Any]) -> NDArray[np.int64] | None:
    """Packing checks and converts in one pass. It accepts booleans too, but those can only be a 0 or a 1."""
    try:
        numbers = np.frombuffer(struct.Struct(f"{len(keys)}q").pack(*keys), np.int64)
    except (struct.error, TypeError):
        return None
    doubtful = np.flatnonzero(numbers.view(np.uint64) <= 1).tolist()
    return None if bool in map(type, map(keys.__getitem__, doubtful)) else numbers


def _lay_out_integers(numbers: NDArray[np.int64]) -> PackedKeys:
    data, starts = np.empty(20 * len(numbers), np.uint8), np.empty(len(numbers) + 1, np.int64)
    _write_decimal(numbers, data, starts)
    return data, starts, 0


def _lay_out_arrow(keys: Any) -> PackedKeys:
    import pyarrow as pa

    if keys.null_count:
        return _lay_out_list(keys.to_pylist())
    if pa.types.is_integer(keys.type):
        keys = keys.cast(pa.string())
    if keys.type not in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return _lay_out_list(keys.to_pylist())
    keys = keys.cast(pa.large_binary())
    _, offsets, data = keys.buffers()
    return np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64, len(keys) + 1, 8 * keys.offset), 0


@kernel
def _write_decimal(numbers: NDArray[np.int64], data: NDArray[np.uint8], starts: NDArray[np.int64]) -> None:
    """Writes decimal text from the end of `data` backwards, since digits come out last first."""
    at, ten = len(data), np.uint64(10)
    starts[-1] = at
    for row in range(len(numbers) - 1, -1, -1):
        rest = np.uint64(abs(numbers[row]))
        while rest or at == starts[row + 1]:
            at -= 1
            data[at] = np.uint64(48) + rest % ten
            rest //= ten
        if numbers[row] < 0:
            at -= 1
            data[at] = 45
        starts[row] = at


@inline
def _rotate(word: Any, bits: int) -> Any:
    return np.uint32(word << np.uint32(bits) | word >> np.uint32(32 - bits))


@inline
def _times(word: Any, factor: int) -> Any:
    return np.uint32(np.uint32(word) * np.uint32(factor))


@inline
def _scramble(block: Any) -> Any:
    return _times(_rotate(_times(block, 0xCC9E2D51), 15), 0x1B873593)


@inline
def _word(data: NDArray[np.uint8], at: int, size: int) -> Any:
    word = np.uint32(0)
    for byte in range(size):
        word = np.uint32(word | np.uint32(data[np.uint64(at + byte)]) << np.uint32(8 * byte))
    return word


@kernel
def _murmur3_each(data: NDArray[np.uint8], starts: NDArray[np.int64], gap: int, seed: int, hashes: Hashes) -> None:
    """Numba widens arithmetic to 64 bits, so every step is cut back to 32."""
    for row in range(len(hashes)):
        start, stop = starts[row], starts[row + 1] - gap
        state, tail = np.uint32(seed), stop - ((stop - start) & 3)
        for at in range(start, tail, 4):
            state = _rotate(np.uint32(state ^ _scramble(_word(data, at, 4))), 13)
            state = np.uint32(_times(state, 5) + np.uint32(0xE6546B64))
        state = np.uint32(state ^ _scramble(_word(data, tail, stop - tail)) ^ np.uint32(stop - start))
        state = _times(state ^ state >> np.uint32(16), 0x85EBCA6B)
        state = _times(state ^ state >> np.uint32(13), 0xC2B2AE35)
        hashes[row] = state ^ state >> np.uint32(16)


@kernel
def _murmur2_each(data: NDArray[np.uint8], starts: NDArray[np.int64], gap: int, hashes: Hashes) -> None:
    multiplier = 0x5BD1E995
    for row in range(len(hashes)):
        start, stop = starts[row], starts[row + 1] - gap
        state, tail = np.uint32(0x9747B28C ^ (stop - start)), stop - ((stop - start) & 3)
        for at in range(start, tail, 4):
            block = _times(_word(data, at, 4), multiplier)
            state = np.uint32(_times(state, multiplier) ^ _times(block ^ block >> np.uint32(24), multiplier))
        if tail < stop:
            state = _times(state ^ _word(data, tail, stop - tail), multiplier)
        state = _times(state ^ state >> np.uint32(13), multiplier)
        hashes[row] = state ^ state >> np.uint32(15)


_fnv1a = inline(fnv1a_from)


@kernel
def _fnv1a_each(
    data: NDArray[np.uint8], starts: NDArray[np.int64], gap: int, constants: NDArray[np.uint64], hashes: Hashes
) -> None:
    basis, prime, mask = constants
    for row in range(len(hashes)):
        hashes[row] = _fnv1a(basis, prime, mask, data[starts[row] : starts[row + 1] - gap])
