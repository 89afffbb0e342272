"""The writes that a call makes besides Resolve: deleting, deciding, retraining, pairing and rolling back."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from samegrain.datasets.erasure import rows_to_erase
from samegrain.datasets.history import rollback
from samegrain.datasets.pages import TEXT, Rows
from samegrain.datasets.sources.pairing import parse_pairs, repaired
from samegrain.datasets.training_options import TRAINING_OPTIONS, check_fit_for_datasets, training_options
from samegrain.datasets.transaction import Transaction
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.reads.lookups import entity_removed, named_entity
from samegrain.er_coordinator.datasets.requests import request_id
from samegrain.er_coordinator.datasets.runners import for_call
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.errors import InvalidInput, WrongState
from samegrain.jobs.messages import options_of
from samegrain.matching.model import recipe
from samegrain.matching.options import Options
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.service import Call

_VERDICTS = {pb.VERDICT_SAME: True, pb.VERDICT_DIFFERENT: False, pb.VERDICT_FORGET: None}


def delete_records(writer: DatasetWriter, request: pb.DeleteRecordsRequest, call: Call) -> pb.DatasetChange:
    if request.all == bool(request.ids):
        raise InvalidInput("Either name the records to delete, or ask for all of the source.", "INVALID_OPTIONS")
    ids = pa.array(request.ids[:], TEXT)

    def edit(transaction: Transaction) -> None:
        version = transaction.version
        source = version.manifest.source_number(request.source)
        if request.all:
            transaction.delete(np.flatnonzero((version.sources == source) & np.asarray(version.pages.ids().is_valid())))
            return
        rows = version.latest(source, ids)  # a snapshot or a rollback may have taken a record out and kept its values
        if (rows < 0).any() and not request.missing_ok:
            version.require(request.source, ids.filter(rows < 0))
        transaction.delete(rows[rows >= 0])

    return _scrubbed(writer, _changed(writer, request, call, pb.WRITE_KIND_DELETE, edit))


def erase(writer: DatasetWriter, request: pb.EraseEntityRequest, call: Call) -> pb.DatasetChange:
    def edit(transaction: Transaction) -> None:
        entity = named_entity(transaction.version, request, retired_too=True)
        call.note(entity=str(entity))
        rows, replaced = rows_to_erase(transaction.version, entity)
        if not (len(rows) or len(replaced)):
            raise entity_removed(entity)
        transaction.erase(rows, replaced)

    return _scrubbed(writer, _changed(writer, request, call, pb.WRITE_KIND_ERASE, edit))


def decide(writer: DatasetWriter, request: pb.DecideRequest, call: Call) -> pb.DatasetChange:
    if any(decision.verdict not in _VERDICTS for decision in request.decisions):
        raise InvalidInput("A decision needs a verdict: same, different or forget.", "INVALID_OPTIONS")
    keys = [key for decision in request.decisions for key in (decision.first, decision.second)]

    def edit(transaction: Transaction) -> None:
        verdicts = [_VERDICTS[each.verdict] for each in request.decisions]
        transaction.decide(_rows(transaction.version, keys).reshape(-1, 2), verdicts, call.principal, request.reviewer)

    return _changed(writer, request, call, pb.WRITE_KIND_DECIDE, edit)


def retrain(writer: DatasetWriter, request: pb.RetrainDatasetRequest, call: Call) -> pb.RetrainDatasetResponse:
    options = options_of(request)
    typed = request.update_mask.paths or [field.name for field, _ in request.options.ListFields()]
    named = {*typed, *json.loads(request.options_json or "{}")}
    if others := sorted(named - {*TRAINING_OPTIONS}):
        raise InvalidInput(f"Retraining takes {', '.join(TRAINING_OPTIONS)}, and not {others[0]}.", "INVALID_OPTIONS")
    options = recipe.as_options(Options(**{name: getattr(options, name) for name in named}))
    check_fit_for_datasets(options)
    named |= training_options(options).keys()
    if options.recipe is not None:
        recipe.loads(options.recipe)

    def edit(transaction: Transaction) -> None:
        before = Options(**transaction.version.manifest.options)
        if options.recipe is not None:  # a saved recipe fixes the columns, the folding, the threshold and the rules
            before = Options()
        transaction.configure(
            options=training_options(replace(before, **{name: getattr(options, name) for name in named}))
        )
        transaction.retrain, transaction.recluster = True, not request.keep_entities

    def answer(transaction: Transaction) -> pb.RetrainDatasetResponse:
        change, matcher = transaction.change, transaction.matcher
        if change.moved and not (request.yes or request.dry_run):
            raise WrongState(
                f"Clustering again would give {change.moved:,} of the {matcher.version.manifest.records:,} records "
                f"another ID, in {change.merged:,} merges and {change.split:,} splits, so nothing was changed. --yes "
                "goes ahead, and --keep-entities only learns the model.",
                "IDS_WOULD_CHANGE",
            )
        return pb.RetrainDatasetResponse(change=change, recipe=recipe.dumps(matcher.model) if matcher.index else "")

    runner = for_call(call, finishes=False)
    return writer.write(request.dataset, pb.WRITE_KIND_RETRAIN, runner, edit, answer, request.dry_run)


def pair_columns(writer: DatasetWriter, request: pb.PairColumnsRequest, call: Call) -> pb.DatasetChange:
    if not (request.pair or request.unpair):
        raise InvalidInput("Give a pairing as COLUMN=HEADER, or a header to --unpair.", "INVALID_OPTIONS")

    def edit(transaction: Transaction) -> None:
        manifest = transaction.version.manifest
        known = manifest.sources[manifest.source_number(request.source)]
        source = repaired(known, parse_pairs(manifest, known.columns, request.pair), request.unpair)
        transaction.configure(sources=manifest.with_source(source))
        transaction.retrain = source.readings != known.readings

    runner = for_call(call, finishes=False)
    return writer.write(request.dataset, pb.WRITE_KIND_PAIR, runner, edit, lambda transaction: transaction.change)


def roll_back(writer: DatasetWriter, request: pb.RollBackDatasetRequest, call: Call) -> pb.RollBackDatasetResponse:
    response = pb.RollBackDatasetResponse()

    def edit(transaction: Transaction) -> None:
        rollback.check_reachable(transaction.version.manifest, request.version)
        if request.version < transaction.version.manifest.version:
            then = writer.storage.as_of(request.dataset, request.version)
            response.unrecoverable = rollback.roll_back(transaction, request.version, *then)

    def answer(transaction: Transaction) -> pb.RollBackDatasetResponse:
        response.change.CopyFrom(transaction.change)
        return response

    once = request_id(request, call, lambda stored, _: pb.RollBackDatasetResponse.FromString(stored))
    runner = for_call(call, finishes=False)
    return writer.write(request.dataset, pb.WRITE_KIND_ROLLBACK, runner, edit, answer, request.dry_run, once)


def _changed(
    writer: DatasetWriter, request: Any, call: Call, kind: "pb.WriteKind.ValueType", edit: Callable[[Transaction], None]
) -> pb.DatasetChange:
    once = request_id(request, call, lambda stored, _: pb.DatasetChange.FromString(stored))
    return writer.write(request.dataset, kind, for_call(call), edit, lambda done: done.change, request=once)


def _scrubbed(writer: DatasetWriter, change: pb.DatasetChange) -> pb.DatasetChange:
    """The call may be a repeat of one that was cut short after its commit."""
    writer.storage.scrub()
    return change


def _rows(version: Version, keys: Sequence[pb.RecordKey]) -> Rows:
    places: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key.source, []).append(place)
    rows = np.empty(len(keys), np.int64)
    for source, own in places.items():
        rows[own] = version.require(source, pa.array([keys[place].id for place in own], TEXT))
    return rows
