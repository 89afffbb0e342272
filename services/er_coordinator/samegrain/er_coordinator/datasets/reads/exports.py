"""A version as a table: every record with its entity, or one golden record for each entity."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.datasets.entity_ids import Ids
from samegrain.datasets.golden import golden_records
from samegrain.datasets.pages import TEXT, in_order
from samegrain.datasets.sources.reading import unified_rows
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput
from samegrain.jobs.bundles import Buffer
from samegrain.jobs.transfer import table_file
from samegrain.matching.resolution import Resolution, Summary, row_table
from samegrain.proto.v1.datasets_pb2 import ExportDatasetRequest
from samegrain.tables.results import moved_columns


def export(version: Version, request: ExportDatasetRequest, shards: Callable[[str, Ids], list[str]]) -> Buffer:
    if (request.rules or request.provenance) and not request.golden:
        raise InvalidInput("Rules and provenance belong to golden records: add --golden.", "INVALID_OPTIONS")
    rows, names = version.rows(), pa.array([source.name for source in version.manifest.sources], TEXT)
    entities, groups = np.unique(version.entities[rows], return_inverse=True)
    by_entity = {"entity_id": pa.array(entities)}
    if request.shard_by:
        by_entity["shard"] = pa.array(shards(request.shard_by, entities), pa.string())
    if request.golden:
        first = {"entity_id": by_entity.pop("entity_id"), "records": np.bincount(groups)}
        values, came_from = golden_records(version, rows, groups, request.rules)
        if request.provenance:
            keys = pc.binary_join_element_wise(names.take(version.sources), version.pages.ids(), pa.scalar(":", TEXT))
            keys = keys.combine_chunks()
            by_entity |= {f"{name}_from": keys.take(pa.array(own, mask=own < 0)) for name, own in came_from.items()}
        table = _framed(first, values, by_entity)
    else:
        first = {"source": names.take(version.sources[rows]), "id": version.pages.ids().take(rows)}
        if request.unified:
            values = unified_rows(version, rows)[0]
        else:
            values = in_order([(places, own) for _, places, own in version.by_source(rows)])
        clusters = row_table(groups, version.scores[rows])
        last = dict(zip(clusters.column_names, clusters.columns, strict=True))
        table = _framed(first, values, last | {name: column.take(groups) for name, column in by_entity.items()})
    return table_file(table, request)


def _framed(first: Mapping[str, Any], values: pa.Table, last: Mapping[str, Any]) -> pa.Table:
    """A column of the user's that is named like one of ours is renamed, as in a job's result."""
    moved = moved_columns([values], Resolution(pa.table({**first, **last}), cast(Summary, {})))
    names = [moved.get(name, name) for name in values.column_names]
    return pa.table([*first.values(), *values.columns, *last.values()], [*first, *names, *last])
