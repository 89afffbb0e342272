"""Records side by side, with their differences marked, and the model's reasons in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from samegrain.matching.compare.levels import EQUAL, LEVELS, MISSING
from samegrain.report.clusters import Piece, marked
from samegrain.review.records import Line
from samegrain.review.snapshot import Snapshot

AGREEMENTS = {
    "equal": "The same",
    "typo": "Looks like a typing error",
    "close": "Nearly the same",
    "partial": "Partly the same",
    "different": "Different",
    "moved": "Seems to be in another column",
}
SIGNS = {"for": "a match", "against": "two things"}
NOTICEABLE_BITS, STRONG_BITS = 1.0, 4.0
BRIEF_LINES = 6


@dataclass(frozen=True)
class Row:
    """One line of a pair."""

    header: str
    left: list[Piece]
    right: list[Piece]
    agreement: str
    effect: str
    tone: str


@dataclass(frozen=True)
class Member:
    key: str
    cells: list[list[Piece]]
    score: float | None


@dataclass(frozen=True)
class Group:
    """Some records, as a table."""

    headers: list[str]
    members: list[Member]


def side_by_side(snapshot: Snapshot, left: int, right: int, with_reasons: bool) -> list[Row]:
    """Lines that neither record fills are left out."""
    pool, rows = snapshot.pool, []
    place = int(pool.find(np.array([left]), np.array([right]))[0]) if with_reasons else -1
    values = (snapshot.records.values(row, snapshot.lines) for row in (left, right))
    for line, *texts in zip(snapshot.lines, *values, strict=True):
        if any(texts):
            ours, theirs = marked(texts, all(texts))
            agreement, bits = "Not compared" if line.field is None else "", 0.0
            if line.field is not None and place >= 0:
                level, bits = pool.levels[place, line.field], float(pool.terms[place, line.field])
                agreement = "Nothing to compare" if level == MISSING else AGREEMENTS[LEVELS[level]]
                if level == EQUAL and any(differs for _, differs in (*ours, *theirs)):
                    agreement = "The same, written differently"
            tone = "" if abs(bits) < NOTICEABLE_BITS else "for" if bits > 0 else "against"
            effect = tone and f"{'Strong' if abs(bits) >= STRONG_BITS else 'Some'} sign of {SIGNS[tone]}"
            rows.append(Row(line.header, ours, theirs, agreement, effect, tone))
    return rows


def group(snapshot: Snapshot, rows: Sequence[int], brief: bool) -> Group:
    lines = _heaviest(snapshot) if brief else snapshot.lines
    columns = zip(*(snapshot.records.values(row, lines) for row in rows), strict=True)
    shown = [(line, own) for line, own in zip(lines, columns, strict=True) if brief or any(own)]
    cells = [marked(own, sum(map(bool, own)) > 1) for _, own in shown]
    members = [
        Member(snapshot.records.key(row), [own[at] for own in cells], None if np.isnan(score) else float(score))
        for at, (row, score) in enumerate(zip(rows, snapshot.scores[rows], strict=True))
    ]
    return Group([line.header for line, _ in shown], members)


def _heaviest(snapshot: Snapshot) -> list[Line]:
    weights = [-1.0 if line.field is None else snapshot.fields[line.field]["weight"] for line in snapshot.lines]
    return [snapshot.lines[at] for at in np.sort(np.argsort(np.negative(weights), kind="stable")[:BRIEF_LINES])]
