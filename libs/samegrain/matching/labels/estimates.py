"""Precision and recall of a result, from answers on a random sample of pairs."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.blocking.search import Pairs, pair_numbers
from samegrain.matching.labels.pool import Pool
from samegrain.matching.model.model import DOUBT_BITS
from samegrain.matching.model.weights import probability
from samegrain.matching.resolution import Estimate, Interval

MERGED_SHARE = 0.7
"""Of a sample. The rest are candidates that were not merged, drawn more often the higher they scored."""
CONFIDENCE, RESAMPLES = 0.9, 2000
UNSEEN = (
    "Recall counts only pairs that were candidates and did not score far too low. Matches that the search never "
    "put forward are not seen, so the true recall may be lower."
)
_DRAWS_PER_PAIR = 20


class Drawn(NamedTuple):
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    weight: NDArray[np.float64]
    """How many pairs each stands for: the inverse of its chance to be in the sample."""

    def to_table(self, result: str) -> pa.Table:
        """As `Resolution.review`, given the result's fingerprint."""
        hidden = pa.nulls(len(self.left), pa.float64())  # a score would sway the answer
        names = "left_row", "right_row", "score", "stands_for", "drawn_from"
        return pa.table([self.left, self.right, hidden, self.weight.round(3), pa.repeat(result, len(hidden))], names)


def fingerprint(clusters: NDArray[np.int64]) -> str:
    """Names a result. A sample says nothing of another: pairs that it merges may have had no chance to be drawn, and
    corrections of the mistakes that the sample found would hide them. It starts with a letter, for spreadsheets."""
    return "r" + hashlib.sha256(clusters.astype("<i8").tobytes()).hexdigest()[:10]


def pairs_within(clusters: NDArray[Any], split: int) -> NDArray[np.int64]:
    """For each cluster. With a `split`, the first row of the right table, only those across the tables count."""
    sizes = np.bincount(clusters)
    right = np.bincount(clusters[split:], minlength=len(sizes))
    return np.asarray(right * (sizes - right) if split else sizes * (sizes - 1) // 2)


def confirmed_share(clusters: NDArray[Any], merged_pairs: int, matches: NDArray[Any]) -> float:
    """Of the merged pairs, those among the user's `matches`."""
    merged = matches[clusters[matches[:, 0]] == clusters[matches[:, 1]]]
    return len(np.unique(pair_numbers(*merged.T))) / max(merged_pairs, 1)


def draw_rates(bits: NDArray[Any]) -> NDArray[Any]:
    """The relative chances of candidates that were not merged."""
    return np.asarray(np.sqrt(probability(bits)))


class SamplingFrame(NamedTuple):
    """What a sample is drawn from: a whole result, or a weighted random selection of its clusters and candidates."""

    clusters: NDArray[Any]
    """A small number for each row."""
    split: int
    members: NDArray[Any]
    """In order: all the rows of each cluster, or a random selection of them."""
    within: NDArray[Any]
    """The merged pairs that each cluster stands for."""
    unmerged: Pairs
    weights: NDArray[Any]
    """The pairs that each of those stands for."""

    def draw(self, count: int, taken: NDArray[Any], seed: int = 0) -> Drawn:
        """In random order, so that any first part is a random sample too. The `taken` pairs are left out."""
        clusters, split, members, within, unmerged, weights = self
        rng, rates = np.random.default_rng([seed, len(taken)]), draw_rates(unmerged.score)
        if not (shares := np.array([MERGED_SHARE * within.any(), (1 - MERGED_SHARE) * bool(len(rates))])).any():
            return Drawn(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        shares /= shares.sum()
        # A draw is of a cluster or of a candidate, and then of two records that it joins or would join.
        per_pair = np.append(
            np.full(len(within), shares[0] / max(within.sum(), 1)), shares[1] * rates / (rates @ weights)
        )
        chances = per_pair * np.append(within, weights)
        draws = rng.choice(len(chances), _DRAWS_PER_PAIR * count, p=chances / chances.sum())
        every, merged = np.arange(len(within)), draws < len(within)
        ours, theirs = (np.append(every, clusters[end])[draws] for end in unmerged[:2])
        members, sizes = members[np.argsort(clusters[members], kind="stable")], np.bincount(clusters[members])
        starts = np.cumsum(sizes) - sizes
        if split:
            on_the_left = np.bincount(clusters[members[members < split]], minlength=len(sizes))
            first, second = rng.integers(on_the_left[ours]), rng.integers(on_the_left[theirs], sizes[theirs])
        else:
            first, second = rng.integers(sizes[ours]), rng.integers(sizes[theirs] - merged)
            second += merged & (second >= first)
        left, right = np.sort([members[starts[ours] + first], members[starts[theirs] + second]], axis=0)
        if split:  # a scored pair of a link stands for no others between its clusters
            left[~merged], right[~merged] = (end[draws[~merged] - len(within)] for end in unmerged[:2])

        numbers, firsts = np.unique(pair_numbers(left, right), return_index=True)
        chosen = np.sort(firsts[~np.isin(numbers, pair_numbers(*taken.T))])[:count]
        used = chosen[-1] + 1 if len(chosen) == count else len(draws)
        return Drawn(left[chosen], right[chosen], 1 / (1 - (1 - per_pair[draws[chosen]]) ** used))


def draw_sample(
    clusters: NDArray[Any], split: int, pool: Pool, count: int, taken: NDArray[Any], seed: int = 0
) -> Drawn:
    """`SamplingFrame.draw` for a whole result."""
    pool = pool.take((clusters[pool.left] != clusters[pool.right]) & (pool.bits > -DOUBT_BITS) & (pool.weight > 0))
    unmerged = Pairs(pool.left.astype(np.int32), pool.right.astype(np.int32), pool.bits)
    rows, within = np.arange(len(clusters)), pairs_within(clusters, split)
    return SamplingFrame(clusters, split, rows, within, unmerged, pool.weight).draw(count, taken, seed)


def estimate(
    together: NDArray[np.bool_], matching: NDArray[np.bool_], weights: NDArray[Any], confirmed_share: float = 0.0
) -> Estimate:
    """For each answered pair of a sample: whether the result merges it, the answer, and its weight.

    `confirmed_share` is that of the merged pairs which the user had said match, and which the sample left out.

    The intervals are from a Bayesian bootstrap with Jeffreys' prior: half an answer of each sort that could occur.
    """
    rng = np.random.default_rng(0)

    def total(stratum: NDArray[np.bool_], answer: bool) -> tuple[float, NDArray[np.float64]]:
        own = weights[stratum & (matching == answer)]
        typical = (weights[stratum] ** 2).sum() / weights[stratum].sum() if stratum.any() else 0.0
        squares = (own**2).sum() + typical**2 / 2
        mean = own.sum() + typical / 2  # a sum of gamma variables, taken as one with the same mean and variance
        return own.sum(), rng.gamma(mean**2 / squares, squares / mean, RESAMPLES) if mean else np.zeros(RESAMPLES)

    def share(right: tuple[float, NDArray[Any]], wrong: tuple[float, NDArray[Any]]) -> Interval:
        low, high = np.quantile(right[1] / (right[1] + wrong[1]), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        value = right[0] / (right[0] + wrong[0])
        return Interval(value=float(value), low=float(min(low, value)), high=float(max(high, value)))

    found, wrong, missed = total(together, True), total(together, False), total(~together, True)
    confirmed = weights[together].sum() * confirmed_share / max(1 - confirmed_share, 1e-9)
    found = found[0] + confirmed, found[1] + confirmed
    return Estimate(
        answers=len(weights),
        precision=share(found, wrong) if together.any() else None,
        recall=share(found, missed) if matching.any() and not together.all() else None,
    )


def sentence(found: Estimate) -> str:
    def spelled(own: Interval | None) -> str:
        return f"{own['value']:.1%} ({own['low']:.1%} to {own['high']:.1%})" if own else "is not known yet"

    return (
        f"From {found['answers']:,} random pairs, with {CONFIDENCE:.0%} intervals: precision "
        f"{spelled(found['precision'])}, recall {spelled(found['recall'])}. {UNSEEN}"
    )
