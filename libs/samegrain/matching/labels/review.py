"""The part of a result that is about answers: the pairs to put to a person, and the estimate from those given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.blocking.search import Pairs, join_pairs, pair_numbers
from samegrain.matching.columns.names import find_rows
from samegrain.matching.labels.estimates import draw_sample, estimate, sentence
from samegrain.matching.labels.pool import Pool
from samegrain.matching.labels.selection import Selector
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, pair_table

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
    clusters, summary = resolution.rows["cluster_id"].to_numpy(), resolution.summary
    sample, unsure = (find_rows(tables, options.id, own, options.sources) for own in (options.sample, options.not_sure))
    if options.sample:
        *_, matching, weights = map(np.array, zip(*options.sample, strict=True))
        summary["estimate"] = estimate(clusters[sample[:, 0]] == clusters[sample[:, 1]], matching, weights)
        summary["notes"].insert(0, sentence(summary["estimate"]))
    if not options.keeps_questions:
        return resolution
    pool, skipped = draw_pool(), np.concatenate([sample, unsure])
    resolution = replace(resolution, pool=pool.to_table() if options.keep_pool else None)
    if not (options.review or options.review_sample):
        return resolution
    split, taken = len(tables[0]) if len(tables) == 2 else 0, np.concatenate([answered.pairs, skipped])
    drawn = draw_sample(clusters, split, pool, options.review_sample, taken) if options.review_sample else None
    if drawn:
        skipped = np.concatenate([skipped, np.column_stack(drawn[:2])])
    chosen = questions(pool, pairs, cut_bits, answered, skipped, options.review)
    review = pair_table(chosen.left, chosen.right, probability(chosen.score))
    if drawn:  # with no score, which would sway the answer
        random = pa.table({"left_row": drawn.left, "right_row": drawn.right, "stands_for": drawn.weight.round(3)})
        review = pa.concat_tables([review, random], promote_options="default")
    return replace(resolution, review=review)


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
