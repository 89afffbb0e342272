"""A column as the text that a dataset keeps of it, whether it comes in a file or as one record."""

import pyarrow as pa

from samegrain.tables.text import as_text, is_json, spelled


def stored_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A nested value stays JSON, so that an export loses nothing of it."""
    return as_text(spelled(column) if pa.types.is_nested(column.type) or is_json(column.type) else column)
