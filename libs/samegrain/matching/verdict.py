"""Why two records did or did not end up in one cluster, in either mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from samegrain.matching.auto.explanation import explain_rows
from samegrain.matching.blocking.expressions import NO_KEY, block_keys, parse_block
from samegrain.matching.columns.names import find_columns, find_rows
from samegrain.matching.explicit.resolve import TOLERANCE
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner, resolve
from samegrain.matching.resolution import Resolution
from samegrain.tables.text import as_text

Rows = tuple[int, int]
"""Numbered as in a `Resolution`."""


@dataclass(frozen=True)
class Comparison:
    field: str
    left: str
    right: str
    agreement: str
    """A level such as "typo" or, with a scorer, the score of this field alone."""
    bits: float | None = None
    """What it adds to the log-odds of a match. A scorer weighs no evidence."""


@dataclass(frozen=True)
class Verdict:
    together: bool
    reason: str
    clusters: tuple[int, int]
    score: float | None
    """None where a scorer finds nothing to compare."""
    cut: float
    comparisons: list[Comparison]


def explain(tables: Sequence[pa.Table], options: Options, resolution: Resolution, rows: Rows) -> Verdict:
    """`resolution` is that of these tables and options. An automatic one must have kept its pairs."""
    cut = resolution.summary["cut"]
    if options.scorer:
        names = options.on or [field["name"] for field in resolution.summary["fields"]]
        score, comparisons = _by_scorer(tables, options, names, rows)
        reaches = score is not None and score >= cut - TOLERANCE
    else:
        found = explain_rows(tables, replace(options, recipe=resolution.recipe, on=(), labels=()), *rows)
        score, reaches = found.probability, found.matches
        comparisons = [Comparison(part.field, part.left, part.right, part.level, part.bits) for part in found.evidence]
        comparisons.append(Comparison("(prior)", "", "", "for a candidate pair", found.prior_bits))

    cluster_ids = resolution.rows["cluster_id"].to_numpy()
    first, second = (int(cluster_ids[row]) for row in rows)
    if _listed(tables, options, rows, first == second):
        reason = "You listed this pair yourself."
    elif first == second and reaches:
        reason = "Their score reaches the cut."
    elif first == second and np.count_nonzero(cluster_ids == first) > 2:
        reason = "Their own score is under the cut, but other records of the cluster join them."
    elif first == second:
        reason = "Their score is under the cut, but neither has a rival that comes close."
    elif score is None:
        reason = "One of them has nothing in the compared columns, and an empty value matches nothing."
    elif not reaches:
        reason = "Their score is under the cut."
    elif not _share_a_block(tables, options, rows):
        reason = "Their score would reach the cut, but they share no block."
    elif not options.scorer and not _were_candidates(resolution, rows):
        reason = "Their score would reach the cut, but the search for candidates did not put them forward."
    else:
        reason = (
            f"Their score reaches the cut, but {options.clustering} clustering keeps them apart, for other records."
        )
    return Verdict(first == second, reason, (first, second), score, cut, comparisons)


def _by_scorer(
    tables: Sequence[pa.Table], options: Options, names: Sequence[str], rows: Rows
) -> tuple[float | None, list[Comparison]]:
    """Scores come from resolving the two rows alone, so they are the run's own."""
    records = [tables[0].slice(rows[0], 1), tables[-1].slice(rows[1] - sum(map(len, tables[:-1])), 1)]
    alone = records if len(tables) == 2 else [pa.concat_tables(records)]

    def score(on: Sequence[str]) -> float | None:
        any_score = Options(on=on, scorer=options.scorer, threshold=0, raw=options.raw, keep_pairs=True)
        pairs = resolve(alone, any_score, SerialRunner()).pairs
        return pairs["score"][0].as_py() if pairs else None

    comparisons = []
    for name in names:
        places, own = find_columns(tables, name), score([name])
        left, right = (as_text(records[end][places[end]])[0].as_py() for end in (0, -1))
        comparisons.append(Comparison(name, left, right, "missing" if own is None else f"{own:.4f}"))
    return score(names), comparisons


def _listed(tables: Sequence[pa.Table], options: Options, rows: Rows, together: bool) -> bool:
    labelled = [label for label in options.labels if label[2] == together]
    pairs = find_rows(tables, options.id, [*(options.must_match if together else options.never_match), *labelled])
    return sorted(rows) in np.sort(pairs).tolist()


def _share_a_block(tables: Sequence[pa.Table], options: Options, rows: Rows) -> bool:
    passes = (block_keys(parse_block(block, tables), tables, options.raw) for block in options.block)
    return not options.block or any(keys[rows[0]] == keys[rows[1]] != NO_KEY for keys in passes)


def _were_candidates(resolution: Resolution, rows: Rows) -> bool:
    assert resolution.pairs is not None
    left, right = (resolution.pairs[name].to_numpy() for name in ("left_row", "right_row"))
    return bool(np.any((left == min(rows)) & (right == max(rows))))
