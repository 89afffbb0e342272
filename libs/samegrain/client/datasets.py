"""`sg.datasets`: records under permanent entity IDs. Files are loaded by `sg.dedupe(..., dataset=, source=, id=)`."""

from __future__ import annotations

import builtins
import json
import os
import secrets
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from samegrain.errors import InvalidInput
from samegrain.hashing.messages import message
from samegrain.installation import CLIENT_ONLY, full_package_needed
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub, MatchServiceStub
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport, retry
from samegrain.tables.files import FilePath, located

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item")
Key = tuple[str, object]
"""A record's source and its id."""

RECORDS_AT_ONCE, IDS_AT_ONCE = 1000, 100_000
PIECE_BYTES = 1 << 20
WRITE_TIMEOUT_S = 3600.0
"""A write waits for any load of the same dataset."""
RETRY_S = 15.0
POLL_S = 0.2
VERDICTS = {True: pb.VERDICT_SAME, False: pb.VERDICT_DIFFERENT, None: pb.VERDICT_FORGET}


class TrainingKeywords(TypedDict, total=False):
    """The fields of `Options` that a dataset's model is learned with."""

    on: Sequence[str] | None
    raw: bool | None
    threshold: float | None
    recipe: str | os.PathLike[str] | None
    kind: Mapping[str, str] | Sequence[str | tuple[str, str]] | None
    identifier: str | Sequence[str] | None
    must_agree: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    missing: str | Mapping[str, str | Sequence[str]] | Sequence[str | tuple[str, str]] | None
    synonyms: Mapping[str, str | Sequence[str]] | Sequence[Sequence[str]] | None


class Datasets:
    """Answers are the messages of datasets.proto. A record is a mapping from columns to values."""

    def __init__(self, transport: Transport) -> None:
        self._stub, self._lookups = transport.stub(DatasetServiceStub), transport.stub(MatchServiceStub)
        self._embedded = transport.embedded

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
        return self._match(records, limit, dataset=name, source=source, shard_by=shard_by, with_values=with_values)

    def lookup(
        self,
        name: str,
        records: Any,
        *,
        top: int = 1,
        source: str = "",
        shard_by: str = "",
        note: Callable[[str], object] = warnings.warn,
    ) -> pa.Table:
        """The table of `sg.lookup`, with the best entities for each record of a frame or a file. It needs `read`.

        It compares the columns of one source, or the dataset's own. `note` names the others, which are carried along.
        """
        from samegrain.client.dataset_lookup import known_columns, match_table
        from samegrain.tables.read import read_table

        queries = read_table(records)
        known = known_columns(queries, dataset := self.get(name), source)
        if carried := [column for column in queries.column_names if column not in known.column_names]:
            note(f"Carried along, and not compared: {', '.join(map(repr, carried))}.")
        asked = {"dataset": name, "source": source, "shard_by": shard_by}
        return match_table(queries, dataset, self._match(known, top, **asked, with_values=True, include_poor=True), top)

    def _match(self, records: Any, limit: int, **asked: Any) -> builtins.list[builtins.list[pb.MatchCandidate]]:
        if limit < 1:
            raise InvalidInput(f"The limit is a number of entities, from 1, not {limit}.", "INVALID_OPTIONS")
        batches = _batches(({"values": values} for values in _records(records)), RECORDS_AT_ONCE)
        replies = (
            self._lookups.Match(message(pb.MatchRequest, records=batch, limit=limit, **asked)) for batch in batches
        )
        return [result.candidates[:] for reply in replies for result in reply.results]

    def resolve(
        self,
        name: str,
        record: Mapping[str, Any],
        *,
        source: str,
        id: object = None,
        shard_by: str = "",
        patch: bool = False,
        replace: bool = False,
        with_erased: bool = False,
        request_id: str = "",
    ) -> pb.ResolvedRecord:
        """Store a record and give its entity, which is new only if nothing stored matches it.

        If it leaves out a value of the stored record with its id, say `patch` to keep that or `replace` to clear it.
        A repeat with the same `request_id` changes nothing and gets the first answer.
        """
        return self.resolve_many(
            name,
            [record],
            source=source,
            ids=[id],
            shard_by=shard_by,
            patch=patch,
            replace=replace,
            with_erased=with_erased,
            request_id=request_id,
        )[0]

    def resolve_many(
        self,
        name: str,
        records: Any,
        *,
        source: str,
        ids: Sequence[object] | None = None,
        shard_by: str = "",
        patch: bool = False,
        replace: bool = False,
        with_erased: bool = False,
        request_id: str = "",
    ) -> builtins.list[pb.ResolvedRecord]:
        """`resolve` of up to 10,000 records of a list, a frame or a file, as one write."""
        rows, ids = [*_records(records)], None if ids is None else [*_several(ids)]
        if ids is not None and len(ids) != len(rows):
            raise InvalidInput(f"There are {len(rows)} records, but {len(ids)} ids.", "INVALID_OPTIONS")
        if patch and replace:
            raise InvalidInput("Choose either patch or replace.", "INVALID_OPTIONS")
        given = [{"id": "" if ids is None else _text(ids[at]), "values": values} for at, values in enumerate(rows)]
        mode = pb.RESOLVE_MODE_PATCH if patch else pb.RESOLVE_MODE_REPLACE if replace else pb.RESOLVE_MODE_UNSPECIFIED
        asked = {"dataset": name, "source": source, "shard_by": shard_by, "mode": mode, "with_erased": with_erased}
        request = message(pb.ResolveRequest, records=given, **asked)
        return self._once(self._stub.Resolve, request, request_id).results[:] if given else []

    def entity(
        self, name: str, which: int | str | Key, *, shard_by: str = "", rules: Sequence[str] = ()
    ) -> pb.GetEntityResponse:
        """An entity's records and golden record, by any ID that it has had or by one of its (source, id)."""
        request = message(pb.GetEntityRequest, dataset=name, shard_by=shard_by, rules=_several(rules), **_which(which))
        return self._lookups.GetEntity(request)

    def follow(self, name: str, ids: Iterable[Any], *, shard_by: str = "") -> builtins.list[pb.FollowedId]:
        """What has become of each entity ID."""
        requests = (
            message(pb.FollowIdsRequest, dataset=name, entity_ids=batch, shard_by=shard_by)
            for batch in _batches(map(_entity_id, _several(ids)), IDS_AT_ONCE)
        )
        return [result for request in requests for result in self._lookups.FollowIds(request).results]

    def delete_records(
        self,
        name: str,
        source: str,
        ids: Iterable[object] = (),
        *,
        all: bool = False,
        missing_ok: bool = False,
        request_id: str = "",
    ) -> pb.DatasetChange:
        """Delete records of a source, or `all` of it, for good."""
        texts = map(_text, _several(ids))
        request = message(
            pb.DeleteRecordsRequest, dataset=name, source=source, ids=texts, all=all, missing_ok=missing_ok
        )
        return self._once(self._stub.DeleteRecords, request, request_id).change

    def erase(self, name: str, which: int | str | Key, *, request_id: str = "") -> pb.DatasetChange:
        """Delete all of an entity's records, and keep later loads and restores from bringing them back."""
        request = message(pb.EraseEntityRequest, dataset=name, **_which(which))
        return self._once(self._stub.EraseEntity, request, request_id).change

    def decide(
        self, name: str, decisions: Iterable[tuple[Key, Key, bool | None]], *, reviewer: str = "", request_id: str = ""
    ) -> pb.DatasetChange:
        """Each is two records and whether they are the same thing, or None to leave that to the model again.

        They are stored with the caller's principal, the time, and the name of the `reviewer`.
        """
        given = [{"first": _key(a), "second": _key(b), "verdict": VERDICTS.get(same)} for a, b, same in decisions]
        request = message(pb.DecideRequest, dataset=name, decisions=given, reviewer=reviewer)
        return self._once(self._stub.Decide, request, request_id).change

    def decisions(self, name: str) -> builtins.list[tuple[Key, Key, bool]]:
        """The decisions, in the form that `decide` takes."""
        return [
            ((each.first.source, each.first.id), (each.second.source, each.second.id), each.verdict == pb.VERDICT_SAME)
            for each in self.decision_log(name)
        ]

    def decision_log(self, name: str) -> builtins.list[pb.Decision]:
        """The decisions in force, oldest first, with who made each and when."""
        pages = all_pages(self._stub.ListDecisions, message(pb.ListDecisionsRequest, dataset=name))
        return [decision for page in pages for decision in page.decisions]

    def retrain(
        self,
        name: str,
        *,
        dry_run: bool = False,
        yes: bool = False,
        keep_entities: bool = False,
        **changes: Unpack[TrainingKeywords],
    ) -> pb.RetrainDatasetResponse:
        """Learn the model again, and cluster the records again unless `keep_entities`. Changing an ID needs `yes`.

        Each option given replaces the dataset's own, and None removes one.
        """
        options: dict[str, Any] = {**changes}
        if isinstance(options.get("recipe"), os.PathLike):
            from samegrain.tables.files import read_text

            options["recipe"] = read_text(options["recipe"])
        text = json.dumps(options | ({"raw": False} if options.get("raw", False) is None else {}))
        request = message(
            pb.RetrainDatasetRequest,
            dataset=name,
            options_json=text,
            dry_run=dry_run,
            yes=yes,
            keep_entities=keep_entities,
        )
        return self._stub.RetrainDataset(request, timeout=WRITE_TIMEOUT_S)

    def pair(
        self, name: str, source: str, pairs: Sequence[str] = (), *, unpair: Sequence[str] = ()
    ) -> pb.DatasetChange:
        """Confirm or correct pairings, each COLUMN=HEADER, or undo those of some headers. No entity changes."""
        request = message(
            pb.PairColumnsRequest, dataset=name, source=source, pair=_several(pairs), unpair=_several(unpair)
        )
        return self._stub.PairColumns(request, timeout=WRITE_TIMEOUT_S).change

    def versions(self, name: str) -> Iterator[pb.DatasetVersion]:
        """What each write did, newest first."""
        for page in all_pages(self._stub.ListVersions, message(pb.ListVersionsRequest, dataset=name)):
            yield from page.versions

    def rollback(
        self, name: str, version: int, *, dry_run: bool = False, request_id: str = ""
    ) -> pb.RollBackDatasetResponse:
        """Make a new version with the records, IDs, decisions and model of an earlier one."""
        request = message(pb.RollBackDatasetRequest, dataset=name, version=version, dry_run=dry_run)
        return self._once(self._stub.RollBackDataset, request, request_id)

    def history(self, name: str, which: int | str | Key) -> builtins.list[pb.RecordChange]:
        """How an entity, and those that were merged into it, came to have their records. Oldest first."""
        request = message(pb.ListEntityHistoryRequest, dataset=name, **_which(which))
        return [change for page in all_pages(self._stub.ListEntityHistory, request) for change in page.changes]

    def explain(self, name: str, first: Key, second: Key) -> pb.ExplainRecordsResponse:
        """Why two stored records are, or are not, in one entity."""
        return self._stub.ExplainRecords(
            message(pb.ExplainRecordsRequest, dataset=name, first=_key(first), second=_key(second))
        )

    def review(self, name: str, count: int = 50, *, across_sources: bool = False) -> builtins.list[pb.DoubtfulPair]:
        """The undecided pairs that would teach the model most, for `decide`."""
        request = message(pb.ReviewPairsRequest, dataset=name, count=count, across_sources=across_sources)
        return self._stub.ReviewPairs(request, timeout=WRITE_TIMEOUT_S).pairs[:]

    def review_pool(self, name: str) -> pb.ReviewPairsResponse:
        """The model, and the pairs that questions are chosen from, for a client that chooses them itself."""
        request = message(pb.ReviewPairsRequest, dataset=name, count=1, with_pool=True)
        return self._stub.ReviewPairs(request, timeout=WRITE_TIMEOUT_S)

    def feed(self, name: str, after: int = 0, *, wait: bool = False, shard_by: str = "") -> Iterator[pb.FeedEvent]:
        """The merges, splits, removals and restorations after a position. With `wait`, it never ends."""
        request = message(pb.ReadFeedRequest, dataset=name, after=after, shard_by=shard_by)
        while (events := self._stub.ReadFeed(request).events) or wait:
            yield from events
            request.after += len(events)
            time.sleep(0 if events else POLL_S)

    def export(
        self,
        name: str,
        *,
        golden: bool = False,
        rules: Sequence[str] = (),
        provenance: bool = False,
        unified: bool = False,
        shard_by: str = "",
    ) -> pa.Table:
        """Every record with its entity, or one golden record for each entity. A rule is RULE or COLUMN=RULE.

        Records are under their sources' own headers or, if `unified`, under the dataset's columns as it compares them.
        """
        from samegrain.jobs.bundles import gather
        from samegrain.tables.formats.arrow_ipc import decode_table
        from samegrain.tables.frames import for_pandas

        request = message(
            pb.ExportDatasetRequest,
            dataset=name,
            golden=golden,
            rules=_several(rules),
            shard_by=shard_by,
            provenance=provenance,
            unified=unified,
            format="arrow",
        )
        return for_pandas(decode_table(gather(reply.data for reply in self._stub.ExportDataset(request))))

    def dump(self, name: str, path: FilePath) -> None:
        """Write all of a dataset to one file that only its owner can read, for `restore`."""
        from samegrain.tables.destination import check_outputs, save

        check_outputs([path])
        replies = self._stub.DumpDataset(message(pb.DumpDatasetRequest, dataset=name))
        save({path: lambda file: file.writelines(reply.data for reply in replies)}, private=True)

    def restore(
        self, name: str, path: FilePath, *, with_erased: bool = False, note: Callable[[str], object] | None = None
    ) -> pb.Dataset:
        """Make a new dataset from a dump. Unless `with_erased`, it leaves out erased entities, and tells `note`."""
        first = message(pb.RestoreDatasetRequest, dataset=name, with_erased=with_erased)
        with located(path).open("rb") as file:
            pieces = (pb.RestoreDatasetRequest(data=piece) for piece in iter(partial(file.read, PIECE_BYTES), b""))
            reply = self._stub.RestoreDataset(chain([first], pieces))
        if note and reply.suppressed:
            note(f"Left out {reply.suppressed:,} of the dump's records, whose entities have been erased since.")
        return reply.dataset

    def _once(self, method: Callable[..., Item], request: Any, request_id: str) -> Item:
        """Send a write under a request id, and so again for as long as nothing answers."""
        if self._embedded and not request_id:
            return method(request)
        request.MergeFrom(message(type(request), request_id=request_id or secrets.token_hex(16)))
        retry_for_s = 0 if self._embedded else RETRY_S
        return retry(
            partial(method, request, timeout=WRITE_TIMEOUT_S), retry_for_s, lambda error: error.reason != "CLOSED"
        )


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
    if CLIENT_ONLY:
        raise full_package_needed(f"a value of type {type(value).__name__}", "give it as text")
    return next(_records({"value": [value]}))["value"]


def _key(key: Key) -> pb.RecordKey:
    if isinstance(key, str) or len(key) != 2:
        raise InvalidInput(f"Name a record as (source, id), not as {key!r:.80}.", "INVALID_OPTIONS")
    return message(pb.RecordKey, source=key[0], id=_text(key[1]))


def _which(which: int | str | Key) -> dict[str, Any]:
    return {"record": _key(which)} if isinstance(which, tuple) else {"entity_id": _entity_id(which)}


def _entity_id(value: Any) -> int:
    if not ((text := str(value).strip()).isdecimal() and len(text) < 20 and int(text) < 1 << 63):
        raise InvalidInput(f"An entity ID is a whole number of up to 19 digits, not {text[:40]!r}.", "BAD_ID")
    return int(text)
