"""Many keys, in whatever container the caller has them."""

from collections.abc import Iterable
from typing import Any

from samegrain.errors import InvalidInput

VECTORISED_FROM_KEYS = 2000

Batch = Any
"""A list of keys, or an Arrow array of them."""


def as_batch(keys: Iterable[Any]) -> Batch:
    """Columns of text or integers go to Arrow, which spares making a Python object of each key."""
    if isinstance(keys, list):
        return keys
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise InvalidInput("give a list or an array of keys, not one key", "INVALID_KEY")
    if hasattr(keys, "__array_interface__"):
        array: Any = keys
        if array.ndim != 1:
            raise InvalidInput(f"an array of keys has one dimension, not {array.ndim}", "INVALID_KEY")
        if array.dtype.kind == "M":  # whose `tolist` gives plain integers for nanoseconds
            return array.astype("M8[D]" if array.dtype == "M8[D]" else "M8[us]").tolist()
        if array.dtype.kind not in "iu" or not array.dtype.isnative or len(array) < VECTORISED_FROM_KEYS:
            return array.tolist()
    elif not hasattr(keys, "__arrow_c_array__") and not hasattr(keys, "__arrow_c_stream__"):
        return list(keys)

    import pyarrow as pa

    column = pa.chunked_array(keys).combine_chunks() if hasattr(keys, "__arrow_c_stream__") else pa.array(keys)
    if pa.types.is_dictionary(column.type):
        return _with_offsets(column.dictionary).take(column.indices)
    return _with_offsets(column)


def _with_offsets(column: Any) -> Any:
    """Polars hands text over as views, which Arrow cannot take rows from."""
    views = {"string_view": "large_string", "binary_view": "large_binary"}
    return column.cast(views[str(column.type)]) if str(column.type) in views else column


def as_list(keys: Iterable[Any]) -> list[Any]:
    batch = as_batch(keys)
    return batch if isinstance(batch, list) else list(batch.to_pylist())


def pick(batch: Batch, rows: list[int]) -> list[Any]:
    return (
        [batch[row] for row in rows]
        if isinstance(batch, list | range) or not rows
        else list(batch.take(rows).to_pylist())
    )
