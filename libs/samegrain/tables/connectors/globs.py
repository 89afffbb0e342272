"""Which files a folder or a glob stands for. Light to import."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_WILDCARD = re.compile(r"[*?]|\[[^/]+\]")


class Glob(NamedTuple):
    folder: str
    """Up to the first name with a wildcard. It is empty or ends in a slash."""
    pattern: tuple[str, ...]
    """The names below it, where ** stands for any number of them."""

    @property
    def depth(self) -> float:
        return float("inf") if "**" in self.pattern else len(self.pattern)

    def takes(self, path: str) -> bool:
        """A path below the folder."""
        names = path.split("/")
        return not any(map(is_hidden, names)) and _matches(names, self.pattern)


def is_hidden(name: str) -> bool:
    """Names like _SUCCESS, _temporary, .part-0.crc and ~$book.xlsx are their writers' own."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name) or name.endswith("_$folder$")


def has_wildcard(path: str) -> bool:
    return bool(_WILDCARD.search(path))


def glob_of(path: str) -> Glob:
    names = [*path.removesuffix("/").split("/"), *(["**"] if path.endswith("/") else [])]
    fixed = next(at for at, name in enumerate(names) if has_wildcard(name))
    return Glob("".join(f"{name}/" for name in names[:fixed]), tuple(names[fixed:]))


def all_of(folder: str) -> Glob:
    return Glob(folder and f"{folder.rstrip('/')}/", ("**",))


def in_bucket(key: str) -> Glob:
    return glob_of(key) if has_wildcard(key) else all_of(key)


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    reached = {0}  # how many names the pattern so far can stand for
    for part in pattern:
        if part == "**":
            reached = {*range(min(reached, default=len(names) + 1), len(names) + 1)}
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached
