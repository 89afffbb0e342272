"""Batches of keys: lists, NumPy arrays and Arrow arrays behind one interface."""

from collections.abc import Iterable
from typing import Any

from samegrain.errors import InvalidInput
from samegrain.installation import CLIENT_ONLY, has

COMPILED_FROM_KEYS = 10_000

Batch = Any
"""A list of keys, or an Arrow array of them."""


def as_batch(keys: Iterable[Any]) -> Batch:
    """Large columns go to Arrow, which spares making a Python object of each key."""
    array: Any = keys
    if CLIENT_ONLY:  # which has no kernel to take an Arrow array
        return as_list(keys)
    if _is_arrow(keys):
        return _one_array(keys)
    if _is_numpy(keys) and array.dtype.kind in "iu" and array.dtype.isnative and len(array) >= COMPILED_FROM_KEYS:
        import pyarrow as pa

        return pa.array(array)
    return as_list(keys)


def as_list(keys: Iterable[Any]) -> list[Any]:
    array: Any = keys
    if isinstance(keys, list):
        return keys
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise InvalidInput("give a list or an array of keys, not one key", "INVALID_KEY")
    if _is_numpy(keys):
        # Times in nanoseconds would come out as plain integers.
        return list((array.astype("M8[us]") if array.dtype == "M8[ns]" else array).tolist())
    return list(_one_array(keys).to_pylist() if _is_arrow(keys) else keys)


def pick(batch: Batch, rows: list[int]) -> list[Any]:
    if isinstance(batch, list | range) or not rows:
        return [batch[row] for row in rows]
    return list(batch.take(rows).to_pylist())


def _is_numpy(keys: Any) -> bool:
    if not hasattr(keys, "__array_interface__"):
        return False
    if keys.ndim != 1:
        raise InvalidInput(f"an array of keys has one dimension, not {keys.ndim}", "INVALID_KEY")
    return True


def _is_arrow(keys: object) -> bool:
    return (hasattr(keys, "__arrow_c_array__") or hasattr(keys, "__arrow_c_stream__")) and has("pyarrow")


def _one_array(keys: Any) -> Any:
    import pyarrow as pa

    column = pa.chunked_array(keys).combine_chunks() if hasattr(keys, "__arrow_c_stream__") else pa.array(keys)
    if pa.types.is_dictionary(column.type):
        return _with_offsets(column.dictionary).take(column.indices)
    return _with_offsets(column)


def _with_offsets(column: Any) -> Any:
    """Polars hands text over as views, which Arrow cannot take rows from."""
    views = {"string_view": "large_string", "binary_view": "large_binary"}
    return column.cast(views[str(column.type)]) if str(column.type) in views else column
