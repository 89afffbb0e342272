"""What labels change in a model: its weights, the pairs that those settle, and the keys that it searches by."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import candidates, scored_pairs
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.keys import WHOLE
from samegrain.matching.blocking.search import Pairs, pair_numbers
from samegrain.matching.compare.fields import frozen, sample_rows
from samegrain.matching.labels import regression
from samegrain.matching.model.model import Learned
from samegrain.matching.model.weights import Compared, Weights, compare
from samegrain.matching.work import Runner

MOST_LABELS = 10_000
NEARBY_ROWS, HOPS = 10_000, 2
FAR_BITS = 8.0
STRAYS = 0.02
"""Of the doubtful pairs that new weights would settle, the share at either end that they may."""
MOST_NEW_KEYS, KEY_FIELDS = 8, 3
WIDENING_BITS = 4.0
"""How far labels may move the sums that settle a pair. Each bit sends more pairs through the network."""


def learn_from_labels(index: Index, runner: Runner, pairs: NDArray[np.int64], matching: NDArray[np.bool_]) -> Learned:
    model, chosen = index.model, sample_rows(len(pairs), MOST_LABELS)
    pairs, matching = pairs[chosen], matching[chosen]
    around = scored_pairs(index, runner, _neighbourhood(index, runner, pairs), "compare labels", pairs).pairs
    scores = around.score[np.searchsorted(pair_numbers(*around[:2]), pair_numbers(*pairs.T))]
    # Labels that nearly all say the same are a list of exceptions. The far-fetched ones would move every score.
    balanced = np.bincount(matching, minlength=2).min() >= 5
    usable = ((np.where(matching, -scores, scores) < FAR_BITS) | balanced) & (np.abs(scores) != CERTAIN_BITS)
    pairs, matching, inputs = pairs[usable], matching[usable], regression.Inputs(model)
    found = regression.fit(inputs.of(index.records, *pairs.T), scores[usable], matching, regression.shares(pairs))
    change, taught = inputs.weights(found)
    weights = model.learned.weights.changed(change)
    bounds = _bounds(index, weights, around.take(sample_rows(len(around.left), MOST_LABELS)), pairs, matching)
    return replace(model.learned, weights=frozen(weights._replace(bounds=bounds)), taught=taught)


def _neighbourhood(index: Index, runner: Runner, pairs: NDArray[np.int64]) -> NDArray[Any] | None:
    """The rows to score, so that the graph treats the labelled pairs as a whole run would. None is all."""
    if index.size <= NEARBY_ROWS:
        return None
    rows = np.unique(pairs)
    for hop in range(1, HOPS + 1):
        more = np.setdiff1d(candidates(index, runner, f"near labels {hop}", rows).pairs.right, rows)
        rows = np.union1d(rows, more[sample_rows(len(more), max(NEARBY_ROWS - len(rows), 0))])
    return rows


def _bounds(
    index: Index, weights: Weights, around: Pairs, pairs: NDArray[np.int64], matching: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Under the new weights, what was in doubt stays so, and the sums settle no pair against its label."""

    def compared(weights: Weights, left: NDArray[Any], right: NDArray[Any]) -> Compared:
        return compare(index.model.frequencies, weights, index.records, left, index.records, right)

    doubtful = around.take(~compared(index.model.learned.weights, *around[:2]).settled)
    after, labelled = compared(weights, *doubtful[:2]), compared(weights, *pairs.T)
    prior, low, high = weights.bounds.tolist()
    if len(settled := after.scores[after.settled]):
        lowest, highest = np.quantile(settled, [STRAYS, 1 - STRAYS]).tolist()
        low, high = min(low, lowest), max(high, highest)
    low = max(np.min(labelled.scores[matching] - 1, initial=low), low - WIDENING_BITS)
    high = min(np.max(labelled.scores[~matching & labelled.settled] + 1, initial=high), high + WIDENING_BITS)
    return np.array([prior, low, high], np.float32).round(2)


def searching_for(index: Index, runner: Runner, matches: NDArray[np.int64]) -> Index:
    """With keys for the matches that the search misses: the most selective fields in which each pair is equal."""
    model, hashes, matches = index.model, index.records.hashes, matches[sample_rows(len(matches), MOST_LABELS)]
    found = candidates(index, runner, "find labels", np.unique(matches)).pairs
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
