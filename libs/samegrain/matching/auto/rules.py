"""Applies what the user knows to pairs and clusters.

In order of rank: listed pairs, values that must agree and tables without duplicates, identifiers, and the model.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs, pair_numbers
from samegrain.matching.compare.agreement import NO_VALUE, agreement, spanning, value_labels
from samegrain.matching.compare.features import IS_PLACEHOLDER, describe
from samegrain.matching.compare.fields import sample_rows
from samegrain.matching.compare.records import Records, concatenate
from samegrain.matching.model.model import Model

if TYPE_CHECKING:
    from samegrain.matching.auto.index import Index

CERTAIN_BITS = 60.0
"""The score of a pair that a rule decides, for or against."""
MOST_HOLDERS = 50
"""An identifier's value that more distinct records have is obeyed only if the model finds most of them alike."""
MOST_PLACEHOLDERS = 2
"""The same, for a value that looks like a placeholder."""
SAMPLED_HOLDERS = 200


class Identities(NamedTuple):
    """Of one identifier."""

    field: int
    labels: NDArray[np.int32]
    """As `value_labels`, but NO_VALUE also for the values that are not obeyed."""
    overshared: list[tuple[int, int]]
    """For each of those, a row that has it, and how many do."""


def identities(
    model: Model, records: Records, rows: NDArray[Any], queries: int = 0, only: int | None = None
) -> list[Identities]:
    """The first `queries` records are only looked up, so they do not count as a value's holders."""
    found = []
    for at, field in enumerate(model.fields):
        if field.identifier and only in (None, at):
            labels, overshared = value_labels(records, rows, at, field.kind), []
            order = np.flatnonzero((labels != NO_VALUE) & (rows >= queries))
            order = order[np.argsort(labels[order], kind="stable")]
            values, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
            groups, refused = np.flatnonzero(counts > MOST_PLACEHOLDERS), []
            shaped = _are_placeholders(model, records, rows[order[starts[groups]]], at)
            suspect = shaped | (counts[groups] > MOST_HOLDERS)
            for group, most in zip(
                groups[suspect], np.where(shaped, MOST_PLACEHOLDERS, MOST_HOLDERS)[suspect], strict=True
            ):
                holders = rows[order[starts[group] : starts[group] + counts[group]]]
                if _are_unlike(model, records, holders[sample_rows(len(holders), SAMPLED_HOLDERS)], most):
                    refused.append(values[group])
                    overshared.append((int(holders[0]), len(holders)))
            labels[np.isin(labels, refused)] = NO_VALUE
            found.append(Identities(at, labels, overshared))
    return found


def _are_placeholders(model: Model, records: Records, rows: NDArray[Any], field: int) -> NDArray[np.bool_]:
    """By their shape. Each of the rows has a value."""
    described = describe(model.frequencies, records, rows, records, rows)
    return np.asarray(described.features[described.fields == field, IS_PLACEHOLDER] > 0)


def _are_unlike(model: Model, records: Records, rows: NDArray[Any], most: int) -> bool:
    """Records are paired in order of their hashes, so the order of the rows does not matter."""
    rows = rows[np.unique(records.hashes[rows].sum(axis=1, dtype=np.uint32), return_index=True)[1]]
    return len(rows) > most and bool(np.median(model.score(records, rows[1:], records, rows[:-1]).scores) < 0)


def exclusive_labels(index: "Index", rows: NDArray[Any]) -> NDArray[np.int32]:
    """(rows, rules): two records with different labels in a column, neither NO_VALUE, never share a cluster.

    There is a column for each field that must agree, then one for each table without duplicates.
    """
    fields, tables = enumerate(index.model.fields), index.tables_of(rows)
    columns = [value_labels(index.records, rows, at, field.kind) for at, field in fields if field.must_agree]
    columns += [np.where(tables == table, np.arange(len(rows)), NO_VALUE) for table in index.model.distinct_tables]
    return np.column_stack([np.empty((len(rows), 0), np.int32), *columns]).astype(np.int32)


def exclusive_rules(model: Model) -> list[str]:
    """The names of the columns of `exclusive_labels`."""
    names = [f"must-agree {field.name}" for field in model.fields if field.must_agree]
    return names + ["no-duplicates"] * len(model.distinct_tables)


def in_conflict(model: Model, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each pair differs in a field that must agree."""
    found = np.zeros(len(left), bool)
    for at, field in enumerate(model.fields):
        if field.must_agree:
            found |= agreement(a, left, b, right, at, field.kind) < 0
    return found


def decided(index: "Index", pairs: Pairs, rows: NDArray[Any]) -> tuple[NDArray[np.float32], Pairs]:
    """The rules' score for each of the pairs that `rows` found, or NaN; and pairs that join them to all who share
    an identifier with them."""
    model, records, scores = index.model, index.records, np.full(len(pairs.left), np.nan, np.float32)
    joining = [join_pairs([])]
    if any(field.identifier for field in model.fields):
        if len(rows) == index.size or index.plan.blocks.size:  # with blocks, the index finds no holder in another
            involved, left, right = np.arange(index.size), *pairs[:2]
        else:
            involved = np.unique(np.concatenate([rows, *pairs[:2], index.holders(records, rows)]))
            left, right = (np.searchsorted(involved, end).astype(np.int32) for end in pairs[:2])
        exclusive, wanted = exclusive_labels(index, involved), np.isin(involved, rows)
        for _, labels, _ in identities(model, records, involved, index.queries):
            scores[(labels[left] == labels[right]) & (labels[left] != NO_VALUE)] = CERTAIN_BITS
            joining.append(_certain(*involved[_joining(labels, exclusive, wanted)].T))
    scores[kept_apart(index, pairs)] = -CERTAIN_BITS
    joined = join_pairs(joining)
    return scores, joined.take(~kept_apart(index, joined))


def joined_by(index: "Index", field: int) -> tuple[Pairs, Identities]:
    """Pairs that join all who share a value of one identifier, unless clustering finds a rule that outranks it."""
    rows = np.arange(index.size)
    [found] = identities(index.model, index.records, rows, only=field)
    return _certain(*_joining(found.labels, exclusive_labels(index, rows), np.ones(index.size, bool)).T), found


def kept_apart(index: "Index", pairs: Pairs) -> NDArray[np.bool_]:
    apart = in_conflict(index.model, index.records, pairs.left, index.records, pairs.right)
    if index.model.distinct_tables:
        tables = index.tables_of(pairs.left)
        apart |= (tables == index.tables_of(pairs.right)) & np.isin(tables, index.model.distinct_tables)
    return apart


def _joining(labels: NDArray[Any], exclusive: NDArray[Any], wanted: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(pairs, 2): a chain through the holders of a value that nothing tells apart, and pairs between such chains."""
    order = np.lexsort((~wanted, *exclusive.T, labels))
    order = order[labels[order] != NO_VALUE]
    signatures = np.column_stack([labels, exclusive])[order]
    follows = (signatures[1:] == signatures[:-1]).all(axis=1)
    found, heads = [np.column_stack([order[:-1], order[1:]])[follows]], np.append(order[:1], order[1:][~follows])
    for gap in range(1, MOST_HOLDERS):
        if not (shared := labels[heads[gap:]] == labels[heads[:-gap]]).any():
            break
        found.append(np.column_stack([heads[:-gap], heads[gap:]])[shared])
    pairs = np.concatenate(found)
    return np.asarray(pairs[wanted[pairs].any(axis=1)])


def _certain(left: NDArray[Any], right: NDArray[Any]) -> Pairs:
    return Pairs(left.astype(np.int32), right.astype(np.int32), np.full(len(left), CERTAIN_BITS, np.float32))


def with_rules(index: "Index", queries: Records, pairs: Pairs) -> Pairs:
    """The (query, row, score) of a search, with the rules' decisions and the rows that share a query's identifier."""
    model, holders, sharing = index.model, index.holders(queries, np.arange(queries.size)), []
    if len(holders):
        both = concatenate([queries, index.records.take(holders)], len(model.fields))
        for _, labels, _ in identities(model, both, np.arange(both.size), queries.size):
            own, stored = labels[: queries.size], labels[queries.size :]
            query, holder = with_same_label(own, stored, SAMPLED_HOLDERS)
            sharing.append(_certain(query, holders[holder]))
    pairs = join_pairs([*sharing, pairs])
    pairs = pairs.take(np.unique(pairs.left.astype(np.int64) * index.size + pairs.right, return_index=True)[1])
    pairs.score[in_conflict(model, queries, pairs.left, index.records, pairs.right)] = -CERTAIN_BITS
    return pairs


def with_same_label(own: NDArray[Any], others: NDArray[Any], most: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The places in `own` and in `others` of each pair with one label; `most` for each of `own`."""
    order = np.argsort(others, kind="stable")
    starts, stops = (np.searchsorted(others[order], own, side) for side in ("left", "right"))
    counts = np.minimum(stops - starts, most) * (own != NO_VALUE)
    places = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
    return np.repeat(np.arange(len(own)), counts), order[places]


def merged(pairs: Pairs, joining: Pairs) -> Pairs:
    """`pairs` are distinct and in order, and so is the result."""
    if not len(joining.left):
        return pairs
    fresh = ~np.isin(pair_numbers(*joining[:2]), pair_numbers(*pairs[:2]))
    return distinct_pairs(join_pairs([pairs, joining.take(fresh)]))


class Contradiction(NamedTuple):
    rule: str
    """The one that gave way."""
    cause: str
    rows: tuple[int, int]


def contradictions(index: "Index", found: Sequence[Identities], clusters: NDArray[Any]) -> list[Contradiction]:
    """One for each identifier's value that is in several clusters, and for each cluster with values that must agree
    and do not."""
    fields, names = index.model.fields, exclusive_rules(index.model)
    exclusive = exclusive_labels(index, np.arange(index.size))
    listed = [
        Contradiction(name, "a must-match pair", tuple(pair))
        for name, labels in zip(names, exclusive.T, strict=True)
        for pair in spanning(np.where(labels == NO_VALUE, NO_VALUE, clusters), labels).tolist()
    ]
    held = np.full_like(exclusive, NO_VALUE)
    np.maximum.at(held, clusters, exclusive)
    for field, labels, _ in found:
        for pair in spanning(labels, clusters).tolist():
            one, other = held[clusters[pair]]
            causes = [name for name, a, b in zip(names, one, other, strict=True) if NO_VALUE != a != b != NO_VALUE]
            cause = next(iter(causes), "a never-match pair or --duplicates")
            listed.append(Contradiction(f"identifier {fields[field].name}", cause, tuple(pair)))
    return listed
