"""Telling versions apart: of this installation, and of the formats that it reads."""

import hashlib
from functools import cache
from pathlib import Path

import samegrain
from samegrain.errors import SamegrainError, WrongState
from samegrain.installation import CLIENT_FOLDER, CLIENT_ONLY, DISTRIBUTION


@cache
def build() -> str:
    """The release and a digest of the package's files, as in 0.1.0+3fa85f645717.

    A wheel, an image and a checkout of the same sources give the same text.
    """
    from importlib.metadata import version  # slow to import, and unused by embedded commands

    files = {
        path.relative_to(root).as_posix(): path
        for root in map(Path, samegrain.__path__)
        if CLIENT_ONLY or root.parent.name != CLIENT_FOLDER
        for path in root.rglob("[!.]*.*")
        if "__pycache__" not in path.parts and path.is_file()
    }
    digest = hashlib.sha256()
    for name, path in sorted(files.items()):
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return f"{version(DISTRIBUTION)}+{digest.hexdigest()[:12]}"


def check_format(what: str, found: float, known: int, error: type[SamegrainError] = WrongState) -> None:
    """Refuse a format that this release cannot read. `error` is `InvalidInput` for what a caller has sent."""
    if found > known:
        shown = f"{found:g}" if isinstance(found, float) else f"{found!s:.20}"
        raise error(
            f"{what} was written by a newer Samegrain, in format {shown}; this release reads up to {known}: "
            "upgrade Samegrain",
            "NEWER_FORMAT",
        )
