"""The arguments that the dataset commands share."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from samegrain.errors import InvalidInput

Name = Annotated[str, Argument(metavar="DATASET", help="The dataset's name.")]
ShardBy = Annotated[str, Option(metavar="MAP", show_default=False, help="Give each entity's shard on this map.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, in which IDs are text.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and store nothing.")]
WithErased = Annotated[bool, Option("--with-erased", help="Bring back records that were erased.")]
Which = Annotated[str, Argument(metavar="ENTITY_ID|SOURCE:ID", help="Any ID that it has had, or a record of it.")]
Rules = Annotated[
    list[str] | None,
    Option(
        "--rule",
        metavar="[COLUMN[,COLUMN]=]RULE",
        help="For golden records: most-frequent, longest, newest[:COLUMN], oldest[:COLUMN] or source:NAME[,NAME].",
    ),
]


def confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise InvalidInput(f"{question} Pass --yes to say so.", "NOT_CONFIRMED")
    if not yes:
        typer.confirm(question, abort=True)


def record_key(text: str, source: str = "") -> tuple[str, str]:
    if source:
        return source, text
    source, colon, id = text.partition(":")
    if not colon:
        raise InvalidInput(f"Name a record as SOURCE:ID, such as crm:{text}.", "INVALID_OPTIONS")
    return source, id


def entity_key(text: str) -> str | tuple[str, str]:
    return text if text.strip().isdecimal() else record_key(text)
