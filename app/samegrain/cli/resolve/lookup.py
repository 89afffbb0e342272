"""`samegrain lookup`."""

from collections.abc import Sized
from typing import Annotated

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.progress import progress_bar, stopping_cleanly
from samegrain.cli.resolve.options import Inputs, Matching, OutTable, Replace, Running, grouped, one_of
from samegrain.cli.resolve.outputs import Outputs
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.matching.options import MAX_TOP
from samegrain.tables.files import STANDARD_STREAM, input_name
from samegrain.tables.formats import WRITTEN
from samegrain.tables.shards import NO_SHARDS, PLACE


@connected
@grouped
@stopping_cleanly()
def lookup(
    sg: Client,
    queries: Annotated[str, Argument(help="The records to look up, in any format that dedupe reads.")],
    master: Annotated[str, Argument(help="The list to find them in.")],
    matching: Matching,
    inputs: Inputs,
    running: Running,
    top: Annotated[int, Option(metavar="N", min=1, max=MAX_TOP, help="How many rows each query gets.")] = 1,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="The extension gives the format.")
    ] = STANDARD_STREAM,
    out_table: OutTable = None,
    replace: Replace = False,
    out_format: Annotated[
        str | None, Option(metavar="NAME", help=f"Of --out, whatever its name. {one_of(WRITTEN)}")
    ] = None,
    save_recipe: Annotated[str | None, Option(metavar="FILE.toml", help="Also write what was learned.")] = None,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Also write a page about the result.")] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="No progress bar and no summary.")] = False,
) -> None:
    """Write the best rows of MASTER for each row of QUERIES, however poor.

    Each has the query's columns, then rank, match_score, is_match, and the master's columns with match_ in front.
    """
    if PLACE in out:
        raise InvalidInput(NO_SHARDS, "INVALID_OPTIONS")
    outputs = Outputs(
        out=out,
        out_table=out_table,
        replace=replace,
        out_format=out_format,
        save_recipe=save_recipe,
        report=report,
        quiet=quiet,
    )
    paths = inputs.locate([queries, master])
    outputs.check([*paths, *matching.files], new_job=True)
    options, tables = matching.options(top=top), inputs.for_job(paths)
    outputs.check_rows(top * len(tables[0]) if isinstance(tables[0], Sized) else 0)
    outputs.note_row_numbers(paths, options)
    keywords = vars(running) | outputs.by_coordinator
    with progress_bar(quiet) as progress:
        names = [*map(input_name, paths)]
        result = sg.lookup(tables[0], tables[1], options, names=names, progress=progress, **keywords)
    outputs.write(result)
