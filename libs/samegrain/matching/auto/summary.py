"""What a run chose, and how sure it is, in words and figures for its user."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.mapped import chunks
from samegrain.matching.auto import rules
from samegrain.matching.auto.index import Index
from samegrain.matching.blocking.keys import ROW_BITS, ROW_MASK, WHOLE, Key
from samegrain.matching.blocking.search import Pairs, pair_numbers
from samegrain.matching.columns.names import locate
from samegrain.matching.compare.fields import KINDS
from samegrain.matching.compare.levels import EQUAL, LEVELS
from samegrain.matching.compare.records import read_field
from samegrain.matching.model.model import DOUBT_BITS, Design, Learned, Model
from samegrain.matching.model.weights import probability
from samegrain.matching.resolution import Contradiction, Field, Summary, histogram

SURE_F1 = 0.8
"""A result that expects less of itself is reported as unsure."""

MOST_WEIGHED = 5_000_000

MOST_LISTED, MOST_NOTED = 1000, 3
"""Contradictions in a summary, and of each sort in its notes."""

_DUPLICATES = {
    "none": "Each table is taken to list a thing once.",
    "left": "Only the left table is taken to list a thing several times.",
    "right": "Only the right table is taken to list a thing several times.",
}
_REVIEW = (
    "A few answers settle it: run `samegrain review` on the same input, or run again with --review review.csv, mark "
    "its pairs, and pass it back with --labels review.csv."
)


def summarise(model: Model, pairs: Pairs, rows: list[int], compared: int, clustering: str = "cohesive") -> Summary:
    """With each row as a cluster of its own, until `conclude` counts them."""
    notes = [*model.notes]
    if len(rows) == 2 and model.duplicates in _DUPLICATES:
        notes.append(_DUPLICATES[model.duplicates])
    return {
        "mode": "automatic",
        "rows": rows,
        "clusters": sum(rows),
        "compared": compared,
        "matches": int((pairs.score >= model.cut_bits).sum()),
        "cut": model.cut,
        "clustering": clustering,
        "fields": describe_fields(model, model.learned),
        "blocking": [*map(_key, model.search.keys), *(["its rarest words"] if model.search.words else [])],
        "histogram": score_histogram(pairs.score, model.floor),
        "notes": notes,
    }


def score_histogram(scores: NDArray[np.float32], floor: float) -> list[int]:
    parts = (scores[chunk] for chunk in chunks(len(scores) or 1))
    return [*map(sum, zip(*(histogram(probability(own[own >= floor])) for own in parts), strict=True))]


def expected_errors(pairs: Pairs, labels: NDArray[Any], linking: bool) -> tuple[float, float, float]:
    """By the scores alone: the pairwise F1 of these clusters, and how many pairs they merge and miss wrongly.

    When deduplicating, the scored pairs within a cluster, or between two, stand for all of theirs. In a large
    table, a random share of the pairs of clusters stands for the others.
    """
    every = 1 + len(pairs.left) // MOST_WEIGHED

    def counts(own: Pairs) -> NDArray[np.bool_]:
        left, right = labels[own.left], labels[own.right]
        return np.asarray((own.score > -DOUBT_BITS) & ((left == right) | ((left + right) % every == 0)))

    pairs, sizes = pairs.where(counts), np.bincount(labels).astype(np.float64)
    chances, left, right = probability(pairs.score), labels[pairs.left], labels[pairs.right]
    inside = left == right
    between, groups = np.unique(pair_numbers(left[~inside], right[~inside]), return_inverse=True)

    def expected(groups: NDArray[Any], chances: NDArray[Any], possible: NDArray[Any]) -> tuple[float, float]:
        scored, total = np.bincount(groups, minlength=len(possible)), np.bincount(groups, chances, len(possible))
        possible = scored if linking else possible
        return float((total * possible / np.maximum(scored + (possible > scored), 1)).sum()), float(possible.sum())

    found, claimed = expected(left[inside], chances[inside], sizes * (sizes - 1) / 2)
    missed, _ = expected(groups, chances[~inside], sizes[between >> ROW_BITS] * sizes[between & ROW_MASK])
    missed *= every
    # Without this, a table with no duplicates would be unsure of a handful of pairs.
    sure = 2 * (found + 1 + len(labels) / 200)
    return sure / (sure + claimed - found + missed), claimed - found, missed


def doubts(model: Model, pairs: Pairs, labels: NDArray[Any]) -> list[str]:
    """`labels` has the cluster of each row."""
    linking = len(model.alignments) == 2
    f1, wrong, missed = expected_errors(pairs, labels, linking)
    if f1 >= SURE_F1:
        return []
    notes = [
        f"Unsure: the result turns on a guess at how alike two records of one thing are. About {wrong:,.0f} merged "
        f"pairs may be wrong, and {missed:,.0f} may be missed. {_REVIEW}"
    ]
    if linking and model.duplicates == "both":
        notes.append("It also turns on whether a table lists a thing several times: --duplicates settles that.")
    return notes


def as_written(tables: Sequence[pa.Table], model: Model, row: int, field: str) -> str:
    side, place = locate(tables, row)
    return read_field(tables[side].slice(place, 1), model.alignments[side].get(field))[0].as_py() or ""


def oversharing(model: Model, identities: Sequence[rules.Identities], value_of: Callable[[int, str], str]) -> list[str]:
    notes = []
    for field, _, overshared in identities:
        name, overshared = model.fields[field].name, sorted(overshared, key=lambda own: -own[1])
        if shown := [f"{value_of(row, name)[:60]!r} ({count:,} records)" for row, count in overshared]:
            notes.append(not_obeyed(name, shown))
    return notes


def not_obeyed(identifier: str, values: Sequence[str]) -> str:
    return (
        f"The identifier {identifier!r} is not obeyed where many unlike records share it: {_some(values)}. "
        "If that is a placeholder, say so with --missing."
    )


def rule_findings(
    index: Index, clusters: NDArray[Any], name_of: Callable[[int], str], value_of: Callable[[int, str], str]
) -> tuple[list[str], list[Contradiction]]:
    """Notes on where a rule was not obeyed, and the contradictions between rules."""
    identities = rules.identities(index.model, index.records, np.arange(index.size))
    notes = oversharing(index.model, identities, value_of)
    found = rules.contradictions(index, identities, clusters)
    if not found:
        return notes, []
    listed = [
        Contradiction(rule=rule, outranked_by=cause, records=[*map(name_of, rows)]) for rule, cause, rows in found
    ]
    sorts: dict[tuple[str, str], list[str]] = {}
    for own in listed:
        sorts.setdefault((own["rule"], own["outranked_by"]), []).append(" and ".join(map(str, own["records"])))
    notes += [f"The rule {rule} gave way to {cause}, for {_some(own)}." for (rule, cause), own in sorts.items()]
    return notes, listed[:MOST_LISTED]


def _some(items: Sequence[str]) -> str:
    return "; ".join([*items[:MOST_NOTED], *([f"and {len(items) - MOST_NOTED:,} more"] if items[MOST_NOTED:] else [])])


def describe_fields(design: Design, learned: Learned) -> list[Field]:
    weights = learned.weights.levels[:, : len(LEVELS)].astype(np.float64).round(2)
    reach = np.maximum(learned.context.separation(weights), 0)
    return [
        {
            "name": field.name,
            "kind": field.declared or KINDS[field.kind],
            "weight": round(float(spread / max(reach.sum(), 1e-9)), 4),
            "levels": dict(zip(LEVELS[EQUAL:], own[EQUAL:].tolist(), strict=True)),
            "columns": [[*side[field.name].columns] if field.name in side else [] for side in design.alignments],
        }
        for field, own, spread in zip(design.fields, weights, reach, strict=True)
    ]


def _key(key: Key) -> str:
    return " and ".join(
        name if length == WHOLE else f"{'prefix' if length > 0 else 'suffix'}({name}, {abs(length)})"
        for name, length in key
    )
