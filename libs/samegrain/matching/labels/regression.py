"""Bayesian logistic regression of answers on what describes their pairs, with the model's scores as the offset.

Each input is scaled by how far its weight is expected to move, so that every weight has a standard normal prior.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.compare import features
from samegrain.matching.compare.features import FEATURES, describe
from samegrain.matching.compare.levels import MISSING
from samegrain.matching.compare.records import Records
from samegrain.matching.model.model import Model
from samegrain.matching.model.network import FACTS, run_network
from samegrain.matching.model.scoring import Taught
from samegrain.matching.model.weights import TERM_FREQUENCY, compare, probability, regress

PRIOR_BITS, LEVEL_BITS, RARITY_BITS, OWN_BITS, SHARED_BITS, FACT_BITS = 3.0, 1.5, 0.3, 2.0, 1.0, 2.0
"""How far answers are expected to move: the prior; the weights of levels, of term frequency and of each field's
OWN features, over all the fields; the weights that the fields share; and those of the network's facts."""
SCALES = (0.25, 0.5, 1.0, 2.0)
"""Of all those but the prior. The fits are averaged by how well each explains the answers."""
MISTAKES = 0.02
"""The share of answers that are taken to be wrong."""
OWN = [
    *(features.WORD_COSINE, features.GRAM_COSINE, features.COVER, features.TALLIED + features.COVER),
    *(features.BOTH_LOST, features.FIGURE_CONFLICT),
]
_STEPS = 4


class Inputs:
    """The inputs of the regression for one model, and the model's weights that their coefficients stand for."""

    def __init__(self, model: Model) -> None:
        self._model, self._fields = model, len(model.fields)
        self._importance = model.learned.context.importance()
        levels = np.tile([*[LEVEL_BITS] * TERM_FREQUENCY, RARITY_BITS], self._fields)
        by_field = np.append(levels, np.full(self._fields * len(OWN), OWN_BITS)) / np.sqrt(self._fields)
        self._bits = np.concatenate([by_field, np.full(FEATURES, SHARED_BITS), np.full(FACTS, FACT_BITS)])
        self._ends = np.cumsum([len(levels), self._fields * len(OWN), FEATURES])

    def of(self, records: Records, left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.float32]:
        model, pairs = self._model, (records, left, records, right)
        described = describe(model.frequencies, *pairs)
        values = np.zeros((len(left), self._fields, FEATURES), np.uint8)
        pair_of = np.repeat(np.arange(len(left)), np.diff(described.starts))
        values[pair_of, described.fields] = described.features * (described.levels != MISSING)[:, None]
        parts = (
            compare(model.frequencies, model.learned.weights, *pairs).design()[:, :-1],
            values[:, :, OWN].reshape(len(left), self._fields * len(OWN)) / 255,
            np.einsum("pfx,f->px", values, self._importance) / 255,
            run_network(model.network, described).facts,
        )
        return np.asarray(np.hstack(parts) * self._bits, np.float32)

    def weights(self, fit: "Fit") -> tuple[NDArray[np.float64], Taught]:
        """The change to the match weights, with the prior's last, and the rest of what was learned."""
        levels, own, shared, facts = np.split(fit.coefficients * self._bits, self._ends)
        by_feature = np.outer(self._importance, shared)
        by_feature[:, OWN] += own.reshape(self._fields, -1)
        # A pair that the match weights settle gets only their part, so each part is centred by itself.
        of_levels, of_rest = (part.sum() for part in np.split(fit.coefficients * fit.centre, self._ends[:1]))
        parts = by_feature, np.append(facts, -of_rest)
        taught = Taught(*(part.astype(np.float16).astype(np.float32) for part in parts))  # as a recipe holds them
        return np.append(levels, fit.prior - of_levels), taught


class Fit(NamedTuple):
    coefficients: NDArray[np.float64]
    prior: float
    centre: NDArray[np.float64]

    def added(self, inputs: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(
            inputs @ self.coefficients.astype(inputs.dtype) - self.centre @ self.coefficients + self.prior
        )


def shares(pairs: NDArray[Any]) -> NDArray[np.float64]:
    """How much each answer counts. Many on one record, as from splitting it off a cluster, say little more than one."""
    _, records, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.asarray(np.minimum(2 / counts[records.reshape(-1, 2)].max(axis=1), 1))


def fit(inputs: NDArray[Any], scores: NDArray[Any], matching: NDArray[np.bool_], counts: NDArray[Any]) -> Fit:
    if not len(inputs):
        return Fit(np.zeros(inputs.shape[1]), 0.0, np.zeros(inputs.shape[1]))
    centre = np.average(inputs.astype(np.float64), axis=0, weights=counts)
    # Only the directions that the answers span can be learned, and there are seldom many.
    basis = np.linalg.qr((inputs - centre).T)[0] if len(inputs) < len(centre) else np.eye(len(centre))
    design = np.column_stack([(inputs - centre) @ basis, np.ones(len(inputs))])
    variances = (np.append(np.full(basis.shape[1], scale**2), PRIOR_BITS**2) for scale in SCALES)
    found, evidence = zip(*(_fit_once(design, scores, matching, counts, own) for own in variances), strict=True)
    change = np.average(found, axis=0, weights=np.exp(np.array(evidence) - max(evidence)))
    return Fit(basis @ change[:-1], float(change[-1]), centre)


def curvature(bits: NDArray[Any]) -> NDArray[np.float64]:
    """How much an answer on a pair with this score tells of it, as a precision in bits."""
    return np.asarray(probability(bits) * probability(-bits) * np.log(2) ** 2)


def _fit_once(
    design: NDArray[Any], scores: NDArray[Any], matching: NDArray[Any], counts: NDArray[Any], variance: NDArray[Any]
) -> tuple[NDArray[np.float64], float]:
    """By EM over which answers are mistakes, from believing them all. With the log evidence, by Laplace's method."""
    targets, if_match = matching.astype(np.float64), np.where(matching, 1 - MISTAKES, MISTAKES)
    for _ in range(_STEPS):
        change = regress(design, scores, targets, variance, counts)
        chances = probability(bits := scores + design @ change)
        likelihood = chances * if_match + (1 - chances) * (1 - if_match)
        targets = chances * if_match / likelihood
    scaled = design * np.sqrt(variance) * np.sqrt(curvature(bits) * counts)[:, None]
    spread = np.linalg.slogdet(np.eye(len(variance)) + scaled.T @ scaled)[1]
    return change, float(counts @ np.log(likelihood) - (change**2 / variance).sum() / 2 - spread / 2)
