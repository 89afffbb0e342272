"""Reads the text and the block keys of each row, and collapses the rows that are exact copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.blocking.expressions import NO_KEY, Part, block_keys, number_rows, number_values, parse_block
from samegrain.matching.columns.names import find_columns
from samegrain.matching.normalise import as_text, fold, join
from samegrain.matching.options import Options, suggest

Array = NDArray[Any]


@dataclass(frozen=True)
class DistinctRecords:
    """The distinct records, in order of first appearance. Each stands for rows that nothing could tell apart."""

    names: list[str]
    """Of the compared columns."""
    text: pa.Array
    keys: list[Array]
    """For each pass, each record's block: NO_KEY where it has nothing to be compared with."""
    n_left: int | None
    """When linking, how many records come from the left table."""
    copies: Array
    first_row: Array
    of_row: Array
    """The record of each row."""


def read_records(tables: Sequence[pa.Table], options: Options, singled_out: Array) -> DistinctRecords:
    """The rows in `singled_out` are never collapsed."""
    passes = [parse_block(expression, tables) for expression in options.block]
    compared = compared_columns(tables, options, passes)
    text = compared_text(tables, compared, options.raw)
    values, rows = number_values(text), np.arange(len(text))
    on_right = rows >= len(tables[0])
    keys = [block_keys(parts, tables, options.raw) for parts in passes] or [np.zeros(len(text), np.int64)]
    sides = on_right if len(tables) == 2 else None
    keys = [shared_keys(np.where(values == NO_KEY, NO_KEY, key), sides) for key in keys]

    apart = (np.max(keys, axis=0) == NO_KEY) | ~may_collapse(options, sides)
    apart[singled_out] = True
    of_row = number_rows([np.where(apart, 2 * len(rows) + rows, 2 * values + on_right), *keys])
    first_row = np.flatnonzero(np.diff(np.maximum.accumulate(of_row), prepend=-1))
    return DistinctRecords(
        names=column_names(tables, compared),
        text=text.take(first_row),
        keys=[key[first_row] for key in keys],
        n_left=int(np.searchsorted(first_row, len(tables[0]))) if len(tables) == 2 else None,
        copies=np.bincount(of_row),
        first_row=first_row,
        of_row=of_row,
    )


def compared_text(tables: Sequence[pa.Table], compared: Sequence[Sequence[int]], raw: bool) -> pa.Array:
    """For each row of the tables in turn."""
    clean = as_text if raw else fold
    return pa.concat_arrays([join([clean(table[at[side]]) for at in compared]) for side, table in enumerate(tables)])


def may_collapse(options: Options, on_right: Array | None) -> Array:
    """Copies may share a fate only where a cluster can hold them all. Under keep-first, every left row is kept."""
    if on_right is None:
        return np.array(True)
    left = options.duplicates not in ("none", "right") and options.clustering != "keep-first"
    return np.where(on_right, options.duplicates not in ("none", "left"), left)


def compared_columns(tables: Sequence[pa.Table], options: Options, passes: Sequence[Sequence[Part]]) -> list[list[int]]:
    """Each compared column's position in each table. With none named, the only one that has no other use."""
    ids = find_columns(tables, options.id) if options.id else [None] * len(tables)
    if options.on:
        return [find_columns(tables, name) for name in options.on]
    positions = []
    for side, table in enumerate(tables):
        blocks = {part[side].column for parts in passes for part in parts if not part[side].steps}
        free = [at for at in range(table.num_columns) if at != ids[side] and at not in blocks]
        if len(free) != 1:
            raise InvalidInput(
                f"Say which columns to compare, with --on. {suggest('', table.column_names)}", "NO_COLUMNS"
            )
        positions += free
    return [positions]


def column_names(tables: Sequence[pa.Table], compared: Sequence[Sequence[int]]) -> list[str]:
    headers = ([table.column_names[at] for table, at in zip(tables, own, strict=True)] for own in compared)
    return ["=".join(dict.fromkeys(own)) for own in headers]


def shared_keys(keys: Array, on_right: Array | None) -> Array:
    """The keys, without those that make no pair."""
    counts = np.bincount(keys + 1)
    lefts = 1 if on_right is None else np.bincount(keys[~on_right] + 1, minlength=len(counts))
    return np.where(((lefts > 0) & (counts > lefts))[keys + 1], keys, NO_KEY)
