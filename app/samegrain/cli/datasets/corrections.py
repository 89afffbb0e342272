"""The commands that correct how a dataset matches: reviewing, deciding, pairing columns and retraining."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.arguments import (
    DryRun,
    Name,
    Yes,
    confirm,
    record_key,
)
from samegrain.cli.progress import note, stopping_cleanly
from samegrain.cli.resolve.options import OutTable, Replace, Rules, Tables, grouped
from samegrain.cli.resolve.outputs import Outputs
from samegrain.client import Client
from samegrain.errors import InvalidInput, WrongState
from samegrain.proto.v1.datasets_pb2 import VERDICT_SAME
from samegrain.report.changes import change_sentences
from samegrain.tables.destination import check_outputs, save
from samegrain.tables.files import STANDARD_STREAM


@connected
@stopping_cleanly()
def review(
    sg: Client,
    name: Name,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="The extension gives the format.")
    ] = STANDARD_STREAM,
    out_table: OutTable = None,
    replace: Replace = False,
    pairs: Annotated[int, Option(metavar="N", min=1, help="How many to list.")] = 50,
    across_sources: Annotated[bool, Option("--across-sources", help="Only pairs of two different sources.")] = False,
) -> None:
    """Write the pairs that would teach the model most. Fill in the column `match`, for `decide --file`."""
    import pyarrow as pa

    outputs = Outputs(out=out, out_table=out_table, replace=replace)
    outputs.check()
    found = sg.datasets.review(name, pairs, across_sources=across_sources)
    sides = {"left": [pair.first for pair in found], "right": [pair.second for pair in found]}
    table: dict[str, list[Any]] = {f"{side}_id": [f"{r.source}:{r.id}" for r in own] for side, own in sides.items()}
    table |= {"score": [round(pair.score, 4) for pair in found], "match": [""] * len(found)}
    for column in sorted({column for own in sides.values() for record in own for column in record.values}):
        for side, own in sides.items():
            header = f"{side}_input_id" if column == "id" else f"{side}_{column}"
            table[header] = [record.values.get(column, "") for record in own]
    outputs.write_table(pa.table(table))


@connected
@grouped
def decide(
    sg: Client,
    name: Name,
    tables: Tables,
    verdict: Annotated[str, Argument(metavar="[same|different|forget]", show_default=False)] = "",
    records: Annotated[list[str] | None, Argument(metavar="[SOURCE:ID SOURCE:ID]")] = None,
    file: Annotated[str | None, Option(help="Instead, many pairs: left_id, right_id and match (yes or no).")] = None,
    source: Annotated[
        str, Option(metavar="NAME", show_default=False, help="Of every record, so ids stand alone.")
    ] = "",
    reviewer: Annotated[str, Option(metavar="NAME", show_default=False, help="Stored as who decided.")] = "",
) -> None:
    """Say that two records are the same thing, or are not. It overrides the model until it is forgotten."""
    verdicts = {"same": True, "different": False, "forget": None}
    pairs: Sequence[tuple[str, str, bool | None]]
    if (file := tables.locate_one(file)) and not verdict:
        from samegrain.tables.labels import read_answers

        pairs, _, sample = read_answers([file], note=note)
        if sample:
            note(f"Left out {len(sample):,} answers on random pairs. To decide them too, empty the column stands_for.")
    elif not file and verdict in verdicts and records and len(records) == 2:
        pairs = [(records[0], records[1], verdicts[verdict])]
    else:
        raise InvalidInput("Give same, different or forget and then two records, or give --file.", "INVALID_OPTIONS")
    decisions = [(record_key(first, source), record_key(second, source), same) for first, second, same in pairs]
    note(change_sentences(name, sg.datasets.decide(name, decisions, reviewer=reviewer)))


@connected
def decisions(
    sg: Client,
    name: Name,
    authors: Annotated[bool, Option("--authors", help="Add who made each, and when.")] = False,
) -> None:
    """Print the decisions as CSV, in the form that `decide --file` reads."""
    import csv

    rows = [["left_id", "right_id", "match", "principal", "reviewer", "time"]]
    for own in sg.datasets.decision_log(name):
        keys, time = (f"{key.source}:{key.id}" for key in (own.first, own.second)), own.time.ToJsonString()
        match = "yes" if own.verdict == VERDICT_SAME else "no"
        rows.append([*keys, match, own.principal, own.reviewer, time if own.HasField("time") else ""])
    csv.writer(sys.stdout, lineterminator="\n").writerows(row if authors else row[:3] for row in rows)


@connected
def pair(
    sg: Client,
    name: Name,
    source: Annotated[str, Option(metavar="NAME", help="Whose columns they are.")],
    pairs: Annotated[
        list[str] | None, Argument(metavar="[COLUMN=HEADER]...", help="The dataset's column, then the source's.")
    ] = None,
    unpair: Annotated[list[str] | None, Option(metavar="HEADER", help="Keep this as a column of its own.")] = None,
) -> None:
    """Confirm, correct or undo how a source's columns are paired with the dataset's. No entity changes."""
    change = sg.datasets.pair(name, source, pairs or (), unpair=unpair or ())
    note(change_sentences(name, change))
    if change.retrained:
        note(f"To match the stored records again under it, run `samegrain dataset retrain {name}`.")


@connected
@grouped
def retrain(
    sg: Client,
    name: Name,
    rules: Rules,
    on: Annotated[list[str] | None, Option(metavar="COLUMN", help="Compare only this column; repeat for more.")] = None,
    raw: Annotated[bool | None, Option("--raw", help="Compare text without folding case or accents.")] = None,
    threshold: Annotated[float | None, Option(metavar="T", help="The least score that matches, 0 to 1.")] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE.toml", help="Use this model instead of learning one.")] = None,
    reset: Annotated[bool, Option("--reset", help="Drop those of these options that were given earlier.")] = False,
    save_recipe: Annotated[str | None, Option(metavar="FILE.toml", help="Also write the model, to edit.")] = None,
    keep_entities: Annotated[bool, Option("--keep-entities", help="Only learn the model, for later writes.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Learn the model again from all the records, and cluster them again. It asks before any record changes its ID.

    Rules are added to those that it has, unless --reset drops those.
    """
    check_outputs([save_recipe] if save_recipe else [])
    given = {"on": on, "raw": raw, "threshold": threshold, "recipe": recipe, **vars(rules)}
    options: dict[str, Any] = {key: value for key, value in given.items() if reset or value is not None}
    if reset:
        options["synonyms"] = None
    elif added := options.keys() & vars(rules).keys():
        known = json.loads(sg.datasets.get(name).options_json or "{}")
        options |= {rule: [*known.get(rule, ()), *options[rule]] for rule in added}
    run = partial(sg.datasets.retrain, name, dry_run=dry_run, keep_entities=keep_entities, **options)
    try:
        answer = run(yes=yes)
    except WrongState as error:
        if error.reason != "IDS_WOULD_CHANGE" or not sys.stdin.isatty():
            raise
        confirm(f"{error}\nGo ahead?", yes=False)
        answer = run(yes=True)
    if save_recipe:
        save({save_recipe: lambda file: file.write(answer.recipe.encode())})
    note(change_sentences(name, answer.change, dry_run))
