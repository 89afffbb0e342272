"""The score of a pair by itself. It depends on the two records and the model alone, whoever asks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.compare.features import FEATURES, Described, describe
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.levels import MISSING
from samegrain.matching.compare.records import Records
from samegrain.matching.model.network import FACTS, PairNetwork, run_network
from samegrain.matching.model.weights import PRIOR, Weights, compare
from samegrain.matching.work import Arrays, unpack

_BATCH = 2048
"""Pairs whose features stay in the processor's cache."""


class Taught(NamedTuple):
    """What labels add to the network's score, in bits, besides their change to the match weights."""

    feature_weights: NDArray[np.float32]
    """(fields, FEATURES), for a field that both records have."""
    fact_weights: NDArray[np.float32]
    """One for each of the network's FACTS, and a constant."""

    @classmethod
    def nothing(cls, fields: int) -> "Taught":
        return cls(np.zeros((fields, FEATURES), np.float32), np.zeros(FACTS + 1, np.float32))

    def any(self) -> bool:
        return bool(self.feature_weights.any() or self.fact_weights.any())

    def added(self, described: Described, facts: NDArray[np.float32]) -> NDArray[np.float32]:
        """In double precision, so that the batch does not matter."""
        weights = self.feature_weights.astype(np.float64)[described.fields]
        terms = np.einsum("ij,ij->i", described.features, weights) * (described.levels != MISSING) / 255
        total = np.bincount(np.repeat(np.arange(len(facts)), np.diff(described.starts)), terms, len(facts))
        return np.asarray(total + facts.astype(np.float64) @ self.fact_weights[:-1] + self.fact_weights[-1], np.float32)


class Scorer(NamedTuple):
    counted: Frequencies
    network: PairNetwork
    changes: Weights
    taught: Taught


class Judged(NamedTuple):
    scores: NDArray[np.float32]
    facts: NDArray[np.float32]
    adjustments: NDArray[np.float32]
    """What labels, or edits to a recipe, add to the network's scores."""


def judge(scorer: Scorer, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]) -> Judged:
    counted, network, changes, taught = scorer

    def of_batch(start: int) -> Judged:
        pairs = a, left[start : start + _BATCH], b, right[start : start + _BATCH]
        scores, facts = run_network(network, described := describe(counted, *pairs))
        added = np.full(len(scores), changes.bounds[PRIOR])
        if changes.levels.any():
            added = compare(counted, changes, *pairs).scores
        return Judged(scores, facts, added + taught.added(described, facts) if taught.any() else added)

    return Judged(*map(np.concatenate, zip(*map(of_batch, range(0, max(len(left), 1), _BATCH)), strict=True)))


def network_task(inputs: Arrays, params: Mapping[str, Any]) -> Arrays:
    records, (left, right) = unpack(Records, inputs), inputs["doubtful"][:, params["start"] : params["stop"]]
    scorer = Scorer(
        unpack(Frequencies, inputs), unpack(PairNetwork, inputs), unpack(Weights, inputs), unpack(Taught, inputs)
    )
    return judge(scorer, records, left, records, right)._asdict()
