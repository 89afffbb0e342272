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
from samegrain.matching.labels.estimates import (
    confirmed_share,
    draw_sample,
    estimate,
    fingerprint,
    pairs_within,
    sentence,
)
from samegrain.matching.labels.pool import Pool
from samegrain.matching.labels.selection import Selector
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, Summary, pair_table

MOST_CHOSEN = 200
"""Of a longer list, the rest are the pairs nearest the threshold."""
_OUTDATED = (
    "Left out of any estimate, since the result has changed since they were drawn: {:,} of the random pairs. "
    "--review-sample draws new ones."
)


class Answered(NamedTuple):
    pairs: NDArray[np.int64]
    matching: NDArray[np.bool_]

    @classmethod
    def of(cls, must: NDArray[np.int64], never: NDArray[np.int64]) -> "Answered":
        return cls(np.concatenate([must, never]), np.arange(len(must) + len(never)) < len(must))


def decided_pairs(options: Options, matching: bool) -> list[Sequence[object]]:
    """Those that must match, or must not. A label is also a decision about its own pair."""
    given = options.must_match if matching else options.never_match
    return [*given, *(pair for pair in options.labels if pair[2] == matching)]


def with_review(
    resolution: Resolution,
    tables: Sequence[pa.Table],
    options: Options,
    pairs: Pairs,
    cut_bits: float,
    answered: Answered,
    draw_pool: Callable[[], Pool],
) -> Resolution:
    clusters, split = resolution.rows["cluster_id"].to_numpy(), len(tables[0]) if len(tables) == 2 else 0
    if not (options.sample or options.keeps_questions):
        return resolution

    def confirmed() -> float:
        return confirmed_share(clusters, int(pairs_within(clusters, split).sum()), answered.pairs[answered.matching])

    result = fingerprint(clusters)
    sampled = add_estimate(resolution.summary, tables, options, clusters, result, confirmed)
    if not options.keeps_questions:
        return resolution

    pool, review, skipped = draw_pool(), None, np.concatenate([sampled, not_sure_rows(tables, options)])
    if options.review:
        chosen = questions(pool, pairs, cut_bits, answered, skipped, options.review)
        review = pair_table(chosen.left, chosen.right, probability(chosen.score))
    elif options.review_sample:
        taken = np.concatenate([answered.pairs, skipped])
        review = draw_sample(clusters, split, pool, options.review_sample, taken).to_table(result)
    return replace(resolution, review=review, pool=pool.to_table() if options.keep_pool else None)


def add_estimate(
    summary: Summary,
    tables: Sequence[pa.Table],
    options: Options,
    clusters: NDArray[Any],
    result: str,
    confirmed: Callable[[], float],
) -> NDArray[np.int64]:
    """From the pairs of `Options.sample` that were drawn from this `result`. It returns their rows."""
    current = [own for own in options.sample if own[4] == result]
    sampled = find_rows(tables, options.id, current, options.sources)
    if earlier := len(options.sample) - len(current):
        summary["notes"].insert(0, _OUTDATED.format(earlier))
    if current:
        once = np.unique(pair_numbers(*sampled.T), return_index=True)[1]
        _, _, matching, weights, _ = (np.array(own)[once] for own in zip(*current, strict=True))
        left, right = clusters[sampled[once]].T
        summary["estimate"] = estimate(left == right, matching, weights, confirmed())
        summary["notes"].insert(0, sentence(summary["estimate"]))
    return sampled


def not_sure_rows(tables: Sequence[pa.Table], options: Options) -> NDArray[np.int64]:
    """They decide nothing, so those that name a record which is gone are passed over."""
    pairs = options.not_sure
    ids = record_ids(tables, options.id) if pairs else []
    if len(ids) > 2:
        ids = [pa.concat_arrays([*ids, qualified(ids, options.sources)])]
    for end, own in zip((0, 1), [*ids, *ids], strict=False):
        known = {*own.filter(pc.is_in(own, pa.array([pair[end] for pair in pairs], own.type))).to_pylist()}
        pairs = [pair for pair in pairs if pair[end] in known]
    return find_rows(tables, options.id, pairs, options.sources)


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
