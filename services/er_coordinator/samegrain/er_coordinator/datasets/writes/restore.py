"""Creating a dataset from an uploaded dump."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import IO

import numpy as np

from samegrain.datasets.entity_ids import among
from samegrain.datasets.erasure import row_digests
from samegrain.datasets.history.retention import without_history
from samegrain.datasets.manifest import new_uid
from samegrain.datasets.storage.dumps import read_dump
from samegrain.datasets.transaction import Transaction, open_matcher
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.reads.listings import described
from samegrain.er_coordinator.datasets.runners import for_call
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.errors import LimitExceeded, WrongState
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.service import Call

CLOCK_SKEW_MS = 10_000


def receive(pieces: Iterable[bytes], file: IO[bytes], most_mb: int) -> None:
    for piece in pieces:
        if file.tell() + len(piece) > most_mb << 20:
            raise LimitExceeded(f"A dump has at most {most_mb:,} MB; see --max-dump-mb.", "INPUT_TOO_LARGE")
        file.write(piece)


def restore(
    writer: DatasetWriter, request: pb.RestoreDatasetRequest, file: IO[bytes], call: Call
) -> pb.RestoreDatasetResponse:
    dumped = read_dump(file)
    _wait_for_larger_ids(writer, int(max(dumped.entities.max(initial=0), dumped.feed["entity"].max(initial=0))))
    version = dumped if request.with_erased else _without_erased(writer, dumped, call)
    manifest = version.manifest.but(name=request.dataset, uid=new_uid(), etag=secrets.token_hex(16), jobs=())
    writer.create(replace(version, manifest=manifest))
    return pb.RestoreDatasetResponse(dataset=described(manifest), suppressed=dumped.manifest.records - manifest.records)


def _without_erased(writer: DatasetWriter, version: Version, call: Call) -> Version:
    """Without the entities that have a record that was erased here since the dump, and with the tombstones."""
    erased = np.union1d(version.erased, writer.storage.erasures(version.manifest.lineage))
    if len(erased) == len(version.erased):
        return version
    version = replace(version, manifest=version.manifest.but(erased=len(erased)), erased=erased)
    rows = version.rows()
    if not len(rows := rows[among(row_digests(version, rows), erased)]):
        return version
    transaction = Transaction(open_matcher(version, None), pb.WRITE_KIND_ERASE)
    transaction.delete(np.flatnonzero(among(version.entities, version.entities[rows])))
    transaction.settle(for_call(call, finishes=False), writer.draw)
    return without_history(transaction.version, transaction.change.version)


def _wait_for_larger_ids(writer: DatasetWriter, highest: int) -> None:
    """Wait until new IDs exceed all of the dump's, so that none repeats one of them or sorts before it."""
    layout = writer.ids.layout()
    while (fresh := int(writer.draw(1)[0])) >> layout.time_shift <= highest >> layout.time_shift:
        if (highest - fresh) >> layout.time_shift > CLOCK_SKEW_MS:
            try:
                layout.require_passed(highest, fresh >> layout.time_shift)
            except WrongState as error:
                raise WrongState(f"The dump's IDs could be issued again here. {error}.", "IDS_AHEAD") from None
        time.sleep(0.01)
