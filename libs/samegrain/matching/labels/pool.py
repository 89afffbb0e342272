"""A bounded random sample of a run's scored pairs, from which questions are chosen and effects are judged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.search import Pairs, pair_numbers
from samegrain.matching.labels.regression import Inputs
from samegrain.matching.model.graph import RANGE_BITS
from samegrain.matching.model.model import Model
from samegrain.matching.model.network import COMPARED
from samegrain.matching.model.scoring import judge
from samegrain.matching.model.weights import compare, probability

SIZE, MOST_ANSWERED, DIRECTIONS = 1500, 500, 128
WIDTH_BITS = 4.0
"""Pairs are drawn ever less often beyond about so far from the threshold."""


class Pool(NamedTuple):
    left: NDArray[np.int64]
    right: NDArray[np.int64]
    bits: NDArray[np.float32]
    """The run's score."""
    untaught: NDArray[np.float32]
    """The same without what labels added."""
    impact: NDArray[np.float32]
    """The pairs of the result that turn on this one: it may join two large clusters."""
    weight: NDArray[np.float32]
    """The same, with those of the pairs that were not drawn. 0 for an answered pair."""
    shown: NDArray[np.float32]
    """The share of the evidence that both records have values for."""
    levels: NDArray[np.uint8]
    terms: NDArray[np.float32]
    """This and `levels` are (pairs, fields): each field's match weight."""
    inputs: NDArray[np.float32]
    """Of the regression: centred, and in their main DIRECTIONS."""

    def take(self, which: Any) -> "Pool":
        return Pool(*(part[which] for part in self))

    def find(self, left: NDArray[Any], right: NDArray[Any]) -> NDArray[np.int64]:
        """Each pair's place, or -1."""
        places = dict(zip(pair_numbers(self.left, self.right).tolist(), range(len(self.left)), strict=True))
        return np.array([places.get(number, -1) for number in pair_numbers(left, right).tolist()], np.int64)

    def to_table(self) -> pa.Table:
        columns = (
            own if own.ndim == 1 else pa.FixedSizeListArray.from_arrays(own.ravel(), own.shape[1]) for own in self
        )
        return pa.table([*columns], self._fields)

    @classmethod
    def from_table(cls, table: pa.Table) -> "Pool":
        def array(column: pa.Array) -> Any:
            listed = pa.types.is_fixed_size_list(column.type)
            return np.asarray(column.flatten()).reshape(-1, column.type.list_size) if listed else np.asarray(column)

        return cls(*(array(table[name].combine_chunks()) for name in cls._fields))


Models = Callable[[Pairs], list[tuple[Model, NDArray[np.bool_]]]]
"""Each model, and which of the pairs it scores."""


def draw_pool(
    index: Index, pairs: Pairs, clusters: NDArray[Any], answered: NDArray[Any], models: Models | None = None
) -> Pool:
    """`clusters` has a small number for each row. Of the `answered` pairs, the last ones are all taken."""
    cut = index.model.cut_bits
    pairs = pairs.take((pairs.score > min(cut, 0) - RANGE_BITS) & (pairs.score < CERTAIN_BITS))
    impact = np.ones(len(pairs.left)) if index.split else _impact(pairs, clusters)
    numbers, distance = pair_numbers(*pairs[:2]), (pairs.score - cut).clip(-RANGE_BITS, RANGE_BITS) / WIDTH_BITS
    # Priority sampling (Duffield, Lund and Thorup): the weights of any subset add up to its size, on average.
    rates = np.sqrt(impact) * (probability(distance) * probability(-distance)) ** 2
    priorities = rates / (1 - np.random.default_rng(0).random(len(rates)))
    priorities[np.isin(numbers, pair_numbers(*answered.T))] = 0
    least = np.partition(priorities, -SIZE - 1)[-SIZE - 1] if len(rates) > SIZE else 0
    drawn = priorities > least
    chosen = np.flatnonzero(drawn | np.isin(numbers, pair_numbers(*answered[-MOST_ANSWERED:].T)))
    weight = (impact[chosen] * np.maximum(least / rates[chosen], 1) * drawn[chosen]).astype(np.float32)

    pairs, records, fields = pairs.take(chosen), index.records, len(index.model.fields)
    untaught, shown = pairs.score.copy(), np.empty(len(chosen), np.float32)
    levels, terms = np.empty((len(chosen), fields), np.uint8), np.empty((len(chosen), fields), np.float32)
    for model, own in models(pairs) if models else [(index.model, np.ones(len(chosen), bool))]:
        ends = records, pairs.left[own], records, pairs.right[own]
        compared, judged = compare(model.frequencies, model.learned.weights, *ends), judge(model.scorer, *ends)
        settled_by = compare(model.frequencies, model.scorer.changes, *ends).scores
        untaught[own] -= np.where(compared.settled, settled_by, judged.adjustments)
        levels[own], terms[own] = compared.levels, compared.terms(model.learned.weights.levels)
        shown[own] = judged.facts[:, COMPARED]
    inputs = _main_directions(Inputs(index.model).of(records, pairs.left, pairs.right), rates[chosen] * weight)
    left, right = (end.astype(np.int64) for end in pairs[:2])
    return Pool(
        left, right, pairs.score, untaught, impact[chosen].astype(np.float32), weight, shown, levels, terms, inputs
    )


def _impact(pairs: Pairs, clusters: NDArray[Any]) -> NDArray[np.float64]:
    """The scored pairs within a cluster, or between two, share out all of its pairs."""
    sizes, left, right = np.bincount(clusters).astype(np.float64), clusters[pairs.left], clusters[pairs.right]
    possible = np.where(left == right, sizes[left] * (sizes[left] - 1) / 2, sizes[left] * sizes[right])
    _, group, counts = np.unique(pair_numbers(left, right), return_inverse=True, return_counts=True)
    return np.asarray(possible / counts[group])


def _main_directions(inputs: NDArray[np.float32], weights: NDArray[Any]) -> NDArray[np.float32]:
    centred = inputs - (weights @ inputs) / (weights.sum() + 1e-12)
    return np.ascontiguousarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -DIRECTIONS:], np.float32)
