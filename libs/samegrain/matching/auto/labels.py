"""Adjusts a model to labelled pairs: logistic regression that starts from, and is held near, the learned weights."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.weighing import rounded
from samegrain.matching.compare.comparison import compare_pairs
from samegrain.matching.compare.frequencies import spread
from samegrain.matching.model.model import LEVELS, MISSING, NO_KIN, Model
from samegrain.matching.model.regression import design, regress

MOST_LABELS = 20_000
FAR_BITS = 6.0
PRIOR_BITS, WEIGHT_BITS = 3.0, 1.0
"""How far the prior, and each level's weight, are expected to be off."""


def learn_from_labels(index: Index, pairs: NDArray[np.int64], matching: NDArray[np.bool_]) -> Model:
    model, fields = index.model, len(index.model.fields)
    chosen = spread(len(pairs), MOST_LABELS)
    scores, levels, _ = compare_pairs(model.scorer, index.records, pairs[chosen, 0], index.records, pairs[chosen, 1])
    variance = np.full(model.scorer.weights.shape, WEIGHT_BITS**2)
    variance[:, MISSING] = 0
    # Labels that nearly all say the same are a list of exceptions. The far-fetched ones would move every score.
    matching = matching[chosen]
    usable = (np.where(matching, -scores, scores) < FAR_BITS) | (np.bincount(matching, minlength=2).min() >= 5)
    features = design(levels[usable], np.ones(usable.sum()))
    change = regress(features, scores[usable], matching[usable], np.append(variance, PRIOR_BITS**2))
    table = model.scorer.weights + change[:-1].reshape(-1, len(LEVELS))
    return replace(
        model,
        fields=tuple(replace(field, weights=rounded(row)) for field, row in zip(model.fields, table, strict=False)),
        details=tuple(map(rounded, table[fields:])),
        prior=round(float(model.prior + change[-1]), 2),
        kin=model.kin if model.kin == NO_KIN else round(float(model.kin + change[-1]), 2),
        notes=(*model.notes, f"The weights were adjusted to {len(chosen):,} labelled pairs."),
    )
