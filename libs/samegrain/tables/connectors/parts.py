"""A table in many files, as Spark and Hive write one, on a disk or in a bucket."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pyarrow as pa

from samegrain.errors import InvalidInput, NotFound
from samegrain.tables import formats, limits
from samegrain.tables.connectors.globs import Glob
from samegrain.tables.connectors.interface import Source
from samegrain.tables.files import blaming, counted, unreadable
from samegrain.tables.options import ReadKeywords
from samegrain.tables.read import read_bytes

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
PARTS_AT_ONCE = 8


class Parts(Source):
    """The files that a glob takes, in the order of their paths."""

    def __init__(self, name: str, glob: Glob, reading: ReadKeywords, most_bytes: int) -> None:
        self.name, self._glob, self._reading, self._most_bytes = name, glob, reading, most_bytes

    @abstractmethod
    def _sizes(self) -> dict[str, int]:
        """Of the files below the glob's folder, by their paths from there."""

    @abstractmethod
    def _load(self, path: str) -> bytes: ...

    def batches(self) -> Iterator[pa.RecordBatch]:
        with blaming(self.name):
            paths = self._chosen(self._sizes())
        first: tuple[str, set[str]] | None = None
        for path, name, data in self._loaded(paths):
            try:
                table = read_bytes(data, name, **self._reading)
            except InvalidInput as error:
                if error.reason == "EMPTY_FILE":  # Spark writes a part for each task, with rows or without
                    continue
                raise
            first = first or (path, {*table.column_names})
            if first[1].isdisjoint(table.column_names):
                raise unreadable(
                    f"Cannot read {self.name}: {path} and {first[0]} share no column. If the parts have no header, "
                    "add --header-row 0."
                )
            yield from _with_partitions(table, path).to_batches()

    def _loaded(self, paths: Sequence[str]) -> Iterator[tuple[str, str, bytes]]:
        """A few at a time, since a bucket takes long to answer."""

        def load(path: str) -> tuple[str, str, bytes]:
            with blaming(name := f"{self.name}: {path}"):
                return path, name, self._load(path)

        with ThreadPoolExecutor(PARTS_AT_ONCE) as pool:
            for start in range(0, len(paths), PARTS_AT_ONCE):
                yield from pool.map(load, paths[start : start + PARTS_AT_ONCE])

    def _chosen(self, sizes: dict[str, int]) -> list[str]:
        for log in TRANSACTION_LOGS.keys() & {name for path in sizes for name in path.split("/")}:
            raise unreadable(
                f"it holds a {TRANSACTION_LOGS[log]} table, whose files include deleted rows. Export it to Parquet."
            )
        paths = sorted(path for path, size in sizes.items() if size and self._glob.takes(path))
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


def _with_partitions(table: pa.Table, path: str) -> pa.Table:
    """A folder called country=NZ gives a column of text, unless the part has that column itself."""
    for folder in path.split("/")[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if name and equals and name not in table.column_names:
            text = pa.scalar(None if value == NULL_PARTITION else value, pa.string())
            table = table.append_column(name, pa.repeat(text, len(table)))
    return table
