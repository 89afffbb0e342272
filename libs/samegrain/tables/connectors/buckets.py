"""Objects in S3, Google Cloud Storage and Azure, through obstore."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

import obstore
import pyarrow as pa
from obstore import exceptions
from obstore.store import from_url

from samegrain.errors import InvalidInput, NotFound, PermissionDenied, WrongState
from samegrain.tables import formats, limits
from samegrain.tables.connectors.globs import in_bucket
from samegrain.tables.connectors.interface import Sink, WriteOptions
from samegrain.tables.connectors.parts import Parts
from samegrain.tables.connectors.sinks import file_writer
from samegrain.tables.connectors.urls import Url
from samegrain.tables.destination import explaining, refusal
from samegrain.tables.files import blaming
from samegrain.tables.options import ReadKeywords
from samegrain.tables.read import read_bytes

RANGE_BYTES = 16 << 20
RETRIES = 5


class Bucket:
    """The URL's parameters are obstore's settings. Any others come from the environment."""

    def __init__(self, url: Url) -> None:
        self._url, settings = url, dict(url.parameters)
        if url.table or url.query:
            raise InvalidInput("it is not a database, so it has no tables or queries.", "INVALID_OPTIONS")
        if not re.match(r"https?://\w|https?://\[", settings.get("endpoint", "https://default")):
            raise InvalidInput("its endpoint must begin with https:// or http://.", "INVALID_URL")
        client = {"allow_http": settings.pop("allow_http")} if "allow_http" in settings else None
        options: dict[str, Any] = {"client_options": client, "retry_config": {"max_retries": RETRIES}}
        with self._explaining():
            self._store = from_url(f"{url.scheme}://{url.host}", config=cast(Any, settings), **options)

    def sizes(self, folder: str) -> dict[str, int]:
        with self._explaining():
            listed = obstore.list(self._store, folder or None).collect()
        return {own["path"].removeprefix(folder): own["size"] for own in listed if own["path"].startswith(folder)}

    def is_folder(self, key: str) -> bool:
        with self._explaining():
            return bool(next(iter(obstore.list(self._store, key, chunk_size=1)), None))

    def load(self, key: str, most_bytes: int) -> bytes:
        """In ranges, since a request has a time limit, and all of one version."""
        with self._explaining():
            head = obstore.head(self._store, key)
            limits.check_size(size := head["size"], most_bytes)
            ranges = ((start, min(start + RANGE_BYTES, size)) for start in range(0, size, RANGE_BYTES))
            version: Any = {"if_match": head["e_tag"]}
            return b"".join(obstore.get(self._store, key, options=version | {"range": own}).bytes() for own in ranges)

    def put(self, key: str, file: BinaryIO) -> None:
        with self._explaining():
            obstore.put(self._store, key, file)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFound("there is no such object or bucket.", "FILE_NOT_FOUND") from None
        except exceptions.PreconditionError:
            raise WrongState("it changed while it was being read.", "SOURCE_CHANGED") from None
        except (exceptions.BaseError, ValueError) as error:
            text = str(error)
            # The rest of a refusal's body may repeat the request's token.
            answer = re.search(r"<Code>(\w+)</Code>\s*<Message>([^<\n]*)", text)
            cause = f"{answer[2].rstrip('.')} ({answer[1]})" if answer else re.split(r"[\n<]", text)[0].rstrip(".: ")
            if "BadScheme" in text:
                cause = "its endpoint is http://, which needs AWS_ALLOW_HTTP=true or the parameter allow_http=true"
            denied = isinstance(error, exceptions.PermissionDeniedError) or "403 Forbidden" in text
            kind = PermissionDenied if denied else WrongState
            raise kind(f"{self._url.scrubbed(cause)}.", "BUCKET_REFUSED" if denied else "BUCKET_FAILED") from None


class Objects(Parts):
    """The object of that name if there is one, and otherwise a glob or a folder."""

    def __init__(self, url: Url, reading: ReadKeywords, most_bytes: int) -> None:
        super().__init__(url.name, in_bucket(url.path), reading, most_bytes)
        self._key = url.path
        with blaming(self.name):
            self._bucket = Bucket(url)

    def batches(self) -> Iterator[pa.RecordBatch]:
        data = b""
        if self._key and not self._key.endswith("/"):
            with blaming(self.name), suppress(NotFound):
                data = self._bucket.load(self._key, self._most_bytes)
        # An empty object may mark a folder.
        yield from read_bytes(data, self.name, **self._reading).to_batches() if data else super().batches()

    def _sizes(self) -> dict[str, int]:
        if not (sizes := self._bucket.sizes(self._glob.folder)):
            raise NotFound("there is no such object or folder.", "FILE_NOT_FOUND")
        return sizes

    def _load(self, path: str) -> bytes:
        return self._bucket.load(self._glob.folder + path, self._most_bytes)


class ObjectSink(Sink):
    def __init__(self, url: Url, options: WriteOptions) -> None:
        self.name, self._url, self._options = url.name, url, options
        self.format: str = formats.output_format(self.name, options.format)

    def check(self) -> None:
        key, folder = self._url.path, False
        with blaming(self.name, "write"), suppress(PermissionDenied):  # a key that may write need not be able to list
            folder = not key or key.endswith("/") or Bucket(self._url).is_folder(key)
        if folder:
            raise refusal(self.name, "it is a folder. Name an object.")

    def write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        # Through a local file, so that a failure in encoding leaves no unfinished upload in the bucket.
        with explaining(self.name), tempfile.TemporaryFile() as file:
            file_writer(schema, batches, self._url.path, self.format)(file)
            file.seek(0)
            self._options.before_commit()
            with blaming(self.name, "write"):
                Bucket(self._url).put(self._url.path, file)
