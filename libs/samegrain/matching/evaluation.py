"""How close a clustering is to the truth."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.normalise import as_text
from samegrain.tables.labels import lists_pairs, read_labels, read_pairs
from samegrain.tables.results.records import (
    first_repeated,
    ids_of,
    labels_of,
    mismatch,
    pair_rows,
    rows_of,
    sides_of,
    sources_of,
    with_sources,
)

ENTITY_COLUMNS = ("entity", "entity_id", "cluster", "cluster_id")
Labels = NDArray[np.int64]


@dataclass(frozen=True)
class Scores:
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    pairwise: Scores
    """Over the pairs inside a cluster. In a link of two tables, only pairs across them count."""
    b_cubed: Scores
    """The mean over records, of the share of a record's cluster that is right and of its entity that was found."""
    records: int
    clusters: int
    entities: int
    right_pairs: int
    wrong_pairs: int
    missed_pairs: int


@dataclass(frozen=True)
class PairEvaluation:
    pairwise: Scores
    pairs: int
    """Labelled."""
    right_pairs: int
    wrong_pairs: int
    missed_pairs: int


def evaluate(
    result: pa.Table, truth: pa.Table, *, id: str | None = None, entity: str | None = None
) -> Evaluation | PairEvaluation:
    """Score the rows of a result that the truth names.

    The truth has a row for each record: its id, its entity and, for a link, its `source`. One with no id column
    goes by row order. A record whose entity is empty is alone. Or else it is a table of labelled pairs.
    """
    clusters = labels_of(result[find_column(result, "cluster_id", " in the result")])
    known = entity or next((name for name in ENTITY_COLUMNS if has_column(truth, name)), None)
    if known is None:
        if lists_pairs(truth):
            return _evaluate_pairs(result, clusters, truth, id)
        raise mismatch(
            f"The truth has no column {ENTITY_COLUMNS[0]!r}. Say which one names the entity: --entity. "
            "Labelled pairs have the columns left_id, right_id and match."
        )
    entity_at, sides = find_column(truth, known, " in the truth"), sides_of(result)
    rows = _rows_named(result, truth.remove_column(entity_at), id)
    return compare(clusters[rows], labels_of(truth[entity_at]), None if sides is None else sides[rows])


def _evaluate_pairs(result: pa.Table, clusters: Labels, truth: pa.Table, id: str | None) -> PairEvaluation:
    """Pairs without answers are taken for all the true ones, so that any other pair in a cluster is wrong."""
    complete = truth.num_columns == 2
    labels = [(*pair, True) for pair in read_pairs(truth)] if complete else read_labels(truth)
    rows, sides = pair_rows(result, id, labels), sides_of(result)
    answered = np.unique(np.column_stack([np.sort(rows), [label[2] for label in labels]]), axis=0)
    if (twice := np.flatnonzero((answered[1:, :2] == answered[:-1, :2]).all(axis=1))).size:
        left, right, _ = labels[np.flatnonzero((np.sort(rows) == answered[twice[0], :2]).all(axis=1))[0]]
        raise mismatch(f"The pair {left!r} and {right!r} is labelled both yes and no.")
    first, second, matching = answered[answered[:, 0] != answered[:, 1]].T
    together, matching = clusters[first] == clusters[second], matching.astype(bool)
    right, true = int((together & matching).sum()), int(matching.sum())
    claimed = _pairs_within(clusters, sides) if complete else int(together.sum())
    return PairEvaluation(_pairwise(right, claimed, true), len(matching), right, claimed - right, true - right)


def compare(clusters: Labels, entities: Labels, sides: NDArray[np.bool_] | None = None) -> Evaluation:
    """Labels are 0 or more. Where nothing is claimed, precision is 1; where nothing is to be found, recall is 1."""
    both = np.unique(clusters * (entities.max(initial=0) + 1) + entities, return_inverse=True)[1]

    def mean_share(labels: Labels) -> float:
        return float(np.mean(np.bincount(both)[both] / np.bincount(labels)[labels]))

    right, claimed, true = (_pairs_within(labels, sides) for labels in (both, clusters, entities))
    return Evaluation(
        pairwise=_pairwise(right, claimed, true),
        b_cubed=_scores(mean_share(clusters), mean_share(entities)),
        records=len(clusters),
        clusters=int(np.count_nonzero(np.bincount(clusters))),
        entities=int(np.count_nonzero(np.bincount(entities))),
        right_pairs=right,
        wrong_pairs=claimed - right,
        missed_pairs=true - right,
    )


def _pairs_within(labels: Labels, sides: NDArray[np.bool_] | None) -> int:
    sizes = np.bincount(labels)
    if sides is None:
        return int((sizes * (sizes - 1) // 2).sum())
    on_the_right = np.bincount(labels[sides], minlength=len(sizes))
    return int((on_the_right * (sizes - on_the_right)).sum())


def _pairwise(right: int, claimed: int, true: int) -> Scores:
    return _scores(right / claimed if claimed else 1.0, right / true if true else 1.0)


def _scores(precision: float, recall: float) -> Scores:
    return Scores(precision, recall, 2 * precision * recall / (precision + recall) if precision + recall else 0.0)


def _rows_named(result: pa.Table, truth: pa.Table, id: str | None) -> Labels:
    """For each row of the truth, its row in the result."""
    others = [name for name in truth.column_names if name.casefold() != "source"]
    truth_id = next((name for name in (id, "id") if name and has_column(truth, name)), others[0] if others else None)
    if truth_id is None:
        if len(truth) != len(result):
            raise mismatch(f"A truth without ids needs a row for each of the result's {len(result):,}, in order.")
        return np.arange(len(result))

    wanted, ids = as_text(truth[find_column(truth, truth_id)]), ids_of(result, id or truth_id)
    sources, wanted_sources = sources_of(result), sources_of(truth)
    if sources is not None and wanted_sources is not None and pc.all(pc.is_in(wanted_sources, sources)).as_py():
        ids, wanted = with_sources(ids, sources), with_sources(wanted, wanted_sources)
    hint = "" if sources is None else " If several files use it, give the truth a column source."
    if (repeated := first_repeated(wanted)) is not None:
        raise mismatch(f"The id {repeated!r} names several rows of the truth.{hint}")
    return rows_of(wanted, ids, hint)
