"""A reviewer's answers, and the labels file that keeps them."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.tables.destination import check_outputs
from samegrain.tables.files import blaming
from samegrain.tables.labels import DRAWN_FROM, STANDS_FOR, answer_rows, with_headers
from samegrain.tables.read import read_table
from samegrain.tables.text import as_text
from samegrain.tables.write import write_table

Pair = tuple[str, str]
"""The keys of two records, in order."""

WORDS = {True: "yes", False: "no", None: "not sure"}
COLUMNS = ("left_id", "right_id", "match", STANDS_FOR, DRAWN_FROM, "reviewer", "time")


@dataclass(frozen=True)
class Answer:
    match: bool | None
    """None for "not sure"."""
    stands_for: float = 0.0
    """For a pair of the random sample, which only measures the result: how many pairs it represents."""
    drawn_from: str = ""
    """And the fingerprint of that result."""
    reviewer: str = field(default="", compare=False)
    time: str = field(default="", compare=False)

    @property
    def decides(self) -> bool:
        return self.match is not None and not self.stands_for

    def holds_for(self, result: str) -> bool:
        """A random pair's answer is about one result. For another, the pair may be drawn and asked again."""
        return not self.stands_for or self.drawn_from == result


Answers = Mapping[Pair, Answer]
Changes = Mapping[Pair, Answer | None]
"""None withdraws an answer."""


def pair_of(first: str, second: str) -> Pair:
    return (first, second) if first < second else (second, first)


def as_row(ids: Pair, answer: Answer) -> dict[str, str]:
    weight = str(answer.stands_for) if answer.stands_for else ""
    return dict(
        zip(COLUMNS, (*ids, WORDS[answer.match], weight, answer.drawn_from, answer.reviewer, answer.time), strict=True)
    )


@dataclass(frozen=True)
class LabelsFile:
    """In the form that `--labels` reads. Its other rows and columns are kept, whoever wrote them."""

    path: Path
    to_pair: Callable[[str, str], Pair]
    """From the two ids of a row."""
    to_ids: Callable[[Pair], Pair]

    def __post_init__(self) -> None:
        if self.path.suffix.lower() != ".csv":
            raise InvalidInput(f"Answers are kept in a CSV file, and {self.path} is none.", "INVALID_OPTIONS")
        check_outputs([self.path])

    def read(self) -> dict[Pair, Answer]:
        answers: dict[Pair, Answer] = {}
        rows = self._rows()
        with blaming(str(self.path)):
            for at, left, right, match, weight, result in answer_rows(pa.Table.from_pylist(rows)) if rows else ():
                answer = Answer(match, weight, result, rows[at].get("reviewer", ""), rows[at].get("time", ""))
                earlier = answers.get(pair := self.to_pair(left, right))
                if not (earlier and earlier.decides):
                    answers[pair] = answer
                elif answer.decides and earlier.match != match:
                    raise InvalidInput(f"{left!r} and {right!r} have two answers. Keep one.", "CONTRADICTORY_PAIRS")
        return answers

    def update(self, changes: Changes) -> None:
        """Call it while `locked`."""
        rows, kept, earlier = self._rows(), [], {}
        for row in rows:
            if (pair := self.to_pair(row["left_id"], row["right_id"])) in changes:
                earlier[pair] = row
            else:
                kept.append(row)
        for pair, answer in changes.items():
            row = earlier.get(pair, {})
            if answer:
                kept.append(row | as_row(self.to_ids(pair), answer))
            elif any(value for name, value in row.items() if name not in COLUMNS):
                kept.append(row | {"match": ""})
        if kept:
            names = dict.fromkeys([*(rows[0] if rows else ()), *COLUMNS])
            write_table(pa.table({name: [row.get(name, "") for row in kept] for name in names}), self.path)
        else:
            self.path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Against other reviews. The file is replaced at each write, so its folder holds the lock."""
        descriptor = os.open(self.path.resolve().parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def _rows(self) -> list[dict[str, str]]:
        try:
            table = with_headers(read_table(self.path, note=len), COLUMNS) if self.path.exists() else None
        except InvalidInput as error:
            if error.reason != "EMPTY_FILE":
                raise
            table = None
        if table is None:
            return []
        if lacking := [name for name in COLUMNS[:3] if name not in table.column_names]:
            raise InvalidInput(
                f"Answers cannot be added to {self.path}: it has no column {lacking[0]}. It needs the headers "
                "left_id, right_id and match.",
                "INVALID_PAIRS",
            )
        rows: list[dict[str, str]] = pa.table([*map(as_text, table.columns)], table.column_names).to_pylist()
        return rows
