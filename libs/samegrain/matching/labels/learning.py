"""What labels change in a model: its weights, the pairs that those settle, and the keys that it searches by."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import candidates, scored_pairs
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.keys import WHOLE
from samegrain.matching.blocking.search import pair_numbers
from samegrain.matching.compare.fields import frozen, sample_rows
from samegrain.matching.labels import regression
from samegrain.matching.model.model import Learned
from samegrain.matching.model.weights import HIGH, LOW, compare
from samegrain.matching.pipeline import SerialRunner

MOST_LABELS = 10_000
FAR_BITS = 8.0
MOST_NEW_KEYS, KEY_FIELDS = 8, 3
WIDENING_BITS = 4.0
"""How far labels may move the sums that settle a pair. Each bit sends more pairs through the network."""


def learn_from_labels(index: Index, pairs: NDArray[np.int64], matching: NDArray[np.bool_]) -> Learned:
    model, chosen = index.model, sample_rows(len(pairs), MOST_LABELS)
    pairs, matching = pairs[chosen], matching[chosen]
    around = scored_pairs(index, SerialRunner(), np.unique(pairs), also=pairs).pairs
    scores = around.score[np.searchsorted(pair_numbers(*around[:2]), pair_numbers(*pairs.T))]
    # Labels that nearly all say the same are a list of exceptions. The far-fetched ones would move every score.
    balanced = np.bincount(matching, minlength=2).min() >= 5
    usable = ((np.where(matching, -scores, scores) < FAR_BITS) | balanced) & (np.abs(scores) != CERTAIN_BITS)
    pairs, matching, inputs = pairs[usable], matching[usable], regression.Inputs(model)
    found = regression.fit(inputs.of(index.records, *pairs.T), scores[usable], matching, regression.shares(pairs))
    change, taught = inputs.weights(found)

    weights = model.learned.weights.changed(change)
    compared = compare(model.frequencies, weights, index.records, pairs[:, 0], index.records, pairs[:, 1])
    bounds, sums = weights.bounds.copy(), compared.scores
    bounds[LOW] = max(np.min(sums[matching] - 1, initial=bounds[LOW]), bounds[LOW] - WIDENING_BITS)
    bounds[HIGH] = min(
        np.max(sums[~matching & compared.settled] + 1, initial=bounds[HIGH]), bounds[HIGH] + WIDENING_BITS
    )
    return replace(model.learned, weights=frozen(weights._replace(bounds=bounds.round(2))), taught=taught)


def searching_for(index: Index, matches: NDArray[np.int64]) -> Index:
    """With keys for the matches that the search misses: the most selective fields in which each pair is equal."""
    model, hashes, matches = index.model, index.records.hashes, matches[sample_rows(len(matches), MOST_LABELS)]
    found = candidates(index, SerialRunner(), "labels", np.unique(matches)).pairs
    missed = matches[~np.isin(pair_numbers(*matches.T), pair_numbers(*found[:2]))]
    order = np.argsort(-model.frequencies.selectivity, kind="stable")
    equal = ((hashes[missed[:, 0]] == hashes[missed[:, 1]]) & (hashes[missed[:, 0]] != 0))[:, order]
    patterns, counts = np.unique(equal & (equal.cumsum(axis=1) <= KEY_FIELDS), axis=0, return_counts=True)
    keys = [
        tuple((model.fields[at].name, WHOLE) for at in order[pattern])
        for pattern in patterns[np.argsort(-counts, kind="stable")]
    ]
    if not (keys := [key for key in keys if key and {*key} not in map(set, model.search.keys)][:MOST_NEW_KEYS]):
        return index
    search = replace(model.search, keys=(*model.search.keys, *keys))
    return Index.build(replace(model, search=search), index.records, index.sizes, index.plan.blocks)
