"""The bytes and the text of a file that a user names. Light to import: key files and recipes come this way."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from samegrain.errors import InvalidInput, NotFound, SamegrainError
from samegrain.tables import limits

FilePath = str | os.PathLike[str]
STANDARD_STREAM = "-"
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""The encodings that are detected. Other code pages must be named, since guessing among them is unreliable."""
NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xef\xbb\xbf|[\xc0-\xff]{5}")
"""Windows-1252 reads almost any bytes, and would garble these: accents in UTF-8, and words in another script."""
NAME_THE_ENCODING = "Name the file's encoding, as in --encoding shift_jis or --encoding cp1252."
CHUNK_BYTES = 16 << 20


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unreadable(message: str) -> InvalidInput:
    return InvalidInput(message, "UNREADABLE_FILE")


def display_name(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == STANDARD_STREAM else os.fspath(path)


def located(path: FilePath) -> Path:
    """With `~` spelled out. Unlike `Path.expanduser`, this takes a name such as `~$book.xlsx` as it is."""
    if "\0" in os.fspath(path):
        raise InvalidInput(f"{os.fspath(path)!r:.60} is not a file name.", "INVALID_OPTIONS")
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put the file's name before the message of any error."""
    try:
        yield
    except SamegrainError as error:
        raise type(error)(f"Cannot read {name}: {error}", error.reason) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        expected = "text in the encoding given or assumed" if error.encoding == "charmap" else f"{error.encoding} text"
        raise unreadable(f"Cannot read {name}: line {line:,} is not {expected}. {NAME_THE_ENCODING}") from None


def load(path: FilePath, most_bytes: int = limits.MAX_BYTES) -> bytes:
    """All of a file, or of standard input for "-"."""
    try:
        if os.fspath(path) == STANDARD_STREAM:
            return _drain(sys.stdin.buffer, most_bytes)
        file = located(path)
        with file.open("rb") as stream:
            if not file.is_file():
                return _drain(stream, most_bytes)
            _check_size(file.stat().st_size, most_bytes)
            return stream.read()
    except FileNotFoundError:
        advice = " Only local files are read." if "://" in os.fspath(path) else ""
        raise NotFound(f"there is no such file.{advice}", "FILE_NOT_FOUND") from None
    except OSError as error:
        raise unreadable(f"{error.strerror}.") from None


def _drain(stream: BinaryIO, most_bytes: int) -> bytes:
    gathered = io.BytesIO()
    while chunk := stream.read(CHUNK_BYTES):
        gathered.write(chunk)
        _check_size(gathered.tell(), most_bytes)
    return gathered.getvalue()


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise limits.too_large(f"it is larger than {most_bytes >> 20:,} MiB, the most that is read.")


def unpack(data: bytes) -> bytes:
    """Undo gzip, if it was used."""
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                unpacked.write(chunk)
                limits.check_unpacked(unpacked.tell(), len(data))
    except (OSError, EOFError, zlib.error):
        raise unreadable("its gzip data is damaged or cut short.") from None
    return unpacked.getvalue()


def as_utf8(data: bytes, encoding: str | None = None) -> tuple[bytes, str]:
    """The text without its byte-order mark, and the encoding that it was in. UTF-8 is not copied."""
    import chardet

    found = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)["encoding"]
    try:
        found = codecs.lookup(found or "utf-8").name
        text = data if found in ("ascii", "utf-8") else data.decode(found).encode()
    except UnicodeDecodeError:
        raise
    except (LookupError, ValueError):
        raise unreadable(f"there is no text encoding called {encoding!r}.") from None
    if found == "cp1252" and not encoding and (foreign := NOT_WESTERN.search(data)):
        line = data.count(b"\n", 0, foreign.start()) + 1
        raise unreadable(
            f"it is not all UTF-8, and line {line:,} is not Windows-1252: it mixes the two, or is in neither. "
            + NAME_THE_ENCODING
        )
    return text.removeprefix(codecs.BOM_UTF8), found


def read_text(path: FilePath, encoding: str | None = None, most_bytes: int = limits.MAX_SETTINGS_BYTES) -> str:
    """A text file such as a recipe, with each line ending in a line feed."""
    with blaming(display_name(path)):
        data = unpack(load(path, most_bytes))
        _check_size(len(data), most_bytes)
        return with_line_feeds(as_utf8(data, encoding)[0].decode())


def read_lines(path: FilePath, encoding: str | None = None) -> list[str]:
    """The lines of a text file such as a list of keys, as they are. Empty lines at either end are left out."""
    text = read_text(path, encoding, limits.MAX_BYTES).strip("\n")
    return text.split("\n") if text else []


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
