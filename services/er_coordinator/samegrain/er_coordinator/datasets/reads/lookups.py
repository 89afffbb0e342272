"""The read-only RPCs on records and entities: Match, FollowIds and GetEntity."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from samegrain.datasets.entity_ids import REMOVED, among, ended_by, follow
from samegrain.datasets.golden import golden_records
from samegrain.datasets.matcher import Matcher, encoded
from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources.reading import MAX_COLUMNS, for_query
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.writer import Sharding
from samegrain.errors import InvalidInput, LimitExceeded, NotFound
from samegrain.matching.auto.explanation import reasons
from samegrain.matching.compare.records import Records
from samegrain.matching.model.weights import compare, probability
from samegrain.proto.v1 import datasets_pb2 as pb

MAX_RECORDS, MAX_IDS = 10_000, 100_000
DEFAULT_LIMIT, MAX_LIMIT, MAX_CANDIDATES = 3, 40, 50_000
MOST_LISTED = 1000


def as_table(records: Sequence[Mapping[str, str]]) -> pa.Table:
    if len(records) > MAX_RECORDS:
        raise LimitExceeded(
            f"One call takes at most {MAX_RECORDS:,} records, not {len(records):,}.", "TOO_MANY_RECORDS"
        )
    names = sorted({name for values in records for name in values})
    if len(names) > MAX_COLUMNS:
        raise LimitExceeded(f"Records have at most {MAX_COLUMNS:,} columns.", "TOO_MANY_COLUMNS")
    if not names or not all(names):
        raise InvalidInput("Give at least one record, with values under the names of columns.", "EMPTY_RECORD")
    return pa.table({name: pa.array([values.get(name) for values in records], TEXT) for name in names})


def match(matcher: Matcher, request: pb.MatchRequest, sharding: Sharding, *, with_reasons: bool) -> pb.MatchResponse:
    table, limit = as_table([record.values for record in request.records]), request.limit or DEFAULT_LIMIT
    if limit > MAX_LIMIT or limit * len(table) > MAX_CANDIDATES:
        raise LimitExceeded(
            f"One call gives at most {MAX_LIMIT} entities for a record, and {MAX_CANDIDATES:,} in all.",
            "TOO_MANY_MATCHES",
        )
    version = matcher.version
    response = pb.MatchResponse(version=version.manifest.version)
    results = [response.results.add() for _ in range(len(table))]
    if matcher.index:
        add_candidates(
            results,
            matcher,
            encoded(matcher.model, *for_query(version.manifest, request.source, table)),
            version.manifest.source_number(request.source) if request.source else None,
            limit,
            sharding,
            with_values=request.with_values,
            with_reasons=with_reasons,
            poor_too=request.include_poor,
        )
    return response


def add_candidates(
    results: Sequence[pb.MatchResult | pb.ResolvedRecord],
    matcher: Matcher,
    queries: Records,
    source: int | None,
    limit: int,
    sharding: Sharding,
    *,
    with_reasons: bool,
    own_rows: Rows | None = None,
    with_values: bool = False,
    poor_too: bool = False,
) -> None:
    """Give each query's result its best entities, each by its closest record. `own_rows` are not counted.

    Reasons say which fields agree, and so confirm a guess at a stored value: they are for those who may read.
    """
    assert matcher.index
    version, index, model = matcher.version, matcher.index, matcher.model
    pairs = matcher.search(queries, source, limit if poor_too else 0)
    if own_rows is not None:
        pairs = pairs.take(pairs.right != own_rows[pairs.left])
    entities = version.entities[pairs.right]
    order = np.lexsort((entities, pairs.left))
    pairs = pairs.take(
        np.sort(order[(np.diff(entities[order], prepend=0) | np.diff(pairs.left[order], prepend=-1)) != 0])
    )
    pairs = pairs.take(np.arange(len(pairs.left)) - np.searchsorted(pairs.left, pairs.left) < limit)

    rows, cut_bits, weights = pairs.right.astype(np.int64), model.cut_bits, model.learned.weights
    entities, compared = (
        version.entities[rows],
        compare(model.frequencies, weights, queries, pairs.left, index.records, rows),
    )
    columns = (
        pairs.left,
        rows,
        entities,
        probability(pairs.score),
        pairs.score,
        compared.levels,
        compared.terms(weights.levels),
    )
    values = values_of(version, rows) if with_values else [None] * len(rows)
    for shard, own, (query, row, entity, score, bits, levels, terms) in zip(
        sharding(entities), values, zip(*(column.tolist() for column in columns), strict=True), strict=True
    ):
        add_reason = (
            results[query]
            .candidates.add(
                entity_id=entity,
                score=score,
                is_match=bits >= cut_bits,
                source=version.source_of(row),
                id=version.pages.id(row),
                shard=shard,
                values=own,
            )
            .reasons.add
        )
        for field, level, weight in reasons(model, bits, levels, terms) if with_reasons else ():
            if level != "missing":
                add_reason(field=field, level=level, bits=weight)


def values_of(version: Version, rows: Rows) -> list[dict[str, str]]:
    values: list[dict[str, str]] = [{}] * len(rows)
    for _, places, table in version.by_source(rows):
        for place, record in zip(places, table.to_pylist(), strict=True):
            values[place] = filled(record)
    return values


def follow_ids(version: Version, ids: Sequence[int], sharding: Sharding) -> pb.FollowIdsResponse:
    if len(ids) > MAX_IDS:
        raise LimitExceeded(f"One call follows at most {MAX_IDS:,} IDs, not {len(ids):,}.", "TOO_MANY_IDS")
    asked = np.array(ids, np.int64)
    ends = follow(version.feed, asked)
    live = among(ends, version.entities[among(version.entities, ends)]) & (ends != 0)
    states = np.select(
        [live & (ends == asked), live, ended_by(version.feed, ends, REMOVED)],
        [pb.ENTITY_STATE_CURRENT, pb.ENTITY_STATE_MERGED, pb.ENTITY_STATE_REMOVED],
        pb.ENTITY_STATE_UNKNOWN,
    )
    response, shards = pb.FollowIdsResponse(), iter(sharding(ends[live]))
    for state, entity in zip(states.tolist(), (ends * live).tolist(), strict=True):
        response.results.add(state=state, entity_id=entity, shard=next(shards) if entity else "")
    return response


def named_entity(version: Version, request: Any, retired_too: bool = False) -> int:
    """What a request's `entity_id` or `record` stands for now. It may have been removed.

    With `retired_too`, a record that is only in the history stands for the entity that it was taken out of.
    """
    if request.HasField("record"):
        source, ids = request.record.source, pa.array([request.record.id], TEXT)
        row = version.latest(version.manifest.source_number(source), ids)[0] if retired_too else -1
        return _last_entity(version, row if row >= 0 else version.require(source, ids)[0])
    entity = follow(version.feed, np.array([request.entity_id]))
    if not entity[0] or not ((version.entities == entity[0]).any() or ended_by(version.feed, entity, REMOVED)[0]):
        raise NotFound(
            f"The dataset {version.manifest.name!r} never had an entity {request.entity_id}.", "UNKNOWN_ENTITY"
        )
    return int(entity[0])


def live_entity(version: Version, request: Any) -> int:
    if not (version.entities == (entity := named_entity(version, request))).any():
        raise entity_removed(request.entity_id)
    return entity


def entity_removed(entity: int) -> NotFound:
    return NotFound(f"The records of entity {entity} have all been deleted.", "ENTITY_REMOVED")


def _last_entity(version: Version, row: int) -> int:
    if version.entities[row]:
        return int(version.entities[row])
    changes = version.changes.since()
    return int(follow(version.feed, changes["before"][changes["row"] == row][-1:])[0])


def get_entity(version: Version, request: pb.GetEntityRequest, sharding: Sharding) -> pb.GetEntityResponse:
    entity = live_entity(version, request)
    rows = np.flatnonzero(version.entities == entity)
    golden = golden_records(version, rows, np.zeros_like(rows), request.rules)
    return pb.GetEntityResponse(
        entity_id=entity,
        size=len(rows),
        records=records_of(version, rows[:MOST_LISTED]),
        golden=filled(golden.values.to_pylist()[0]),
        golden_from={
            column: pb.RecordKey(source=version.source_of(row), id=version.pages.id(row))
            for column, [row] in golden.rows.items()
            if row >= 0
        },
        shard=sharding(np.array([entity]))[0],
    )


def records_of(version: Version, rows: Rows) -> list[pb.EntityRecord]:
    return [
        pb.EntityRecord(source=version.source_of(row), id=version.pages.id(row), values=values)
        for row, values in zip(rows, values_of(version, rows), strict=True)
    ]


def filled(record: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in record.items() if value}
