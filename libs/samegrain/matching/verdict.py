"""Why two records did or did not end up in one cluster, in either mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.auto.explanation import explain_rows
from samegrain.matching.blocking.expressions import NO_KEY, block_keys, parse_block
from samegrain.matching.columns.names import find_columns, find_rows
from samegrain.matching.explicit.resolve import TOLERANCE
from samegrain.matching.labels.review import decided_pairs
from samegrain.matching.model import recipe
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
    records: tuple[str, str]
    together: bool
    """Whether they share a cluster or, in a lookup, match."""
    reason: str
    rule: str | None
    """The one that decided, such as "identifier email" or "never-match"."""
    clusters: tuple[int, int] | None
    """None in a lookup."""
    score: float | None
    """None where a scorer finds nothing to compare."""
    cut: float
    comparisons: list[Comparison]


def find_pair(tables: Sequence[pa.Table], options: Options, left: object, right: object) -> Rows:
    """Records are named as in `Options`."""
    [[first, second]] = find_rows(tables, options.id, [(str(left), str(right))], options.sources).tolist()
    if first == second:
        raise InvalidInput("Give two different records.", "INVALID_OPTIONS")
    return first, second


def explain(
    tables: Sequence[pa.Table], options: Options, resolution: Resolution, left: object, right: object
) -> Verdict:
    """`resolution` is that of these tables and options."""
    if options.dataset:
        raise InvalidInput("A load's clusters depend on its dataset: use explain --dataset.", "INVALID_OPTIONS")
    options = recipe.as_options(options).for_inputs([""] * len(tables))
    rows, cut = find_pair(tables, options, left, right), resolution.summary["cut"]
    cluster_ids, ruling, was_candidate = resolution.rows["cluster_id"].to_numpy(), None, True
    if options.scorer:
        names = options.on or [field["name"] for field in resolution.summary["fields"]]
        score, comparisons = _by_scorer(tables, options, names, rows)
        reaches = score is not None and score >= cut - TOLERANCE
    else:
        replay = replace(options, recipe=resolution.recipe, on=(), kind=(), ignore=(), labels=(), sample=())
        found = explain_rows(tables, replay, *rows, None if options.top else cluster_ids)
        score, reaches, ruling, was_candidate = found.probability, found.matches, found.ruling, found.was_candidate
        comparisons = [Comparison(part.field, part.left, part.right, part.level, part.bits) for part in found.evidence]
        comparisons.append(Comparison("(prior)", "", "", "for a candidate pair", found.prior_bits))

    first, second = (int(cluster_ids[row]) for row in rows)
    listed, rule = _listed(tables, options, rows), None
    together = first == second
    if options.top:
        together = listed if listed is not None else reaches and (was_candidate or ruling is not None)
    if listed is not None:
        reason, rule = "You listed this pair yourself.", "must-match" if listed else "never-match"
    elif ruling and (ruling.direct or reaches != together):
        reason, rule = ruling.sentence(together), ruling.rule if ruling.joins == together else None
    elif together and not was_candidate and not options.top:
        reason = "The run did not compare these two: other records of the cluster join them."
    elif together and reaches:
        reason = "Their score reaches the threshold."
    elif together and np.count_nonzero(cluster_ids == first) > 2:
        reason = "Their own score is under the threshold, but other records of the cluster join them."
    elif together:
        reason = "Their score is under the threshold, but neither has a rival that comes close."
    elif score is None:
        reason = "One of them has nothing in the compared columns, and an empty value matches nothing."
    elif not reaches:
        reason = "Their score is under the threshold."
    elif not _share_a_block(tables, options, rows):
        reason = "Their score would reach the threshold, but they share no block."
    elif not was_candidate:
        reason = "Their score would reach the threshold, but the search for candidates did not put them forward."
    else:
        method = options.clustering
        reason = f"Their score reaches the threshold, but {method} clustering keeps them apart, for other records."
    clusters = None if options.top else (first, second)
    return Verdict((str(left), str(right)), together, reason, rule, clusters, score, cut, comparisons)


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


def _listed(tables: Sequence[pa.Table], options: Options, rows: Rows) -> bool | None:
    """Whether the user said that they match, if the user said either."""
    for matching in (False, True):
        pairs = decided_pairs(options, matching)
        if sorted(rows) in np.sort(find_rows(tables, options.id, pairs, options.sources)).tolist():
            return matching
    return None


def _share_a_block(tables: Sequence[pa.Table], options: Options, rows: Rows) -> bool:
    passes = (block_keys(parse_block(block, tables), tables, options.raw) for block in options.block)
    return not options.block or any(keys[rows[0]] == keys[rows[1]] != NO_KEY for keys in passes)
