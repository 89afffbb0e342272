"""How long the values of a column are, measured without writing out those that it holds only once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.tables import limits

TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
VIEW_TYPES = (pa.string_view(), pa.binary_view())


def check_values(table: pa.Table) -> None:
    """Refuse a value that is too long, and a table that is small only because its rows share long values."""
    total = 0
    for name, column in zip(table.column_names, table.columns, strict=True):
        rows_above = 0
        for chunk in column.chunks:
            for lengths in value_lengths(chunk):
                total += pc.sum(lengths, min_count=0).as_py()
                if (longest := pc.max(lengths).as_py() or 0) > limits.MAX_CELL_BYTES:
                    record = f" of record {rows_above + pc.index(lengths, longest).as_py() + 1:,}"
                    raise limits.cell_too_large(f"column {name!r}{'' if pa.types.is_nested(chunk.type) else record}")
            rows_above += len(chunk)
    limits.check_expanded(total, table.get_total_buffer_size())


def value_lengths(array: pa.Array) -> Iterator[pa.Array]:
    """The bytes of each text value: one array for a column of text, and one for each text field of a nested one."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from value_lengths(array.storage)
    elif kind in TEXT_TYPES:
        yield pc.binary_length(array)
    elif kind in VIEW_TYPES and len(array):  # which Arrow cannot measure: each view of 16 bytes starts with its length
        lengths = np.frombuffer(array.buffers()[1], np.int32)[::4][array.offset : array.offset + len(array)]
        yield pc.if_else(array.is_valid(), lengths, 0)
    elif pa.types.is_dictionary(kind) and not pa.types.is_nested(kind.value_type):
        yield from (lengths.take(array.indices) for lengths in value_lengths(array.dictionary))
    elif pa.types.is_run_end_encoded(kind) and not pa.types.is_nested(kind.value_type):
        for lengths in value_lengths(array.values):
            runs = pa.RunEndEncodedArray.from_arrays(array.run_ends, lengths)
            yield pc.run_end_decode(runs.slice(array.offset, len(array)))
    elif pa.types.is_struct(kind):
        for field in array.flatten():
            yield from value_lengths(field)
    elif isinstance(array, pa.ListArray | pa.LargeListArray):  # maps too
        yield from value_lengths(array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()])
    elif isinstance(array, pa.FixedSizeListArray):
        yield from value_lengths(array.flatten())
