"""Job files in S3, which several coordinators can share."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from samegrain.er_coordinator.jobs.store.files import Files, explaining
from samegrain.errors import Unavailable, WrongState
from samegrain.jobs.bundles import Buffer

RANGE_BYTES = 16 << 20


# What obstore's errors say, and what to tell the operator.
_CAUSES = {
    "NoSuchBucket": "there is no such bucket: check the name in --job-files, and the endpoint",
    "BadScheme": "its endpoint is not https://. For an http:// endpoint, also set AWS_ALLOW_HTTP=true",
}


@contextmanager
def _explaining() -> Iterator[None]:
    with explaining():
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            if cause := next((cause for sign, cause in _CAUSES.items() if sign in str(error)), None):
                raise WrongState(f"The coordinator cannot use its bucket: {cause}.", "JOB_FILES_UNAVAILABLE") from None
            if isinstance(error, FileNotFoundError):
                raise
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
            try:
                size = obstore.head(self._store, name)["size"]
            except FileNotFoundError:  # the answer to HEAD has no body, so a listing must tell if the bucket is there
                obstore.list_with_delimiter(self._store, name)
                raise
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
