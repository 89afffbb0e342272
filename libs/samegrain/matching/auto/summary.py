"""What a run chose, and how sure it is, in words and figures for its user."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.blocking.keys import WHOLE, Key
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.compare.fields import KINDS
from samegrain.matching.compare.levels import EQUAL, LEVELS
from samegrain.matching.model.model import Model
from samegrain.matching.model.weights import probability
from samegrain.matching.resolution import Field, Summary, histogram

SURE_F1 = 0.85
"""A result that expects less of itself is reported as unsure."""

_DUPLICATES = {
    "none": "Each table is taken to list a thing once.",
    "left": "Only the left table is taken to list a thing several times.",
    "right": "Only the right table is taken to list a thing several times.",
}
_REVIEW = "Run again with --review review.csv, mark its pairs, and pass it back with --labels review.csv."


def summarise(
    model: Model,
    pairs: Pairs,
    labels: NDArray[Any],
    rows: list[int],
    clusters: int,
    compared: int,
    clustering: str = "cohesive",
) -> Summary:
    """`labels` has the cluster of each row that `pairs` names."""
    notes = [*doubts(pairs, labels, len(rows) == 2 and model.duplicates == "both"), *model.notes]
    if len(rows) == 2 and model.duplicates in _DUPLICATES:
        notes.append(_DUPLICATES[model.duplicates])
    return {
        "mode": "automatic",
        "rows": rows,
        "clusters": clusters,
        "compared": compared,
        "matches": int((pairs.score >= model.cut_bits).sum()),
        "cut": model.cut,
        "clustering": clustering,
        "fields": _fields(model),
        "blocking": [*map(_key, model.search.keys), *(["its rarest words"] if model.search.words else [])],
        "histogram": histogram(probability(pairs.score[pairs.score >= model.floor])),
        "notes": notes,
    }


def expected_errors(pairs: Pairs, labels: NDArray[Any]) -> tuple[float, float, float]:
    """By the scores alone: the F1 of these clusters, and how many of the scored pairs they merge and miss wrongly."""
    chances, together = probability(pairs.score), labels[pairs.left] == labels[pairs.right]
    right, wrong, missed = chances[together].sum(), (1 - chances[together]).sum(), chances[~together].sum()
    # Without this, a table with no duplicates would be unsure of a handful of pairs.
    right += 1 + len(labels) / 200
    return float(2 * right / (2 * right + wrong + missed)), float(wrong), float(missed)


def doubts(pairs: Pairs, labels: NDArray[Any], guessing_duplicates: bool) -> list[str]:
    f1, wrong, missed = expected_errors(pairs, labels)
    if f1 >= SURE_F1:
        return []
    notes = [
        f"Unsure: the table does not show clearly how alike two records of one thing are. About {wrong:,.0f} merged "
        f"pairs may be wrong, and {missed:,.0f} others may be missed. {_REVIEW}"
    ]
    if guessing_duplicates:
        notes.append("Whether a table lists a thing several times was guessed; --duplicates settles it.")
    return notes


def _fields(model: Model) -> list[Field]:
    """A field's weight is the spread between its agreeing and its disagreeing."""
    weights = model.learned.weights.levels[:, : len(LEVELS)].astype(np.float64).round(2)
    reach = np.maximum(weights[:, EQUAL] - weights.min(axis=1), 0)
    return [
        {
            "name": field.name,
            "kind": KINDS[field.kind],
            "weight": round(float(spread / max(reach.sum(), 1e-9)), 4),
            "levels": dict(zip(LEVELS[EQUAL:], own[EQUAL:].tolist(), strict=True)),
        }
        for field, own, spread in zip(model.fields, weights, reach, strict=True)
    ]


def _key(key: Key) -> str:
    return " and ".join(
        name if length == WHOLE else f"{'prefix' if length > 0 else 'suffix'}({name}, {abs(length)})"
        for name, length in key
    )
