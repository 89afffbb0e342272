"""Output files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.tables.connectors.urls import is_url
from samegrain.tables.files import STANDARD_STREAM, FilePath, display_name, local_glob, located

Writer = Callable[[BinaryIO], object]


def check_outputs(outputs: Iterable[FilePath], inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or another output."""
    local = [path for path in inputs if not is_url(path)]
    read = [located("/dev/stdin" if os.fspath(path) == STANDARD_STREAM else path) for path in local]
    globs = [(path, _real(Path(glob.folder)), glob) for path in local if (glob := local_glob(path))]
    written: list[Path | None] = []
    for output in outputs:
        target = None if os.fspath(output) == STANDARD_STREAM else located(output)
        if target and _is_stream(target):
            continue
        if (resolved := target and _real(target)) in written:
            raise refusal(output, "two outputs go there. Give each its own file.")
        written.append(resolved)
        existing = resolved or Path("/dev/stdout")
        if existing.is_file() and any(path.exists() and path.samefile(existing) for path in read):
            raise refusal(output, "it is also an input. Choose another name.")
        if resolved is None:
            continue
        for path, folder, glob in globs:
            if resolved.is_relative_to(folder) and glob.takes(resolved.relative_to(folder).as_posix()):
                raise inside_input(output, display_name(path))
        if resolved.is_dir() or os.fspath(output).endswith(os.sep):
            raise refusal(output, "it is a folder. Name a file.")
        if not resolved.parent.is_dir():
            raise refusal(output, f"there is no folder {resolved.parent}.")
        if not os.access(resolved.parent, os.W_OK) or (resolved.exists() and not os.access(resolved, os.W_OK)):
            raise refusal(output, "permission denied.")


def save(
    writers: Mapping[FilePath, Writer], private: bool = False, before_renaming: Callable[[], object] = lambda: None
) -> None:
    """Write temporary files, and rename them only once all are complete. "-" is standard output.

    A `private` file is its owner's alone from the start, whatever it replaces.
    """
    create = partial(os.open, mode=0o600 if private else 0o666)
    drafts: dict[Path, Path] = {}
    streams: list[tuple[FilePath, Writer]] = []
    try:
        for path, write in writers.items():
            target = located(path)
            if os.fspath(path) == STANDARD_STREAM or _is_stream(target):
                streams.append((path, write))
                continue
            target = _real(target)
            drafts[target] = draft = target.with_name(f".samegrain-{secrets.token_hex(8)}.tmp")
            with explaining(path), open(draft, "xb", opener=create) as file:
                if target.exists() and not private:
                    shutil.copymode(target, draft)
                write(file)
                file.flush()
                os.fsync(file.fileno())
        before_renaming()
        for target, draft in drafts.items():
            with explaining(target):
                draft.replace(target)
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()
    # Last, so that the files are saved even if the reader closes the pipe early, as `head` does.
    for path, write in streams:
        if os.fspath(path) == STANDARD_STREAM:
            with explaining(path):
                write(sys.stdout.buffer)
                sys.stdout.buffer.flush()
        else:
            with explaining(path), located(path).open("wb") as stream:
                write(stream)


def _real(path: Path) -> Path:
    """Past any symbolic links. `Path.resolve` raises a RuntimeError for a loop of them."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and never replaced."""
    return os.fspath(path) == "/dev/stdout" or path.is_fifo() or path.is_char_device()


@contextmanager
def explaining(path: FilePath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cause = (
                "the disk is full" if error.errno == errno.ENOSPC else "the disk quota or file size limit is reached"
            )
            raise LimitExceeded(f"Cannot write {_named(path)}: {cause}.", "DISK_FULL") from None
        raise refusal(path, f"{error.strerror or error}.") from None


def _named(path: FilePath) -> str:
    return "to standard output" if os.fspath(path) == STANDARD_STREAM else display_name(path)


def refusal(path: FilePath, cause: str) -> InvalidInput:
    return InvalidInput(f"Cannot write {_named(path)}: {cause}", "UNWRITABLE_FILE")


def inside_input(path: FilePath, folder: str) -> InvalidInput:
    return refusal(path, f"the next run would read it as a part of {folder}. Choose another place.")
