"""Compressed bytes as text, for store values, which are JSON."""

import base64
import zlib


def pack(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
