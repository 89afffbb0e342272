"""Job files: inputs, checkpoints and results. A file is written once, and counts only when a job's record names it."""

import errno
import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from samegrain.errors import LimitExceeded, WrongState
from samegrain.jobs.bundles import PIECE_BYTES, Buffer, gather

_NAME = re.compile(r"([0-9]+)-[a-z]+-[0-9a-f]{16}")


class Listed(NamedTuple):
    name: str
    job: str
    written_s: float


class Files(ABC):
    def add(self, job: str, kind: str, parts: Iterable[Buffer]) -> tuple[str, int]:
        """Write a file under a name that was never used, durably. Gives that name and its size."""
        name = f"{job}-{kind}-{secrets.token_hex(8)}"
        return name, self._write(name, parts)

    def read(self, name: str) -> bytearray:
        return gather(self.stream(name))

    def listing(self) -> list[Listed]:
        """Only files that `add` could have written, so that nothing else in the place is ever deleted."""
        return [Listed(name, found[1], at_s) for name, at_s in self._list() if (found := _NAME.fullmatch(name))]

    @abstractmethod
    def stream(self, name: str) -> Iterator[Buffer]: ...

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None: ...

    @abstractmethod
    def _write(self, name: str, parts: Iterable[Buffer]) -> int: ...

    @abstractmethod
    def _list(self) -> list[tuple[str, float]]: ...


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise WrongState(
            "A file of this job is gone. Either it failed while the store was full, or the coordinators were not "
            "given the same --job-files.",
            "JOB_FILE_MISSING",
        ) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = "The coordinator's disk is full: delete some jobs, or give it more room."
            raise LimitExceeded(advice, "DISK_FULL") from None
        problem = f"The coordinator cannot use its job files: {error.strerror}."
        raise WrongState(problem, "JOB_FILES_UNAVAILABLE") from None


class LocalFiles(Files):
    def __init__(self, path: Path) -> None:
        self._path = path

    def stream(self, name: str) -> Iterator[Buffer]:
        with explaining(), (self._path / name).open("rb") as file:
            yield from iter(partial(file.read, PIECE_BYTES), b"")

    def delete(self, names: Iterable[str]) -> None:
        with explaining():
            for name in names:
                (self._path / name).unlink(missing_ok=True)

    def _write(self, name: str, parts: Iterable[Buffer]) -> int:
        try:
            with explaining():
                self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
                with (self._path / name).open("xb") as file:
                    size = sum(map(file.write, parts))
                    file.flush()
                    os.fsync(file.fileno())
                folder = os.open(self._path, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
                return size
        except BaseException:
            self.delete([name])
            raise

    def _list(self) -> list[tuple[str, float]]:
        found = []
        with explaining():
            for path in self._path.glob("*"):
                with suppress(FileNotFoundError):
                    found.append((path.name, path.stat().st_mtime))
        return found
