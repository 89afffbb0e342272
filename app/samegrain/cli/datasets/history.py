"""The commands on a dataset's past: its feed, its versions, an entity's history, and going back."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.arguments import AsJson, DryRun, Name, ShardBy, Which, Yes, confirm, entity_key
from samegrain.cli.datasets.printing import as_json, print_json, print_rows
from samegrain.cli.progress import note, stopping_cleanly
from samegrain.client import Client
from samegrain.report.changes import change_counts, change_sentences

if TYPE_CHECKING:
    from google.protobuf.message import Message


@connected
@stopping_cleanly()
def feed(
    sg: Client,
    name: Name,
    after: Annotated[int, Option(metavar="POSITION", min=0, help="Of the last event that you have.")] = 0,
    shard_by: ShardBy = "",
    wait: Annotated[bool, Option("--wait", help="Go on printing events as they happen.")] = False,
) -> None:
    """Print the merges, splits, removals and restorations, as JSON lines."""
    for event in sg.datasets.feed(name, after, wait=wait, shard_by=shard_by):
        fields = as_json(event)
        kind = _word(event, "kind")
        other = fields["other_id"] if event.other_id else None
        print_json(fields | {"position": event.position, "kind": kind, "other_id": other, "version": event.version})


@connected
@stopping_cleanly()
def versions(
    sg: Client,
    name: Name,
    last: Annotated[int, Option(metavar="N", min=1, help="How many to list.")] = 20,
    json: AsJson = False,
) -> None:
    """List what the latest writes did, newest first."""
    listed = [*islice(sg.datasets.versions(name), last)]
    if json:
        return print_json([*map(as_json, listed)])
    rows = [
        [each.change.version, _time(each), _word(each, "kind"), each.source, " ".join(change_counts(each.change))]
        for each in listed
    ]
    return print_rows([["version", "time (UTC)", "write", "source", "change"], *rows])


@connected
@stopping_cleanly()
def history(sg: Client, name: Name, which: Which, json: AsJson = False) -> None:
    """Show how an entity came to have its records, oldest first."""
    changes = sg.datasets.history(name, entity_key(which))
    if json:
        return print_json([*map(as_json, changes)])
    rows: list[list[object]] = [["version", "time (UTC)", "write", "record", "was", "from", "to", "values"]]
    for each in changes:
        record = f"{each.record.source}:{each.record.id or '(deleted)'}"
        values = ", ".join(f"{column}={value}" for column, value in sorted(each.record.values.items()))
        what = _word(each, "cause"), record, _word(each, "kind")
        rows.append([each.version, _time(each), *what, each.old_entity_id or "", each.new_entity_id or "", values])
    return print_rows(rows)


@connected
def rollback(
    sg: Client,
    name: Name,
    version: Annotated[int, Argument(help="As `versions` lists it.")],
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Make a new version with the records, IDs, decisions and model of an earlier one."""
    if not (yes or dry_run):
        preview = " ".join(change_counts(sg.datasets.rollback(name, version, dry_run=True).change, dry_run=True))
        confirm(f"{preview} Roll {name} back to version {version}?".strip(), yes)
    answer = sg.datasets.rollback(name, version, dry_run=dry_run)
    note(change_sentences(name, answer.change, dry_run))
    if answer.unrecoverable:
        note(f"Deleted since that version, and so not brought back: {answer.unrecoverable:,} of its records.")


def _word(message: "Message", field: str) -> str:
    """An enum's value, without its prefix."""
    return str(as_json(message)[field]).rpartition("_")[2].lower() if getattr(message, field) else ""


def _time(message: Any) -> str:
    return f"{message.time.ToDatetime():%Y-%m-%d %H:%M:%S}" if message.HasField("time") else ""
