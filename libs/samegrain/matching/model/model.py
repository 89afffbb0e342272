"""What a fit decides about one table. Evidence is in bits: each one doubles the odds that two records match."""

import functools
import math
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.blocking.keys import Search
from samegrain.matching.compare.fields import Alignment, Field, frozen
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.records import Records
from samegrain.matching.model.context import FIELD_WIDTH, OUTCOME_WIDTH, TABLE_WIDTH, Context
from samegrain.matching.model.network import Networks, PairNetwork, in_context, load_networks
from samegrain.matching.model.scoring import Scorer, Taught, judge
from samegrain.matching.model.weights import PRIOR, TERM_FREQUENCY, Compared, Weights, compare

MODEL_FORMAT = 2
"""Raised whenever a stored model would score differently: new comparisons, or new networks."""
DOUBT_BITS = 9.0


@dataclass(frozen=True, eq=False)
class Learned:
    context: Context
    outcome: NDArray[np.float32]
    """How the pair network's scores are spread, as `Observer.outcome` gives it."""
    fitted: Weights
    """Those that come closest to the network's scores."""
    weights: Weights
    """The same, after labels and a person's edits. The difference is added to the network's scores too."""
    taught: Taught


@dataclass(frozen=True, eq=False)
class Design:
    """What is compared, and how. A recipe that says no more than this has the rest learned."""

    fields: tuple[Field, ...]
    alignments: tuple[Alignment, ...]
    """For each table."""
    raw: bool = False
    cut: float = 0.5
    duplicates: str = "both"
    """When linking, the side that may hold several records of one thing."""
    distinct_tables: tuple[int, ...] = ()
    """Of three or more tables, those that list each thing once."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Model(Design):
    search: Search = dataclass_field(kw_only=True)
    frequencies: Frequencies = dataclass_field(kw_only=True)
    learned: Learned = dataclass_field(kw_only=True)
    networks: Networks = dataclass_field(kw_only=True, default_factory=load_networks)

    @property
    def cut_bits(self) -> float:
        return as_bits(self.cut)

    @property
    def floor(self) -> float:
        """The least score of a pair that is still worth showing."""
        return self.cut_bits - DOUBT_BITS

    @property
    def has_rules(self) -> bool:
        """Whether any decides pairs."""
        return bool(self.distinct_tables) or any(field.identifier or field.must_agree for field in self.fields)

    @functools.cached_property
    def network(self) -> PairNetwork:
        return in_context(self.networks.pair[-1], self.learned.context)

    @functools.cached_property
    def scorer(self) -> Scorer:
        fitted, weights = self.learned.fitted, self.learned.weights
        changes = Weights(weights.levels - fitted.levels, np.full(3, weights.bounds[PRIOR] - fitted.bounds[PRIOR]))
        return Scorer(self.frequencies, self.network, frozen(changes), self.learned.taught)

    def score(self, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]) -> Compared:
        """By the match weights where they settle a pair, and else by the network."""
        compared = compare(self.frequencies, self.learned.weights, a, left, b, right)
        doubtful = ~compared.settled
        compared.scores[doubtful] = self.rescore(a, left[doubtful], b, right[doubtful])
        return compared

    def rescore(self, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]) -> NDArray[np.float32]:
        judged = judge(self.scorer, a, left, b, right)
        return judged.scores + judged.adjustments


def as_bits(chance: float) -> float:
    chance = min(max(chance, 1e-12), 1 - 1e-12)
    return math.log2(chance / (1 - chance))


def no_weights(fields: int) -> Weights:
    """They settle nothing."""
    return frozen(
        Weights(np.zeros((fields, TERM_FREQUENCY + 1), np.float32), np.array([0, -np.inf, np.inf], np.float32))
    )


def unlearned(fields: int) -> Learned:
    """Enough to find candidates with."""
    context = Context(np.zeros((fields, FIELD_WIDTH), np.float32), np.zeros(TABLE_WIDTH, np.float32))
    return Learned(
        context, np.zeros(OUTCOME_WIDTH, np.float32), no_weights(fields), no_weights(fields), Taught.nothing(fields)
    )
