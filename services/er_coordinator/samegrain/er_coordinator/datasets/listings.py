"""A dataset's description, feed and decisions, as messages."""

import json

from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput, OutOfRange
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.paging import take_page

PAGE = 10_000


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
    )
    dataset.update_time.FromMilliseconds(manifest.written_ms)
    return dataset


def feed_page(version: Version, after: int, size: int) -> pb.ReadFeedResponse:
    if after > len(version.feed):
        raise OutOfRange(
            f"The feed ends at position {len(version.feed)}, before {after}. Was the dataset made again?",
            "PAST_THE_FEED",
        )
    response, events = pb.ReadFeedResponse(), version.feed[after : after + min(size or PAGE, PAGE)].tolist()
    for position, (kind, entity, other, made, time_ms) in enumerate(events, after + 1):
        event = response.events.add(position=position, kind=kind, entity_id=entity, other_id=other, version=made)
        event.time.FromMilliseconds(time_ms)
    return response


def decisions_page(version: Version, token: str, size: int) -> pb.ListDecisionsResponse:
    if token and not (token.isdecimal() and len(token) < 10):
        raise InvalidInput("That page token did not come from ListDecisions.", "INVALID_PAGE_TOKEN")
    numbers, token = take_page(range(int(token or 0), len(version.decisions)), size, PAGE, lambda last: str(last + 1))
    response = pb.ListDecisionsResponse(next_page_token=token)
    for *rows, same in version.decisions[numbers].tolist():
        first, second = (pb.RecordKey(source=version.source_of(row), id=version.pages.id(row)) for row in rows)
        response.decisions.add(first=first, second=second, verdict=pb.VERDICT_SAME if same else pb.VERDICT_DIFFERENT)
    return response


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
    )
