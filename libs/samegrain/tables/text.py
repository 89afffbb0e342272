"""Any column as text: the view that matching gets, and the spelling that text formats get."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.errors import InvalidInput

NOT_FINITE = re.compile("NaN|-?Infinity")
STRING_OR_NOT_FINITE = re.compile(rf'("(?:[^"\\]|\\.)*")|{NOT_FINITE.pattern}')


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """What a person would have typed: 12 for 12.0, a date without midnight, a nested value's leaves, "" for none."""
    column = plain(column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column]))
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), pa.scalar(None, column.type), column)
    if is_json(column.type) or pa.types.is_nested(column.type):
        return _strings([" ".join(_leaves(value)) for value in _values(column)])
    text = spelled(column)
    return text.fill_null("") if text.null_count else text


def plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same values, in a type that every Arrow function takes."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        values = [plain(pa.chunked_array([chunk.dictionary])).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(
            [part for value in values for part in value.chunks], values[0].type if values else pa.null()
        )
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    simpler = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary(), pa.float16(): pa.float32()}
    return column.cast(simpler[kind]) if not isinstance(kind, pa.BaseExtensionType) and kind in simpler else column


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def spelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each value as text that loses nothing of it. Nulls stay null."""
    column = plain(column)
    kind = column.type
    if kind in (pa.string(), pa.large_string()):
        return column
    if pa.types.is_floating(kind):
        # Arrow writes 5551234567890.0, which was a phone number before a frame made it a float, as 5.55123456789e+12.
        whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 1e18))
        integers = pc.if_else(whole, column, pa.scalar(0, kind)).cast(pa.int64(), safe=False)
        return pc.if_else(whole, integers.cast(pa.string()), column.cast(pa.string()))
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        text = pc.replace_substring_regex(column.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
        dates_only = pc.all(pc.ends_with(text, " 00:00:00")).as_py()
        return pc.utf8_slice_codeunits(text, 0, -len(" 00:00:00")) if dates_only else text
    if not (pa.types.is_nested(kind) or pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType)):
        try:
            return column.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass  # bytes that are not text, or a type as rare as an interval
    return _strings([None if value is None else _spell(value) for value in _values(column)])


def json_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each value of a nested or `arrow.json` column as JSON, which has null for NaN and the infinities."""
    if is_json(column.type):
        texts = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
    else:
        texts = spelled(column)
    if not pc.any(pc.match_substring_regex(texts := plain(texts), NOT_FINITE.pattern)).as_py():
        return texts
    return _strings(
        [text and STRING_OR_NOT_FINITE.sub(lambda found: found[1] or "null", text) for text in texts.to_pylist()]
    )


def _values(column: pa.ChunkedArray) -> list[Any]:
    try:
        values: list[Any] = column.to_pylist()
    except (OverflowError, ValueError):
        raise InvalidInput(
            f"A column of type {column.type} holds a time that is past the year 9999 or finer than a microsecond. "
            "Make it text first, or write Parquet.",
            "UNREADABLE_TABLE",
        ) from None
    return [value and json.loads(value) for value in values] if is_json(column.type) else values


def _spell(value: object) -> str:
    if isinstance(value, dict | list | tuple | bool):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_spell)
    return value.hex() if isinstance(value, bytes) else str(value)


def _leaves(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list | tuple):
            waiting += reversed(list(value.values() if isinstance(value, dict) else value))
        elif value is not None:
            yield _spell(value)


def _strings(values: list[Any]) -> pa.ChunkedArray:
    array = pa.array(values, pa.string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def stored_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """As a dataset stores it. A nested value stays JSON, so that an export loses nothing of it."""
    return as_text(spelled(column) if pa.types.is_nested(column.type) or is_json(column.type) else column)
