"""The bytes and the text of a file that a user names. Light to import: key files and recipes come this way."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from samegrain.errors import InvalidInput, NotFound, SamegrainError
from samegrain.tables import limits
from samegrain.tables.connectors import globs, urls

FilePath = str | os.PathLike[str]
STANDARD_STREAM = "-"
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""The encodings that are read without being named."""
OTHER_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5hkscs")
"""Offered to the detector so that it need not take them for Windows-1252. They are read only if named."""
NAME_THE_ENCODING = "Name the file's encoding, as in --encoding shift_jis or --encoding cp1252."
CHUNK_BYTES = 16 << 20


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unreadable(message: str) -> InvalidInput:
    return InvalidInput(message, "UNREADABLE_FILE")


def display_name(path: FilePath) -> str:
    """Without a URL's secrets."""
    return "standard input" if os.fspath(path) == STANDARD_STREAM else urls.shown(os.fspath(path))


def input_name(path: FilePath) -> str:
    """What a job and its `source` column call an input. A glob goes by its folder."""
    name = display_name(path)
    if url := urls.parse(path):
        glob = None if url.is_database or not globs.has_wildcard(url.path) else globs.glob_of(url.path)
        return f"{url.scheme}://{url.host}/{glob.folder}" if glob else name
    return (globs.glob_of(name).folder or name) if globs.has_wildcard(name) and local_glob(path) else name


def located(path: FilePath) -> Path:
    """With `~` spelled out. Unlike `Path.expanduser`, this takes a name such as `~$book.xlsx` as it is."""
    if urls.is_url(path):
        raise InvalidInput(f"Only a local file will do here, not {display_name(path)}.", "INVALID_OPTIONS")
    if "\0" in os.fspath(path):
        raise InvalidInput(f"{os.fspath(path)!r:.60} is not a file name.", "INVALID_OPTIONS")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def local_glob(path: FilePath) -> globs.Glob | None:
    """Of a folder or a glob. A file that exists is that file, whatever its name."""
    if os.fspath(path) == STANDARD_STREAM:
        return None
    place = os.fspath(located(path))
    if os.path.isdir(place):  # noqa: PTH112
        return globs.all_of(place) if os.fspath(path) else None
    if os.path.lexists(place) or not globs.has_wildcard(place):
        return None
    return globs.glob_of(f"{place}/" if os.fspath(path).endswith("/") else place)


def is_one_file(path: FilePath) -> bool:
    """Whether `load` can give it: it is no database, folder or glob."""
    if url := urls.parse(path):
        named = url.path and not url.path.endswith("/") and not globs.has_wildcard(url.path)
        return url.scheme in urls.BUCKETS and bool(named)
    return not local_glob(path)


@contextmanager
def blaming(name: str, verb: str = "read") -> Iterator[None]:
    """Put the file's name before the message of any error."""
    try:
        yield
    except SamegrainError as error:
        raise type(error)(f"Cannot {verb} {name}: {error}", error.reason) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        expected = "text in the encoding given or assumed" if error.encoding == "charmap" else f"{error.encoding} text"
        raise unreadable(f"Cannot read {name}: line {line:,} is not {expected}. {NAME_THE_ENCODING}") from None


def load(path: FilePath, most_bytes: int = limits.MAX_BYTES) -> bytes:
    """All of a file or of an object in a bucket, or of standard input for "-"."""
    if (url := urls.parse(path)) and url.scheme in urls.BUCKETS:
        from samegrain.tables.connectors.buckets import Bucket

        return Bucket(url).load(url.path, most_bytes)
    with explaining():
        if os.fspath(path) == STANDARD_STREAM:
            return _drain(sys.stdin.buffer, most_bytes)
        file = located(path)
        with file.open("rb") as stream:
            if not file.is_file():
                return _drain(stream, most_bytes)
            limits.check_size(file.stat().st_size, most_bytes)
            return stream.read()


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFound("there is no such file.", "FILE_NOT_FOUND") from None
    except OSError as error:
        raise unreadable(f"{error.strerror}.") from None


def _drain(stream: BinaryIO, most_bytes: int) -> bytes:
    gathered = io.BytesIO()
    while chunk := stream.read(CHUNK_BYTES):
        gathered.write(chunk)
        limits.check_size(gathered.tell(), most_bytes)
    return gathered.getvalue()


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

    found = (
        encoding
        or (chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS + OTHER_SCRIPTS)["encoding"])
    )
    try:
        found = codecs.lookup(found or "utf-8").name
        if not encoding and found not in ENCODINGS:
            raise unreadable(f"it is not Unicode, and may be {found}. {NAME_THE_ENCODING}")
        text = data if found in ("ascii", "utf-8") else data.decode(found).encode()
    except UnicodeDecodeError:
        raise
    except (LookupError, ValueError):
        raise unreadable(f"there is no text encoding called {encoding!r}.") from None
    return text.removeprefix(codecs.BOM_UTF8), found


def read_text(path: FilePath, encoding: str | None = None, most_bytes: int = limits.MAX_SETTINGS_BYTES) -> str:
    """A text file such as a recipe, with each line ending in a line feed."""
    with blaming(display_name(path)):
        data = unpack(load(path, most_bytes))
        limits.check_size(len(data), most_bytes)
        return with_line_feeds(as_utf8(data, encoding)[0].decode())


def read_lines(path: FilePath, encoding: str | None = None) -> list[str]:
    """The lines of a text file such as a list of keys, as they are. Empty lines at either end are left out."""
    text = read_text(path, encoding, limits.MAX_BYTES).strip("\n")
    return text.split("\n") if text else []


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
