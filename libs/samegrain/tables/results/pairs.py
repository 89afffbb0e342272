"""The pairs that a resolution kept, under their records' ids."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, find_columns, qualified, record_ids
from samegrain.matching.resolution import SIDES, Resolution
from samegrain.tables.results import end_to_end, source_column, take
from samegrain.tables.text import as_text, plain


def pairs_table(inputs: Sequence[pa.Table], resolution: Resolution, id_column: str | None) -> pa.Table:
    """`left_id`, `right_id` and `score` for `Resolution.pairs`.

    `left_source` and `right_source` follow, unless every pair is of one table, or of the left and the right of two.
    """
    pairs = _kept(resolution.pairs, "keep_pairs=True or --keep-pairs")
    columns = _named(pairs, _record_names(inputs, id_column))
    if len(inputs) > 2 or (len(inputs) == 2 and not _across(inputs, pairs).all()):
        sources = source_column(inputs, resolution.sources)
        columns |= {f"{side}_source": sources.take(pairs[f"{side}_row"]) for side in SIDES}
    return pa.table(columns)


def review_table(inputs: Sequence[pa.Table], resolution: Resolution, id_column: str | None) -> pa.Table:
    """`Resolution.review` as a form to fill in: the ids, an empty `match`, the score, and the values side by side."""
    pairs = _kept(resolution.review, "review=N or --review-pairs N")
    if len(inputs) == 2:  # a label names a left record and a right one
        pairs = pairs.filter(_across(inputs, pairs))
    if len(inputs) > 2:
        names, shown = qualified(record_ids(inputs, id_column), resolution.sources), _fields(inputs, resolution, pairs)
    else:
        names, shown = _record_names(inputs, id_column), _columns(inputs, pairs, id_column)
    weights = {name: pairs[name] for name in pairs.column_names[3:]}
    return pa.table(_named(pairs, names) | weights | shown).add_column(2, "match", pa.nulls(len(pairs), pa.string()))


def not_kept(option: str) -> InvalidInput:
    return InvalidInput(f"This job did not keep those pairs: run it with {option}.", "NOT_KEPT")


def _kept(pairs: pa.Table | None, option: str) -> pa.Table:
    if pairs is None:
        raise not_kept(option)
    return pairs


def _record_names(inputs: Sequence[pa.Table], id_column: str | None) -> pa.ChunkedArray:
    """Each row's id, in its own type, or else its number in its own table, from 1."""
    if id_column is None:
        return pa.chunked_array([np.arange(1, len(table) + 1) for table in inputs], pa.int64())
    return end_to_end([plain(t[at]) for t, at in zip(inputs, find_columns(inputs, id_column), strict=True)])


def _named(pairs: pa.Table, names: pa.Array | pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    return {f"{side}_id": names.take(pairs[f"{side}_row"]) for side in SIDES} | {"score": pairs["score"]}


def _across(inputs: Sequence[pa.Table], pairs: pa.Table) -> NDArray[np.bool_]:
    left, right = (pairs[f"{side}_row"].to_numpy() for side in SIDES)
    return np.asarray((left < len(inputs[0])) & (right >= len(inputs[0])))


def _columns(inputs: Sequence[pa.Table], pairs: pa.Table, id_column: str | None) -> dict[str, pa.ChunkedArray]:
    ids = find_columns(inputs, id_column) if id_column else [-1]
    shown = []
    for side, source, id_at in zip(SIDES, (inputs[0], inputs[-1]), (ids[0], ids[-1]), strict=True):
        first_row = len(inputs[0]) if side == "right" and len(inputs) == 2 else 0
        records = take(source, pa.array(pairs[f"{side}_row"].to_numpy() - first_row))
        shown += [(at, f"{side}.{name}", records[at]) for at, name in enumerate(source.column_names) if at != id_at]
    return {name: column for _, name, column in sorted(shown, key=lambda entry: entry[0])}


def _fields(inputs: Sequence[pa.Table], resolution: Resolution, pairs: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The values of many tables, lined up as they were compared."""
    shown: dict[str, pa.ChunkedArray] = {}
    for field in resolution.summary["fields"]:
        values = end_to_end([_joined(table, names) for table, names in zip(inputs, field["columns"], strict=True)])
        shown |= {f"{side}.{field['name']}": values.take(pairs[f"{side}_row"]) for side in SIDES}
    return shown


def _joined(table: pa.Table, names: Sequence[str]) -> pa.ChunkedArray:
    if not names:
        return pa.chunked_array([pa.nulls(len(table))])
    parts = [as_text(table[find_column(table, name)]).cast(pa.large_string()) for name in names]
    return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string())))
