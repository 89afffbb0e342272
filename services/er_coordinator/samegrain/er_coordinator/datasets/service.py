"""The RPCs of datasets. Each imports what it needs, since an embedded process builds these for any job."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, TYPE_CHECKING, Any

from samegrain.er_coordinator.coordinator import Coordinator
from samegrain.er_coordinator.datasets.handler import DatasetJobHandler
from samegrain.er_coordinator.spool import Spool
from samegrain.errors import NotFound
from samegrain.names import checked_name
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Service, rpc, rpc_within

if TYPE_CHECKING:
    from samegrain.datasets.version import Version

PAGE = 100


def _named(request: Any) -> str:
    return f"datasets/{request.dataset}"


class MatchService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["MatchService"]

    def __init__(self, handler: DatasetJobHandler) -> None:
        self._handler = handler

    @rpc("match", _named)
    def Match(self, request: pb.MatchRequest, call: Call) -> pb.MatchResponse:
        from samegrain.er_coordinator.datasets.reads.lookups import match

        if request.with_values:
            call.require("read", _named(request))
        writer = self._handler.writer
        matcher = writer.cache.matcher(request.dataset)
        sharding = writer.sharding(matcher.version.manifest, request.shard_by, call)
        return match(matcher, request, sharding, with_reasons=call.may("read", _named(request)))

    @rpc("match", _named)
    def FollowIds(self, request: pb.FollowIdsRequest, call: Call) -> pb.FollowIdsResponse:
        from samegrain.er_coordinator.datasets.reads.lookups import follow_ids

        writer = self._handler.writer
        version = writer.cache.version(request.dataset)
        return follow_ids(version, request.entity_ids, writer.sharding(version.manifest, request.shard_by, call))

    @rpc("read", _named)
    def GetEntity(self, request: pb.GetEntityRequest, call: Call) -> pb.GetEntityResponse:
        from samegrain.er_coordinator.datasets.reads.lookups import get_entity

        writer = self._handler.writer
        version = writer.cache.version(request.dataset)
        return get_entity(version, request, writer.sharding(version.manifest, request.shard_by, call))


class DatasetService(Service):
    """Only the leader answers, so that writes queue in one place and the kept jobs are at hand."""

    descriptor = pb.DESCRIPTOR.services_by_name["DatasetService"]

    def __init__(self, handler: DatasetJobHandler, coordinator: Coordinator, spool: Spool) -> None:
        self._handler, self._coordinator, self._spool = handler, coordinator, spool

    def leader(self) -> str | None:
        return self._coordinator.leader()

    def stop(self) -> None:
        self._handler.close()

    @rpc("create", _named)
    def CreateDataset(self, request: pb.CreateDatasetRequest, call: Call) -> pb.CreateDatasetResponse:
        from samegrain.datasets.manifest import Manifest
        from samegrain.datasets.version import Version
        from samegrain.er_coordinator.datasets.reads.listings import described

        manifest = Manifest(name=request.dataset).next()
        self._handler.writer.create(Version(manifest))
        return pb.CreateDatasetResponse(dataset=described(manifest))

    @rpc("describe", _named)
    def GetDataset(self, request: pb.GetDatasetRequest, call: Call) -> pb.GetDatasetResponse:
        from samegrain.er_coordinator.datasets.reads.listings import described

        return pb.GetDatasetResponse(dataset=described(self._handler.writer.storage.manifest(request.dataset)))

    @rpc_within("datasets/")
    def ListDatasets(self, request: pb.ListDatasetsRequest, call: Call) -> pb.ListDatasetsResponse:
        names = self._handler.writer.storage.names()
        visible = (name for name in names if name > request.page_token and call.may("describe", f"datasets/{name}"))
        page, token = take_page(visible, request.page_size, PAGE)
        response = pb.ListDatasetsResponse(next_page_token=token)
        for name in page:
            try:
                response.datasets.append(self.GetDataset(pb.GetDatasetRequest(dataset=name), call).dataset)
            except NotFound:  # deleted meanwhile
                continue
        return response

    @rpc("delete", _named)
    def DeleteDataset(self, request: pb.DeleteDatasetRequest, call: Call) -> pb.DeleteDatasetResponse:
        self._handler.writer.delete(request.dataset, call)
        return pb.DeleteDatasetResponse()

    @rpc("resolve", _named)
    def Resolve(self, request: pb.ResolveRequest, call: Call) -> pb.ResolveResponse:
        from samegrain.er_coordinator.datasets.writes.resolves import Resolve

        if request.with_erased:
            call.require("erase", _named(request))
        call.note(source=request.source[:128], records=len(request.records))
        return Resolve(self._handler.writer, request, call).run()

    @rpc("erase", _named)
    def DeleteRecords(self, request: pb.DeleteRecordsRequest, call: Call) -> pb.DeleteRecordsResponse:
        from samegrain.er_coordinator.datasets.writes.edits import delete_records

        change = delete_records(self._handler.writer, request, call)
        call.note(source=request.source, deleted=change.deleted)
        return pb.DeleteRecordsResponse(change=change)

    @rpc("erase", _named)
    def EraseEntity(self, request: pb.EraseEntityRequest, call: Call) -> pb.EraseEntityResponse:
        from samegrain.er_coordinator.datasets.writes.edits import erase

        change = erase(self._handler.writer, request, call)
        call.note(deleted=change.deleted)
        return pb.EraseEntityResponse(change=change)

    @rpc("update", _named)
    def Decide(self, request: pb.DecideRequest, call: Call) -> pb.DecideResponse:
        from samegrain.er_coordinator.datasets.writes.edits import decide

        call.note(decisions=len(request.decisions))
        return pb.DecideResponse(change=decide(self._handler.writer, request, call))

    @rpc("read", _named)
    def ListDecisions(self, request: pb.ListDecisionsRequest, call: Call) -> pb.ListDecisionsResponse:
        from samegrain.er_coordinator.datasets.reads.listings import decisions_page

        return decisions_page(
            self._handler.writer.cache.version(request.dataset), request.page_token, request.page_size
        )

    @rpc("update", _named)
    def RetrainDataset(self, request: pb.RetrainDatasetRequest, call: Call) -> pb.RetrainDatasetResponse:
        from samegrain.er_coordinator.datasets.writes.edits import retrain

        return retrain(self._handler.writer, request, call)

    @rpc("update", _named)
    def PairColumns(self, request: pb.PairColumnsRequest, call: Call) -> pb.PairColumnsResponse:
        from samegrain.er_coordinator.datasets.writes.edits import pair_columns

        call.note(source=request.source[:128])
        return pb.PairColumnsResponse(change=pair_columns(self._handler.writer, request, call))

    @rpc("update", _named)
    def RollBackDataset(self, request: pb.RollBackDatasetRequest, call: Call) -> pb.RollBackDatasetResponse:
        from samegrain.er_coordinator.datasets.writes.edits import roll_back

        call.require("erase", _named(request))
        call.note(to_version=request.version, dry_run=request.dry_run)
        return roll_back(self._handler.writer, request, call)

    @rpc("describe", _named)
    def ListVersions(self, request: pb.ListVersionsRequest, call: Call) -> pb.ListVersionsResponse:
        from samegrain.er_coordinator.datasets.reads.listings import versions_page

        return versions_page(self._handler.writer.cache.version(request.dataset), request.page_token, request.page_size)

    @rpc("read", _named)
    def ListEntityHistory(self, request: pb.ListEntityHistoryRequest, call: Call) -> pb.ListEntityHistoryResponse:
        from samegrain.er_coordinator.datasets.reads.listings import history_page

        writer = self._handler.writer
        return history_page(writer.storage, writer.cache.version(request.dataset), request)

    @rpc("read", _named)
    def ExplainRecords(self, request: pb.ExplainRecordsRequest, call: Call) -> pb.ExplainRecordsResponse:
        from samegrain.er_coordinator.datasets.reads.inspection import explain

        return explain(self._handler.writer.cache.matcher(request.dataset), request, call)

    @rpc("read", _named)
    def ReviewPairs(self, request: pb.ReviewPairsRequest, call: Call) -> pb.ReviewPairsResponse:
        from samegrain.er_coordinator.datasets.reads.inspection import review

        with self._spool.turn(call):
            return review(self._handler.writer.cache.matcher(request.dataset), request, call)

    @rpc("read", _named)
    def ReadFeed(self, request: pb.ReadFeedRequest, call: Call) -> pb.ReadFeedResponse:
        from samegrain.er_coordinator.datasets.reads.listings import feed_page

        writer = self._handler.writer
        version = writer.cache.version(request.dataset)
        sharding = writer.sharding(version.manifest, request.shard_by, call)
        return feed_page(version, request.after, request.page_size, sharding)

    @rpc("read", _named)
    def ExportDataset(self, request: pb.ExportDatasetRequest, call: Call) -> Iterator[pb.ExportDatasetResponse]:
        from samegrain.er_coordinator.datasets.reads.exports import export

        if request.shard_by:
            call.require("route", f"maps/{request.shard_by}")
        call.note(golden=request.golden)
        shards = self._handler.writer.shards
        pieces = self._copy(request, call, lambda version, file: file.write(export(version, request, shards)))
        return (pb.ExportDatasetResponse(data=piece) for piece in pieces)

    @rpc("read", _named)
    def DumpDataset(self, request: pb.DumpDatasetRequest, call: Call) -> Iterator[pb.DumpDatasetResponse]:
        from samegrain.datasets.storage.dumps import dump

        return (pb.DumpDatasetResponse(data=piece) for piece in self._copy(request, call, dump))

    @rpc("create", _named)
    def RestoreDataset(self, requests: Iterator[pb.RestoreDatasetRequest], call: Call) -> pb.RestoreDatasetResponse:
        from samegrain.er_coordinator.datasets.writes.restore import receive, restore

        first = next(requests)
        checked_name("dataset", first.dataset)
        if first.with_erased:
            call.require("erase", _named(first))
        with self._spool.file() as file:
            receive((request.data for request in chain([first], requests)), file, self._handler.settings.max_dump_mb)
            with self._spool.turn(call):
                return restore(self._handler.writer, first, file, call)

    def _copy(self, request: Any, call: Call, write: "Callable[[Version, IO[bytes]], object]") -> Iterator[bytes]:
        """A file of all of a dataset's records, which is audited like a change."""

        def render(file: IO[bytes]) -> None:
            version = self._handler.writer.cache.version(request.dataset)
            call.note(copied=_named(request), version=version.manifest.version, records=version.manifest.records)
            write(version, file)

        return self._spool.stream(render, call)
