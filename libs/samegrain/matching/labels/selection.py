"""Chooses the pairs whose answers would teach most: active learning by expected reduction of variance."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.labels import regression
from samegrain.matching.labels.pool import Pool
from samegrain.matching.labels.regression import PRIOR_BITS, curvature
from samegrain.matching.model.weights import probability


def _moderation(variance: NDArray[Any]) -> NDArray[np.float64]:
    """What to divide an uncertain score by, for its mean probability: MacKay's approximation, in bits."""
    return np.asarray(np.sqrt(1 + np.pi / 8 * np.log(2) ** 2 * variance))


class Selector:
    """The rows of `_factor` multiply to the covariance of the pool's scores, given the answers and the chosen pairs."""

    def __init__(
        self, pool: Pool, cut_bits: float, answered: NDArray[Any], matching: NDArray[np.bool_], skipped: NDArray[Any]
    ) -> None:
        """`answered` and `skipped` are pairs of rows. No pair is chosen that answers could contradict each other on."""
        self._pool, self._parents = pool, dict[int, int]()
        places = pool.find(*answered.T)
        known, counts = places[places >= 0], regression.shares(answered)[places >= 0]
        found = regression.fit(pool.inputs[known], pool.untaught[known], matching[places >= 0], counts)
        bits = pool.untaught + found.added(pool.inputs)

        factor = np.column_stack([pool.inputs, np.full(len(bits), PRIOR_BITS, np.float32)])
        # An answer that agrees with a high score still rules out much of the prior, which its own curvature would miss.
        expected = bits[known] / _moderation((factor[known] ** 2).sum(axis=1))
        informed = factor[known] * np.sqrt(curvature(expected) * counts)[:, None]
        _, strengths, directions = np.linalg.svd(informed.astype(np.float32), full_matrices=False)
        self._factor = factor - (factor @ directions.T * (1 - 1 / np.sqrt(1 + strengths**2))) @ directions
        self._variance = self._first_variance = (self._factor**2).sum(axis=1)
        moderation = _moderation(self._variance)
        self.probabilities, self._margins = probability(bits), bits - cut_bits
        self._precision = curvature(bits / moderation) + 1e-6
        # The square root, since an answer that joins two large clusters also joins their mistakes.
        self._stakes = (pool.weight / np.sqrt(pool.impact) * curvature(self._margins / moderation)).astype(np.float32)
        self._gains = ((self._factor @ (self._factor.T * self._stakes @ self._factor)) * self._factor).sum(axis=1)

        self._open, self._chosen = pool.weight > 0, list[int]()
        closed = np.append(known, pool.find(*skipped.T))
        self._open[closed[closed >= 0]] = False
        for (left, right), same in zip(answered.tolist(), matching, strict=True):
            if same:
                self._parents[self._root(left)] = self._root(right)
        self._apart = answered[~matching].tolist()

    def choose(self, count: int) -> NDArray[np.int64]:
        """Places in the pool, best first. Each is chosen as if those before it were answered, which varies them."""
        pool, chosen = self._pool, self._chosen
        while len(chosen) < count and self._open.any():
            worth = self._gains.clip(1e-12) / (self._variance + 1 / self._precision) * np.sqrt(pool.shown + 1e-6)
            best = int(np.argmax(np.where(self._open, worth, -1)))
            self._open[best] = False
            roots = {self._root(int(pool.left[best])), self._root(int(pool.right[best]))}
            if len(roots) == 2 and not any({*map(self._root, pair)} == roots for pair in self._apart):
                self._parents[min(roots)] = max(roots)
                chosen.append(best)
                self._observe(best)
        return np.array(chosen, np.int64)

    def expected_changes(self) -> float:
        """The pairs that answers on the chosen ones are expected to take across the threshold."""
        pool, distances = self._pool, np.abs(self._margins)
        deviations = distances / np.sqrt((self._first_variance - self._variance).clip(1e-9))
        others = pool.weight[self._open] @ [*map(NormalDist().cdf, -deviations[self._open])]
        return float(others + (pool.impact * probability(-distances))[self._chosen].sum())

    def _observe(self, place: int) -> None:
        own, factor, stakes = self._factor[place].copy(), self._factor, self._stakes
        covariance, variance, precision = factor @ own, float(own @ own), float(self._precision[place])
        rate, shared = 1 / (variance + 1 / precision), factor @ (factor.T @ (stakes * covariance))
        self._gains += rate * covariance * (rate * covariance * (stakes @ covariance**2) - 2 * shared)
        self._variance = self._variance - rate * covariance**2
        factor -= np.outer(covariance * np.float32((1 - (1 + precision * variance) ** -0.5) / (variance + 1e-12)), own)

    def _root(self, row: int) -> int:
        while (parent := self._parents.get(row, row)) != row:
            self._parents[row], row = self._parents.get(parent, parent), parent
        return row
