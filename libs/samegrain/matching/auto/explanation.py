"""Why two records did or did not match: a match weight for each field, as in a waterfall chart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.blocking.search import pair_numbers
from samegrain.matching.compare.levels import LEVELS
from samegrain.matching.compare.records import read_field
from samegrain.matching.model.model import Model
from samegrain.matching.model.weights import PRIOR, probability
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner

_NOTICEABLE_BITS = 0.005


@dataclass(frozen=True)
class Evidence:
    field: str
    """A field's name, or in brackets something about the whole pair."""
    left: str
    right: str
    level: str
    bits: float


@dataclass(frozen=True)
class Explanation:
    probability: float
    matches: bool
    """Whether the pair itself reaches the cut. Its clusters as wholes can still decide otherwise."""
    bits: float
    """The log-odds: `prior_bits` plus all the evidence."""
    prior_bits: float
    evidence: list[Evidence]


def reasons(model: Model, bits: float, levels: list[int], terms: list[float]) -> list[tuple[str, str, float]]:
    """(field, level, bits) for one pair of `Model.score`. With the prior, they add up to its score."""
    found = [(field.name, LEVELS[level], term) for field, level, term in zip(model.fields, levels, terms, strict=True)]
    rest = bits - float(model.learned.weights.bounds[PRIOR]) - sum(terms)
    if abs(rest) > _NOTICEABLE_BITS:
        found.append(("(interactions)", "the words, and the fields together", rest))
    return found


def explain_rows(tables: Sequence[pa.Table], options: Options, first: int, second: int) -> Explanation:
    """For two rows numbered as in a `Resolution`, with the score that a run gives them, and their values as written.

    It replays `options.recipe` if there is one, and else fits a model.
    """
    index, (left, right) = fit_index(tables, options, SerialRunner()), np.array([[first], [second]])
    model, pairs = index.model, scored_pairs(index, SerialRunner(), also=[(first, second)]).pairs
    bits = float(pairs.score[pair_numbers(pairs.left, pairs.right) == pair_numbers(left, right)][0])
    alone = model.score(index.records, left, index.records, right)
    levels, terms = alone.levels[0].tolist(), alone.terms(model.learned.weights.levels)[0].tolist()

    def written(row: int, field: str) -> str:
        side = int(row >= len(tables[0]))
        cell = read_field(tables[side].slice(row - side * len(tables[0]), 1), model.alignments[side].get(field))
        return cell[0].as_py() or ""

    evidence = [
        Evidence(name, written(first, name), written(second, name), level, own)
        for name, level, own in reasons(model, float(alone.scores[0]), levels, terms)
    ]
    if abs(around := bits - float(alone.scores[0])) > _NOTICEABLE_BITS:
        evidence.append(Evidence("(other records)", "", "", "rivals and shared matches", around))
    prior = float(model.learned.weights.bounds[PRIOR])
    return Explanation(float(probability(np.array(bits))), bits >= model.cut_bits, bits, prior, evidence)
