"""One file for each shard, where the name of an output has a place for it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from samegrain.errors import InvalidInput
from samegrain.tables.destination import Writer, check_outputs
from samegrain.tables.files import FilePath

if TYPE_CHECKING:
    import pyarrow as pa

PLACE = "{shard}"
NO_SHARDS = f"A file name with {PLACE} needs a shard for every row: pass --shard-by, and not --dry-run."


def check_sharded(path: FilePath, others: Sequence[FilePath]) -> None:
    """Before any work, when the shards are not yet known: none may land on one of the `others`."""
    target = Path(path).expanduser()
    if PLACE not in os.fspath(path):
        return
    if PLACE in str(target.parent):
        raise InvalidInput(f"Put {PLACE} in the file's name, not in a folder's.", "INVALID_OPTIONS")
    pattern = re.compile(".+".join(map(re.escape, str(target.parent.resolve() / target.name).split(PLACE))))
    for other in others:
        if pattern.fullmatch(str(Path(other).expanduser().resolve())):
            raise InvalidInput(f"A shard's file could replace {other}. Choose another name.", "UNWRITABLE_FILE")


def shard_writers(table: "pa.Table", path: FilePath, format: str | None = None) -> dict[FilePath, Writer]:
    """For `destination.save`: one writer or, if the path holds PLACE, one for each shard that has rows."""
    import pyarrow.compute as pc

    from samegrain.tables.results import take
    from samegrain.tables.write import table_writer

    if PLACE not in os.fspath(path):
        return {path: table_writer(table, path, format)}
    if "shard" not in table.column_names or table["shard"].null_count:
        raise InvalidInput(NO_SHARDS, "INVALID_OPTIONS")
    order, writers, start = pc.sort_indices(table["shard"]), dict[FilePath, Writer](), 0
    for counted in pc.value_counts(table["shard"].take(order)).to_pylist():
        own = os.fspath(path).replace(PLACE, counted["values"])
        writers[own] = table_writer(take(table, order[start : start + counted["counts"]]), own, format)
        start += counted["counts"]
    check_outputs(writers)
    return writers
