"""MurmurHash3 of many keys at once, in NumPy, so that a backend need not load a compiler to route fast."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mmh3
import numpy as np
from numpy.typing import NDArray

from samegrain.hashing.keys import Key, encode

CHUNK_KEYS = 16384  # whose working arrays stay in the processor's cache
LONGEST_VECTORISED_BYTES = 48
_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], np.uint32)

Words = NDArray[np.uint32]


def murmur3_chunks(keys: Any, seed: int) -> Iterator[Words]:
    """The hashes of a list or an Arrow array of keys, `CHUNK_KEYS` at a time."""
    hashes: Callable[[Any, int], Words] = _of_list if isinstance(keys, list) else _of_arrow
    return (hashes(keys[start : start + CHUNK_KEYS], seed) for start in range(0, len(keys), CHUNK_KEYS))


def _of_list(keys: list[Any], seed: int) -> Words:
    try:
        data = "\0".join(keys).encode()
    except (TypeError, UnicodeError):
        plain_integers = set(map(type, keys)) == {int} and max(keys) < 2**64 and min(keys) > -(2**64)
        data = (b"\0%d" * len(keys) % tuple(keys))[1:] if plain_integers else b"\0".join(map(encode, keys))
    cuts = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(cuts) != len(keys) - 1:  # some key holds the separator
        return _one_by_one(keys, seed)
    starts = np.concatenate(([0], cuts + 1, [len(data) + 1]))
    lengths = np.diff(starts.astype(np.uint32)) - np.uint32(1)
    return _murmur3(data, starts[:-1], lengths, seed) if _short(lengths) else _one_by_one(keys, seed)


def _of_arrow(keys: Any, seed: int) -> Words:
    import pyarrow as pa

    kind = keys.type
    textual = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    if keys.null_count or not (kind in textual or pa.types.is_integer(kind)):
        return _of_list(keys.to_pylist(), seed)
    keys = (keys.cast(pa.string()) if pa.types.is_integer(kind) else keys).cast(pa.large_binary())
    _, offsets, data = keys.buffers()
    starts = np.frombuffer(offsets, np.int64)[keys.offset : keys.offset + len(keys) + 1]
    lengths = np.diff(starts).astype(np.uint32)
    if not _short(lengths):
        return _one_by_one(keys.to_pylist(), seed)
    return _murmur3(data[starts[0] : starts[-1]].to_pybytes(), starts[:-1] - starts[0], lengths, seed)


def _short(lengths: Words) -> bool:
    return bool(lengths.max() <= LONGEST_VECTORISED_BYTES)


def _one_by_one(keys: Sequence[Key], seed: int) -> Words:
    plain: Any = keys if set(map(type, keys)) <= {str, bytes} and not seed else None
    try:
        if plain:
            return np.fromiter(map(mmh3.hash, plain), np.int32, len(keys)).view(np.uint32)
    except UnicodeError:
        pass  # `encode` says why
    return np.array([mmh3.mmh3_32_uintdigest(encode(key), seed) for key in keys], np.uint32)


def _murmur3(data: bytes, starts: NDArray[np.int64], lengths: Words, seed: int) -> Words:
    """Hashes every key's first block together, then every second block, and so on."""
    blocks = lengths >> 2
    fewest, most = int(blocks.min()), int(blocks.max())
    row_bytes = 4 * (most + 1)
    data += bytes(row_bytes)
    # One overlapping row starts at each byte, so picking a key's row copies its blocks in one go.
    rows: NDArray[Any] = np.ndarray(len(data) - row_bytes + 1, f"V{row_bytes}", data, strides=(1,))
    words = rows[starts].view("<u4").reshape(len(starts), most + 1)
    tails = words.take(np.arange(0, words.size, most + 1) + blocks) & _TAIL_MASKS.take(lengths & 3)

    state = np.full(len(starts), seed, np.uint32)
    for index in range(most):
        mixed = _scramble(words[:, index])
        mixed ^= state
        _rotate(mixed, 13)
        mixed *= 5
        mixed += 0xE6546B64
        if index < fewest:
            state = mixed
        else:  # keys that have no such block keep their state
            mixed ^= state
            mixed *= blocks > index
            state ^= mixed
    state ^= _scramble(tails)
    state ^= lengths
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state ^= state >> shift
        state *= multiplier
    state ^= state >> 16
    return state


def _scramble(block: Words) -> Words:
    scrambled = block * np.uint32(0xCC9E2D51)
    _rotate(scrambled, 15)
    scrambled *= 0x1B873593
    return scrambled


def _rotate(words: Words, bits: int) -> None:
    carried = words >> (32 - bits)
    words <<= bits
    words |= carried
