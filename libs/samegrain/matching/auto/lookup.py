"""The best rows of a master list for each query, however poor. The index has the queries, then the master's rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.rules import CERTAIN_BITS, identities
from samegrain.matching.auto.summary import as_written, oversharing, summarise
from samegrain.matching.blocking.keys import COPIES, key_plan
from samegrain.matching.blocking.search import pair_numbers
from samegrain.matching.clustering import cluster
from samegrain.matching.compare.fields import frozen
from samegrain.matching.model import recipe
from samegrain.matching.model.weights import PRIOR, probability
from samegrain.matching.resolution import Resolution, candidate_table, pair_table, row_table
from samegrain.matching.work import Runner

LEAST_CANDIDATES, LEAST_BUDGET = 16, 2000
"""For each query. Only the queries search, so each can afford more than a row of a link."""


def look_up(
    tables: Sequence[pa.Table], index: Index, runner: Runner, top: int, must: Any, never: Any, keep_pairs: bool
) -> Resolution:
    """`must` and `never` are pairs of rows, shaped (pairs, 2)."""
    model, queries = index.model, index.sizes[0]
    rows = np.arange(index.split)
    pairs, compared = scored_pairs(thorough(index, top), runner, rows, also=must)
    for decided, bits in ((must, CERTAIN_BITS), (never, -CERTAIN_BITS)):
        pairs.score[np.isin(pair_numbers(*pairs[:2]), pair_numbers(*decided.T))] = bits
    pairs = pairs.take((pairs.left < queries) & (pairs.right >= queries))
    pairs = pairs.take(np.lexsort((pairs.right, -pairs.score, pairs.left)))
    ranks = np.arange(len(pairs.left)) - np.searchsorted(pairs.left, pairs.left)
    matching = pairs.score >= model.cut_bits

    best, matches = (
        pairs.take(matching & (ranks == 0)),
        pairs.take(np.flatnonzero(matching)[np.lexsort((pairs.right[matching], pairs.left[matching]))]),
    )
    clusters = row_table(*cluster("components", index.size, *best[:2], probability(best.score), cut=model.cut))
    summary = summarise(model, pairs, list(index.sizes), compared, "components")
    shared = identities(model, index.records, np.arange(index.size), queries)
    summary["notes"][:0] = oversharing(model, shared, partial(as_written, tables, model))
    summary["clusters"] = int(clusters["cluster_id"].to_numpy().max(initial=0))
    shown = ranks < top
    places, masters = pairs.left[shown].astype(np.int64) * top + ranks[shown], pairs.right[shown] - queries
    return Resolution(
        clusters,
        summary,
        pair_table(*matches[:2], probability(matches.score)) if keep_pairs else None,
        recipe=recipe.dumps(model),
        candidates=candidate_table(queries, top, places, masters, probability(pairs.score[shown]), matching[shown]),
    )


def thorough(index: Index, top: int) -> Index:
    """The match weights settle nothing, since poor candidates are ranked too."""
    model, count = index.model, max(2 * top, LEAST_CANDIDATES)
    search = replace(model.search, budget=max(model.search.budget, LEAST_BUDGET), patience=2 * count, nearest=count)
    weights = model.learned.weights
    weights = frozen(weights._replace(bounds=np.array([weights.bounds[PRIOR], -np.inf, np.inf], np.float32)))
    model = replace(model, search=search, learned=replace(model.learned, weights=weights))
    return replace(
        index,
        model=model,
        queries=index.split,
        plan=key_plan(model.fields, model.frequencies, search, index.plan.blocks, max(top, COPIES)),
    )
