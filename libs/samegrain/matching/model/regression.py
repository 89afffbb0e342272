"""Logistic regression on the levels of pairs, held near the weights that it starts from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.model.model import LEVELS, Model

_LONGEST_STEP_BITS = 3.0


def design(levels: NDArray[np.uint8], *columns: NDArray[Any]) -> NDArray[np.float64]:
    """A column for each level of each field, in the order of a flat table of weights, then `columns`."""
    marks = levels[:, :, None] == np.arange(len(LEVELS))
    return np.column_stack([marks.reshape(len(levels), levels.shape[1] * len(LEVELS)), *columns]).astype(np.float64)


def regress(
    features: NDArray[Any], scores: NDArray[Any], matching: NDArray[Any], variance: NDArray[Any]
) -> NDArray[np.float64]:
    """The change in each weight, by Newton's method, given the scores that the weights now give.

    `matching` may hold probabilities. `variance` is how far each weight is expected to be off, squared; 0 fixes it.
    """
    free = (variance > 0) & features.any(axis=0)
    x, change = features[:, free], np.zeros(len(variance))
    for _ in range(20):
        p = Model.probability(scores + x @ change[free])
        curvature = (x.T * (p * (1 - p))) @ x * np.log(2) ** 2 + np.diag(1 / variance[free])
        step = np.linalg.solve(curvature, x.T @ (matching - p) * np.log(2) - change[free] / variance[free])
        longest = np.abs(step).max(initial=0)
        change[free] += step / max(1, longest / _LONGEST_STEP_BITS)
        if longest < 0.05:
            break
    return change
