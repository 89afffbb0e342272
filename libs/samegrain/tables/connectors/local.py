"""Sources on this machine's disks: a file, or a folder or a glob."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from samegrain.tables import files
from samegrain.tables.connectors.globs import is_hidden
from samegrain.tables.connectors.interface import Source
from samegrain.tables.connectors.parts import Parts
from samegrain.tables.files import FilePath
from samegrain.tables.options import ReadKeywords
from samegrain.tables.read import read_bytes


class File(Source):
    def __init__(self, path: FilePath, reading: ReadKeywords) -> None:
        self.name, self._path, self._reading = files.display_name(path), path, reading

    def batches(self) -> Iterator[pa.RecordBatch]:
        with files.blaming(self.name):
            data = files.load(self._path)
        yield from read_bytes(data, self.name, **self._reading).to_batches()


class Folder(Parts):
    def _sizes(self) -> dict[str, int]:
        def refuse(error: OSError) -> None:
            raise error

        root = Path(self._glob.folder)
        sizes: dict[str, int] = {}
        found: list[str] = []
        with files.explaining():
            for folder, inner, names in os.walk(root, onerror=refuse, followlinks=True):
                below = Path(folder).relative_to(root)
                sizes |= {f"{(below / name).as_posix()}/": 0 for name in inner}
                deepest = len(below.parts) + 1 >= self._glob.depth
                inner[:] = [] if deepest else [name for name in inner if not is_hidden(name)]
                found += filter(self._glob.takes, ((below / name).as_posix() for name in names))
            # A link such as `latest` leads to a file a second time. Its own path is the one to keep.
            real = root.resolve()
            once: dict[Path, str] = {}
            for path in sorted(found):
                if (target := Path(os.path.realpath(real / path))) not in once or target == real / path:
                    once[target] = path
            return sizes | {path: target.stat().st_size for target, path in once.items()}

    def _load(self, path: str) -> bytes:
        return files.load(Path(self._glob.folder, path).absolute())
