"""Parquet files. A few bytes of one can stand for gigabytes, so its table is measured before it is built."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from samegrain.tables import limits
from samegrain.tables.files import unreadable
from samegrain.tables.formats.buffers import arrow_owned
from samegrain.tables.sizes import value_lengths

SLOT_BYTES = 8
"""What any value costs in Arrow, even a null."""
DELTA_BATCH_ROWS = 256


def read_parquet(data: bytes) -> pa.Table:
    buffer = arrow_owned(data)
    try:
        file = pq.ParquetFile(pa.BufferReader(buffer), arrow_extensions_enabled=True)
        limits.check_shape(file.metadata.num_rows, len(file.schema_arrow))
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        limits.check_unpacked(sum(group.total_byte_size for group in groups), len(data))
        total = 0
        for size in _expanded_sizes(buffer, file):
            limits.check_expanded(total := total + size, len(data))
        table = _with_far_times(file.read(), buffer, file)
        table.validate(full=True)
        return table
    except pa.ArrowMemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise unreadable(f"it is not Parquet, or is damaged ({str(error).splitlines()[0]}).") from None


def _with_far_times(table: pa.Table, data: pa.Buffer, file: pq.ParquetFile) -> pa.Table:
    """Arrow reads INT96 times, which Spark and Hive write, as nanoseconds, and those wrap around outside the years
    1677 to 2262. A column with such a time is read as microseconds."""
    if all(leaf.physical_type != "INT96" for leaf in file.schema):
        return table
    coarse = pq.ParquetFile(
        pa.BufferReader(data), arrow_extensions_enabled=True, coerce_int96_timestamp_unit="us"
    ).read()
    for at, (fine, own) in enumerate(zip(table.columns, coarse.columns, strict=True)):
        if fine.type != own.type and any(map(_differ, _times(fine), _times(own))):
            table = table.set_column(at, coarse.field(at), own)
    return table


def _times(column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    """Each leaf that holds times."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        yield column
    elif pa.types.is_struct(kind):
        for part in column.flatten():
            yield from _times(part)
    elif pa.types.is_nested(kind):
        yield from _times(pa.chunked_array([chunk.values for chunk in column.chunks], kind.field(0).type))


def _differ(fine: pa.ChunkedArray, coarse: pa.ChunkedArray) -> bool:
    """By more than rounding."""
    gaps = pc.subtract(fine.cast(coarse.type, safe=False).cast(pa.int64()), coarse.cast(pa.int64()))
    return bool(pc.any(pc.greater(pc.abs(gaps), 1)).as_py())


def _expanded_sizes(data: pa.Buffer, file: pq.ParquetFile) -> Iterator[int]:
    """Parts of the table's size in memory, beyond that of its unpacked pages. The cheapest to learn come first."""
    leaves = range(file.metadata.num_columns)
    chunks = [
        (at, leaf, file.metadata.row_group(at).column(leaf)) for at in range(file.num_row_groups) for leaf in leaves
    ]
    yield sum(chunk.num_values * max(SLOT_BYTES, file.schema.column(leaf).length) for _, leaf, chunk in chunks)

    coded = pq.ParquetFile(pa.BufferReader(data), metadata=file.metadata, read_dictionary=leaves)
    for group, leaf, chunk in chunks:
        if chunk.physical_type != "BYTE_ARRAY":
            continue
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # each value may repeat all of the one before
            yield from (batch.nbytes for batch in file.reader.iter_batches(DELTA_BATCH_ROWS, [group], [leaf]))
        elif chunk.has_dictionary_page and not _has_short_entries(coded, group, leaf):
            for array in coded.reader.read_row_group(group, [leaf])[0].chunks:
                yield sum(pc.sum(lengths, min_count=0).as_py() for lengths in value_lengths(array))


def _has_short_entries(coded: pq.ParquetFile, group: int, leaf: int) -> bool:
    """Reading one row loads the whole dictionary. If its entries are short, the column need not be measured."""
    first = next(coded.reader.iter_batches(1, [group], [leaf]), None)
    if first is None or not pa.types.is_dictionary(first[0].type):
        return False
    return 0 < (pc.max(pc.binary_length(first[0].dictionary)).as_py() or 0) <= 16 * SLOT_BYTES
