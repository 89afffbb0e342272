"""Block expressions, which give each record a key so that only records with the same key are compared.

key  = part {("+" | ",") part}
part = term {"=" term}                       when linking: a term for each table, in order
term = column | function "(" part ["," length] ")"
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, find_columns, table_phrases
from samegrain.matching.normalise import as_text, fold
from samegrain.matching.options import suggest

NO_KEY = -1
LONGEST_EXPRESSION = 1000
DEEPEST_NESTING = 10

_WITH_LENGTH: dict[str, Callable[[pa.Array, int], pa.Array]] = {
    "prefix": lambda text, length: pc.utf8_slice_codeunits(text, 0, length),
    "suffix": lambda text, length: pc.utf8_slice_codeunits(text, -length),
}
_REMOVED = {"first_word": r"(?s)^\s+|\s.*", "last_word": r"(?s)^.*\s", "digits": r"\P{Nd}+"}
_TOKEN = re.compile(r"""\s*("(?:[^"]|"")*"|'(?:[^']|'')*'|[(),+=]|[^(),+=\s][^(),+=]*)""")


@dataclass(frozen=True)
class Step:
    function: str
    length: int = 0

    def apply(self, text: pa.Array) -> pa.Array:
        if self.function in _WITH_LENGTH:
            return _WITH_LENGTH[self.function](text, self.length)
        return pc.replace_substring_regex(pc.utf8_trim_whitespace(text), _REMOVED[self.function], "")


@dataclass(frozen=True)
class Term:
    column: int
    steps: tuple[Step, ...] = ()

    def values(self, table: pa.Table, raw: bool) -> pa.Array:
        text = (as_text if raw else fold)(table[self.column])
        for step in self.steps:
            text = as_text(step.apply(text))
        return text


Part = Sequence[Term]
"""One term for each table."""


def parse_block(expression: str, tables: Sequence[pa.Table]) -> list[Part]:
    """The parts of a key. A header always means itself, whatever punctuation it holds."""
    try:
        return [[Term(column) for column in find_columns(tables, expression)]]
    except InvalidInput as error:
        if error.reason != "UNKNOWN_COLUMN":
            raise
    return _Parser(expression, tables).key()


def block_keys(parts: Sequence[Part], tables: Sequence[pa.Table], raw: bool) -> NDArray[np.int64]:
    """A number for the key of each row of the tables in turn; NO_KEY where any part of it is empty."""
    codes = []
    for part in parts:
        values = [term.values(table, raw) for term, table in zip(part, tables, strict=True)]
        codes.append(number_values(pa.concat_arrays(values)))
    return codes[0] if len(codes) == 1 else np.where(np.min(codes, axis=0) == NO_KEY, NO_KEY, number_rows(codes))


def number_values(values: pa.Array) -> NDArray[np.int64]:
    """0, 1, 2... for the distinct values by first appearance, and NO_KEY for null."""
    return np.asarray(pc.fill_null(values.dictionary_encode().indices, NO_KEY), np.int64)


def number_rows(columns: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    """0, 1, 2... for the distinct rows of several such columns, by first appearance."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        numbers = number_values(pa.array(numbers * (column.max(initial=0) + 2) + column))
    return numbers


class _Parser:
    def __init__(self, expression: str, tables: Sequence[pa.Table]) -> None:
        self._expression, self._tables = expression, tables
        if len(expression) > LONGEST_EXPRESSION:
            self._fail(f"it is longer than {LONGEST_EXPRESSION} characters")
        self._tokens = [token.strip() for token in reversed(_TOKEN.findall(expression))]

    def key(self) -> list[Part]:
        parts: list[Part] = []
        while not parts or self._take("+") or self._take(","):
            named = self._part(0)
            sides = zip(named, self._tables, table_phrases(len(self._tables)), strict=True)
            parts.append([Term(find_column(table, name, where), steps) for (name, steps), table, where in sides])
        if self._tokens:
            self._fail(f"{self._tokens[-1]!r} is out of place")
        return parts

    def _part(self, depth: int) -> list[tuple[str, tuple[Step, ...]]]:
        """The column's name and the steps, for each table."""
        terms = [self._term(depth)]
        while self._take("="):
            terms.append(self._term(depth))
        if len(terms) == 1:
            return terms[0]
        if len(self._tables) == 1:
            self._fail("LEFT=RIGHT applies only when linking two tables")
        if len(terms) != len(self._tables):
            self._fail(f"name one column for all {len(self._tables)} tables, or one for each")
        return [term[side] for side, term in enumerate(terms)]

    def _term(self, depth: int) -> list[tuple[str, tuple[Step, ...]]]:
        if not self._tokens or self._tokens[-1] in "(),+=":
            self._fail("a column is missing")
        name = self._tokens.pop()
        if not self._take("("):
            if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'":
                name = name[1:-1].replace(name[0] * 2, name[0])
            return [(name, ())] * len(self._tables)
        function = name.lower()
        if function not in _WITH_LENGTH | _REMOVED:
            headers = [header for table in self._tables for header in table.column_names]
            if bracketed := [header for header in headers if header.partition("(")[0].strip().lower() == function]:
                self._fail(f"a column with brackets in its name needs quotes here. {suggest(name, bracketed)[:-1]}")
            self._fail(f"there is no function {name!r}. {suggest(name, [*_WITH_LENGTH, *_REMOVED])[:-1]}")
        if depth >= DEEPEST_NESTING:
            self._fail(f"functions nest more than {DEEPEST_NESTING} deep")
        argument = self._part(depth + 1)
        step = Step(function, self._length(function) if function in _WITH_LENGTH else 0)
        if not self._take(")"):
            self._fail(f"{function}( needs its closing bracket")
        return [(column, (*steps, step)) for column, steps in argument]

    def _length(self, function: str) -> int:
        if not (self._take(",") and self._tokens and re.fullmatch("[1-9][0-9]{0,5}", self._tokens[-1])):
            self._fail(f"{function} takes a column and a length of 1 or more")
        return int(self._tokens.pop())

    def _take(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())

    def _fail(self, why: str) -> NoReturn:
        raise InvalidInput(
            f"Cannot read the block {self._expression[:80]!r}: {why}. "
            'Blocks look like city, prefix(title, 3) or zip + first_word("name (full)").',
            "INVALID_BLOCK",
        )
