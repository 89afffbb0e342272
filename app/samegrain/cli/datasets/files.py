"""The commands that move a whole dataset to and from files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.arguments import Name, Rules, ShardBy, WithErased
from samegrain.cli.progress import note, stopping_cleanly
from samegrain.cli.resolve.options import OutTable, Replace, one_of
from samegrain.cli.resolve.outputs import Outputs
from samegrain.client import Client
from samegrain.tables import formats
from samegrain.tables.files import STANDARD_STREAM


@connected
@stopping_cleanly()
def export(
    sg: Client,
    name: Name,
    out: Annotated[
        str, Option("--out", "-o", metavar="FILE", help="With {shard} in its name, one for each shard.")
    ] = STANDARD_STREAM,
    out_table: OutTable = None,
    replace: Replace = False,
    out_format: Annotated[str | None, Option(metavar="NAME", help=one_of(formats.WRITTEN))] = None,
    golden: Annotated[bool, Option("--golden", help="One record for each entity.")] = False,
    rule: Rules = None,
    provenance: Annotated[bool, Option("--provenance", help="With --golden: adds each value's record.")] = False,
    shard_by: ShardBy = "",
) -> None:
    """Write every record with its entity_id, or one golden record for each entity."""
    outputs = Outputs(out=out, out_table=out_table, replace=replace, out_format=out_format)
    outputs.check()
    table = sg.datasets.export(name, golden=golden, rules=rule or (), provenance=provenance, shard_by=shard_by)
    outputs.write_table(table)


@connected
@stopping_cleanly()
def dump(sg: Client, name: Name, file: Annotated[str, Argument(help="Where to write it.")]) -> None:
    """Write all of a dataset to one file that only you can read, with its IDs, redirects and decisions."""
    sg.datasets.dump(name, file)


@connected
def restore(
    sg: Client, name: Name, file: Annotated[Path, Argument(help="What `dump` wrote.")], with_erased: WithErased = False
) -> None:
    """Create a dataset from a dump, without the records that have been erased since."""
    dataset = sg.datasets.restore(name, file, with_erased=with_erased, note=note)
    note(f"{name} has {dataset.records:,} records of {dataset.entities:,} entities.")
