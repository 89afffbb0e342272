"""Learns about one table: the networks judge a sample, and match weights are fitted to their answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto import rules
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import candidates
from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs, pair_numbers
from samegrain.matching.columns.traits import field_traits
from samegrain.matching.compare.features import describe
from samegrain.matching.compare.fields import frozen, sample_rows
from samegrain.matching.compare.frequencies import distinct_rows
from samegrain.matching.compare.levels import LEVELS, PARTIAL
from samegrain.matching.model.context import Context, Observer, Sample
from samegrain.matching.model.model import Learned, no_weights
from samegrain.matching.model.network import in_context, run_network
from samegrain.matching.model.scoring import Taught
from samegrain.matching.model.weights import PRIOR, Compared, Weights, compare, probability, regress
from samegrain.matching.work import Runner

PROBES, RANDOM_PAIRS, FITTED_PAIRS = 1200, 3000, 8000
NETWORK_FIELDS = 600_000
"""The network scores at least the pairs nearest the cut that have so many fields in all: in a small table, all."""
SETTLED_ERRORS = 0.003
"""Of the network's matches, the share that the match weights may settle otherwise."""
LEAST_MARGIN_BITS = 5.0
FIT_BITS = 4.0
"""How far a weight is expected to be from its log(m/u)."""


class Population(NamedTuple):
    """The tables of which an index holds only a sample: some random rows, each with its candidates."""

    sizes: Sequence[int]
    probes: NDArray[np.int32]
    """The index's rows that were drawn at random."""


def learn(index: Index, runner: Runner, whole: Population | None = None) -> Learned:
    model = index.model
    sample, pairs = draw_sample(index, runner, PROBES, whole=whole)
    observer = Observer(sample)
    scores = observer.first_opinion()
    # The pairs that rules decide show how each field behaves among matches and among the others.
    decided = rules.decided(index, pairs, np.unique(pairs.left))[0] if model.has_rules else np.nan
    for layers in model.networks.pair:
        context = observer.context(np.where(np.isnan(decided), scores, decided).astype(np.float32))
        scores = run_network(in_context(layers, context), sample.described).scores
    rows = sum(whole.sizes) if whole else index.size
    share = NETWORK_FIELDS / max(len(model.fields) * len(scores) * rows / max(len(sample.sides), 1), 1)
    chosen = sample_rows(len(scores), FITTED_PAIRS)
    weights = _fit_weights(index, context, pairs.take(chosen)._replace(score=scores[chosen]), share)
    return Learned(context, observer.outcome(scores), weights, weights, Taught.nothing(len(model.fields)))


def draw_sample(
    index: Index, runner: Runner, size: int, also: Pairs | None = None, whole: Population | None = None
) -> tuple[Sample, Pairs]:
    """With the pairs that it describes. Those of `also` are described too, and count for nothing in a context."""
    model, records, split = index.model, index.records, index.split
    tables = [(0, split), (split, index.size)] if split else [(0, index.size)]
    sizes = [last - first for first, last in tables]
    if whole:
        among, sizes = records.take(whole.probes), [*whole.sizes] if split else [sum(whole.sizes)]
        drawn = [
            whole.probes[distinct_rows(among, size // len(tables), *np.searchsorted(whole.probes, bounds))]
            for bounds in tables
        ]
    else:
        drawn = [distinct_rows(records, size // len(tables), *bounds) for bounds in tables]
    probes = np.concatenate(drawn)
    found = candidates(index, runner, "sample", probes).pairs
    pairs = distinct_pairs(join_pairs([found, *([also] if also else [])]))
    places = np.searchsorted(pair_numbers(*pairs[:2]), pair_numbers(*found[:2]))

    rng = np.random.default_rng(0)
    left, right = (rng.choice(rows, RANDOM_PAIRS if index.size else 0) for rows in (drawn[0], drawn[-1]))
    left, right = left[left != right], right[left != right]
    levels = compare(model.frequencies, no_weights(len(model.fields)), records, left, records, right).levels
    sample = Sample(
        describe(model.frequencies, records, pairs.left, records, pairs.right),
        np.searchsorted(probes, found.left).astype(np.int32),
        places.astype(np.int32),
        ((probes >= split) == (sizes[0] <= sizes[-1])) & bool(split),
        field_traits(model.fields, model.alignments, model.frequencies, records, probes),
        np.array([np.bincount(own, minlength=len(LEVELS)) for own in levels.T], np.float32),
        np.sort(sizes),
    )
    return sample, pairs


def _fit_weights(index: Index, context: Context, pairs: Pairs, share: float) -> Weights:
    """`share` is that of the table's pairs which the network has time for."""
    start = np.pad(4 * context.evidence()[:, :, 1], ((0, 0), (0, 1)))
    weights = no_weights(len(start))._replace(levels=start)
    compared = _compare(index, weights, pairs)
    variance = np.append(np.full(start.size, FIT_BITS**2), 100)
    weights = weights.changed(regress(compared.design(), compared.scores, probability(pairs.score), variance))
    if share >= 1:
        return weights

    sums = _compare(index, weights, pairs).scores
    margin = max(np.quantile(np.abs(sums), share), LEAST_MARGIN_BITS)
    allowed, order = SETTLED_ERRORS * probability(pairs.score).sum(), np.argsort(sums)
    # The graph may yet lift a pair that is a little below even odds.
    missed = np.cumsum((probability(pairs.score + 2) * (pairs.score > -6))[order]) > allowed
    merged = probability(-pairs.score) * (compared.levels.max(axis=1) < PARTIAL)
    merged = np.cumsum(merged[order[::-1]]) > allowed
    low, high = sums[order][missed].min(initial=-margin), sums[order[::-1]][merged].max(initial=margin)
    return frozen(weights._replace(bounds=np.array([weights.bounds[PRIOR], low, high], np.float32).round(2)))


def _compare(index: Index, weights: Weights, pairs: Pairs) -> Compared:
    return compare(index.model.frequencies, frozen(weights), index.records, pairs.left, index.records, pairs.right)
