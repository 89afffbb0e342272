"""Why two records did or did not match: a match weight for each field, as in a waterfall chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.auto import rules
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.lookup import thorough
from samegrain.matching.auto.pairs import candidates, scored_pairs
from samegrain.matching.auto.summary import as_written
from samegrain.matching.blocking.search import pair_numbers
from samegrain.matching.compare.agreement import NO_VALUE
from samegrain.matching.compare.levels import EQUAL, LEVELS, MISSING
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


class Ruling(NamedTuple):
    rule: str
    """Such as "identifier email"."""
    joins: bool
    direct: bool
    """Whether it applies to the two records themselves, or else to others of their clusters."""

    def sentence(self, together: bool) -> str:
        if self.joins != together:
            higher = "a must-match pair" if together else "a never-match pair, must-agree or --duplicates"
            return f"The rule {self.rule} gave way to {higher}."
        if self.direct:
            return f"The rule {self.rule} {'joins them' if together else 'keeps them apart'}."
        if together:
            return f"Their own score is under the threshold, but the rule {self.rule} joins them through other records."
        return f"Their score reaches the threshold, but the rule {self.rule} keeps their clusters apart."


@dataclass(frozen=True)
class Explanation:
    probability: float
    matches: bool
    """Whether the pair itself reaches the cut. Its clusters as wholes can still decide otherwise."""
    bits: float
    """The log-odds: `prior_bits` plus all the evidence."""
    prior_bits: float
    evidence: list[Evidence]
    was_candidate: bool
    ruling: Ruling | None


def reasons(model: Model, bits: float, levels: list[int], terms: list[float]) -> list[tuple[str, str, float]]:
    """(field, level, bits) for one pair of `Model.score`. With the prior, they add up to its score."""
    found = [(field.name, LEVELS[level], term) for field, level, term in zip(model.fields, levels, terms, strict=True)]
    rest = bits - float(model.learned.weights.bounds[PRIOR]) - sum(terms)
    if abs(bits) == rules.CERTAIN_BITS and model.has_rules:
        found.append(("(rule)", _deciding_rule(model, bits > 0, levels), rest))
    elif abs(rest) > _NOTICEABLE_BITS:
        found.append(("(interactions)", "the words, and the fields together", rest))
    return found


def _deciding_rule(model: Model, joins: bool, levels: list[int]) -> str:
    """A conflict may be with another record of the cluster, so this one may have no value to show it."""
    compared = [*zip(model.fields, levels, strict=True)]
    if joins:
        return ", ".join(f"identifier {own.name}" for own, level in compared if own.identifier and level == EQUAL)
    conflicts = sorted((level == MISSING, own.name) for own, level in compared if own.must_agree and level != EQUAL)
    return ", ".join(f"must-agree {name}" for missing, name in conflicts if missing == conflicts[0][0])


def explain_rows(
    tables: Sequence[pa.Table], options: Options, first: int, second: int, clusters: NDArray[Any] | None = None
) -> Explanation:
    """For two rows numbered as in a `Resolution`, with the score that a run gives them, and their values as written.

    It replays `options.recipe` if there is one, and else fits a model. `clusters` are the run's, for each row.
    """
    runner, (left, right) = SerialRunner(), np.array([[first], [second]])
    index, searching = fit_index(tables, options, runner), None
    if options.top:
        index, searching = thorough(index, options.top), np.arange(index.split)
    model, pairs = index.model, scored_pairs(index, runner, searching, also=[(first, second)]).pairs
    bits = float(pairs.score[pair_numbers(pairs.left, pairs.right) == pair_numbers(left, right)][0])
    found = candidates(index, runner, "explain", np.array([first] if options.top else [first, second])).pairs
    alone = model.score(index.records, left, index.records, right)
    levels, terms = alone.levels[0].tolist(), alone.terms(model.learned.weights.levels)[0].tolist()

    written = partial(as_written, tables, model)
    evidence = [
        Evidence(name, written(first, name), written(second, name), level, own)
        for name, level, own in reasons(model, float(alone.scores[0]), levels, terms)
    ]
    ruling = find_ruling(index, first, second, np.arange(index.size) if clusters is None else clusters)
    if ruling and ruling.direct:
        evidence.append(Evidence("(rule)", "", "", ruling.rule, bits - float(alone.scores[0])))
    elif abs(around := bits - float(alone.scores[0])) > _NOTICEABLE_BITS:
        evidence.append(Evidence("(other records)", "", "", "rivals and shared matches", around))
    return Explanation(
        probability=float(probability(np.array(bits))),
        matches=bits >= model.cut_bits,
        bits=bits,
        prior_bits=float(model.learned.weights.bounds[PRIOR]),
        evidence=evidence,
        was_candidate=bool(np.isin(pair_numbers(left, right), pair_numbers(found.left, found.right))[0]),
        ruling=ruling,
    )


def find_ruling(index: Index, first: int, second: int, clusters: NDArray[Any]) -> Ruling | None:
    """The highest rule that bears on the pair."""
    model, rows = index.model, np.arange(index.size)
    if not model.has_rules:
        return None
    own, other = (np.flatnonzero(clusters == clusters[row]) for row in (first, second))
    together = clusters[first] == clusters[second]
    exclusive = [*zip(rules.exclusive_rules(model), rules.exclusive_labels(index, rows).T, strict=True)]
    for direct, ends in ((True, ([first], [second])), *([] if together else [(False, (own, other))])):
        for name, labels in exclusive:
            if NO_VALUE != labels[ends[0]].max() != labels[ends[1]].max() != NO_VALUE:
                return Ruling(name, joins=False, direct=direct)
    identities = [
        (f"identifier {model.fields[at].name}", labels)
        for at, labels, _ in rules.identities(model, index.records, rows, index.queries)
    ]
    for name, labels in identities:
        if labels[first] == labels[second] != NO_VALUE:
            return Ruling(name, joins=True, direct=True)
    for name, labels in identities if together else ():
        if any(labels[row] != NO_VALUE and (labels[own] == labels[row]).sum() > 1 for row in (first, second)):
            return Ruling(name, joins=True, direct=False)
    return None
