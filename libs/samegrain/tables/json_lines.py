"""JSON Lines, and a JSON array of objects.

A field that holds one plain type becomes a column of that type. Any other (nested, mixed, or a number past
64 bits) keeps each value's JSON in an `arrow.json` column, so that it is written back as it came.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from samegrain.tables import limits
from samegrain.tables.files import unreadable

EXACT_IN_A_FLOAT = 2**53
SPACE = re.compile(r"[ \t\r\n]*")
PLAIN_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
SAMPLE_BYTES = 1 << 16


def read_json(text: bytes) -> pa.Table:
    try:
        return _read_flat(text) or _read_any(text.decode())
    except json.JSONDecodeError as error:
        raise unreadable(f"line {error.lineno:,}, column {error.colno:,} is not JSON: {error.msg}.") from None
    except RecursionError:
        raise limits.too_large("its values are nested too deeply.") from None
    except UnicodeDecodeError:
        raise
    except UnicodeEncodeError:
        raise unreadable(r"a \u escape in it stands for half of a character.") from None
    except ValueError:
        raise limits.too_large("a number in it has thousands of digits; put it in quotes.") from None


def _read_flat(text: bytes) -> pa.Table | None:
    """Arrow's reader, held to the fields and types of the first lines: left alone, it turns text into times."""
    head = text[: text.find(b"\n", SAMPLE_BYTES) + 1 or len(text)]
    if len(head) == len(text) or not head.startswith(b"{") or not head.partition(b"\n")[0].rstrip().endswith(b"}"):
        return None
    fields = _read_any(head.decode()).schema
    schema = pa.schema([(field.name, pa.string() if field.type == pa.null() else field.type) for field in fields])
    if not all(kind in PLAIN_TYPES.values() for kind in schema.types):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.py_buffer(text),
            pyarrow.json.ReadOptions(block_size=4 * limits.MAX_CELL_BYTES),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    floats = [column for column in table.columns if column.type == pa.float64()]
    return None if any((pc.max(pc.abs(c)).as_py() or 0) >= EXACT_IN_A_FLOAT for c in floats) else table


def _read_any(text: str) -> pa.Table:
    records = list(_objects(text))
    names = list({name: None for record in records for name in record})
    limits.check_shape(len(records), len(names))
    limits.check_filling(len(records) * len(names), sum(map(len, records)))
    return pa.table({name: _column([record.get(name) for record in records]) for name in names})


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder()
    at = _past_space(text, 0)
    first = at
    while at < len(text):
        value, end = decoder.raw_decode(text, at)
        following = _past_space(text, end)
        if at == first and following == len(text) and isinstance(value, dict) and len(value) == 1:
            [wrapped] = value.values()  # as in {"customers": [...]}
            value = wrapped if wrapped and isinstance(wrapped, list) and isinstance(wrapped[0], dict) else value
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                line = text.count("\n", 0, at) + 1
                raise unreadable(f'each record must be an object such as {{"name": "Cola"}}; see line {line:,}.')
            yield record
        at = following


def _past_space(text: str, at: int) -> int:
    space = SPACE.match(text, at)
    return space.end() if space else at


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else object
    most = {int: 2**63, float: EXACT_IN_A_FLOAT}.get(kind)
    if kind in PLAIN_TYPES and (most is None or all(abs(value) < most for value in values if value)):
        return pa.array(values, PLAIN_TYPES[kind])
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    return pa.array([None if value is None else encode(value) for value in values], pa.json_())
