"""`samegrain dataset`: creating, showing and deleting datasets, and the list of all its commands."""

import shlex

import typer

from samegrain.cli.connection import connected
from samegrain.cli.datasets import corrections, files, history, records
from samegrain.cli.datasets.arguments import (
    AsJson,
    Name,
    Yes,
    confirm,
)
from samegrain.cli.datasets.printing import as_json, print_json, print_rows
from samegrain.client import Client


@connected
def create(sg: Client, name: Name) -> None:
    """Create an empty dataset."""
    sg.datasets.create(name)


@connected
def list_datasets(sg: Client) -> None:
    """List the datasets."""
    rows = [(each.name, f"{each.records:,}", f"{each.entities:,}", each.version) for each in sg.datasets.list()]
    print_rows([("dataset", "records", "entities", "version"), *rows])


@connected
def show(sg: Client, name: Name, json: AsJson = False) -> None:
    """Show a dataset's counts, which columns of each source are compared, and how they are paired."""
    dataset = sg.datasets.get(name)
    if json:
        return print_json(as_json(dataset))
    facts = {key: value for key, value in as_json(dataset).items() if key != "sources" and value not in ("", "{}")}
    rows = [(key.removesuffix("_json").replace("_", " "), value[:200]) for key, value in facts.items()]
    for source in dataset.sources:
        fields = [own if own == field else f"{own} as {field}" for field, own in sorted(source.fields.items())]
        rows.append((f"source {source.name}", f"{source.records:,} records, compared on {', '.join(fields)}"))
        rows += [
            ("", shlex.quote(f"{each.column}={each.reading}") + (" is a guess" if each.doubtful else ""))
            for each in source.pairings
        ]
    return print_rows(rows)


@connected
def delete(sg: Client, name: Name, yes: Yes = False) -> None:
    """Erase a dataset, with its IDs, redirects and decisions."""
    if records := 0 if yes else sg.datasets.get(name).records:
        confirm(f"Erase {name} and its {records:,} records for good?", yes)
    sg.datasets.delete(name)


app = typer.Typer(help="Keep records under permanent entity IDs. Load files with `dedupe --dataset`.")
app.command("list")(list_datasets)
for command in (
    *(create, show, delete),
    *(records.entity, records.follow, records.delete_records, records.erase),
    *(corrections.review, corrections.decide, corrections.decisions, corrections.pair, corrections.retrain),
    *(history.feed, history.versions, history.history, history.rollback),
    *(files.export, files.dump, files.restore),
):
    app.command()(command)
