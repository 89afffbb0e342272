"""`samegrain dedupe` and `samegrain link`."""

from typing import Annotated

from typer import Argument

from samegrain.cli.connection import connected
from samegrain.cli.job_options import Inputs, Keeping, Matching, Running, grouped
from samegrain.cli.outputs import NO_RECIPE, Outputs
from samegrain.cli.progress import progress_bar, stopping_cleanly
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.tables.files import display_name

File = Annotated[str, Argument(help="CSV, Parquet, JSON Lines, xlsx or one record a line; - for standard input.")]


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
    left: File,
    right: File,
    outputs: Outputs,
    matching: Matching,
    inputs: Inputs,
    keeping: Keeping,
    running: Running,
) -> None:
    """Find the rows of LEFT and RIGHT that are the same real thing, and write the rows of both with their source,
    cluster_id and match_score.

    With no options, it lines up the columns and learns how to compare them.
    """
    _resolve(sg, [left, right], outputs, matching, inputs, keeping, running)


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
    outputs.check([*paths, *matching.files])
    options = matching.options(**outputs.needs, **vars(keeping))
    tables = inputs.read(paths)
    outputs.check_rows(sum(map(len, tables)))
    with progress_bar(outputs.quiet) as progress:
        run = sg.dedupe if len(tables) == 1 else sg.link
        result = run(*tables, options=options, names=[*map(display_name, paths)], progress=progress, **vars(running))
    outputs.write(result)
