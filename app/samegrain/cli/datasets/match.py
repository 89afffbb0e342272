"""`samegrain match`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.arguments import AsJson, Name, ShardBy, WithErased
from samegrain.cli.datasets.printing import as_json, print_json, print_rows
from samegrain.cli.progress import note, progress_bar, stopping_cleanly
from samegrain.cli.resolve.options import OutTable, Tables, grouped
from samegrain.cli.resolve.outputs import Outputs
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.tables.files import STANDARD_STREAM

if TYPE_CHECKING:
    from samegrain.proto.v1.datasets_pb2 import MatchCandidate


@connected
@grouped
@stopping_cleanly()
def match(
    sg: Client,
    name: Name,
    tables: Tables,
    values: Annotated[list[str] | None, Argument(metavar="COLUMN=VALUE...", help="The record.")] = None,
    file: Annotated[str | None, Option(help="Instead, every record of a file. Prints a JSON line for each.")] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="With --file: write the table of `lookup`, N rows for each.")
    ] = None,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="FILE", help="With --file: write that table here; --top is 1.")
    ] = None,
    out_table: OutTable = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="The most entities for a record.")] = 3,
    source: Annotated[str, Option(metavar="NAME", show_default=False, help="The source whose columns it has.")] = "",
    with_values: Annotated[bool, Option("--with-values", help="Also show each entity's closest record.")] = False,
    resolve: Annotated[bool, Option("--resolve", help="Store it under --source, as a new entity if need be.")] = False,
    id: Annotated[str | None, Option("--id", metavar="ID", help="With --resolve: the record's own id.")] = None,
    patch: Annotated[bool, Option("--patch", help="With --resolve: keep stored values that it leaves out.")] = False,
    replace: Annotated[
        bool,
        Option(
            "--replace", help="With --resolve: clear stored values that it leaves out. With --out: replace a table."
        ),
    ] = False,
    request_id: Annotated[
        str, Option(metavar="TEXT", show_default=False, help="With --resolve: a repeat gets the first answer.")
    ] = "",
    with_erased: WithErased = False,
    shard_by: ShardBy = "",
    json: AsJson = False,
) -> None:
    """Print the entities of a dataset that are most like a record, with scores and reasons."""
    if bool(values) == bool(file):
        raise InvalidInput("Give a record as COLUMN=VALUE..., or many with --file.", "INVALID_OPTIONS")
    if (resolve and (not source or with_values)) or (id is not None and (file or not resolve)):
        raise InvalidInput(
            "--resolve needs --source and takes no --with-values; --id is for one record of it.", "INVALID_OPTIONS"
        )
    file, outputs = tables.locate_one(file), Outputs(out=out or STANDARD_STREAM, out_table=out_table, replace=replace)
    writing: dict[str, Any] = {
        "patch": patch,
        "replace": replace and not out,
        "request_id": request_id,
        "with_erased": with_erased,
    }
    if not resolve and (given := [flag for flag, value in writing.items() if value]):
        raise InvalidInput(f"--{given[0].replace('_', '-')} needs --resolve.", "INVALID_OPTIONS")
    if top or out or out_table:
        if not file or resolve or json:
            raise InvalidInput("--top and --out need --file, and take no --resolve or --json.", "INVALID_OPTIONS")
        outputs.check([file])
        outputs.write_table(
            sg.datasets.lookup(name, _read(file), top=top or 1, source=source, shard_by=shard_by, note=note)
        )
        return
    records: Any = _read(file) if file else [_record(values or ())]
    with progress_bar(quiet=True):
        if resolve:
            stored = sg.datasets.resolve_many(
                name, records, source=source, ids=None if file else [id], shard_by=shard_by, **writing
            )
        else:
            found = sg.datasets.match_many(
                name, records, limit=limit, source=source, shard_by=shard_by, with_values=with_values
            )
    if resolve:
        for record in stored:
            del record.candidates[limit:]
            if json or file:
                print_json(as_json(record))
            else:
                state = "new" if record.created else "known"
                print_rows([[record.entity_id, state, f"{source}:{record.id}", record.shard]])
    elif json or file:
        for candidates in found:
            print_json({"candidates": [as_json(candidate) for candidate in candidates]})
    else:
        _print(found[0])


def _read(path: str) -> Any:
    from samegrain.tables.read import read_table

    return read_table(path, note=note)


def _record(values: Sequence[str]) -> dict[str, str]:
    record: dict[str, str] = {}
    for entry in values:
        column, equals, value = entry.partition("=")
        if not equals or column in record:
            raise InvalidInput(f"Give each column once, as COLUMN=VALUE, unlike {entry!r}.", "INVALID_OPTIONS")
        record[column] = value
    return record


def _print(candidates: "Sequence[MatchCandidate]") -> None:
    if not candidates:
        return note("Nothing in the dataset is like it.")
    rows = [["entity_id", "score", "match", "shard", "record", "reasons (bits)"]]
    for each in candidates:
        reasons = ", ".join(f"{reason.field} {reason.level} {reason.bits:+.1f}" for reason in each.reasons)
        verdict = "yes" if each.is_match else "no"
        rows.append(
            [str(each.entity_id), f"{each.score:.3f}", verdict, each.shard, f"{each.source}:{each.id}", reasons]
        )
        if each.values:
            rows.append([""] * 5 + [", ".join(f"{column}={value}" for column, value in sorted(each.values.items()))])
    return print_rows(rows if candidates[0].shard else [row[:3] + row[4:] for row in rows])
