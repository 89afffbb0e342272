"""The pairs to put to the reviewer: those that teach, and those of the random sample."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.labels.estimates import Drawn, confirmed_share, draw_sample, estimate, pairs_within
from samegrain.matching.labels.selection import Selector
from samegrain.matching.model.model import as_bits
from samegrain.matching.resolution import Estimate
from samegrain.review.answers import Answers, pair_of
from samegrain.review.snapshot import Snapshot

LOOK_AHEAD = 10
LITTLE = 0.005
"""More answers add little once so many are expected to change under this share of the merged pairs."""
SAMPLE_SIZE = 100


class Question(NamedTuple):
    left: int
    right: int
    score: float | None = None
    stands_for: float = 0.0


class Outlook(NamedTuple):
    question: Question | None
    changes: float
    """The pairs that the next LOOK_AHEAD answers are expected to merge or part."""
    adds_little: bool


def outlook(snapshot: Snapshot, answers: Answers) -> Outlook:
    """It learns from every answer at once, without waiting for the next result."""
    pool, rows = snapshot.pool, _rows(snapshot, answers)
    decides = np.array([answer.decides for answer in answers.values()], bool) & (rows >= 0).all(axis=1)
    matching = np.array([bool(answer.match) for answer in answers.values()], bool)
    selector = Selector(pool, as_bits(snapshot.design.cut), rows[decides], matching[decides], rows[~decides])
    chosen = selector.choose(LOOK_AHEAD)
    if not len(chosen):
        return Outlook(None, 0, adds_little=True)
    first, changes = chosen[0], selector.expected_changes()
    question = Question(int(pool.left[first]), int(pool.right[first]), float(selector.probabilities[first]))
    return Outlook(question, changes, changes < max(LITTLE * snapshot.merged_pairs, 1))


def holding(snapshot: Snapshot, answers: Answers) -> Answers:
    return {pair: answer for pair, answer in answers.items() if answer.holds_for(snapshot.fingerprint)}


class Sampler:
    """A sample is drawn whole, and drawn again when the result changes or all of it is answered."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._drawn: tuple[Snapshot, Drawn] | None = None

    def question(self, snapshot: Snapshot, answers: Answers) -> Question | None:
        answers = holding(snapshot, answers)
        with self._lock:
            if self._drawn and self._drawn[0] is snapshot and (found := self._unanswered(answers)):
                return found
            split, taken = snapshot.records.split, _rows(snapshot, answers)
            self._drawn = snapshot, draw_sample(snapshot.clusters, split, snapshot.pool, SAMPLE_SIZE, taken)
            return self._unanswered(answers)

    def _unanswered(self, answers: Answers) -> Question | None:
        assert self._drawn
        snapshot, drawn = self._drawn
        for left, right, weight in zip(*drawn, strict=True):
            if pair_of(*map(snapshot.records.key, (left, right))) not in answers:
                return Question(int(left), int(right), stands_for=round(float(weight), 3))
        return None


def estimate_of(snapshot: Snapshot, answers: Answers) -> Estimate:
    matches = _rows(snapshot, {pair: own for pair, own in answers.items() if own.decides and own.match})
    merged_pairs = int(pairs_within(snapshot.clusters, snapshot.records.split).sum())
    confirmed = confirmed_share(snapshot.clusters, merged_pairs, matches[(matches >= 0).all(axis=1)])
    sample = {pair: own for pair, own in holding(snapshot, answers).items() if own.stands_for and own.match is not None}
    rows = _rows(snapshot, sample)
    known, (left, right) = (rows >= 0).all(axis=1), snapshot.clusters[rows].T
    matching, weights = np.array([(own.match, own.stands_for) for own in sample.values()], float).reshape(-1, 2).T
    return estimate((left == right)[known], matching[known] > 0, weights[known], confirmed)


def _rows(snapshot: Snapshot, answers: Answers) -> NDArray[np.int64]:
    return snapshot.records.rows([key for pair in answers for key in pair]).reshape(-1, 2)
