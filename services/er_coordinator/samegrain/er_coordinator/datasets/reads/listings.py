"""A dataset's description, feed, decisions and history, as messages."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import RESTORED, among, follow
from samegrain.datasets.history import log
from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.sources.pairing import spelled
from samegrain.datasets.storage.sql import Storage
from samegrain.datasets.version import Version
from samegrain.er_coordinator.datasets.reads.lookups import named_entity, records_of
from samegrain.er_coordinator.datasets.writer import Sharding
from samegrain.errors import InvalidInput, OutOfRange
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.paging import take_page

PAGE, HISTORY_PAGE = 10_000, 1000


def described(manifest: Manifest) -> pb.Dataset:
    dataset = pb.Dataset(
        name=manifest.name,
        version=manifest.version,
        records=manifest.records,
        entities=manifest.entities,
        sources=[_source(source) for source in manifest.sources if source.records],
        trained_on=manifest.trained_on,
        options_json=json.dumps(manifest.options),
        shard_by=manifest.shard_by,
        decisions=manifest.decisions,
        feed_position=manifest.events,
        earliest_version=manifest.earliest,
        erased=manifest.erased,
    )
    dataset.update_time.FromMilliseconds(manifest.written_ms)
    return dataset


def feed_page(version: Version, after: int, size: int, sharding: Sharding) -> pb.ReadFeedResponse:
    if after > len(version.feed):
        raise OutOfRange(
            f"The feed ends at position {len(version.feed)}, before {after}. Was the dataset made again?",
            "PAST_THE_FEED",
        )
    response, events = pb.ReadFeedResponse(), version.feed[after : after + min(size or PAGE, PAGE)]
    ids = np.setdiff1d(np.append(events["entity"], events["other"]), [0])
    shards = {0: "", **dict(zip(ids.tolist(), sharding(ids), strict=True))}
    for position, (kind, entity, other, made, time_ms) in enumerate(events.tolist(), after + 1):
        event = response.events.add(position=position, kind=kind, entity_id=entity, other_id=other, version=made)
        event.old_shard, event.new_shard = ("", shards[entity]) if kind == RESTORED else (shards[entity], shards[other])
        event.time.FromMilliseconds(time_ms)
    return response


def decisions_page(version: Version, token: str, size: int) -> pb.ListDecisionsResponse:
    places = range(_place(token, "ListDecisions") or 0, len(version.decisions))
    numbers, token = take_page(places, size, PAGE, lambda last: str(last + 1))
    response = pb.ListDecisionsResponse(next_page_token=token)
    for *rows, same, _, _, time_ms, author in version.decisions[numbers].tolist():
        first, second = (pb.RecordKey(source=version.source_of(row), id=version.pages.id(row)) for row in rows)
        verdict = pb.VERDICT_SAME if same else pb.VERDICT_DIFFERENT
        listed = response.decisions.add(first=first, second=second, verdict=verdict)
        if time_ms:
            listed.principal, listed.reviewer = version.manifest.authors[author]
            listed.time.FromMilliseconds(time_ms)
    return response


def versions_page(version: Version, token: str, size: int) -> pb.ListVersionsResponse:
    writes, names = version.writes.since()[: _place(token, "ListVersions")], version.manifest.sources
    places, token = take_page(range(len(writes) - 1, -1, -1), size, PAGE)
    response = pb.ListVersionsResponse(next_page_token=token)
    for number, time_ms, kind, source, *counts in writes[places].tolist():
        change = dict(zip(log.COUNTS, counts, strict=True))
        change |= {"version": number, "retrained": bool(change["retrained"])}
        listed = response.versions.add(kind=kind, source=names[source].name if source >= 0 else "", change=change)
        listed.time.FromMilliseconds(time_ms)
    return response


def history_page(
    storage: Storage, version: Version, request: pb.ListEntityHistoryRequest
) -> pb.ListEntityHistoryResponse:
    entity, merged = named_entity(version, request, retired_too=True), np.unique(version.feed["entity"])
    ids, changes = np.append(merged[follow(version.feed, merged) == entity], entity), version.changes.since()
    changes = changes[
        (changes["kind"] <= log.DELETED) & (among(changes["entity"], ids) | among(changes["before"], ids))
    ]
    every = range(_place(request.page_token, "ListEntityHistory") or 0, len(changes))
    places, token = take_page(every, request.page_size, HISTORY_PAGE, lambda last: str(last + 1))
    changes, writes = changes[places], version.writes.since()
    causes = {number: rest for number, *rest in writes[among(writes["version"], changes["version"])].tolist()}
    response = pb.ListEntityHistoryResponse(next_page_token=token)
    records = _as_they_were(storage, version, changes)
    for (number, kind, _, _, before, after, _), record in zip(changes.tolist(), records, strict=True):
        listed = response.changes.add(
            version=number, kind=kind, record=record, old_entity_id=before, new_entity_id=after
        )
        if number in causes:
            time_ms, listed.cause, *_ = causes[number]
            listed.time.FromMilliseconds(time_ms)
    return response


def _as_they_were(storage: Storage, version: Version, changes: NDArray[Any]) -> list[pb.EntityRecord]:
    """Each change's record under the headers of its time: after a rollback, a position may hold another column."""
    held_in = (changes["version"] - (changes["kind"] == log.DELETED)).tolist()
    manifests, rows = storage.settings(version.manifest.name, held_in), changes["row"].astype(np.int64)
    since, records = np.array([manifests[number].version for number in held_in]), dict[int, pb.EntityRecord]()
    for number, then in {manifest.version: manifest for manifest in manifests.values()}.items():
        own = np.flatnonzero(since == number)
        records.update(zip(own.tolist(), records_of(replace(version, manifest=then), rows[own]), strict=True))
    return [records[place] for place in range(len(rows))]


def _place(token: str, method: str) -> int | None:
    if token and not (token.isdecimal() and len(token) < 12):
        raise InvalidInput(f"That page token did not come from {method}.", "INVALID_PAGE_TOKEN")
    return int(token) if token else None


def _source(source: Source) -> pb.DatasetSource:
    fields = {
        field: " + ".join(
            own for name in reading.columns if name in source.readings for own in source.readings[name].columns
        )
        for field, reading in source.alignment.items()
    }
    return pb.DatasetSource(
        name=source.name,
        id_column=source.id_column if source.from_file else "",
        columns=source.columns,
        records=source.records,
        fields={field: columns for field, columns in fields.items() if columns},
        pairings=[
            pb.ColumnPairing(column=column, reading=spelled(reading), doubtful=column in source.doubtful)
            for column, reading in source.readings.items()
            if spelled(reading) != column
        ],
    )
