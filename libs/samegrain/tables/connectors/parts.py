"""A table in many files, as Spark and Hive write one, on a disk or in a bucket."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from samegrain.errors import InvalidInput, NotFound
from samegrain.tables import formats, limits
from samegrain.tables.connectors.globs import Glob
from samegrain.tables.connectors.interface import Source
from samegrain.tables.files import blaming, counted, unreadable
from samegrain.tables.options import ReadKeywords
from samegrain.tables.read import read_part

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
PARTS_AT_ONCE = 8


class _Columns(NamedTuple):
    path: str
    names: set[str]
    assumed: bool
    """Whether they come from a row that was taken for the header."""


class Parts(Source):
    """The files that a glob takes, in the order of their paths."""

    def __init__(self, name: str, glob: Glob, reading: ReadKeywords, most_bytes: int) -> None:
        self.name, self._glob, self._reading, self._most_bytes = name, glob, reading, most_bytes

    @abstractmethod
    def _sizes(self) -> dict[str, int]:
        """Of the files below the glob's folder, by their paths from there. A folder ends in a slash."""

    @abstractmethod
    def _load(self, path: str) -> bytes: ...

    def batches(self) -> Iterator[pa.RecordBatch]:
        with blaming(self.name):
            paths = self._chosen(self._sizes())
        first: _Columns | None = None
        for path, name, data in self._loaded(paths):
            try:
                table = read_part(data, name, self._reading)
            except InvalidInput as error:
                if error.reason == "EMPTY_FILE":  # Spark writes a part for each task, with rows or without
                    continue
                raise
            own = _Columns(path, {*table.column_names}, self._header_is_assumed(path, data))
            with blaming(self.name):
                _check_alike(first := first or own, own)
            if len(table):
                yield from _with_partitions(table, path).to_batches()

    def _header_is_assumed(self, path: str, data: bytes) -> bool:
        form = self._reading.get("format") or formats.EXTENSIONS.get(formats.extension(path), "")
        named = data.startswith(b"PAR1") or form.lower() in ("parquet", "json", "jsonl")
        return not named and self._reading.get("header_row") is None

    def _loaded(self, paths: Sequence[str]) -> Iterator[tuple[str, str, bytes]]:
        """A few at a time, since a bucket takes long to answer."""

        def load(path: str) -> tuple[str, str, bytes]:
            with blaming(name := f"{self.name}: {path}"):
                return path, name, self._load(path)

        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            for start in range(0, len(paths), PARTS_AT_ONCE):
                yield from pool.map(load, paths[start : start + PARTS_AT_ONCE])

    def _chosen(self, sizes: dict[str, int]) -> list[str]:
        paths = sorted(path for path, size in sizes.items() if size and self._glob.takes(path))
        for log, kind in TRANSACTION_LOGS.items():
            tables = tuple({path.partition(f"{log}/")[0] for path in sizes if f"/{log}/" in f"/{path}"})
            if any(path.startswith(tables) for path in paths):
                raise unreadable(f"it holds a {kind} table, whose files include deleted rows. Export it to Parquet.")
        if not paths:
            raise NotFound("it has no files, other than empty or hidden ones.", "FILE_NOT_FOUND")
        others = [path for path in paths if formats.extension(path) not in formats.EXTENSIONS]
        if 0 < len(others) < len(paths) and self._glob.pattern == ("**",):
            raise unreadable(
                f"beside its tables it holds {counted(len(others), 'other file')}, such as {others[0]}. "
                "Choose among them with a glob, as in 'FOLDER/**/*.parquet'."
            )
        limits.check_size(sum(sizes[path] for path in paths), self._most_bytes)
        return paths


def _check_alike(first: _Columns, other: _Columns) -> None:
    """Spark writes CSV without a header, and first records may well have a value in common."""
    if first.assumed and other.assumed and not (first.names <= other.names or other.names <= first.names):
        raise unreadable(
            f"{first.path} and {other.path} begin with different rows. If the parts have no header, add "
            "--header-row 0; if each has its own, add --header-row 1."
        )
    if first.names.isdisjoint(other.names):
        raise unreadable(f"{first.path} and {other.path} share no column.")


def _with_partitions(table: pa.Table, path: str) -> pa.Table:
    """A folder called country=NZ gives a column of text, unless the part has that column itself."""
    for folder in path.split("/")[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if name and equals and name.casefold() not in map(str.casefold, table.column_names):
            text = pa.scalar(None if value == NULL_PARTITION else value, pa.string())
            table = table.append_column(name, pa.repeat(text, len(table)))
    return table
