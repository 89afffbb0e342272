"""The writes that a call makes, without a job: Resolve, deleting records, decisions and retraining."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from samegrain.datasets.entity_ids import among
from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources import for_records, stored_values
from samegrain.datasets.transaction import Transaction
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.loads import TRAINING_OPTIONS, training_options
from samegrain.er_coordinator.datasets.lookups import DEFAULT_LIMIT, add_candidates, as_table
from samegrain.er_coordinator.datasets.runners import for_call
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.errors import InvalidInput
from samegrain.jobs.messages import options_of
from samegrain.matching.model import recipe
from samegrain.matching.options import Options
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.service import Call
from samegrain.tables.read import read_table

_VERDICTS = {pb.VERDICT_SAME: True, pb.VERDICT_DIFFERENT: False, pb.VERDICT_FORGET: None}


def resolve(writer: DatasetWriter, request: pb.ResolveRequest, call: Call) -> pb.ResolveResponse:
    given = read_table(as_table([record.values for record in request.records]), note=lambda _: None)
    ids: list[str] = []

    def edit(transaction: Transaction) -> None:
        source, table = for_records(transaction.version.manifest, request.source, given)
        values = stored_values(table, source)
        own = table[source.id_column].to_pylist() if source.id_column in table.column_names else [None] * len(table)
        ids.clear()
        for record, id, row in zip(request.records, own, pa.table(values, source.columns).to_pylist(), strict=True):
            if not (filled := sorted(item for item in row.items() if item[1])):
                raise InvalidInput(f"Record number {len(ids) + 1:,} has no values.", "EMPTY_RECORD")
            # A blank id is none: as an id, it would make unrelated records replace each other.
            named = next((each for each in (record.id, id) if each and each.strip()), None)
            ids.append(named or hashlib.sha256(json.dumps(filled).encode()).hexdigest()[:24])
        transaction.put(source, pa.array(ids, TEXT), values)

    def answer(transaction: Transaction) -> pb.ResolveResponse:
        version, index = transaction.version, transaction.index
        rows, sharding = transaction.rows, writer.sharding(version.manifest, request.shard_by, call)
        entities, response = version.entities[rows], pb.ResolveResponse(change=transaction.change)
        facts = zip(
            ids, entities.tolist(), among(entities, transaction.created).tolist(), sharding(entities), strict=True
        )
        results = [
            response.results.add(id=id, entity_id=entity, created=new, shard=shard) for id, entity, new, shard in facts
        ]
        if index and call.may("match", f"datasets/{request.dataset}"):
            queries, may_read = index.records.take(rows), call.may("read", f"datasets/{request.dataset}")
            add_candidates(
                results, version, index, queries, DEFAULT_LIMIT, sharding, with_reasons=may_read, own_rows=rows
            )
        return response

    return writer.write(request.dataset, for_call(call), edit, answer)


def delete_records(writer: DatasetWriter, request: pb.DeleteRecordsRequest, call: Call) -> pb.DatasetChange:
    if request.all == bool(request.ids):
        raise InvalidInput("Either name the records to delete, or ask for all of the source.", "INVALID_OPTIONS")
    ids = pa.array(request.ids[:], TEXT)

    def edit(transaction: Transaction) -> None:
        version = transaction.version
        source = version.manifest.source_number(request.source)
        if request.all:
            transaction.delete(version.rows(source))
        else:
            rows = version.find(source, ids) if request.missing_ok else version.require(request.source, ids)
            transaction.delete(rows[rows >= 0])

    change = writer.write(request.dataset, for_call(call), edit, lambda transaction: transaction.change)
    if not change.deleted:  # perhaps a repeat of a call that was cut short after its commit
        writer.storage.scrub()
    return change


def decide(writer: DatasetWriter, request: pb.DecideRequest, call: Call) -> pb.DatasetChange:
    if any(decision.verdict not in _VERDICTS for decision in request.decisions):
        raise InvalidInput("A decision needs a verdict: same, different or forget.", "INVALID_OPTIONS")
    keys = [key for decision in request.decisions for key in (decision.first, decision.second)]

    def edit(transaction: Transaction) -> None:
        transaction.decide(
            _rows(transaction.version, keys).reshape(-1, 2), [_VERDICTS[each.verdict] for each in request.decisions]
        )

    return writer.write(request.dataset, for_call(call), edit, lambda transaction: transaction.change)


def retrain(writer: DatasetWriter, request: pb.RetrainDatasetRequest, call: Call) -> pb.RetrainDatasetResponse:
    options = options_of(request)
    typed = request.update_mask.paths or [field.name for field, _ in request.options.ListFields()]
    named = {*typed, *json.loads(request.options_json or "{}")}
    if others := sorted(named - {*TRAINING_OPTIONS}):
        raise InvalidInput(f"Retraining takes {', '.join(TRAINING_OPTIONS)}, and not {others[0]}.", "INVALID_OPTIONS")
    new_recipe = options.recipe if "recipe" in named else None
    if new_recipe is not None:
        recipe.loads(new_recipe)

    def edit(transaction: Transaction) -> None:
        before = Options(**transaction.version.manifest.options)
        if new_recipe is not None:  # a recipe fixes the columns, the folding and the threshold
            before = replace(before, on=(), raw=False, threshold=None)
        transaction.configure(
            options=training_options(replace(before, **{name: getattr(options, name) for name in named}))
        )
        transaction.retrain = True

    def answer(transaction: Transaction) -> pb.RetrainDatasetResponse:
        return pb.RetrainDatasetResponse(
            change=transaction.change, recipe=recipe.dumps(transaction.index.model) if transaction.index else ""
        )

    return writer.write(request.dataset, for_call(call, finishes=False), edit, answer, request.dry_run)


def _rows(version: Version, keys: Sequence[pb.RecordKey]) -> Rows:
    places: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key.source, []).append(place)
    rows = np.empty(len(keys), np.int64)
    for source, own in places.items():
        rows[own] = version.require(source, pa.array([keys[place].id for place in own], TEXT))
    return rows
