"""One file for each shard, where the name of an output has a place for it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from samegrain.errors import InvalidInput
from samegrain.tables.connectors import urls
from samegrain.tables.connectors.interface import Sink, WriteOptions
from samegrain.tables.connectors.sinks import check_all, open_sink, rows_of
from samegrain.tables.files import FilePath, display_name

if TYPE_CHECKING:
    import pyarrow as pa

    from samegrain.tables.connectors.sinks import Rows

PLACE = "{shard}"
NO_SHARDS = f"A file name with {PLACE} needs a shard for every row: pass --shard-by, and not --dry-run."


def check_sharded(path: FilePath, others: Sequence[FilePath]) -> None:
    """Before any work, when the shards are not yet known: none may land on one of the `others`."""
    if PLACE not in os.fspath(path):
        return
    if (url := urls.parse(path)) and url.scheme not in urls.BUCKETS:
        raise InvalidInput(f"{PLACE} is for files and objects. Use the column `shard`.", "INVALID_OPTIONS")
    target = _resolved(path)
    if PLACE in str(target.parent):
        raise InvalidInput(f"Put {PLACE} in the file's name, not in a folder's.", "INVALID_OPTIONS")
    pattern = re.compile(".+".join(map(re.escape, str(target).split(PLACE))))
    for other in others:
        if pattern.fullmatch(str(_resolved(other))):
            name = display_name(other)
            raise InvalidInput(f"A shard's file could replace {name}. Choose another name.", "UNWRITABLE_FILE")


def _resolved(path: FilePath) -> Path:
    return Path(display_name(path)) if urls.is_url(path) else Path(path).expanduser().resolve()


def by_shard(table: "pa.Table", path: str, options: WriteOptions) -> "dict[Sink, Rows]":
    """For `write_all`: one sink or, if the path holds PLACE, one for each shard that has rows."""
    import pyarrow.compute as pc

    from samegrain.tables.results import take

    if PLACE not in path:
        return {open_sink(path, options): rows_of(table)}
    if "shard" not in table.column_names or table["shard"].null_count:
        raise InvalidInput(NO_SHARDS, "INVALID_OPTIONS")
    order, parts, start = pc.sort_indices(table["shard"]), {}, 0
    for counted in pc.value_counts(table["shard"].take(order)).to_pylist():
        parts[path.replace(PLACE, counted["values"])] = take(table, order[start : start + counted["counts"]])
        start += counted["counts"]
    check_all([(own, options) for own in parts])
    return {open_sink(own, options): rows_of(part) for own, part in parts.items()}
