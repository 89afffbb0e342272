"""`samegrain dedupe` and `samegrain link`."""

import sys
from collections.abc import Callable, Sized
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Argument, confirm

from samegrain.cli.connection import connected
from samegrain.cli.progress import progress_bar, stopping_cleanly
from samegrain.cli.resolve.options import Inputs, Keeping, Matching, Running, grouped
from samegrain.cli.resolve.outputs import NO_RECIPE, Outputs
from samegrain.client import Client
from samegrain.errors import InvalidInput, WrongState
from samegrain.tables.files import input_name
from samegrain.tables.shards import NO_SHARDS, PLACE

if TYPE_CHECKING:
    from samegrain.client.jobs.result import Result

File = Annotated[
    str,
    Argument(
        help="CSV, Parquet, JSON Lines, xlsx or one record a line; - for standard input. "
        "Or a folder, a glob, or the URL of a bucket or a database."
    ),
]


@connected
@grouped
def dedupe(
    sg: Client, file: File, outputs: Outputs, matching: Matching, inputs: Inputs, keeping: Keeping, running: Running
) -> None:
    """Find the rows of FILE that are the same real thing, and write every row with its cluster_id and match_score.

    With no options, it learns from the file how to compare its rows.
    """
    _resolve(sg, [file], outputs, matching, inputs, keeping, running)


@connected
@grouped
def link(
    sg: Client,
    files: Annotated[list[str], Argument(metavar="FILE FILE [FILE]...", help="In any format that dedupe reads.")],
    outputs: Outputs,
    matching: Matching,
    inputs: Inputs,
    keeping: Keeping,
    running: Running,
) -> None:
    """Find the rows of several files that are the same real thing, and write them all with their source, cluster_id
    and match_score.

    With no options, it lines up the columns and learns how to compare them. With three or more files, it also finds
    the duplicates inside each.
    """
    if len(files) < 2:
        raise InvalidInput("Give two or more files to link. For one, use dedupe.", "INVALID_OPTIONS")
    _resolve(sg, files, outputs, matching, inputs, keeping, running)


@stopping_cleanly()
def _resolve(
    sg: Client,
    paths: list[str],
    outputs: Outputs,
    matching: Matching,
    inputs: Inputs,
    keeping: Keeping,
    running: Running,
) -> None:
    if matching.scorer and outputs.save_recipe:
        raise InvalidInput(NO_RECIPE, "INVALID_OPTIONS")
    if PLACE in outputs.out and (keeping.dry_run or not keeping.shard_by):
        raise InvalidInput(NO_SHARDS, "INVALID_OPTIONS")
    if keeping.dataset and outputs.by_coordinator and outputs.needs_records:
        raise InvalidInput("A load that writes to a connection has no other outputs with records.", "INVALID_OPTIONS")
    paths = inputs.locate(paths)
    outputs.check([*paths, *matching.files], new_job=True)
    names = [*map(input_name, paths)]
    options = matching.options(**outputs.needs, **vars(keeping)).for_inputs(names)
    tables = inputs.for_job(paths)
    outputs.check_rows(sum(len(table) for table in tables if isinstance(table, Sized)))
    outputs.note_row_numbers(paths, options)
    keywords = vars(running) | outputs.by_coordinator

    def run(**more: bool) -> "Result":
        job: Callable[..., Result] = sg.dedupe if len(tables) == 1 else sg.link
        with progress_bar(outputs.quiet) as progress:
            return job(*tables, options=options, names=names, progress=progress, **keywords, **more)

    try:
        result = run()
    except WrongState as error:
        if error.reason != "MANY_DELETIONS" or not sys.stdin.isatty():
            raise
        with redirect_stdout(sys.stderr):  # Typer leaves the prompt's last space to `input`
            confirm(f"{error}\nDelete them?", abort=True, err=True)
        result = run(yes=True)
    outputs.write(result)
