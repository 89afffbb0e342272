"""The part of a result that is about answers: the pairs to put to a person, and the estimate from those given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.matching.blocking.search import Pairs, join_pairs, pair_numbers
from samegrain.matching.columns.names import find_rows, qualified, record_ids
from samegrain.matching.labels.estimates import draw_sample, estimate, fingerprint, sentence
from samegrain.matching.labels.pool import Pool
from samegrain.matching.labels.selection import Selector
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, Summary, pair_table

MOST_CHOSEN = 200
"""Of a longer list, the rest are the pairs nearest the threshold."""


class Answered(NamedTuple):
    pairs: NDArray[np.int64]
    matching: NDArray[np.bool_]

    @classmethod
    def of(cls, must: NDArray[np.int64], never: NDArray[np.int64]) -> "Answered":
        return cls(np.concatenate([must, never]), np.arange(len(must) + len(never)) < len(must))


def with_review(
    resolution: Resolution,
    tables: Sequence[pa.Table],
    options: Options,
    pairs: Pairs,
    cut_bits: float,
    answered: Answered,
    draw_pool: Callable[[], Pool],
) -> Resolution:
    clusters = resolution.rows["cluster_id"].to_numpy()
    if options.sample:
        _add_estimate(resolution.summary, tables, options, clusters)
    if not options.keeps_questions:
        return resolution
    pool, review, skipped = draw_pool(), None, _rows_of_known(tables, options, [*options.not_sure, *options.sample])
    if options.review:
        chosen = questions(pool, pairs, cut_bits, answered, skipped, options.review)
        review = pair_table(chosen.left, chosen.right, probability(chosen.score))
    elif options.review_sample:
        split, taken = len(tables[0]) if len(tables) == 2 else 0, np.concatenate([answered.pairs, skipped])
        left, right, weight = draw_sample(clusters, split, pool, options.review_sample, taken)
        hidden, result = pa.nulls(len(left), pa.float64()), pa.repeat(fingerprint(clusters), len(left))
        names = "left_row", "right_row", "score", "stands_for", "drawn_from"
        review = pa.table([left, right, hidden, weight.round(3), result], names)  # a score would sway the answer
    return replace(resolution, review=review, pool=pool.to_table() if options.keep_pool else None)


def _add_estimate(summary: Summary, tables: Sequence[pa.Table], options: Options, clusters: NDArray[np.int64]) -> None:
    result = fingerprint(clusters)
    current = [own for own in options.sample if own[4] == result]
    if earlier := len(options.sample) - len(current):
        summary["notes"].insert(
            0,
            f"Left out of any estimate, since the result has changed since they were drawn: {earlier:,} of the random "
            "pairs. --review-sample draws new ones.",
        )
    if current:
        left, right = clusters[find_rows(tables, options.id, current, options.sources)].T
        _, _, matching, weights, _ = map(np.array, zip(*current, strict=True))
        summary["estimate"] = estimate(left == right, matching, weights)
        summary["notes"].insert(0, sentence(summary["estimate"]))


def _rows_of_known(tables: Sequence[pa.Table], options: Options, pairs: Sequence[Sequence[Any]]) -> NDArray[np.int64]:
    """Pairs that decide nothing may name records that are gone."""
    ids = record_ids(tables, options.id) if pairs else []
    names = [*ids, qualified(ids, options.sources)] if len(ids) > 2 else ids
    wanted = pa.array([name for pair in pairs for name in pair[:2]], pa.large_string())
    known = {name for own in names for name in own.filter(pc.is_in(own, wanted)).to_pylist()}
    return find_rows(tables, options.id, [pair for pair in pairs if known.issuperset(pair[:2])], options.sources)


def questions(
    pool: Pool, pairs: Pairs, cut_bits: float, answered: Answered, skipped: NDArray[Any], count: int
) -> Pairs:
    """Those that would teach most first. `pairs` are all that the pool was drawn from."""
    best = pool.take(Selector(pool, cut_bits, *answered, skipped).choose(min(count, MOST_CHOSEN)))
    chosen = Pairs(best.left.astype(np.int32), best.right.astype(np.int32), best.bits)
    if len(best.left) == count:
        return chosen
    taken = np.concatenate([answered.pairs, skipped, np.column_stack(chosen[:2])])
    pairs = pairs.take(~np.isin(pair_numbers(pairs.left, pairs.right), pair_numbers(*taken.T)))
    return join_pairs([chosen, _nearest(pairs, cut_bits, count - len(best.left))])


def _nearest(pairs: Pairs, cut_bits: float, count: int) -> Pairs:
    """A record comes up again only when no fresh one is left."""
    pairs = pairs.take(np.argsort(np.abs(pairs.score - cut_bits), kind="stable")[: 10 * count])
    _, firsts, records = np.unique(np.column_stack(pairs[:2]).ravel(), return_index=True, return_inverse=True)
    repeats = (firsts[records] // 2).reshape(-1, 2).min(axis=1) < np.arange(len(pairs.left))
    return pairs.take(np.sort(np.argsort(repeats, kind="stable")[:count]))
