"""Adjusts a model to labelled pairs: logistic regression that starts from, and is held near, the learned weights."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.comparison import compare_pairs
from samegrain.matching.auto.frequencies import spread
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.model import DETAILS, LEVELS, MISSING, NO_KIN, Model
from samegrain.matching.auto.weighing import rounded

MOST_LABELS = 20_000
PRIOR_BITS, WEIGHT_BITS = 3.0, 1.0
"""How far the prior, and each level's weight, are expected to be off."""
_STEPS = 300


def learn_from_labels(index: Index, pairs: NDArray[np.int64], matching: NDArray[np.bool_]) -> Model:
    model, fields = index.model, len(index.model.fields)
    chosen = spread(len(pairs), MOST_LABELS)
    scores, levels, _ = compare_pairs(model.scorer, index.records, pairs[chosen, 0], index.records, pairs[chosen, 1])
    levels = levels[:, : fields + len(DETAILS) * (model.method == "text")]
    weights = len(model.scorer.weights) * len(LEVELS)
    # Each pair's parameters: one weight for each field and, last, the prior.
    used = np.column_stack([levels + len(LEVELS) * np.arange(levels.shape[1]), np.full(len(levels), weights)])
    variance = np.append(np.where(np.arange(weights) % len(LEVELS) == MISSING, 0, WEIGHT_BITS**2), PRIOR_BITS**2)
    change = _regress(scores.astype(np.float64), matching[chosen], used, variance)

    table = model.scorer.weights + change[:-1].reshape(-1, len(LEVELS))
    return replace(
        model,
        fields=tuple(replace(field, weights=rounded(row)) for field, row in zip(model.fields, table, strict=False)),
        details=tuple(map(rounded, table[fields:])),
        prior=round(float(model.prior + change[-1]), 2),
        kin=model.kin if model.kin == NO_KIN else round(float(model.kin + change[-1]), 2),
        notes=(*model.notes, f"The weights were adjusted to {len(chosen):,} labelled pairs."),
    )


def _regress(scores: NDArray[Any], matching: NDArray[Any], used: NDArray[Any], variance: NDArray[Any]) -> NDArray[Any]:
    """Gradient ascent with momentum, each step bounded by the curvature's bound, so that it cannot diverge."""
    curvature = np.bincount(used.ravel(), minlength=len(variance)) * used.shape[1] * np.log(2) ** 2 / 4
    change = before = np.zeros(len(variance))
    for step in range(_STEPS):
        ahead, before = change + step / (step + 3) * (change - before), change
        error = np.log(2) * (matching - Model.probability(scores + ahead[used].sum(axis=1)))
        gradient = np.bincount(used.ravel(), np.repeat(error, used.shape[1]), len(variance))
        change = ahead + (variance * gradient - ahead) / (variance * curvature + 1)
    return change
