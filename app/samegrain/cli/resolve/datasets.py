"""`samegrain dataset`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.progress import note, stopping_cleanly
from samegrain.cli.resolve.options import one_of
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.report.changes import change_sentences
from samegrain.report.summary import aligned, printable
from samegrain.tables import formats
from samegrain.tables.destination import check_outputs, save
from samegrain.tables.files import STANDARD_STREAM, read_lines
from samegrain.tables.shards import check_sharded, shard_writers

if TYPE_CHECKING:
    from google.protobuf.message import Message

app = typer.Typer(help="Keep records under permanent entity IDs. Load files with `dedupe --dataset`.")

Name = Annotated[str, Argument(metavar="DATASET", help="The dataset's name.")]
ShardBy = Annotated[str, Option(metavar="MAP", show_default=False, help="Give each entity's shard on this map.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, in which IDs are text.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]


def as_json(message: "Message") -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)


def print_rows(rows: Sequence[Sequence[object]]) -> None:
    print(*aligned([[printable(str(cell)) for cell in row] for row in rows]), sep="\n")


def _confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise InvalidInput(f"{question} Pass --yes to say so.", "NOT_CONFIRMED")
    if not yes:
        typer.confirm(question, abort=True)


def _key(text: str, source: str = "") -> tuple[str, str]:
    if source:
        return source, text
    source, colon, id = text.partition(":")
    if not colon:
        raise InvalidInput(f"Name a record as SOURCE:ID, such as crm:{text}.", "INVALID_OPTIONS")
    return source, id


@app.command()
@connected
def create(sg: Client, name: Name) -> None:
    """Create an empty dataset."""
    sg.datasets.create(name)


@app.command("list")
@connected
def list_datasets(sg: Client) -> None:
    """List the datasets."""
    rows = [(each.name, f"{each.records:,}", f"{each.entities:,}", each.version) for each in sg.datasets.list()]
    print_rows([("dataset", "records", "entities", "version"), *rows])


@app.command()
@connected
def show(sg: Client, name: Name, json: AsJson = False) -> None:
    """Show a dataset's counts, and which columns of each source are compared."""
    dataset = sg.datasets.get(name)
    if json:
        return print_json(as_json(dataset))
    facts = {key: value for key, value in as_json(dataset).items() if key != "sources" and value not in ("", "{}")}
    rows = [(key.removesuffix("_json").replace("_", " "), value[:200]) for key, value in facts.items()]
    for source in dataset.sources:
        fields = [own if own == field else f"{own} as {field}" for field, own in sorted(source.fields.items())]
        rows.append((f"source {source.name}", f"{source.records:,} records, compared on {', '.join(fields)}"))
    return print_rows(rows)


@app.command()
@connected
def delete(sg: Client, name: Name, yes: Yes = False) -> None:
    """Erase a dataset, with its IDs, redirects and decisions."""
    if records := 0 if yes else sg.datasets.get(name).records:
        _confirm(f"Erase {name} and its {records:,} records for good?", yes)
    sg.datasets.delete(name)


@app.command()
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
    """Erase records, values and all."""
    if all:
        _confirm(f"Erase every record of {source} in {name}?", yes)
    given = [*(ids or ()), *(filter(None, read_lines(file)) if file else ())]
    note(change_sentences(name, sg.datasets.delete_records(name, source, given, all=all, missing_ok=missing_ok)))


@app.command()
@connected
def decide(
    sg: Client,
    name: Name,
    verdict: Annotated[str, Argument(metavar="[same|different|forget]", show_default=False)] = "",
    records: Annotated[list[str] | None, Argument(metavar="[SOURCE:ID SOURCE:ID]")] = None,
    file: Annotated[str | None, Option(help="Instead, many pairs: left_id, right_id and match (yes or no).")] = None,
    source: Annotated[
        str, Option(metavar="NAME", show_default=False, help="Of every record, so ids stand alone.")
    ] = "",
) -> None:
    """Say that two records are the same thing, or are not. It overrides the model until it is forgotten."""
    verdicts = {"same": True, "different": False, "forget": None}
    pairs: Sequence[tuple[str, str, bool | None]]
    if file and not verdict:
        from samegrain.tables.labels import read_labels

        pairs = read_labels(file, note=note)
    elif not file and verdict in verdicts and records and len(records) == 2:
        pairs = [(records[0], records[1], verdicts[verdict])]
    else:
        raise InvalidInput("Give same, different or forget and then two records, or give --file.", "INVALID_OPTIONS")
    decisions = [(_key(first, source), _key(second, source), same) for first, second, same in pairs]
    note(change_sentences(name, sg.datasets.decide(name, decisions)))


@app.command()
@connected
def decisions(sg: Client, name: Name) -> None:
    """Print the decisions as CSV, in the form that `decide --file` reads."""
    import csv

    rows = [(f"{a[0]}:{a[1]}", f"{b[0]}:{b[1]}", "yes" if same else "no") for a, b, same in sg.datasets.decisions(name)]
    csv.writer(sys.stdout, lineterminator="\n").writerows([("left_id", "right_id", "match"), *rows])


@app.command()
@connected
def retrain(
    sg: Client,
    name: Name,
    on: Annotated[list[str] | None, Option(metavar="COLUMN", help="Compare only this column; repeat for more.")] = None,
    raw: Annotated[bool | None, Option("--raw", help="Compare text without folding case or accents.")] = None,
    threshold: Annotated[float | None, Option(metavar="T", help="The least score that matches, 0 to 1.")] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE.toml", help="Use this model instead of learning one.")] = None,
    reset: Annotated[bool, Option("--reset", help="Drop those of these options that were given earlier.")] = False,
    save_recipe: Annotated[str | None, Option(metavar="FILE.toml", help="Also write the model, to edit.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change, and store nothing.")] = False,
) -> None:
    """Learn the model again from all the records, and cluster them again. Entities keep their IDs."""
    check_outputs([save_recipe] if save_recipe else [])
    given = {"on": on, "raw": raw, "threshold": threshold, "recipe": recipe}
    options: dict[str, Any] = {key: value for key, value in given.items() if reset or value is not None}
    answer = sg.datasets.retrain(name, dry_run=dry_run, **options)
    if save_recipe:
        save({save_recipe: lambda file: file.write(answer.recipe.encode())})
    note(change_sentences(name, answer.change, dry_run))


@app.command()
@connected
def entity(
    sg: Client,
    name: Name,
    which: Annotated[str, Argument(metavar="ENTITY_ID|SOURCE:ID", help="Any ID that it has had, or a record of it.")],
    shard_by: ShardBy = "",
    json: AsJson = False,
) -> None:
    """Show an entity's ID as it is now, and its records."""
    found = sg.datasets.entity(name, which if which.strip().isdecimal() else _key(which), shard_by=shard_by)
    if json:
        return print_json(as_json(found))
    shard = f" on {found.shard}" if found.shard else ""
    print(f"entity {found.entity_id}{shard}, {found.size:,} records")
    columns = sorted({column for record in found.records for column in record.values})
    rows = [[f"{record.source}:{record.id}", *(record.values.get(c, "") for c in columns)] for record in found.records]
    return print_rows([["record", *columns], *rows])


@app.command()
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


@app.command()
@connected
@stopping_cleanly()
def feed(
    sg: Client,
    name: Name,
    after: Annotated[int, Option(metavar="POSITION", min=0, help="Of the last event that you have.")] = 0,
    wait: Annotated[bool, Option("--wait", help="Go on printing events as they happen.")] = False,
) -> None:
    """Print the merges, splits and removals, as JSON lines."""
    for event in sg.datasets.feed(name, after, wait=wait):
        fields = as_json(event)
        kind = fields["kind"].rpartition("_")[2].lower()
        other = fields["other_id"] if event.other_id else None
        print_json(fields | {"position": event.position, "kind": kind, "other_id": other, "version": event.version})


@app.command()
@connected
@stopping_cleanly()
def export(
    sg: Client,
    name: Name,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="With {shard} in its name, one for each shard.")
    ] = STANDARD_STREAM,
    out_format: Annotated[str | None, Option(metavar="NAME", help=one_of(formats.WRITTEN))] = None,
    golden: Annotated[bool, Option("--golden", help="One record for each entity.")] = False,
    rule: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN=]RULE", help="For --golden: most-frequent, newest, oldest, longest or source:NAME."),
    ] = None,
    shard_by: ShardBy = "",
) -> None:
    """Write every record with its entity_id, or one golden record for each entity."""
    form = formats.checked(out_format, formats.WRITTEN) if out_format else formats.output_format(out)
    check_sharded(out, [])
    check_outputs([out])
    save(shard_writers(sg.datasets.export(name, golden=golden, rules=rule or (), shard_by=shard_by), out, form))


@app.command()
@connected
@stopping_cleanly()
def dump(sg: Client, name: Name, file: Annotated[str, Argument(help="Where to write it.")]) -> None:
    """Write all of a dataset to one file, with its IDs, redirects and decisions."""
    sg.datasets.dump(name, file)


@app.command()
@connected
def restore(sg: Client, name: Name, file: Annotated[Path, Argument(help="What `dump` wrote.")]) -> None:
    """Create a dataset from a dump."""
    dataset = sg.datasets.restore(name, file)
    note(f"{name} has {dataset.records:,} records of {dataset.entities:,} entities.")
