"""The one encoding of keys. Placement depends on these bytes alone, so they can never change."""

import operator
from datetime import date
from typing import SupportsIndex, TypeAlias
from uuid import UUID

from samegrain.errors import InvalidInput, LimitExceeded

MAX_STORED_KEY_BYTES = 1024
MAX_INTEGER_DIGITS = 100

Key: TypeAlias = str | bytes | SupportsIndex | date | UUID


def encode(key: Key) -> bytes:
    """Text as UTF-8, bytes as they are, and anything else as the text that a person would type for it.

    So 42, "42" and b"42" are one key, whether it came from a database, a file or a command line.
    """
    try:
        if isinstance(key, str):
            return key.encode()
        if isinstance(key, bytes | bytearray | memoryview):
            return bytes(key)
        if isinstance(key, date):
            return key.isoformat().encode()
        if isinstance(key, UUID):
            return str(key).encode()
        if not isinstance(key, bool):
            return b"%d" % operator.index(key)
    except TypeError:
        pass
    except ValueError:
        raise InvalidInput("a key holds a lone surrogate, or is an absurdly long integer", "INVALID_KEY") from None
    raise InvalidInput(f"a key is text, bytes or an integer, not {type(key).__name__}", "INVALID_KEY")


def encode_folded(key: Key) -> bytes:
    """`encode`, in lower case. Bytes that are not UTF-8 stay as they are."""
    data = encode(key)
    return data.lower() if data.isascii() else as_text(data).lower().encode(errors="surrogateescape")


def as_text(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def as_integer(key: bytes) -> int:
    if not key.removeprefix(b"-").isdigit() or len(key) > MAX_INTEGER_DIGITS:
        raise InvalidInput(f"this placement takes integers, and {shown(key)} is not one", "INVALID_KEY")
    return int(key)


def shown(key: bytes) -> str:
    """For a message: quoted, short, and free of control characters."""
    return repr(key[:80].decode(errors="backslashreplace"))


def check_storable(key: bytes) -> None:
    if len(key) > MAX_STORED_KEY_BYTES:
        raise LimitExceeded(
            f"a key that is stored takes at most {MAX_STORED_KEY_BYTES:,} bytes, not {len(key):,}", "KEY_TOO_LONG"
        )
