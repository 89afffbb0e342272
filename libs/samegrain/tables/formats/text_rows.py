"""A table's rows as CSV or JSON Lines, built by Arrow's string kernels.

Arrow has no JSON writer, and its CSV writer quotes either every text or none.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.tables.text import is_json, json_texts, plain, spelled

BATCH_ROWS = 100_000
TEXT = pa.large_string()
PLAIN_DECIMALS = {pa.float64(): (1e-5, 1e16), pa.float32(): (1e-6, 1e13)}
"""The magnitudes that are written without an exponent."""


def delimited_rows(table: pa.Table, delimiter: str) -> Iterator[bytes]:
    """With a header. A value is quoted only if it must be, and an empty one is written like a missing one."""

    def cells(column: pa.Array) -> pa.Array:
        if _is_basic(column.type):
            return _basic_texts(column)
        return _where_any(
            column.cast(TEXT),
            f'{delimiter}"\r\n',
            lambda texts: _joined('"', pc.replace_substring(texts, '"', '""'), '"'),
        )

    header = [pa.chunked_array([[name]], TEXT) for name in table.column_names]
    columns = [column if _is_basic(column.type) else spelled(column) for column in map(plain, table.columns)]
    for batch in (*_batches(header), *_batches(columns)):
        parts = [part for column in batch for part in (delimiter, cells(column))]
        yield _bytes(_joined(*parts[1:], "\n"))


def json_rows(table: pa.Table) -> Iterator[bytes]:
    """One object a line."""
    encoders: list[Callable[[pa.Array], pa.Array]] = []
    columns = []
    for column in map(plain, table.columns):
        if is_json(column.type) or pa.types.is_nested(column.type):
            columns.append(json_texts(column))
            encoders.append(lambda texts: _where_any(texts.cast(TEXT), "\r\n", _on_one_line))
        elif _is_basic(column.type):
            columns.append(
                pc.if_else(pc.is_finite(column), column, None) if pa.types.is_floating(column.type) else column
            )
            encoders.append(_basic_texts)
        else:
            columns.append(spelled(column))
            encoders.append(_json_strings)
    keys = [
        f"{',' if at else '{'}{json.dumps(name, ensure_ascii=False)}:" for at, name in enumerate(table.column_names)
    ]
    for batch in _batches(columns):
        values = [encode(column).fill_null("null") for encode, column in zip(encoders, batch, strict=True)]
        yield _bytes(_joined(*(part for pair in zip(keys, values, strict=True) for part in pair), "}\n"))


def _on_one_line(texts: pa.Array) -> pa.Array:
    """A database may keep JSON as it was typed. A line break in JSON can only be a space."""
    return pc.replace_substring_regex(texts, "[\r\n]", " ")


def _batches(columns: Sequence[pa.ChunkedArray]) -> Iterator[list[pa.Array]]:
    for batch in pa.table(columns, [str(at) for at in range(len(columns))]).to_batches(BATCH_ROWS):
        if len(batch):
            yield batch.columns


def _is_basic(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _basic_texts(column: pa.Array) -> pa.Array:
    """A float has its shortest exact digits, and keeps its point: 1.0, 0.25, 1e-7, NaN, inf."""
    if not pa.types.is_floating(column.type):
        return column.cast(TEXT)
    least, limit = (pa.scalar(bound, column.type) for bound in PLAIN_DECIMALS[column.type])
    texts, size = column.cast(TEXT), pc.abs(column)
    decimal = pc.or_(pc.equal(size, 0), pc.and_(pc.greater_equal(size, least), pc.less(size, limit)))
    # Arrow uses an exponent below 1e-6 and from 1e10. Only the floats on which it differs go through Python.
    differs = pc.and_(pc.is_finite(column), pc.equal(decimal, pc.match_substring(texts, "e"))).fill_null(False)
    if pc.any(differs).as_py():
        respelled = pa.array(map(_in_other_notation, texts.filter(differs).to_pylist()), TEXT)
        texts = pc.replace_with_mask(texts, differs, respelled)
    whole = pc.and_(decimal, pc.invert(pc.match_substring(texts, ".")))
    return pc.if_else(whole, _joined(texts, ".0"), pc.if_else(pc.is_nan(column), "NaN", texts))


def _in_other_notation(number: str) -> str:
    return format(Decimal(number), "f" if "e" in number else "e")


def _json_strings(column: pa.Array) -> pa.Array:
    def escaped(texts: pa.Array) -> pa.Array:
        return pa.array([json.dumps(text, ensure_ascii=False)[1:-1] for text in texts.to_pylist()], TEXT)

    texts = _where_any(column.cast(TEXT), '"\\' + "".join(map(chr, range(32))), escaped)
    return pc.if_else(texts.is_valid(), _joined('"', texts, '"'), None)


def _where_any(texts: pa.Array, characters: str, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`texts`, with `change` applied to those that hold any of these ASCII characters."""
    data = _bytes(texts)
    present = "".join(f"\\x{code:02x}" for code in characters.encode() if code in data)  # far quicker than the regex
    if not present:
        return texts
    chosen = pc.match_substring_regex(texts, f"[{present}]").fill_null(False)
    return pc.replace_with_mask(texts, chosen, change(texts.filter(chosen)))


def _joined(*parts: pa.Array | str) -> pa.Array:
    """Row by row. A null counts as empty."""
    texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def _bytes(texts: pa.Array) -> bytes:
    """All the values, end to end."""
    _, offsets, data = texts.buffers()
    starts = memoryview(offsets).cast("B")[: 8 * (texts.offset + len(texts) + 1)].cast("q")
    return bytes(memoryview(data or b"")[starts[texts.offset] : starts[-1]])
