"""The file formats, and which extensions name them."""

import os
from pathlib import PurePath

from samegrain.errors import InvalidInput
from samegrain.tables.files import FilePath, display_name

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "lines")
WRITTEN = tuple(name for name in FORMATS if name != "lines")
EXTENSIONS = {
    **{f".{name}": name for name in WRITTEN},
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
}


def extension(path: FilePath) -> str:
    """In lower case, and looking past `.gz`."""
    return PurePath(os.fspath(path).lower().removesuffix(".gz")).suffix


def checked(name: str, known: tuple[str, ...]) -> str:
    if name.lower() not in known:
        raise InvalidInput(f"Unknown format {name!r}. Choose from {', '.join(known)}.", "UNKNOWN_FORMAT")
    return name.lower()


def output_format(path: FilePath, format: str | None = None) -> str:
    """CSV unless `format` or the extension says otherwise."""
    if format:
        return checked(format, WRITTEN)
    if (suffix := extension(path)) in ("", ".txt"):
        return "csv"
    if suffix not in EXTENSIONS:
        endings = ", ".join(f".{name}" for name in WRITTEN)
        raise InvalidInput(f"Cannot write {display_name(path)}: end its name in one of {endings}.", "UNKNOWN_FORMAT")
    return EXTENSIONS[suffix]
