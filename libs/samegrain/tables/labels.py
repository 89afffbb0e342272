"""Tables of pairs of records: labelled ones, such as a filled-in review file, and must- or never-match lists."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.options import MAX_WEIGHT
from samegrain.tables.files import blaming, display_name, is_one_file, load
from samegrain.tables.formats.headers import MAX_TITLE_ROWS
from samegrain.tables.options import Note
from samegrain.tables.read import read_bytes, read_table
from samegrain.tables.text import as_text

ANSWERS: dict[str, bool | None] = {
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "same"), True),
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "distinct", "different"), False),
    **dict.fromkeys(("not sure", "unsure", "?"), None),
}
HEADERS = {"leftid", "idleft", "left", "idl", "ida", "match", "label"}
STANDS_FOR, DRAWN_FROM = "stands_for", "drawn_from"


def read_pairs(source: Any, note: Note = warnings.warn) -> list[tuple[str, str]]:
    """Of a file or a frame: the columns `left_id` and `right_id`, or else the first two."""
    table = _read(source, note)
    with blaming(_name(source)):
        return _pairs(table)


class Answers(NamedTuple):
    """The fields of `Options` that a table of answers gives."""

    labels: list[tuple[str, str, bool]]
    not_sure: list[tuple[str, str]]
    sample: list[tuple[str, str, bool, float, str]]


def read_answers(sources: Iterable[Any], note: Note = warnings.warn) -> Answers:
    """The pairs that have an answer in the column `match`, or in the last of three."""
    found = Answers([], [], [])
    for source in sources:
        table = _read(source, note)
        with blaming(_name(source)):
            if not (rows := [*answer_rows(table)]):
                column = table.column_names[_answers_at(table)]
                raise _invalid(f"no pair is answered. Write yes or no in the column {column!r}.")
        for _, left, right, match, weight, result in rows:
            if match is None:
                found.not_sure.append((left, right))
            elif weight:
                found.sample.append((left, right, match, weight, result))
            else:
                found.labels.append((left, right, match))
    return found


def read_labels(source: Any, note: Note = warnings.warn) -> list[tuple[str, str, bool]]:
    """Every yes and no, those of a random sample included."""
    labels, _, sample = read_answers([source], note)
    if not (labels or sample):
        raise _invalid(f"Cannot read {_name(source)}: no pair is answered yes or no.")
    return labels + [own[:3] for own in sample]


def answer_rows(table: pa.Table) -> Iterator[tuple[int, str, str, bool | None, float, str]]:
    """For each row that has an answer: its place, its ids, the answer or None for "not sure", and for a random pair
    its STANDS_FOR and DRAWN_FROM."""
    answers = as_text(table[_answers_at(table)]).to_pylist()
    table = with_headers(table, (STANDS_FOR, DRAWN_FROM))
    weights, results = (
        as_text(table[name]).to_pylist() if name in table.column_names else [""] * len(table)
        for name in (STANDS_FOR, DRAWN_FROM)
    )
    for at, (pair, written) in enumerate(zip(_pairs(table), answers, strict=True)):
        if (answer := " ".join(written.casefold().split())) in ANSWERS:
            weight, result = _weight(weights[at], at), results[at].strip().lower()
            if weight and not result:
                raise _invalid(f"pair {at + 1:,} has {STANDS_FOR} but no {DRAWN_FROM}. Keep both columns as written.")
            yield at, *pair, ANSWERS[answer], weight, result
        elif answer:
            raise _invalid(
                f"pair {at + 1:,} is answered {written[:40]!r}. Write yes, no or not sure, or leave it empty."
            )


def with_headers(table: pa.Table, headers: Sequence[str]) -> pa.Table:
    """With these headers in place of their other spellings, such as "Left ID"."""
    names = table.column_names
    for header in headers:
        if header not in names and _bare(header) in (bare := [*map(_bare, names)]):
            names[bare.index(_bare(header))] = header
    return table.rename_columns(names)


def _answers_at(table: pa.Table) -> int:
    third = table.num_columns == 3 and not has_column(table, "match") and not has_column(table, "score")
    return 2 if third else find_column(table, "match")


def _weight(text: str, at: int) -> float:
    with suppress(ValueError):  # a spreadsheet may save it with a decimal comma
        if 0 <= (weight := float(text.strip().replace(",", ".") or 0)) < MAX_WEIGHT:
            return weight
    raise _invalid(f"{STANDS_FOR} is {text[:40]!r} in pair {at + 1:,}. Leave that column as it was written.")


def lists_pairs(table: pa.Table) -> bool:
    """Going by its headers."""
    return bool(HEADERS & {*map(_bare, table.column_names)})


def _name(source: Any) -> str:
    return display_name(source) if isinstance(source, str | os.PathLike) else "the table of pairs"


def _read(source: Any, note: Note) -> pa.Table:
    """Without a known header, the first row is a pair. If it names no records, the job says so: none is lost."""
    if not (isinstance(source, str | os.PathLike) and is_one_file(source)):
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
