"""How close a clustering is to the truth."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column, find_columns, has_column
from samegrain.matching.normalise import as_text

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
    """Over the pairs inside a cluster. In a link, only pairs across the two tables count."""
    b_cubed: Scores
    """The mean over records, of the share of a record's cluster that is right and of its entity that was found."""
    records: int
    clusters: int
    entities: int
    right_pairs: int
    wrong_pairs: int
    missed_pairs: int


def evaluate(result: pa.Table, truth: pa.Table, *, id: str | None = None, entity: str | None = None) -> Evaluation:
    """Score the rows of a result that the truth names.

    The truth has a row for each record: its id, its entity and, for a link, its `source`. One with no id column
    goes by row order. A record whose entity is empty is alone.
    """
    entity_at = _entity_column(truth, entity)
    sides = _sides(result)
    rows = _rows_named(result, sides, truth.remove_column(entity_at), id)
    clusters = _labels(result[find_column(result, "cluster_id", " in the result")])[rows]
    return compare(clusters, _labels(truth[entity_at]), None if sides is None else sides[rows])


def compare(clusters: Labels, entities: Labels, sides: NDArray[np.bool_] | None = None) -> Evaluation:
    """Labels are 0 or more. Where nothing is claimed, precision is 1; where nothing is to be found, recall is 1."""
    both = np.unique(clusters * (entities.max() + 1) + entities, return_inverse=True)[1]

    def pairs(labels: Labels) -> int:
        sizes = np.bincount(labels)
        if sides is None:
            return int((sizes * (sizes - 1) // 2).sum())
        on_the_right = np.bincount(labels[sides], minlength=len(sizes))
        return int((on_the_right * (sizes - on_the_right)).sum())

    def mean_share(labels: Labels) -> float:
        return float(np.mean(np.bincount(both)[both] / np.bincount(labels)[labels]))

    right, claimed, true = pairs(both), pairs(clusters), pairs(entities)
    return Evaluation(
        pairwise=_scores(right / claimed if claimed else 1.0, right / true if true else 1.0),
        b_cubed=_scores(mean_share(clusters), mean_share(entities)),
        records=len(clusters),
        clusters=int(np.count_nonzero(np.bincount(clusters))),
        entities=int(np.count_nonzero(np.bincount(entities))),
        right_pairs=right,
        wrong_pairs=claimed - right,
        missed_pairs=true - right,
    )


def _scores(precision: float, recall: float) -> Scores:
    return Scores(precision, recall, 2 * precision * recall / (precision + recall) if precision + recall else 0.0)


def _labels(column: pa.ChunkedArray) -> Labels:
    """A number for each distinct value, and one of its own for each missing value."""
    encoded = as_text(column).dictionary_encode()
    labels = encoded.indices.fill_null(-1).to_numpy().astype(np.int64)
    return np.where(labels < 0, len(encoded.dictionary) + np.arange(len(labels)), labels)


def _entity_column(truth: pa.Table, entity: str | None) -> int:
    known = entity or next((name for name in ENTITY_COLUMNS if has_column(truth, name)), None)
    if known is None:
        raise _mismatch(f"The truth has no column {ENTITY_COLUMNS[0]!r}. Say which one names the entity: --entity.")
    return find_column(truth, known, " in the truth")


def _sides(table: pa.Table) -> NDArray[np.bool_] | None:
    """Whether each row is from the right table, if `source` says so as a link's result does."""
    if not has_column(table, "source"):
        return None
    source = pc.ascii_lower(as_text(table[find_column(table, "source")]))
    if set(pc.unique(source).to_pylist()) != {"left", "right"}:
        return None
    return np.asarray(pc.equal(source, "right"))


def _rows_named(result: pa.Table, sides: NDArray[np.bool_] | None, truth: pa.Table, id: str | None) -> Labels:
    """For each row of the truth, its row in the result."""
    others = [name for name in truth.column_names if name.casefold() != "source"]
    truth_id = next((name for name in (id, "id") if name and has_column(truth, name)), others[0] if others else None)
    if truth_id is None:
        if len(truth) != len(result):
            raise _mismatch(f"A truth without ids needs a row for each of the result's {len(result):,}, in order.")
        return np.arange(len(result))

    wanted = as_text(truth[find_column(truth, truth_id)])
    if sides is None:
        ids = as_text(result[find_column(result, id or truth_id, " in the result (--id names another)")])
    else:
        left, right = (as_text(result[at]) for at in find_columns([result, result], id or truth_id))
        ids = pc.if_else(sides, right, left)
        if (wanted_sides := _sides(truth)) is not None:
            ids, wanted = _with_side(ids, sides), _with_side(wanted, wanted_sides)

    for where, names in (("result", ids.filter(pc.is_in(ids, wanted))), ("truth", wanted)):
        counts = pc.value_counts(names)
        if len(counts) < len(names):
            repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))[0].as_py()
            hint = "" if sides is None else " If both files use it, give the truth a column source: left or right."
            raise _mismatch(f"The id {repeated!r} names several rows of the {where}.{hint}")
    rows = pc.index_in(wanted, ids)
    if rows.null_count:
        first = wanted.filter(rows.is_null())[0].as_py()
        raise _mismatch(f"{rows.null_count:,} of the truth's records are not in the result, such as {first!r}.")
    return np.asarray(rows, np.int64)


def _with_side(ids: pa.Array, sides: NDArray[np.bool_]) -> pa.Array:
    prefixes = pc.if_else(sides, "right", "left").cast(ids.type)
    return pc.binary_join_element_wise(prefixes, ids, pa.scalar(":", ids.type))


def _mismatch(message: str) -> InvalidInput:
    return InvalidInput(message, "TRUTH_MISMATCH")
