"""Files of pairs of records: labelled ones, such as a filled-in review file, and must- or never-match lists."""

from typing import Any

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns import find_column, has_column
from samegrain.tables.files import FilePath, blaming, display_name
from samegrain.tables.read import read_table
from samegrain.tables.text import as_text

ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "match", "same"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "distinct", "different"), False),
}
UNDECIDED = ("", "?", "unsure")


def read_pairs(path: FilePath, **reading: Any) -> list[tuple[str, str]]:
    """The columns `left_id` and `right_id`, or else the first two."""
    table = read_table(path, **reading)
    with blaming(display_name(path)):
        return _pairs(table)


def read_labels(path: FilePath, **reading: Any) -> list[tuple[str, str, bool]]:
    """The pairs that have an answer in the column `match`, or in the last of three."""
    table = read_table(path, **reading)
    with blaming(display_name(path)):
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


def _pairs(table: pa.Table) -> list[tuple[str, str]]:
    if table.num_columns < 2:
        raise _invalid("it needs two columns, left_id and right_id.")
    named = has_column(table, "left_id") and has_column(table, "right_id")
    places = [find_column(table, "left_id"), find_column(table, "right_id")] if named else [0, 1]
    left, right = (as_text(table[at]).to_pylist() for at in places)
    return list(zip(left, right, strict=True))


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "INVALID_PAIRS")
