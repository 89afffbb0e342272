"""Tables of pairs of records: labelled ones, such as a filled-in review file, and must- or never-match lists."""

import os
import re
import warnings
from typing import Any

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, has_column
from samegrain.tables.files import blaming, display_name, load
from samegrain.tables.formats.headers import MAX_TITLE_ROWS
from samegrain.tables.options import Note
from samegrain.tables.read import read_bytes, read_table
from samegrain.tables.text import as_text

ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "same"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "distinct", "different"), False),
}
HEADERS = {"leftid", "idleft", "left", "idl", "ida", "match", "label"}
UNDECIDED = ("", "?", "unsure")


def read_pairs(source: Any, note: Note = warnings.warn) -> list[tuple[str, str]]:
    """Of a file or a frame: the columns `left_id` and `right_id`, or else the first two."""
    table = _read(source, note)
    with blaming(_name(source)):
        return _pairs(table)


def read_labels(source: Any, note: Note = warnings.warn) -> list[tuple[str, str, bool]]:
    """The pairs that have an answer in the column `match`, or in the last of three."""
    table = _read(source, note)
    with blaming(_name(source)):
        third = table.num_columns == 3 and not has_column(table, "match") and not has_column(table, "score")
        at = 2 if third else find_column(table, "match")
        labels = []
        for number, (pair, written) in enumerate(zip(_pairs(table), as_text(table[at]).to_pylist(), strict=True), 1):
            if (answer := written.strip().casefold()) in ANSWERS:
                labels.append((*pair, ANSWERS[answer]))
            elif answer not in UNDECIDED:
                raise _invalid(f"pair {number:,} is answered {written[:40]!r}. Write yes or no, or leave it empty.")
        if not labels:
            raise _invalid(f"no pair is answered. Write yes or no in the column {table.column_names[at]!r}.")
        return labels


def lists_pairs(table: pa.Table) -> bool:
    """Going by its headers."""
    return bool(HEADERS & {*map(_bare, table.column_names)})


def _name(source: Any) -> str:
    return display_name(source) if isinstance(source, str | os.PathLike) else "the table of pairs"


def _read(source: Any, note: Note) -> pa.Table:
    """Without a known header, the first row is a pair. If it names no records, the job says so: none is lost."""
    if not isinstance(source, str | os.PathLike):
        return read_table(source, note=note)
    name = display_name(source)
    with blaming(name):
        data = load(source)
    headless = read_bytes(data, name, note=len, header_row=0)
    cells = [cell for column in headless[:MAX_TITLE_ROWS].columns for cell in as_text(column).to_pylist()]
    return read_bytes(data, name, note=note, header_row=None if HEADERS & {*map(_bare, cells)} else 0)


def _pairs(table: pa.Table) -> list[tuple[str, str]]:
    if table.num_columns < 2:
        raise _invalid("it needs two columns, left_id and right_id.")
    names = [_bare(name) for name in table.column_names]
    places = [names.index("leftid"), names.index("rightid")] if {"leftid", "rightid"} <= {*names} else [0, 1]
    left, right = (as_text(table[at]).to_pylist() for at in places)
    return list(zip(left, right, strict=True))


def _bare(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "INVALID_PAIRS")
