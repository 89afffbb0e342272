"""The read-only RPCs on records and entities: Match, FollowIds and GetEntity."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from samegrain.datasets.entity_ids import REMOVED, Ids, among, follow
from samegrain.datasets.golden import golden_values
from samegrain.datasets.matcher import Matcher, encoded
from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources import MAX_COLUMNS, for_query
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.writer import Sharding
from samegrain.errors import InvalidInput, LimitExceeded, NotFound
from samegrain.matching.auto.explanation import reasons
from samegrain.matching.auto.index import Index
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
    version, index = matcher.version, matcher.index
    response = pb.MatchResponse(version=version.manifest.version)
    results = [response.results.add() for _ in range(len(table))]
    if index:
        queries = encoded(index.model, *for_query(version.manifest, request.source, table))
        add_candidates(
            results,
            version,
            index,
            queries,
            limit,
            sharding,
            with_values=request.with_values,
            with_reasons=with_reasons,
        )
    return response


def add_candidates(
    results: Sequence[pb.MatchResult | pb.ResolvedRecord],
    version: Version,
    index: Index,
    queries: Records,
    limit: int,
    sharding: Sharding,
    *,
    with_reasons: bool,
    own_rows: Rows | None = None,
    with_values: bool = False,
) -> None:
    """Give each query's result its best entities, each by its closest record. `own_rows` are not counted.

    Reasons say which fields agree, and so confirm a guess at a stored value: they are for those who may read.
    """
    model, pairs = index.model, index.search(queries)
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
            values[place] = _filled(record)
    return values


def follow_ids(version: Version, ids: Sequence[int], sharding: Sharding) -> pb.FollowIdsResponse:
    if len(ids) > MAX_IDS:
        raise LimitExceeded(f"One call follows at most {MAX_IDS:,} IDs, not {len(ids):,}.", "TOO_MANY_IDS")
    asked = np.array(ids, np.int64)
    ends = follow(version.feed, asked)
    live = among(ends, version.entities[among(version.entities, ends)]) & (ends != 0)
    states = np.select(
        [live & (ends == asked), live, _removed(version, ends)],
        [pb.ENTITY_STATE_CURRENT, pb.ENTITY_STATE_MERGED, pb.ENTITY_STATE_REMOVED],
        pb.ENTITY_STATE_UNKNOWN,
    )
    response, shards = pb.FollowIdsResponse(), iter(sharding(ends[live]))
    for state, entity in zip(states.tolist(), (ends * live).tolist(), strict=True):
        response.results.add(state=state, entity_id=entity, shard=next(shards) if entity else "")
    return response


def get_entity(version: Version, request: pb.GetEntityRequest, sharding: Sharding) -> pb.GetEntityResponse:
    if request.HasField("record"):
        entity = version.entities[version.require(request.record.source, pa.array([request.record.id], TEXT))]
    else:
        entity = follow(version.feed, np.array([request.entity_id]))
    rows = np.flatnonzero(version.entities == entity[0]) if entity[0] else np.empty(0, np.int64)
    if not len(rows) and _removed(version, entity)[0]:
        raise NotFound(f"The records of entity {request.entity_id} have all been deleted.", "ENTITY_REMOVED")
    if not len(rows):
        raise NotFound(
            f"The dataset {version.manifest.name!r} never had an entity {request.entity_id}.", "UNKNOWN_ENTITY"
        )
    listed = rows[:MOST_LISTED]
    return pb.GetEntityResponse(
        entity_id=int(entity[0]),
        size=len(rows),
        records=[
            pb.EntityRecord(source=version.source_of(row), id=version.pages.id(row), values=values)
            for row, values in zip(listed, values_of(version, listed), strict=True)
        ],
        golden=_filled(golden_values(version, rows, np.zeros_like(rows), ()).to_pylist()[0]),
        shard=sharding(entity)[0],
    )


def _removed(version: Version, ids: Ids) -> np.ndarray:
    return among(ids, version.feed["entity"][version.feed["kind"] == REMOVED])


def _filled(record: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in record.items() if value}
