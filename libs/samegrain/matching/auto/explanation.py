"""Why two records did or did not match, field by field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.compare.comparison import IDENTICAL_BITS, compare_pairs
from samegrain.matching.compare.records import Records, read_field
from samegrain.matching.model.model import DETAILS, LEVELS, MISSING, Model
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner

_DETAIL_LEVELS = {"equal": "the same", "close": "one has more", "partial": "some differ", "different": "all differ"}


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
    """Whether the pair itself reaches the cut. Its clusters as wholes, or a rival, can still decide otherwise."""
    bits: float
    """The log-odds: `prior_bits` plus all the evidence."""
    prior_bits: float
    evidence: list[Evidence]


def explain(model: Model, a: Records, row_a: int, b: Records, row_b: int) -> Explanation:
    """With the values as they were compared."""
    compared = compare_pairs(model.scorer, a, np.array([row_a]), b, np.array([row_b]))
    bits, levels, terms = float(compared.scores[0]), compared.levels[0].tolist(), compared.terms[0].tolist()
    values = {field.name: (a.value(row_a, at), b.value(row_b, at)) for at, field in enumerate(model.fields)}
    evidence = [
        Evidence(name, *values.get(name, ("", "")), level, own)
        for name, level, own in reasons(model, bits, levels, terms)
    ]
    return Explanation(
        float(model.probability(compared.scores)[0]), bits >= model.cut_bits, bits, model.prior, evidence
    )


def reasons(model: Model, bits: float, levels: list[int], terms: list[float]) -> list[tuple[str, str, float]]:
    """(field, level, bits) from one row of `compare_pairs`. With the prior, they add up to the score."""
    found = [(field.name, LEVELS[levels[at]], terms[at]) for at, field in enumerate(model.fields)]
    if model.slope:
        found.append(("(similarity)", f"{terms[-1] / model.slope:.0%}", terms[-1]))
        found += [
            (f"({name})", _DETAIL_LEVELS[LEVELS[levels[at]]], terms[at])
            for at, name in enumerate(DETAILS, len(model.fields))
            if levels[at] != MISSING
        ]
    rest = bits - model.prior - sum(terms)
    if rest < -0.005:
        found.append(("(kin)", "may be a relative or a neighbour", rest))
    elif rest > 0.005:
        reason = "the records are identical" if bits == IDENTICAL_BITS else "disagreements come together"
        found.append(("(allowance)", reason, rest))
    return found


def explain_rows(tables: Sequence[pa.Table], options: Options, first: int, second: int) -> Explanation:
    """For two rows numbered as in a `Resolution`, with their values as the user wrote them.

    It replays `options.recipe` if there is one, and else fits a model.
    """
    index = fit_index(tables, options, SerialRunner())
    found = explain(index.model, index.records, first, index.records, second)

    def written(row: int, field: str) -> str:
        side = int(row >= len(tables[0]))
        cell = read_field(tables[side].slice(row - side * len(tables[0]), 1), index.model.alignments[side][field])
        return cell[0].as_py() or ""

    fields = len(index.model.fields)
    shown = [
        replace(part, left=written(first, part.field), right=written(second, part.field))
        for part in found.evidence[:fields]
    ]
    return replace(found, evidence=shown + found.evidence[fields:])
