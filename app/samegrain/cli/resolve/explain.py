"""`samegrain explain`."""

import dataclasses
import json
import sys
from typing import Annotated

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.explain import explain_stored
from samegrain.cli.progress import progress_bar, stopping_cleanly
from samegrain.cli.resolve.options import Inputs, Matching, grouped
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.tables.files import input_name


@connected
@grouped
@stopping_cleanly()
def explain(
    sg: Client,
    words: Annotated[list[str], Argument(metavar="FILE... ID ID", help="The files, then two records.")],
    matching: Matching,
    inputs: Inputs,
    top: Annotated[int, Option(metavar="N", min=0, help="Explain a lookup with this --top.")] = 0,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Instead of files: two of its SOURCE:ID.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with the values in full.")] = False,
) -> None:
    """Show why two records did or did not match, field by field.

    Give the options of the run. Without --id, a record is named by its row number, from 1.
    """
    if dataset is not None:
        explain_stored(sg, dataset, words, (matching, inputs, top) != (Matching(), Inputs(), 0), as_json)
        return
    if len(words) < 3:
        raise InvalidInput("Give the files, then the ids of two records.", "INVALID_OPTIONS")
    *paths, left_id, right_id = words
    paths = inputs.locate(paths)
    options, tables, names = matching.options(top=top), inputs.for_job(paths), [*map(input_name, paths)]
    with progress_bar() as progress:
        found = sg.explain(*tables, left_id, right_id, options=options, names=names, progress=progress)
    if as_json:
        print(json.dumps(dataclasses.asdict(found)))
    else:
        print(repr(found).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
