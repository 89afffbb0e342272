"""How a table behaves, measured on a sample of its records and their candidates. The networks judge pairs by it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.columns.traits import TRAITS
from samegrain.matching.compare import features
from samegrain.matching.compare.features import Described
from samegrain.matching.compare.fields import KINDS
from samegrain.matching.compare.levels import CLOSE, EQUAL, LEVELS, MISSING
from samegrain.matching.model.weights import probability

SHOWN = (features.GRAM_COSINE, features.COVER, features.BOTH_LOST, features.FIGURE_CONFLICT, features.REDUNDANT)
"""The features whose means, among likely matches and among the others, describe a field."""
_MEASURES = len(LEVELS) + len(SHOWN)
_STEPS_BITS = np.array([-8, -4, 0, 4, 8, 12, 18])
SHARES = 3 * (len(LEVELS) - 1)
FIELD_WIDTH = SHARES + TRAITS + 2 * len(SHOWN) + 8
SHAPE_WIDTH = 4
TABLE_WIDTH = SHAPE_WIDTH + 2 * (2 * len(_STEPS_BITS) + 2)
MARKS_BITS = np.arange(-24, 25, 2)
OUTCOME_WIDTH = TABLE_WIDTH + 3 * len(MARKS_BITS)


class Context(NamedTuple):
    fields: NDArray[np.float32]
    """(fields, FIELD_WIDTH). It starts with the square roots of each level's share among likely matches, among the
    other candidates and among random pairs: Fellegi and Sunter's m, and two kinds of u."""
    table: NDArray[np.float32]
    """Its shape, then how the scores of each side's best and second-best candidates are spread."""

    def importance(self) -> NDArray[np.float32]:
        """Each field's part in a pair's plain likeness: more if it is selective, and alike in likely matches."""
        bits = -np.log2(self.fields[:, SHARES * 2 // 3].clip(1e-3, 0.99))
        weights = bits * (self.fields[:, SHARES + TRAITS] ** 2 + 0.01)
        return np.asarray(weights / weights.sum())

    def separation(self, weights: NDArray[Any]) -> NDArray[np.float32]:
        """For each field, how many more bits its `weights` give a likely match than a random pair, on average."""
        m, _, chance = (self.fields[:, :SHARES] ** 2).reshape(len(self.fields), 3, -1).swapaxes(0, 1)
        filled = self.fields[:, SHARES + TRAITS + 2 * len(SHOWN)]
        return np.asarray(((m - chance) * weights[:, EQUAL : len(LEVELS)]).sum(axis=1) * filled)

    def evidence(self) -> NDArray[np.float32]:
        """(fields, levels, 3): log m, and log m/u for each kind of u, in eights of bits. All are 0 where missing."""
        m, near, chance = (
            np.log2(self.fields[:, :SHARES].clip(1e-3)).reshape(len(self.fields), 3, -1).swapaxes(0, 1) / 4
        )
        return np.pad(np.stack([m, m - near, m - chance], axis=2), ((0, 0), (1, 0), (0, 0)))


class Sample(NamedTuple):
    """Some records, the probes, each with its candidates."""

    described: Described
    """Each pair once."""
    probes: NDArray[np.int32]
    """For each candidate of each probe, in order of probes: the number of the probe."""
    pairs: NDArray[np.int32]
    """And that of the pair."""
    sides: NDArray[np.bool_]
    """For each probe, whether it is from the larger of two linked tables."""
    traits: NDArray[np.float32]
    chance: NDArray[np.float32]
    """(fields, levels): counts among random pairs."""
    sizes: NDArray[np.int64]
    """The rows of each table, smaller first."""


class Observer:
    """Measures a sample again for each new opinion about which of its pairs match."""

    def __init__(self, sample: Sample) -> None:
        described, self._sample = sample.described, sample
        self._count, self._fields = len(described.starts) - 1, len(sample.traits)
        self._pair_of = np.repeat(np.arange(self._count), np.diff(described.starts))
        self._cells = described.fields.astype(np.int64) * len(LEVELS) + described.levels
        compared = described.levels != MISSING
        self._shown = [described.features[:, feature] * compared / np.float32(255) for feature in SHOWN]
        # A rough likeness that needs no opinion: agreement in each field, weighed by how selective the field is.
        bits = -np.log2((sample.chance[:, EQUAL] + 0.5) / (sample.chance[:, EQUAL:].sum(axis=1) + 1))
        near = (described.levels <= CLOSE) & compared
        self._agreement = np.maximum(self._shown[0], near * np.float32(0.7))
        self._own = self._agreement * bits[described.fields]
        self._likeness = np.bincount(self._pair_of, self._own, self._count)
        self._dependence = self._measure_dependence()

    def first_opinion(self) -> NDArray[np.float32]:
        """Even odds for each probe's most alike candidate, and long odds for the rest."""
        scores = np.full(self._count, -5, np.float32)
        order, ranks = self._ranked(self._likeness[self._sample.pairs])
        scores[self._sample.pairs[order[ranks == 0]]] = 0
        return scores

    def context(self, scores: NDArray[np.float32]) -> Context:
        sample, bits = self._sample, scores[self._sample.pairs]
        p = probability(bits)
        partners = np.bincount(sample.probes, p, len(sample.sides))
        # Each probe has one vote, so that a few large clusters do not speak for the table.
        matches = self._measure(np.bincount(sample.pairs, p / np.maximum(partners, 1)[sample.probes], self._count))
        others = self._measure(np.bincount(sample.pairs, 1 - p, self._count))
        shares = [_shares(counts[:, : len(LEVELS)]) for counts in (matches, others, sample.chance)]
        seen = [counts[:, EQUAL : len(LEVELS)].sum(axis=1, keepdims=True) for counts in (matches, others)]
        means = [
            counts[:, len(LEVELS) :] / (total + 0.5) for counts, total in zip((matches, others), seen, strict=True)
        ]
        support = seen[0] / (np.minimum(partners, 1).sum() + 1), seen[0] / (seen[0] + 10)
        # A sparse field that likely matches have both or neither of belongs to the thing, however much it disagrees.
        filled, together = sample.traits[:, len(KINDS)], seen[0][:, 0] / (seen[0][:, 0] + matches[:, MISSING] + 1)
        presence = together, together - filled / (2 - filled)
        fields = np.column_stack([*shares, sample.traits, *means, *support, *presence, self._dependence])

        return Context(_as_stored(fields), self.outcome(scores)[:TABLE_WIDTH])

    def outcome(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """A context's `table`, then how many scores are above each of MARKS_BITS: among the best of each side's
        probes, and among all."""
        sample, bits = self._sample, scores[self._sample.pairs]
        partners = np.bincount(sample.probes, probability(bits), len(sample.sides))
        order, ranks = self._ranked(bits)
        best = np.full((2, len(sample.sides)), -30.0)
        best[ranks[ranks < 2], sample.probes[order[ranks < 2]]] = bits[order[ranks < 2]]
        linking = len(sample.sizes) == 2
        table = [linking, np.log2(1 + min(sample.sizes.sum(), 1 << 15)) / 15, 1 / self._fields]
        table.append(min(np.log2(sample.sizes[-1] / max(sample.sizes[0], 1) + 1e-9) / 6, 1) if linking else 0)
        for side in (False, linking):
            own, count = best[:, sample.sides == side], (sample.sides == side).sum() + 1
            table += [*np.sqrt(probability(own[:, :, None] - _STEPS_BITS).sum(axis=1).ravel() / count)]
            table += [np.log2(1 + partners[sample.sides == side]).sum() / count / 3]
            table += [np.minimum(own[0] - own[1], 10).sum() / count / 10]
        for own in (best[0, ~sample.sides], best[0, sample.sides == linking], bits):
            table += [*(len(own) - np.searchsorted(np.sort(own), MARKS_BITS)) / (len(own) + 1)]
        return _as_stored(table)

    def _ranked(self, values: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The candidates by probe and then best first, and the place of each among its probe's."""
        probes = self._sample.probes
        return np.lexsort((-values, probes)), np.arange(len(probes)) - np.searchsorted(probes, probes)

    def _measure(self, weights: NDArray[Any]) -> NDArray[np.float64]:
        """(fields, _MEASURES): weighted counts of each level, and sums of the SHOWN features."""
        rows, fields = weights[self._pair_of], self._sample.described.fields
        levels = np.bincount(self._cells, rows, self._fields * len(LEVELS)).reshape(self._fields, -1)
        return np.column_stack([levels, *(np.bincount(fields, rows * own, self._fields) for own in self._shown)])

    def _measure_dependence(self) -> NDArray[np.float64]:
        """How well a field agrees where the others agree most, and they where it does. An idle field fails both."""
        described, found = self._sample.described, np.zeros((self._fields, 4))
        sampled = np.zeros(self._count, bool)
        sampled[self._sample.pairs] = True
        usable = np.flatnonzero((described.levels != MISSING) & sampled[self._pair_of])
        rest = self._likeness[self._pair_of[usable]] - self._own[usable]
        for field in range(self._fields):
            own = described.fields[usable] == field
            agreement, others = self._agreement[usable[own]], rest[own]
            if len(others) and others.max() > 1e-3:
                top = np.sort(others)[-(len(others) // 200) - 1] + 1e-3
                closeness, equal = np.minimum(others / top, 1), agreement == 1
                for at, power in enumerate((4, 16)):
                    found[field, at] = (agreement * closeness**power).sum() / ((closeness**power).sum() + 0.5)
                found[field, 2:] = closeness[equal].sum() / (equal.sum() + 0.5), closeness.mean()
        return found


def _as_stored(values: Any) -> NDArray[np.float32]:
    """Rounded to the 16 bits that a recipe holds."""
    return np.array(values, np.float16).astype(np.float32)


def _shares(counts: NDArray[Any]) -> NDArray[np.float64]:
    counts = counts[:, EQUAL:] + 0.25
    return np.asarray(np.sqrt(counts / counts.sum(axis=1, keepdims=True)))
