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
from samegrain.tables.formats.buffers import arrow_owned
from samegrain.tables.options import ReadOptions

EXACT_IN_A_FLOAT = 2**53
SPACE = re.compile(r"[ \t\r\n]*")
PLAIN_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
SAMPLE_BYTES = 1 << 16


def read_json(text: bytes, reading: ReadOptions, lines: bool) -> pa.Table:
    """If it is known to hold one record a line, an object that stands alone is a record whatever it holds."""
    try:
        if table := _read_flat(text):
            return table
        records = list(_objects(text.decode()))
        alone = len(records) == 1 and not lines and text.lstrip().startswith(b"{")
        return _table(_unwrapped(records[0], reading) if alone else records)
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
    fields = _table(list(_objects(head.decode()))).schema
    schema = pa.schema([(field.name, pa.string() if field.type == pa.null() else field.type) for field in fields])
    if not all(kind in PLAIN_TYPES.values() for kind in schema.types):
        return None
    try:
        table = pyarrow.json.read_json(
            arrow_owned(text),
            pyarrow.json.ReadOptions(block_size=4 * limits.MAX_CELL_BYTES),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    floats = [column for column in table.columns if column.type == pa.float64()]
    return None if any((pc.max(pc.abs(c)).as_py() or 0) >= EXACT_IN_A_FLOAT for c in floats) else table


def _unwrapped(whole: dict[str, Any], reading: ReadOptions) -> list[dict[str, Any]]:
    """The records of a file that is one object, such as {"count": 2, "customers": [...]}."""
    lists = [
        name
        for name, value in whole.items()
        if isinstance(value, list) and value and all(isinstance(record, dict) for record in value)
    ]
    if len(lists) == 1:
        if len(whole) > 1:
            reading.note(f"Took the records from {lists[0]!r}, and left out the other fields.")
        return list(whole[lists[0]])
    if lists or (whole and all(isinstance(value, dict | list) for value in whole.values())):
        raise unreadable('it is one object, which holds no single list of records. Write [{"name": "Cola"}, ...].')
    return [whole]


def _table(records: list[dict[str, Any]]) -> pa.Table:
    names = list({name: None for record in records for name in record})
    limits.check_shape(len(records), len(names))
    limits.check_filling(len(records) * len(names), sum(map(len, records)))
    return pa.table({name: _column([record.get(name) for record in records]) for name in names})


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder()
    at = _past_space(text, 0)
    while at < len(text):
        value, end = decoder.raw_decode(text, at)
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                line = text.count("\n", 0, at) + 1
                raise unreadable(f'each record must be an object such as {{"name": "Cola"}}; see line {line:,}.')
            yield record
        at = _past_space(text, end)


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
