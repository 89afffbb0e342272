"""Finds the columns and the records that a user names."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.normalise import as_text
from samegrain.matching.options import suggest


def has_column(table: pa.Table, name: str) -> bool:
    return bool(_candidates(table, name))


def find_column(table: pa.Table, name: str, where: str = "") -> int:
    """The position of a header, spelled exactly or else regardless of case and stray spaces."""
    found = _candidates(table, name)
    if not found:
        raise InvalidInput(f"There is no column {name!r}{where}. {suggest(name, table.column_names)}", "UNKNOWN_COLUMN")
    if len(found) > 1:
        headers = " and ".join(repr(table.column_names[position]) for position in found)
        raise InvalidInput(f"The column {name!r}{where} could mean {headers}; rename one.", "AMBIGUOUS_COLUMN")
    return found[0]


def find_columns(tables: Sequence[pa.Table], name: str) -> list[int]:
    """The column's position in each table. For two tables, the name may be LEFT=RIGHT."""
    if len(tables) == 1:
        return [find_column(tables[0], name)]
    readings = [(name, name)] + [(name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == "="]
    left, right = max(reversed(readings), key=lambda names: sum(map(has_column, tables, names)))
    return [find_column(tables[0], left, " in the left table"), find_column(tables[1], right, " in the right table")]


def find_rows(
    tables: Sequence[pa.Table], id_column: str | None, pairs: Sequence[Sequence[object]]
) -> NDArray[np.int64]:
    """The rows, numbered as in a `Resolution`, of pairs of records named as in `Options`. The shape is (pairs, 2)."""
    rows = np.empty((len(pairs), 2), np.int64)
    for end, side in enumerate((0, len(tables) - 1) if pairs else ()):
        table = tables[side]
        ids = as_text(table[find_columns(tables, id_column)[side]] if id_column else pa.array(range(1, len(table) + 1)))
        wanted = pa.array([pair[end] for pair in pairs], pa.large_string())
        first, last = pc.index_in(wanted, ids), pc.index_in(wanted, ids[::-1])
        where = f" in the {('left', 'right')[side]} table" if len(tables) == 2 else ""
        if first.null_count:
            missing = wanted.filter(first.is_null())[0].as_py()
            hint = "" if id_column else " Without an id column, records are named by row number, from 1."
            raise InvalidInput(f"A given pair names {missing!r}, which is no record{where}.{hint}", "UNKNOWN_RECORD")
        repeated = np.flatnonzero(first.to_numpy() + last.to_numpy() != len(table) - 1)
        if len(repeated):
            name = wanted[repeated[0]].as_py()
            raise InvalidInput(f"A given pair names {name!r}, the id of several records{where}.", "AMBIGUOUS_RECORD")
        rows[:, end] = first.to_numpy() + side * len(tables[0])
    return rows


def _candidates(table: pa.Table, name: str) -> list[int]:
    exact = [at for at, header in enumerate(table.column_names) if header == name]
    return exact or [at for at, header in enumerate(table.column_names) if _loose(header) == _loose(name)]


def _loose(header: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", header).casefold().split())
