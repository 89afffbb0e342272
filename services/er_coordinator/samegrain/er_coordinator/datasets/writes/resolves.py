"""Resolve: stores a few records, and gives each its entity."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.datasets.entity_ids import among
from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.matcher import Matcher
from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources.reading import for_records, stored_values
from samegrain.datasets.transaction import Transaction
from samegrain.er_coordinator.datasets.reads.lookups import DEFAULT_LIMIT, add_candidates, as_table
from samegrain.er_coordinator.datasets.requests import request_id
from samegrain.er_coordinator.datasets.runners import for_call
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.errors import InvalidInput, WrongState
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.service import Call
from samegrain.tables.read import read_table


class Resolve:
    def __init__(self, writer: DatasetWriter, request: pb.ResolveRequest, call: Call) -> None:
        if request.mode not in pb.ResolveMode.values():
            raise InvalidInput("The mode is patch or replace, or is left out.", "INVALID_OPTIONS")
        self._writer, self._request, self._call = writer, request, call
        self._sent = as_table([record.values for record in request.records])
        self._given = read_table(self._sent, note=lambda _: None)
        self._ids: list[str] = []

    def run(self) -> pb.ResolveResponse:
        request, call = self._request, self._call
        once = request_id(request, call, self._revived, _without_records)
        return self._writer.write(
            request.dataset, pb.WRITE_KIND_RESOLVE, for_call(call), self._apply, self._answer, request=once
        )

    def _read(self, manifest: Manifest) -> tuple[Source, pa.Table]:
        """The records' source, and the records under its headers. It also works out their ids."""
        source, table = for_records(manifest, self._request.source, self._given)
        own = table[source.id_column].to_pylist() if source.id_column in table.column_names else [None] * len(table)
        rows = pa.table(stored_values(table, source), source.columns).to_pylist()
        self._ids = []
        for record, id, row in zip(self._request.records, own, rows, strict=True):
            # A blank id is none: as an id, it would make unrelated records replace each other.
            named = next((each for each in (record.id, id) if each and each.strip()), None)
            filled = sorted(item for item in row.items() if item[1])
            self._ids.append(named or hashlib.sha256(json.dumps(filled).encode()).hexdigest()[:24])
        return source, table

    def _apply(self, transaction: Transaction) -> None:
        source, table = self._read(transaction.version.manifest)
        ids, values = pa.array(self._ids, TEXT), stored_values(table, source)
        if self._request.mode != pb.RESOLVE_MODE_REPLACE:
            sent = dict(zip(table.column_names, self._sent.columns, strict=True))
            left_out = [sent[name].is_null() if name in sent else True for name in source.columns]
            patched = transaction.version.patched(source, ids, values, left_out)
            if self._request.mode != pb.RESOLVE_MODE_PATCH:
                _refuse_loss(source, ids, values, patched)
            values = patched
        if not (filled := np.any([np.asarray(own.is_valid()) for own in values], axis=0)).all():
            raise InvalidInput(f"Record number {filled.argmin() + 1:,} has no values.", "EMPTY_RECORD")
        transaction.put(source, ids, values, self._request.with_erased)
        if source.from_file and transaction.change.updated:
            self._call.require("update", f"datasets/{self._request.dataset}")
        if transaction.change.suppressed:
            raise WrongState(
                f"The record {self._ids[transaction.rows.argmin()][:200]!r} was erased, so nothing was stored. "
                "--with-erased stores it again.",
                "RECORD_ERASED",
            )

    def _answer(self, transaction: Transaction) -> pb.ResolveResponse:
        entities, response = (
            transaction.version.entities[transaction.rows],
            pb.ResolveResponse(change=transaction.change),
        )
        for entity, created in zip(entities.tolist(), among(entities, transaction.created).tolist(), strict=True):
            response.results.add(entity_id=entity, created=created)
        return self._completed(response, transaction.matcher, transaction.rows)

    def _revived(self, stored: bytes, matcher: Matcher) -> pb.ResolveResponse:
        version = matcher.version
        self._read(version.manifest)
        rows = version.find(version.manifest.source_number(self._request.source), pa.array(self._ids, TEXT))
        return self._completed(pb.ResolveResponse.FromString(stored), matcher, rows)

    def _completed(self, response: pb.ResolveResponse, matcher: Matcher, rows: Rows) -> pb.ResolveResponse:
        """With the ids, the shards and, for the records that are still stored, the candidates."""
        call, resource = self._call, f"datasets/{self._request.dataset}"
        sharding = self._writer.sharding(matcher.version.manifest, self._request.shard_by, call)
        shards = sharding(np.array([result.entity_id for result in response.results], np.int64))
        for result, id, shard in zip(response.results, self._ids, shards, strict=True):
            result.id, result.shard = id, shard
        if matcher.index and call.may("match", resource) and len(stored := np.flatnonzero(rows >= 0)):
            add_candidates(
                [response.results[at] for at in stored.tolist()],
                matcher,
                matcher.index.records.take(rows[stored]),
                matcher.version.manifest.source_number(self._request.source),
                DEFAULT_LIMIT,
                sharding,
                with_reasons=call.may("read", resource),
                own_rows=rows[stored],
            )
        return response


def _without_records(response: pb.ResolveResponse) -> bytes:
    results = [pb.ResolvedRecord(entity_id=each.entity_id, created=each.created) for each in response.results]
    return pb.ResolveResponse(results=results, change=response.change).SerializeToString()


def _refuse_loss(source: Source, ids: pa.Array, given: Sequence[Any], patched: Sequence[Any]) -> None:
    for name, before, after in zip(source.columns, given, patched, strict=True):
        if after.null_count < before.null_count:
            id = ids.filter(pc.and_(before.is_null(), after.is_valid()))[0].as_py()
            raise WrongState(
                f"The stored record {id[:200]!r} has a value in {name!r}, which this one leaves out. Say --patch to "
                "keep such values, or --replace to clear them.",
                "VALUES_LEFT_OUT",
            )
