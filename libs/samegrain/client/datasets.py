"""`sg.datasets`: records under permanent entity IDs. Files are loaded by `sg.dedupe(..., dataset=, source=, id=)`."""

from __future__ import annotations

import builtins
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from samegrain.errors import InvalidInput
from samegrain.hashing.messages import message
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub, MatchServiceStub
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport
from samegrain.tables.files import FilePath

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item")
Key = tuple[str, object]
"""A record's source and its id."""

RECORDS_AT_ONCE, IDS_AT_ONCE = 1000, 100_000
PIECE_BYTES = 1 << 20
WRITE_TIMEOUT_S = 3600.0
"""A write waits for any load of the same dataset."""
POLL_S = 0.2
VERDICTS = {True: pb.VERDICT_SAME, False: pb.VERDICT_DIFFERENT, None: pb.VERDICT_FORGET}


class TrainingKeywords(TypedDict, total=False):
    """The fields of `Options` that a dataset's model is learned with."""

    on: Sequence[str] | None
    raw: bool | None
    threshold: float | None
    recipe: str | os.PathLike[str] | None


class Datasets:
    """Answers are the messages of datasets.proto. A record is a mapping from columns to values."""

    def __init__(self, transport: Transport) -> None:
        self._stub, self._lookups = transport.stub(DatasetServiceStub), transport.stub(MatchServiceStub)

    def create(self, name: str) -> pb.Dataset:
        """Create an empty dataset."""
        return self._stub.CreateDataset(message(pb.CreateDatasetRequest, dataset=name)).dataset

    def get(self, name: str) -> pb.Dataset:
        """A dataset's counts and sources."""
        return self._stub.GetDataset(message(pb.GetDatasetRequest, dataset=name)).dataset

    def list(self) -> builtins.list[pb.Dataset]:
        """Those that the caller may describe, by name."""
        pages = all_pages(self._stub.ListDatasets, pb.ListDatasetsRequest())
        return [dataset for page in pages for dataset in page.datasets]

    def delete(self, name: str) -> None:
        """Erase a dataset, with its IDs, redirects and decisions."""
        self._stub.DeleteDataset(message(pb.DeleteDatasetRequest, dataset=name), timeout=WRITE_TIMEOUT_S)

    def match(
        self,
        name: str,
        record: Mapping[str, Any],
        *,
        limit: int = 3,
        source: str = "",
        shard_by: str = "",
        with_values: bool = False,
    ) -> builtins.list[pb.MatchCandidate]:
        """The entities most like a record, best first, near misses included."""
        found = self.match_many(name, [record], limit=limit, source=source, shard_by=shard_by, with_values=with_values)
        return found[0]

    def match_many(
        self,
        name: str,
        records: Any,
        *,
        limit: int = 3,
        source: str = "",
        shard_by: str = "",
        with_values: bool = False,
    ) -> builtins.list[builtins.list[pb.MatchCandidate]]:
        """`match` of each record of a list, a frame or a file."""
        if limit < 1:
            raise InvalidInput(f"The limit is a number of entities, from 1, not {limit}.", "INVALID_OPTIONS")
        asked = {"dataset": name, "source": source, "limit": limit, "shard_by": shard_by, "with_values": with_values}
        batches = _batches(({"values": values} for values in _records(records)), RECORDS_AT_ONCE)
        replies = (self._lookups.Match(message(pb.MatchRequest, records=batch, **asked)) for batch in batches)
        return [result.candidates[:] for reply in replies for result in reply.results]

    def resolve(
        self, name: str, record: Mapping[str, Any], *, source: str, id: object = None, shard_by: str = ""
    ) -> pb.ResolvedRecord:
        """Store a record and give its entity, which is new only if nothing stored matches it."""
        return self.resolve_many(name, [record], source=source, ids=[id], shard_by=shard_by)[0]

    def resolve_many(
        self, name: str, records: Any, *, source: str, ids: Sequence[object] | None = None, shard_by: str = ""
    ) -> builtins.list[pb.ResolvedRecord]:
        """`resolve` of up to 10,000 records of a list, a frame or a file, as one write."""
        rows, ids = [*_records(records)], None if ids is None else [*_several(ids)]
        if ids is not None and len(ids) != len(rows):
            raise InvalidInput(f"There are {len(rows)} records, but {len(ids)} ids.", "INVALID_OPTIONS")
        given = [{"id": "" if ids is None else _text(ids[at]), "values": values} for at, values in enumerate(rows)]
        request = message(pb.ResolveRequest, dataset=name, source=source, records=given, shard_by=shard_by)
        return self._stub.Resolve(request, timeout=WRITE_TIMEOUT_S).results[:] if given else []

    def entity(self, name: str, which: int | str | Key, *, shard_by: str = "") -> pb.GetEntityResponse:
        """An entity's records and golden record, by any ID that it has had or by one of its (source, id)."""
        request = message(pb.GetEntityRequest, dataset=name, shard_by=shard_by)
        if isinstance(which, tuple):
            request.record.CopyFrom(_key(which))
        else:
            request.entity_id = _entity_id(which)
        return self._lookups.GetEntity(request)

    def follow(self, name: str, ids: Iterable[Any], *, shard_by: str = "") -> builtins.list[pb.FollowedId]:
        """What has become of each entity ID."""
        requests = (
            message(pb.FollowIdsRequest, dataset=name, entity_ids=batch, shard_by=shard_by)
            for batch in _batches(map(_entity_id, _several(ids)), IDS_AT_ONCE)
        )
        return [result for request in requests for result in self._lookups.FollowIds(request).results]

    def delete_records(
        self, name: str, source: str, ids: Iterable[object] = (), *, all: bool = False, missing_ok: bool = False
    ) -> pb.DatasetChange:
        """Erase records of a source, or `all` of it."""
        texts = map(_text, _several(ids))
        request = message(
            pb.DeleteRecordsRequest, dataset=name, source=source, ids=texts, all=all, missing_ok=missing_ok
        )
        return self._stub.DeleteRecords(request, timeout=WRITE_TIMEOUT_S).change

    def decide(self, name: str, decisions: Iterable[tuple[Key, Key, bool | None]]) -> pb.DatasetChange:
        """Each is two records and whether they are the same thing, or None to leave that to the model again."""
        given = [{"first": _key(a), "second": _key(b), "verdict": VERDICTS.get(same)} for a, b, same in decisions]
        request = message(pb.DecideRequest, dataset=name, decisions=given)
        return self._stub.Decide(request, timeout=WRITE_TIMEOUT_S).change

    def decisions(self, name: str) -> builtins.list[tuple[Key, Key, bool]]:
        """The decisions, in the form that `decide` takes."""
        return [
            ((each.first.source, each.first.id), (each.second.source, each.second.id), each.verdict == pb.VERDICT_SAME)
            for page in all_pages(self._stub.ListDecisions, message(pb.ListDecisionsRequest, dataset=name))
            for each in page.decisions
        ]

    def retrain(
        self, name: str, *, dry_run: bool = False, **changes: Unpack[TrainingKeywords]
    ) -> pb.RetrainDatasetResponse:
        """Learn the model again. Each option given replaces the dataset's own, and None removes one."""
        options: dict[str, Any] = {**changes}
        if isinstance(options.get("recipe"), os.PathLike):
            from samegrain.tables.files import read_text

            options["recipe"] = read_text(options["recipe"])
        text = json.dumps(options | ({"raw": False} if options.get("raw", False) is None else {}))
        request = message(pb.RetrainDatasetRequest, dataset=name, options_json=text, dry_run=dry_run)
        return self._stub.RetrainDataset(request, timeout=WRITE_TIMEOUT_S)

    def feed(self, name: str, after: int = 0, *, wait: bool = False) -> Iterator[pb.FeedEvent]:
        """The merges, splits and removals after a position. With `wait`, it never ends."""
        while (events := self._stub.ReadFeed(message(pb.ReadFeedRequest, dataset=name, after=after)).events) or wait:
            yield from events
            after += len(events)
            time.sleep(0 if events else POLL_S)

    def export(self, name: str, *, golden: bool = False, rules: Sequence[str] = (), shard_by: str = "") -> pa.Table:
        """Every record with its entity, or one golden record for each entity. A rule is RULE or COLUMN=RULE."""
        from samegrain.jobs.bundles import gather
        from samegrain.tables.formats.arrow_ipc import decode_table

        request = message(
            pb.ExportDatasetRequest,
            dataset=name,
            golden=golden,
            rules=_several(rules),
            shard_by=shard_by,
            format="arrow",
        )
        return decode_table(gather(reply.data for reply in self._stub.ExportDataset(request)))

    def dump(self, name: str, path: FilePath) -> None:
        """Write all of a dataset to one file, for `restore`."""
        from samegrain.tables.destination import check_outputs, save

        check_outputs([path])
        replies = self._stub.DumpDataset(message(pb.DumpDatasetRequest, dataset=name))
        save({path: lambda file: file.writelines(reply.data for reply in replies)})

    def restore(self, name: str, path: FilePath) -> pb.Dataset:
        """Make a new dataset from a dump, with its IDs, redirects and decisions."""
        with Path(path).expanduser().open("rb") as file:
            pieces = (pb.RestoreDatasetRequest(data=piece) for piece in iter(partial(file.read, PIECE_BYTES), b""))
            return self._stub.RestoreDataset(chain([message(pb.RestoreDatasetRequest, dataset=name)], pieces)).dataset


def _several(items: Any) -> Iterable[Any]:
    """One given alone stands for itself, not for its characters."""
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else items


def _batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    return iter(partial(lambda rest: [*islice(rest, size)], iter(items)), [])


def _records(records: Any) -> Iterator[Mapping[str, str]]:
    """Values that are not text are spelled as a load spells them."""
    if not isinstance(records, list | tuple):
        from samegrain.tables.read import read_table
        from samegrain.tables.text import stored_text

        table = read_table(records)
        columns = [stored_text(column).to_pylist() for column in table.columns]
        records = (dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True))
    for record in records:
        if not isinstance(record, Mapping):
            raise InvalidInput(
                f"A record is a mapping from columns to values, not a {type(record).__name__}.", "EMPTY_RECORD"
            )
        yield {str(name): value if type(value) is str else _text(value) for name, value in record.items()}


def _text(value: object) -> str:
    if value is None or isinstance(value, str) or type(value) is int:
        return "" if value is None else str(value)
    return next(_records({"value": [value]}))["value"]


def _key(key: Key) -> pb.RecordKey:
    if isinstance(key, str) or len(key) != 2:
        raise InvalidInput(f"Name a record as (source, id), not as {key!r:.80}.", "INVALID_OPTIONS")
    return message(pb.RecordKey, source=key[0], id=_text(key[1]))


def _entity_id(value: Any) -> int:
    if not ((text := str(value).strip()).isdecimal() and len(text) < 20 and int(text) < 1 << 63):
        raise InvalidInput(f"An entity ID is a whole number of up to 19 digits, not {text[:40]!r}.", "BAD_ID")
    return int(text)
