"""An explicit resolution from end to end: collapse copies, search the blocks, cluster, and return to rows."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.errors import LimitExceeded
from samegrain.matching.blocking.expressions import NO_KEY
from samegrain.matching.clustering import cluster
from samegrain.matching.columns.names import find_rows
from samegrain.matching.explicit.records import DistinctRecords, read_records
from samegrain.matching.explicit.search import Matches, Search
from samegrain.matching.explicit.sweeps import spread
from samegrain.matching.options import CLUSTERINGS, KERNEL_SCORERS, Options
from samegrain.matching.resolution import Resolution, Summary, histogram, pair_table, row_table
from samegrain.matching.work import Runner

Array = NDArray[Any]

TOLERANCE = 1e-9
MAX_LISTED_PAIRS = 50_000_000


def resolve(tables: Sequence[pa.Table], options: Options, runner: Runner) -> Resolution:
    assert options.scorer and options.threshold is not None
    must, never = (find_rows(tables, options.id, pairs) for pairs in (options.must_match, options.never_match))
    records = read_records(tables, options, singled_out=np.concatenate([must, never]).ravel())
    linking, copies = len(tables) == 2, records.copies
    # Within one table, copies match each other. A link compares only across its two.
    copy_pairs = 0 if linking else int((copies * (copies - 1) // 2).sum())
    _check_listing(options, copy_pairs)
    matches = Search(records, options.scorer, options.threshold - TOLERANCE).run(runner)
    left, right = matches.pairs.T
    row_pairs = copies[left] * copies[right]
    _check_listing(options, copy_pairs + int(row_pairs.sum()))

    labels, best = cluster(
        options.clustering,
        len(copies),
        left,
        right,
        matches.scores,
        cut=options.threshold,
        n_left=records.n_left,
        duplicates=options.duplicates,
        must=records.of_row[must],
        never=records.of_row[never],
        copies=copies,
    )
    row_labels = labels[records.of_row]
    if linking:
        unlinked = (np.bincount(labels)[labels] == 1)[records.of_row]
        row_labels = np.where(unlinked, len(labels) + np.arange(len(row_labels)), row_labels)
    else:
        best[copies > 1] = 1.0
    rows = row_table(row_labels, best[records.of_row])

    counts = histogram(matches.scores, row_pairs)
    counts[-1] += copy_pairs
    summary = summarise(options, records.names, [*map(len, tables)], matches.compared, counts, records.text.null_count)
    summary["clusters"] = int(rows["cluster_id"].to_numpy().max(initial=0))
    alone = int((np.max(records.keys, axis=0) == NO_KEY).sum()) - records.text.null_count
    if alone and options.block:
        summary["notes"].append(
            f"{alone:,} of the rows had an empty block key or nothing else in their block to be compared with."
        )
    return Resolution(
        rows,
        summary,
        pairs=_row_pairs(records, matches) if options.keep_pairs else None,
        review=_weakest(records, matches, options.review) if options.review else None,
    )


def summarise(
    options: Options, names: Sequence[str], rows: list[int], compared: int, counts: list[int], empty: int
) -> Summary:
    """With each row as a cluster of its own. `counts` is the histogram, and `empty` rows had no text."""
    assert options.scorer and options.threshold is not None
    return Summary(
        mode="explicit",
        rows=rows,
        clusters=sum(rows),
        compared=compared,
        matches=sum(counts),
        cut=options.threshold,
        clustering=options.clustering,
        fields=[{"name": name, "kind": options.scorer, "weight": 1 / len(names)} for name in names],
        blocking=list(options.block) or ["all pairs"],
        histogram=counts,
        notes=[f"{empty:,} of the rows had nothing in {' or '.join(names)}, and matched nothing."] if empty else [],
    )


def warm_up(runner: Runner) -> None:
    """Compile every kernel of this mode."""
    table = pa.table({"text": ["samegrain", "same grain", "other"]})
    for scorer, clustering in itertools.product((*KERNEL_SCORERS, "wratio"), CLUSTERINGS):
        resolve([table], Options(scorer=scorer, threshold=0.8, clustering=clustering, never_match=[("1", "3")]), runner)


def _check_listing(options: Options, pairs: int) -> None:
    if options.keep_pairs and pairs > MAX_LISTED_PAIRS:
        raise LimitExceeded(
            f"At least {pairs:,} pairs of rows match, and at most {MAX_LISTED_PAIRS:,} can be listed. "
            "Leave out --pairs (cluster_id still groups the rows), or raise --threshold.",
            "TOO_MANY_MATCHES",
        )


def _row_pairs(records: DistinctRecords, matches: Matches) -> pa.Table:
    """Every pair of rows that the matching records and the copies stand for."""
    members, copies = np.argsort(records.of_row, kind="stable"), records.copies
    stops = np.cumsum(copies)
    # A run pairs one row with a range of `members`: the copies of a matching record, or its own later copies.
    match, at = spread(stops[matches.pairs[:, 0]] - copies[matches.pairs[:, 0]], copies[matches.pairs[:, 0]])
    partner = matches.pairs[match, 1]
    runs = [(at, stops[partner] - copies[partner], copies[partner], matches.scores[match])]
    if records.n_left is None:
        at = np.arange(len(members))
        runs.append((at, at + 1, np.repeat(stops, copies) - at - 1, np.ones(len(at))))
    at, starts, lengths, scores = map(np.concatenate, zip(*runs, strict=True))
    run, other = spread(starts, lengths)
    a, b = members[at[run]], members[other]
    order = np.argsort(np.minimum(a, b) * len(members) + np.maximum(a, b))
    return pair_table(a[order], b[order], scores[run[order]])


def _weakest(records: DistinctRecords, matches: Matches, count: int) -> pa.Table:
    """The matches nearest to the threshold, each between the first rows of its two records."""
    rows = np.sort(records.first_row[matches.pairs], axis=1)
    order = np.lexsort((rows[:, 1], rows[:, 0], matches.scores))[:count]
    return pair_table(rows[order, 0], rows[order, 1], matches.scores[order])
