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
from samegrain.tables.files import STANDARD_STREAM, FilePath, located

Writer = Callable[[BinaryIO], object]


def check_outputs(outputs: Iterable[FilePath], inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or another output."""
    read = [located("/dev/stdin" if os.fspath(path) == STANDARD_STREAM else path) for path in inputs]
    written: list[Path | None] = []
    for output in outputs:
        target = None if os.fspath(output) == STANDARD_STREAM else located(output)
        if target and _is_stream(target):
            continue
        if (resolved := target and _real(target)) in written:
            raise _refusal(output, "two outputs go there. Give each its own file.")
        written.append(resolved)
        existing = resolved or Path("/dev/stdout")
        if existing.is_file() and any(path.exists() and path.samefile(existing) for path in read):
            raise _refusal(output, "it is also an input. Choose another name.")
        if resolved is None:
            continue
        if resolved.is_dir() or os.fspath(output).endswith(os.sep):
            raise _refusal(output, "it is a folder. Name a file.")
        if not resolved.parent.is_dir():
            raise _refusal(output, f"there is no folder {resolved.parent}.")
        if not os.access(resolved.parent, os.W_OK) or (resolved.exists() and not os.access(resolved, os.W_OK)):
            raise _refusal(output, "permission denied.")


def save(writers: Mapping[FilePath, Writer], private: bool = False) -> None:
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
            with _explaining(path), open(draft, "xb", opener=create) as file:
                if target.exists() and not private:
                    shutil.copymode(target, draft)
                write(file)
                file.flush()
                os.fsync(file.fileno())
        for target, draft in drafts.items():
            with _explaining(target):
                draft.replace(target)
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()
    # Last, so that the files are saved even if the reader closes the pipe early, as `head` does.
    for path, write in streams:
        if os.fspath(path) == STANDARD_STREAM:
            with _explaining(path):
                write(sys.stdout.buffer)
                sys.stdout.buffer.flush()
        else:
            with _explaining(path), located(path).open("wb") as stream:
                write(stream)


def _real(path: Path) -> Path:
    """Past any symbolic links. `Path.resolve` raises a RuntimeError for a loop of them."""
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and never replaced."""
    return os.fspath(path) == "/dev/stdout" or path.is_fifo() or path.is_char_device()


@contextmanager
def _explaining(path: FilePath) -> Iterator[None]:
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
        raise _refusal(path, f"{error.strerror or error}.") from None


def _named(path: FilePath) -> str:
    return "to standard output" if os.fspath(path) == STANDARD_STREAM else os.fspath(path)


def _refusal(path: FilePath, cause: str) -> InvalidInput:
    return InvalidInput(f"Cannot write {_named(path)}: {cause}", "UNWRITABLE_FILE")
