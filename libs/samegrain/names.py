"""The rule for the names of schemas, maps, datasets and sources, which go into store keys, file names and rules."""

import re

from samegrain.errors import InvalidInput

_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


def checked_name(what: str, name: str, reason: str | None = None) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"A {what}'s name is 1 to 128 ASCII letters, digits, '_', '-' and '.', not starting with '-' or '.'; "
            f"{name[:128]!r} is not one.",
            reason or f"BAD_{what.upper()}_NAME",
        )
    return name
