"""The automatic mode from end to end: fit, index, score, cluster."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.summary import doubts, summarise
from samegrain.matching.blocking.search import Pairs, pair_numbers
from samegrain.matching.columns.names import find_rows
from samegrain.matching.model import recipe
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, pair_table, row_table
from samegrain.matching.work import Runner


def resolve(tables: Sequence[pa.Table], options: Options, runner: Runner) -> Resolution:
    # A label is also a decision about its own pair.
    must, never = (
        find_rows(tables, options.id, [*given, *(pair for pair in options.labels if pair[2] == matching)])
        for given, matching in ((options.must_match, True), (options.never_match, False))
    )
    index = fit_index(tables, options, runner)
    model = index.model
    pairs, compared = scored_pairs(index, runner, None if all(map(len, tables)) else ())
    labels, scores = recluster(index, pairs, must, never, options.clustering)
    matches = pairs.take(pairs.score >= model.cut_bits)
    if index.split:  # a pair that lost to a rival is no match
        matches = matches.take(labels[matches.left] == labels[matches.right])
    rows, clusters = [len(table) for table in tables], int((labels == np.arange(index.size)).sum())
    summary = summarise(model, pairs, rows, clusters, compared, options.clustering)
    summary["notes"][:0] = doubts(model, pairs, labels)
    summary["matches"] = len(matches.score)
    return Resolution(
        row_table(labels, scores),
        summary,
        pair_table(matches.left, matches.right, probability(matches.score)) if options.keep_pairs else None,
        doubtful(index, pairs, np.concatenate([must, never]), options.review) if options.review else None,
        recipe.dumps(model),
    )


def doubtful(index: Index, pairs: Pairs, decided: NDArray[np.int64], count: int) -> pa.Table:
    """The undecided pairs nearest the cut. A record comes up again only when no fresh one is left."""
    pairs = pairs.take(~np.isin(pair_numbers(pairs.left, pairs.right), pair_numbers(*decided.T)))
    order = np.argsort(np.abs(pairs.score - index.model.cut_bits), kind="stable")[: 10 * count]
    first_seen = np.full(index.size, len(order))
    for rows in pairs[:2]:
        np.minimum.at(first_seen, rows[order], np.arange(len(order)))
    repeats = np.minimum(first_seen[pairs.left[order]], first_seen[pairs.right[order]]) < np.arange(len(order))
    chosen = pairs.take(order[np.sort(np.argsort(repeats, kind="stable")[:count])])
    return pair_table(chosen.left, chosen.right, probability(chosen.score))


def warm_up(runner: Runner) -> None:
    """Compile every kernel of this mode."""
    names = ["ada lovelace", "ada lovelace", "ada lovelase", "alan turing"]
    resolve([pa.table({"name": names})], Options(never_match=[("1", "4")]), runner)
