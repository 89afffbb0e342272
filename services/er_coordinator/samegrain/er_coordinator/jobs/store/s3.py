"""Job files in S3, which several coordinators can share."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from samegrain.er_coordinator.jobs.store.files import Files, explaining
from samegrain.errors import Unavailable
from samegrain.jobs.bundles import Buffer

RANGE_BYTES = 16 << 20


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        with explaining():
            yield
    except BaseError as error:
        cause = str(error).splitlines()[0]
        raise Unavailable(f"The coordinator cannot use its bucket: {cause}", "JOB_FILES_UNAVAILABLE") from None


class S3Files(Files):
    def __init__(self, url: str, scratch: Path) -> None:
        self._scratch = scratch
        with _explaining():
            self._store = S3Store.from_url(url)

    def stream(self, name: str) -> Iterator[Buffer]:
        """In ranges, since one request would time out at the pace of a slow reader."""
        with _explaining():
            size = obstore.head(self._store, name)["size"]
            for start in range(0, size, RANGE_BYTES):
                yield memoryview(obstore.get_range(self._store, name, start=start, end=min(start + RANGE_BYTES, size)))

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with _explaining(), suppress(FileNotFoundError):
                obstore.delete(self._store, name)

    def _write(self, name: str, parts: Iterable[Buffer]) -> int:
        # Through a local file, so that an upload that breaks off leaves no multipart remains in the bucket.
        with _explaining(), tempfile.TemporaryFile(dir=self._scratch) as file:
            size = sum(map(file.write, parts))
            file.seek(0)
            obstore.put(self._store, name, file)
        return size

    def _list(self) -> list[tuple[str, float]]:
        with _explaining():
            return [(item["path"], item["last_modified"].timestamp()) for item in obstore.list(self._store).collect()]
