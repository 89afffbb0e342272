"""How to read a file."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypedDict

from samegrain.validation import check_types

Note = Callable[[str], object]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a user may say about a file. Whatever is left out is taken from the file itself."""

    format: str | None = None
    """As the `--format` flag takes it, such as csv, jsonl or parquet."""
    sheet: str | int | None = None
    """The name of a workbook's sheet, or its number from 1."""
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    """The row, from 1, that holds the column names; 0 if none does."""
    note: Note = warnings.warn
    """Called with a sentence for each row that is left out and each column that is renamed."""

    def __post_init__(self) -> None:
        check_types(self)

    def about(self, name: str) -> Self:
        """With the input's name before each note."""
        return replace(self, note=lambda sentence: self.note(f"{name}: {sentence}"))


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, as keywords."""

    format: str | None
    sheet: str | int | None
    encoding: str | None
    delimiter: str | None
    header_row: int | None
    note: Note
