"""A table's match weights: a sum over comparison levels, as in Fellegi and Sunter's model. They are in bits."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.compare.fields import frozen, read_only
from samegrain.matching.compare.frequencies import Frequencies, value_bits
from samegrain.matching.compare.levels import EQUAL, LEVELS, MISSING, PARTIAL, TYPO, level_of
from samegrain.matching.compare.records import Records
from samegrain.matching.compare.strings import new_marks

TERM_FREQUENCY = len(LEVELS)
PRIOR, LOW, HIGH = range(3)
_LONGEST_STEP_BITS = 4.0


class Weights(NamedTuple):
    levels: NDArray[np.float32]
    """For each field, a weight for each of LEVELS, then what agreeing gains for each bit that the value is rarer."""
    bounds: NDArray[np.float32]
    """The PRIOR, and the sums that settle a pair: one under LOW, or one from HIGH with no field that disagrees."""

    def changed(self, change: NDArray[Any]) -> "Weights":
        """By one number for each column of `Compared.design`, and rounded as a recipe shows them."""
        parts = self.levels + change[:-1].reshape(self.levels.shape), self.bounds + np.array([change[-1], 0, 0])
        return frozen(Weights(*(part.round(2).astype(np.float32) for part in parts)))


class Compared(NamedTuple):
    levels: NDArray[np.uint8]
    """(pairs, fields)"""
    rarities: NDArray[np.float32]
    """(pairs, fields): the bits by which an agreeing value is rarer than is typical of its field."""
    scores: NDArray[np.float32]
    """The prior and all the terms."""
    settled: NDArray[np.bool_]

    def terms(self, weights: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(weights[np.arange(len(weights)), self.levels] + weights[:, TERM_FREQUENCY] * self.rarities)

    def design(self) -> NDArray[np.float32]:
        """A column for each weight, in the order of `Weights.levels`, and one for the prior."""
        width = self.levels.shape[1] * (len(LEVELS) + 1)
        marks = (self.levels[:, :, None] == np.arange(len(LEVELS))) & (np.arange(len(LEVELS)) != MISSING)
        columns = np.concatenate([marks, self.rarities[:, :, None]], axis=2).reshape(len(marks), width)
        return np.column_stack([columns, np.ones(len(marks), np.float32)])


def probability(bits: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp2(-np.clip(np.asarray(bits, np.float64), -60, 60))))


def compare(
    counted: Frequencies, weights: Weights, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]
) -> Compared:
    shape = len(left), len(counted.kinds)
    out = Compared(
        np.empty(shape, np.uint8),
        np.empty(shape, np.float32),
        np.empty(len(left), np.float32),
        np.empty(len(left), bool),
    )
    _compare(a, read_only(left, np.int32), b, read_only(right, np.int32), counted, weights, new_marks(), out)
    return out


@kernel
def _compare(a: Any, left: Any, b: Any, right: Any, counted: Any, weights: Any, marks: Any, out: Any) -> None:
    for pair in range(len(left)):
        i, j, levels, rarities = np.int64(left[pair]), np.int64(right[pair]), out.levels[pair], out.rarities[pair]
        out.scores[pair], out.settled[pair] = weigh(a, i, b, j, counted, weights, marks, levels, rarities)


@inline
def weigh(a: Any, i: Any, b: Any, j: Any, counted: Any, weights: Any, marks: Any, levels: Any, rarities: Any) -> Any:
    """The sum for row i of a and row j of b, and whether it settles them. It fills `levels` and `rarities`."""
    total, agreeing = np.float64(weights.bounds[PRIOR]), True
    for field in range(len(counted.kinds)):
        level, rarity = level_of(a, i, b, j, field, counted, marks), 0.0
        if level in (EQUAL, TYPO):  # a misspelling is rare by accident, so the commoner spelling counts
            commoner = max(
                value_bits(counted, a.hashes[i, field], field), value_bits(counted, b.hashes[j, field], field)
            )
            rarity = counted.typical[field] - commoner
        levels[field], rarities[field], agreeing = level, rarity, agreeing and level < PARTIAL
        total += weights.levels[field, level] + weights.levels[field, TERM_FREQUENCY] * rarity
    score = np.float32(total)
    return score, score < weights.bounds[LOW] or (agreeing and score >= weights.bounds[HIGH])


def regress(
    design: NDArray[Any], scores: NDArray[Any], matching: NDArray[Any], variance: NDArray[Any], counts: Any = 1.0
) -> NDArray[np.float64]:
    """The change in each weight, by logistic regression, given the scores that the weights now give.

    `matching` may hold probabilities. `variance` is how far each weight is expected to be off, squared. `counts`
    is how much each pair counts.
    """
    free, change = design.any(axis=0), np.zeros(len(variance))
    x = design[:, free].astype(np.float64)
    for _ in range(20):  # Newton's method
        p = probability(scores + x @ change[free])
        near = x[(slope := counts * p * (1 - p)) > 1e-4] * np.sqrt(slope[slope > 1e-4, None])
        curvature = near.T @ near * np.log(2) ** 2 + np.diag(1 / variance[free])
        step = np.linalg.solve(curvature, x.T @ (counts * (matching - p)) * np.log(2) - change[free] / variance[free])
        longest = np.abs(step).max(initial=0)
        change[free] += step / max(1, longest / _LONGEST_STEP_BITS)
        if longest < 0.1:
            break
    return change
