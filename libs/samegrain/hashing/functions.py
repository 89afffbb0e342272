"""The hash functions. Each takes an encoded key and gives an integer."""

import binascii
import hashlib
import struct
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, TypeAlias

import mmh3

from samegrain.errors import InvalidInput
from samegrain.hashing.keys import as_integer, as_text

HashFunction: TypeAlias = Callable[[bytes], int]

REDIS_SLOTS = 16384
SIGNS = ("unsigned", "abs", "floor", "mask")
_U32, _U64 = 2**32 - 1, 2**64 - 1


def murmur3(key: bytes, seed: int = 0) -> int:
    """MurmurHash3_x86_32, unsigned."""
    return mmh3.mmh3_32_uintdigest(key, seed)


def murmur3_128(key: bytes, seed: int = 0) -> int:
    """MurmurHash3_x64_128, with h1 as the low 64 bits and h2 as the high."""
    return mmh3.mmh3_x64_128_uintdigest(key, seed)


def murmur2(key: bytes) -> int:
    """MurmurHash2 with Kafka's seed, unsigned."""
    multiplier, blocks = 0x5BD1E995, len(key) // 4
    value = 0x9747B28C ^ len(key)
    for block in struct.unpack_from(f"<{blocks}I", key):
        block = block * multiplier & _U32
        value = (value * multiplier ^ (block ^ block >> 24) * multiplier) & _U32
    if tail := key[4 * blocks :]:
        value = (value ^ int.from_bytes(tail, "little")) * multiplier & _U32
    value = (value ^ value >> 13) * multiplier & _U32
    return value ^ value >> 15


def fnv1a_from(value: int, prime: int, mask: int, key: Iterable[int]) -> int:
    for byte in key:
        value = (value ^ byte) * prime & mask
    return value


FNV_CONSTANTS = {"fnv1a": (0xCBF29CE484222325, 0x100000001B3, _U64), "fnv1a_32": (0x811C9DC5, 0x1000193, _U32)}
fnv1a: HashFunction = partial(fnv1a_from, *FNV_CONSTANTS["fnv1a"])
fnv1a_32: HashFunction = partial(fnv1a_from, *FNV_CONSTANTS["fnv1a_32"])


def redis_slot(key: bytes) -> int:
    """CLUSTER KEYSLOT: CRC16 of the key, or of its {hash tag} if it has one."""
    tag, closed, _ = key.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and closed else key, 0) % REDIS_SLOTS


def ketama_hash(key: bytes) -> int:
    return int.from_bytes(hashlib.md5(key, usedforsecurity=False).digest()[:4], "little")


def code_point_sum(key: bytes) -> int:
    """A deliberately bad hash, for comparison: anagrams collide, and sums crowd into a narrow band."""
    return sum(key) if key.isascii() else sum(map(ord, as_text(key)))


class _Hash(NamedTuple):
    function: Callable[..., int] | None  # None for a digest, which hashlib knows by the same name
    widest_bits: int
    usual_bits: int  # 0: the value is used whole, however large


HASHES = {
    "murmur3": _Hash(murmur3, 32, 32),
    "murmur3_128": _Hash(murmur3_128, 128, 64),
    "sha256": _Hash(None, 256, 64),
    "sha512": _Hash(None, 512, 64),
    "md5": _Hash(None, 128, 64),
    "fnv1a": _Hash(fnv1a, 64, 64),
    "fnv1a_32": _Hash(fnv1a_32, 32, 32),
    "crc32": _Hash(binascii.crc32, 32, 32),
    "identity": _Hash(as_integer, 128, 0),
    "codepoints": _Hash(code_point_sum, 64, 0),
    "murmur2": _Hash(murmur2, 32, 32),
    "redis": _Hash(redis_slot, 14, 14),
    "ketama": _Hash(ketama_hash, 32, 32),
}
SEEDED = ("murmur3", "murmur3_128")
UNMIXED = ("identity", "codepoints")
"""Near keys get near values from these, where a real hash scatters them."""


def hash_function(name: str, *, seed: int = 0, bits: int = 0, sign: str = "unsigned") -> HashFunction:
    """The named hash, cut to `bits` (a digest's first bytes, big-endian; another hash's low bits).

    `sign` says how existing code read those bits: `unsigned`; as a signed number whose absolute value is taken
    (`abs`) or that is left negative for a floored modulo (`floor`); or with the sign bit cleared (`mask`).
    """
    if name not in HASHES:
        raise InvalidInput(f"there is no hash {name!r}: choose from {', '.join(HASHES)}", "INVALID_MAP")
    function, widest_bits, usual_bits = HASHES[name]
    if bits and bits != usual_bits and (bits % 8 or not 0 < bits <= widest_bits):
        raise InvalidInput(f"the width of {name} is a multiple of 8, up to {widest_bits} bits", "INVALID_MAP")
    if seed and (name not in SEEDED or not 0 < seed <= _U32):
        raise InvalidInput(f"only {' and '.join(SEEDED)} take a seed, of 32 unsigned bits", "INVALID_MAP")
    if sign not in SIGNS:
        raise InvalidInput(f"the sign is one of {', '.join(SIGNS)}, not {sign!r}", "INVALID_MAP")
    bits = bits or usual_bits
    if not bits and sign != "unsigned":
        raise InvalidInput(f"give {name} a width in bits, so that it has a sign bit", "INVALID_MAP")

    if function is None:
        digest, size = getattr(hashlib, name), bits // 8
        return _signed(lambda key: int.from_bytes(digest(key, usedforsecurity=False).digest()[:size]), bits, sign)
    whole: HashFunction = (lambda key: function(key, seed)) if seed else function
    if not bits or (bits == widest_bits and name not in UNMIXED):
        return _signed(whole, bits, sign)
    mask = (1 << bits) - 1
    return _signed(lambda key: whole(key) & mask, bits, sign)


def has_kernel(name: str, bits: int, sign: str) -> bool:
    """Whether `bulk.hash_chunks` gives the values of this hash."""
    compiled = name in ("murmur3", "murmur2", *FNV_CONSTANTS)
    return compiled and bits in (0, HASHES[name].widest_bits) and sign in ("unsigned", "mask")


def _signed(unsigned: HashFunction, bits: int, sign: str) -> HashFunction:
    if sign == "unsigned":
        return unsigned
    top = 1 << (bits - 1)
    if sign == "mask":
        return lambda key: unsigned(key) & (top - 1)
    if sign == "abs":
        return lambda key: abs((unsigned(key) ^ top) - top)
    return lambda key: (unsigned(key) ^ top) - top
