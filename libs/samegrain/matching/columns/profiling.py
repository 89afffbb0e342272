"""Chooses how to read a column's values, and finds the columns that hold nothing to compare."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.matching.columns import spellings
from samegrain.matching.columns.traits import given_name_share
from samegrain.matching.compare.fields import (
    CODE,
    DATE,
    EMAIL,
    LIST,
    NAME,
    NUMBER,
    PHONE,
    PROSE,
    TEXT,
    Reading,
    sample_rows,
)
from samegrain.matching.compare.records import MAX_CHARACTERS, read_field
from samegrain.matching.compare.respelling import INVERTED_NAME, given_name_first, in_latin_letters, without_nulls
from samegrain.matching.normalise import as_text, fold

SAMPLE_ROWS = 1000
_SPELLING_ROWS = 200
_WORD = re.compile(r"[\u2e80-\uffff]{1,2}|[^\W_]+")
_GAP = re.compile(r" |[\u2e80-\uffff]{2}")
_PHONE = re.compile(r"(?!\d+\.\d+$|\d{1,3}(\.\d{1,3}){3}$)[+(]*(\d[ ()./-]{0,3}){9,15}((x|ext\.?) ?\d+)?")
_SEPARATOR = re.compile(r"[;|]|([*/+#~^])\1|, ")


@dataclass(frozen=True)
class Column:
    reading: Reading
    kind: int
    values: list[str]
    """Folded, from a sample of the rows, with dates and numbers in one spelling. A missing value is empty."""

    @property
    def name(self) -> str:
        return " + ".join(self.reading.columns)


def sample_of(table: pa.Table) -> pa.Table:
    if len(table) <= SAMPLE_ROWS:
        return table
    # Batch by batch, since taking rows from a table of many chunks would first copy it whole.
    rows, parts, start = sample_rows(len(table), SAMPLE_ROWS), [], 0
    for batch in table.to_batches():
        parts.append(batch.take(rows[(rows >= start) & (rows < start + len(batch))] - start))
        start += len(batch)
    return pa.Table.from_batches(parts).combine_chunks()


def profile(sample: pa.Table, reading: Reading, kind: int | None = None) -> Column:
    text = pc.utf8_slice_codeunits(read_field(sample, reading), 0, MAX_CHARACTERS)
    text = without_nulls(in_latin_letters(fold(text)))
    values: list[str] = pc.fill_null(text, "").to_pylist()
    filled = [value for value in values if value]
    kind = kind_of(filled) if kind is None else kind
    if kind == DATE:
        month_first = spellings.is_month_first(filled)
        reading = reading._replace(form=reading.form or ("month-first" if month_first else ""))
        values = [spellings.read_date(value, month_first) or value for value in values]
    elif kind == NUMBER:
        comma = spellings.has_decimal_comma(filled)
        reading = reading._replace(form=reading.form or ("decimal-comma" if comma else ""))
        values = [spellings.read_number(value, comma) or value for value in values]
    elif kind == TEXT and reading.form in ("", "surname-first") and (reading.form or _is_surname_first(filled)):
        reading, values = reading._replace(form="surname-first"), pc.fill_null(given_name_first(text), "").to_pylist()
    return Column(reading, kind, values)


def _is_surname_first(values: Sequence[str]) -> bool:
    """Whether a good part of them are like "Lee, Ann", and not like "Leeds, England"."""
    parts = [found.groups() for value in values if "," in value and (found := re.match(INVERTED_NAME, value))]
    if len(parts) <= len(values) / 10:
        return False
    before, after = map(given_name_share, zip(*parts, strict=True))
    return after > max(before, 0.5)


def kind_of(values: Sequence[str]) -> int:
    values = list(dict.fromkeys(filter(None, values)))  # a much-repeated placeholder counts once
    values = [values[at] for at in sample_rows(len(values), _SPELLING_ROWS)]
    if not values:
        return NAME
    if fmean(spellings.read_date(value) is not None for value in values) >= 0.6:
        return DATE
    if fmean("@" in value and " " not in value for value in values) >= 0.6:
        return EMAIL
    phones = [value for value in values if _PHONE.fullmatch(value)]
    if len(phones) >= 0.7 * len(values) and fmean(not value.isdecimal() for value in phones) >= 0.1:
        return PHONE
    if fmean(spellings.read_number(value) is not None for value in values) >= 0.9:
        return NUMBER
    if _is_list(values):
        return LIST
    length, pieces = fmean(map(len, values)), fmean(len(_GAP.findall(value)) + 1 for value in values)
    figures = [sum(map(str.isdecimal, value)) / len(value) for value in values]
    worded = fmean(bool(re.search(r"[^\W\d]{4}", value)) for value in values)
    addresses = fmean(bool(re.fullmatch(r"\S+(://|\.[a-z]{2,3}\b)\S*", value)) for value in values)
    if addresses >= 0.6 or (fmean(figures) >= 0.5 and length < 40):
        return CODE
    if fmean(map(bool, figures)) >= 0.7 and (pieces < 1.3 or (pieces <= 2.2 and length <= 9 and worded < 0.5)):
        return CODE
    if length >= 120:
        return PROSE
    return TEXT if fmean(len(split_words(value)) for value in values) >= 1.7 else NAME


def split_words(value: str) -> list[str]:
    """In scripts without spaces, two characters make a word."""
    return _WORD.findall(value)


def _is_list(values: Sequence[str]) -> bool:
    """A list's length varies. "Smith, John" and an address have the same parts every time."""
    items = [len(_SEPARATOR.findall(value)) + 1 for value in values]
    usual = Counter(items).most_common(1)[0][1] / len(items)
    return len(values) >= 10 and usual < 0.6 and fmean(count > 1 for count in items) >= 0.5 and pstdev(items) >= 0.9


def why_idle(table: pa.Table, rows: int, column: Column, linking: bool) -> str | None:
    """Why a column says nothing about which thing a row describes, if it does not.

    `table` may be a sample of so many `rows`.
    """
    filled = [value for value in column.values if value]
    if not filled:
        return "it is empty"
    if len(set(filled)) == 1 and len(filled) >= 50 and not linking:
        return "it has one value"
    if len(set(filled)) < len(column.values) or len(table) < 2 or column.kind == DATE:
        return None
    if not (_counts_rows(filled, rows) or (_is_opaque(filled) and not linking)):
        return None
    cleaned = pc.replace_substring_regex(pc.utf8_lower(as_text(table[column.reading.columns[0]])), "[- _./]", "")
    if pc.count_distinct(cleaned).as_py() < len(table):
        return None
    return "it numbers the rows" if _counts_rows(filled, rows) else "it is a random key that never repeats"


def _counts_rows(values: Sequence[str], rows: int) -> bool:
    """One pattern around a number that runs with few gaps: 1, 2, 3 or "crm-0017"."""
    found = [re.fullmatch(r"(\D*)(\d{1,18})(\D*)", value) for value in values]
    parts = [match.groups() for match in found if match]
    if len(parts) < len(values) or len({(before, after) for before, _, after in parts}) > 3:
        return False
    numbers = [int(number) for _, number, _ in parts]
    return max(numbers) - min(numbers) < 5 * rows and all(len(before + after) <= 12 for before, _, after in parts)


def _is_opaque(values: Sequence[str]) -> bool:
    """A hash or a UUID. A random token has figures anywhere, where model numbers keep a pattern."""
    patterns = {tuple(map(str.isdecimal, value)) for value in values[:100]}
    if len(patterns) >= 40 and len(set(map(len, values))) == 1 and all(map(str.isalnum, values)):
        return True
    hexadecimal = [re.fullmatch(r"[a-z_-]{0,12}?([0-9a-f][0-9a-f-]{7,})", value) for value in values]
    return all(hexadecimal) and fmean(bool(found and re.search(r"\d[a-f]", found[1])) for found in hexadecimal) > 0.5


def repeated_columns(columns: Sequence[Column]) -> dict[str, list[str]]:
    """Columns made of others, such as a full name beside its parts, and their parts. Evidence must count once."""
    rows = sample_rows(len(columns[0].values), 300)
    words = {
        column.name: [set(split_words(value)) for value in map(column.values.__getitem__, rows)] for column in columns
    }
    weight = {name: sum(map(len, sets)) for name, sets in words.items()}
    repeated: dict[str, list[str]] = {}
    for whole in sorted(words, key=lambda name: (-weight[name], name)):
        parts = [
            name for name in words if name != whole and name not in repeated and _within(words[name], words[whole])
        ]
        rest = sum(
            len(own.difference(*rows)) for own, *rows in zip(words[whole], *map(words.__getitem__, parts), strict=True)
        )
        if parts and rest <= 0.02 * weight[whole]:
            repeated[whole] = parts
    return repeated


def _within(part: Sequence[set[str]], whole: Sequence[set[str]]) -> bool:
    inside = [own <= other for own, other in zip(part, whole, strict=True) if own and other]
    return len(inside) >= 2 and fmean(inside) >= 0.9
