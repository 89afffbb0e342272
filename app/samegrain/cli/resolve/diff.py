"""`samegrain diff`."""

import dataclasses
import json
import sys
from typing import Annotated

from typer import Argument, Option

from samegrain.cli.progress import note, stopping_cleanly
from samegrain.cli.resolve.options import OutTable, Replace, Tables, grouped
from samegrain.cli.resolve.outputs import Outputs
from samegrain.tables.files import STANDARD_STREAM


@grouped
@stopping_cleanly()
def diff(
    old: Annotated[str, Argument(help="What an earlier dedupe or link wrote.")],
    new: Annotated[str, Argument(help="What a later one wrote.")],
    tables: Tables,
    id: Annotated[
        str | None, Option(metavar="COLUMN", help="Names the records. By default the column id, or else their order.")
    ] = None,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="The extension gives the format.")
    ] = STANDARD_STREAM,
    out_table: OutTable = None,
    replace: Replace = False,
    as_json: Annotated[bool, Option("--json", help="Print the counts as JSON, in place of the records.")] = False,
) -> None:
    """Write the records of the clusters that merged, split or exchanged records, and count the changes."""
    from samegrain.matching.diff import diff
    from samegrain.tables.read import read_table

    old, new = tables.locate([old, new])
    outputs = Outputs(out=out, out_table=out_table, replace=replace)
    outputs.check([old, new])
    found = diff(read_table(old, note=note), read_table(new, note=note), id=id)
    if not as_json or out != STANDARD_STREAM:
        outputs.write_table(found.table)
    if as_json:
        print(json.dumps(dataclasses.asdict(found.counts)))
    else:
        print(found.describe(), file=sys.stderr)
