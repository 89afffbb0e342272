"""The commands on records and entities: showing, following, deleting and erasing them."""

from typing import Annotated

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.arguments import AsJson, Name, Rules, ShardBy, Which, Yes, confirm, entity_key
from samegrain.cli.datasets.printing import as_json, print_json, print_rows
from samegrain.cli.progress import note, stopping_cleanly
from samegrain.client import Client
from samegrain.report.changes import change_sentences
from samegrain.tables.files import read_lines


@connected
def entity(
    sg: Client,
    name: Name,
    which: Which,
    golden: Annotated[bool, Option("--golden", help="Its golden record, and where each value came from.")] = False,
    rule: Rules = None,
    shard_by: ShardBy = "",
    json: AsJson = False,
) -> None:
    """Show an entity's ID as it is now, and its records."""
    found = sg.datasets.entity(name, entity_key(which), shard_by=shard_by, rules=rule or ())
    if json:
        return print_json(as_json(found))
    shard = f" on {found.shard}" if found.shard else ""
    print(f"entity {found.entity_id}{shard}, {found.size:,} records")
    if golden or rule:
        origins = {column: f"{key.source}:{key.id}" for column, key in found.golden_from.items()}
        values = [[column, value, origins[column]] for column, value in sorted(found.golden.items())]
        return print_rows([["column", "value", "from"], *values])
    columns = sorted({column for record in found.records for column in record.values})
    rows = [[f"{record.source}:{record.id}", *(record.values.get(c, "") for c in columns)] for record in found.records]
    return print_rows([["record", *columns], *rows])


@connected
@stopping_cleanly()
def follow(
    sg: Client,
    name: Name,
    ids: Annotated[list[str] | None, Argument(metavar="[ENTITY_ID]...")] = None,
    file: Annotated[str | None, Option(metavar="IDS.txt", help="More IDs, one a line; - for standard input.")] = None,
) -> None:
    """Print what each entity ID stands for now, one a line: an ID, or removed, or unknown."""
    from samegrain.proto.v1.datasets_pb2 import ENTITY_STATE_REMOVED

    given = [*(ids or ()), *(filter(None, read_lines(file)) if file else ())]
    for found in sg.datasets.follow(name, given):
        print(found.entity_id or ("removed" if found.state == ENTITY_STATE_REMOVED else "unknown"))


@connected
def delete_records(
    sg: Client,
    name: Name,
    source: Annotated[str, Option(metavar="NAME", help="The records' source.")],
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Their ids.")] = None,
    file: Annotated[str | None, Option(metavar="IDS.txt", help="More ids, one a line; - for standard input.")] = None,
    all: Annotated[bool, Option("--all", help="Every record of the source.")] = False,
    missing_ok: Annotated[bool, Option("--missing-ok", help="Pass over ids that name no record.")] = False,
    yes: Yes = False,
) -> None:
    """Delete records, values and all. A later load may bring them back."""
    if all:
        confirm(f"Delete every record of {source} in {name}?", yes)
    given = [*(ids or ()), *(filter(None, read_lines(file)) if file else ())]
    note(change_sentences(name, sg.datasets.delete_records(name, source, given, all=all, missing_ok=missing_ok)))


@connected
def erase(sg: Client, name: Name, which: Which, yes: Yes = False) -> None:
    """Delete all of an entity's records for good, and keep later loads and restores from bringing them back."""
    confirm(f"Erase every record of the entity of {which}, for good?", yes)
    note(change_sentences(name, sg.datasets.erase(name, entity_key(which))))
