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
    if len(tables) > 2:
        found = find_some_columns(tables, name)
        return [
            find_column(table, name, where) if at is None else at
            for table, at, where in zip(tables, found, table_phrases(len(tables)), strict=True)
        ]
    readings = [(name, name)] + [(name[:at], name[at + 1 :]) for at, character in enumerate(name) if character == "="]
    left, right = max(reversed(readings), key=lambda names: sum(map(has_column, tables, names)))
    return [*map(find_column, tables, (left, right), table_phrases(2))]


def table_phrases(count: int) -> list[str]:
    """For messages: where a thing was sought, for each of so many tables."""
    if count <= 2:
        return [""] if count == 1 else [" in the left table", " in the right table"]
    return [f" in table {number}" for number in range(1, count + 1)]


def find_some_columns(tables: Sequence[pa.Table], name: str) -> list[int | None]:
    """The column's position in each table that has it. A=B=C gives its headers in several tables."""
    headers = [name] if any(has_column(table, name) for table in tables) or len(tables) == 1 else name.split("=")
    if len(headers) == len(tables) and all(map(has_column, tables, headers)):
        return [*map(find_column, tables, headers)]
    for header in headers:
        if not any(has_column(table, header) for table in tables):
            known = dict.fromkeys(own for table in tables for own in table.column_names)
            raise InvalidInput(f"There is no column {header!r}. {suggest(header, known)}", "UNKNOWN_COLUMN")
    return [next((find_column(table, own) for own in headers if has_column(table, own)), None) for table in tables]


def record_ids(tables: Sequence[pa.Table], id_column: str | None) -> list[pa.Array]:
    """For each table, as text."""
    if id_column is None:
        return [as_text(pa.array(np.arange(1, len(table) + 1))) for table in tables]
    return [as_text(table[at]) for table, at in zip(tables, find_columns(tables, id_column), strict=True)]


def locate(tables: Sequence[pa.Table], row: int) -> tuple[int, int]:
    """The table of a row that is numbered as in a `Resolution`, and its place there."""
    for side, table in enumerate(tables):
        if row < len(table):
            return side, row
        row -= len(table)
    raise IndexError(row)


def qualified(ids: Sequence[pa.Array], sources: Sequence[str]) -> pa.Array:
    """SOURCE:ID for each row of the tables."""
    prefixes = (pa.scalar(f"{source}:", own.type) for source, own in zip(sources, ids, strict=True))
    return pa.concat_arrays(
        [
            pc.binary_join_element_wise(prefix, own, pa.scalar("", own.type))
            for prefix, own in zip(prefixes, ids, strict=True)
        ]
    )


def find_rows(
    tables: Sequence[pa.Table], id_column: str | None, pairs: Sequence[Sequence[object]], sources: Sequence[str] = ()
) -> NDArray[np.int64]:
    """The rows, numbered as in a `Resolution`, of pairs of records named as in `Options`. The shape is (pairs, 2)."""
    rows = np.empty((len(pairs), 2), np.int64)
    ids = record_ids(tables, id_column) if pairs else []
    hint = "" if id_column else " Without an id column, records are named by row number, from 1."
    for end in range(2 if pairs else 0):
        wanted = pa.array([pair[end] for pair in pairs], pa.large_string())
        if len(tables) > 2:
            names = pa.concat_arrays([qualified(ids, sources), *ids])
            rows[:, end] = _places(wanted, names, "", hint, " Write SOURCE:ID.") % (len(names) // 2)
        else:
            side = min(end, len(tables) - 1)
            where = table_phrases(len(tables))[side]
            rows[:, end] = _places(wanted, ids[side], where, hint) + side * len(tables[0])
    return rows


def _places(wanted: pa.Array, names: pa.Array, where: str, if_unknown: str, if_repeated: str = "") -> NDArray[np.int64]:
    first, last = pc.index_in(wanted, names), pc.index_in(wanted, names[::-1])
    if first.null_count:
        missing = wanted.filter(first.is_null())[0].as_py()
        raise InvalidInput(f"A given pair names {missing!r}, which is no record{where}.{if_unknown}", "UNKNOWN_RECORD")
    repeated = np.flatnonzero(first.to_numpy() + last.to_numpy() != len(names) - 1)
    if len(repeated):
        message = f"A given pair names {wanted[repeated[0]].as_py()!r}, the id of several records{where}.{if_repeated}"
        raise InvalidInput(message, "AMBIGUOUS_RECORD")
    return np.asarray(first, np.int64)


def _candidates(table: pa.Table, name: str) -> list[int]:
    exact = [at for at, header in enumerate(table.column_names) if header == name]
    return exact or [at for at, header in enumerate(table.column_names) if _loose(header) == _loose(name)]


def _loose(header: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", header).casefold().split())
