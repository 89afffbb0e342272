"""Lays the answers of Match out as the table of a lookup."""

from collections.abc import Sequence

import pyarrow as pa

from samegrain.matching.columns.names import find_column, has_column
from samegrain.matching.resolution import candidate_table
from samegrain.proto.v1.datasets_pb2 import Dataset, MatchCandidate
from samegrain.tables.results import lookup_table, with_free_names


def known_columns(queries: pa.Table, dataset: Dataset, source: str) -> pa.Table:
    """Those of the source that has most of them. If none has any, all, so that the refusal suggests the near ones."""
    choices = [[*own.columns] for own in dataset.sources if source in ("", own.name)]
    choices += [] if source else [[each.column for own in dataset.sources for each in own.pairings]]
    found = [{find_column(queries, name) for name in names if has_column(queries, name)} for names in choices]
    most: set[int] = max(found, key=len, default=set())
    return queries.select(sorted(most)) if most else queries


def match_table(queries: pa.Table, dataset: Dataset, found: Sequence[Sequence[MatchCandidate]], top: int) -> pa.Table:
    listed = [each for own in found for each in own]
    keys = {"entity_id": pa.int64(), "source": pa.string(), "id": pa.string()}
    keys |= {"shard": pa.string()} if dataset.shard_by or any(each.shard for each in listed) else {}
    master = {name: pa.array([getattr(each, name) for each in listed], kind) for name, kind in keys.items()}
    columns = dict.fromkeys(name for source in dataset.sources for name in source.columns)
    values = pa.table({name: pa.array([each.values.get(name) for each in listed], pa.string()) for name in columns})
    values = with_free_names(values, master)
    master |= dict(zip(values.column_names, values.columns, strict=True))
    places = [query * top + rank for query, own in enumerate(found) for rank in range(len(own))]
    scores, matching = [each.score for each in listed], [each.is_match for each in listed]
    candidates = candidate_table(len(queries), top, places, range(len(listed)), scores, matching)
    return lookup_table(queries, pa.table(master), candidates)
