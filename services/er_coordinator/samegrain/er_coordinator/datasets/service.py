"""The RPCs of datasets. Each imports what it needs, since an embedded process builds these for any job."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from samegrain.er_coordinator.coordinator import Coordinator
from samegrain.er_coordinator.datasets.handler import DatasetJobHandler
from samegrain.errors import NotFound
from samegrain.jobs.bundles import pieces
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Service, rpc, rpc_within

PAGE = 100


def _named(request: Any) -> str:
    return f"datasets/{request.dataset}"


class MatchService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["MatchService"]

    def __init__(self, handler: DatasetJobHandler) -> None:
        self._handler = handler

    @rpc("match", _named)
    def Match(self, request: pb.MatchRequest, call: Call) -> pb.MatchResponse:
        from samegrain.er_coordinator.datasets.lookups import match

        if request.with_values:
            call.require("read", _named(request))
        writer = self._handler.writer
        matcher = writer.cache.matcher(request.dataset)
        sharding = writer.sharding(matcher.version.manifest, request.shard_by, call)
        return match(matcher, request, sharding, with_reasons=call.may("read", _named(request)))

    @rpc("match", _named)
    def FollowIds(self, request: pb.FollowIdsRequest, call: Call) -> pb.FollowIdsResponse:
        from samegrain.er_coordinator.datasets.lookups import follow_ids

        writer = self._handler.writer
        version = writer.cache.version(request.dataset)
        return follow_ids(version, request.entity_ids, writer.sharding(version.manifest, request.shard_by, call))

    @rpc("read", _named)
    def GetEntity(self, request: pb.GetEntityRequest, call: Call) -> pb.GetEntityResponse:
        from samegrain.er_coordinator.datasets.lookups import get_entity

        writer = self._handler.writer
        version = writer.cache.version(request.dataset)
        return get_entity(version, request, writer.sharding(version.manifest, request.shard_by, call))


class DatasetService(Service):
    """Only the leader answers, so that writes queue in one place and the kept jobs are at hand."""

    descriptor = pb.DESCRIPTOR.services_by_name["DatasetService"]

    def __init__(self, handler: DatasetJobHandler, coordinator: Coordinator) -> None:
        self._handler, self._coordinator = handler, coordinator

    def leader(self) -> str | None:
        return self._coordinator.leader()

    def stop(self) -> None:
        self._handler.close()

    @rpc("create", _named)
    def CreateDataset(self, request: pb.CreateDatasetRequest, call: Call) -> pb.CreateDatasetResponse:
        from samegrain.datasets.manifest import Manifest
        from samegrain.datasets.version import Version
        from samegrain.er_coordinator.datasets.listings import described

        manifest = Manifest(name=request.dataset).next()
        self._handler.writer.storage.create(Version(manifest))
        return pb.CreateDatasetResponse(dataset=described(manifest))

    @rpc("describe", _named)
    def GetDataset(self, request: pb.GetDatasetRequest, call: Call) -> pb.GetDatasetResponse:
        from samegrain.er_coordinator.datasets.listings import described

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

    @rpc("update", _named)
    def Resolve(self, request: pb.ResolveRequest, call: Call) -> pb.ResolveResponse:
        from samegrain.er_coordinator.datasets.edits import resolve

        call.note(source=request.source[:128], records=len(request.records))
        return resolve(self._handler.writer, request, call)

    @rpc("update", _named)
    def DeleteRecords(self, request: pb.DeleteRecordsRequest, call: Call) -> pb.DeleteRecordsResponse:
        from samegrain.er_coordinator.datasets.edits import delete_records

        change = delete_records(self._handler.writer, request, call)
        call.note(source=request.source, deleted=change.deleted)
        return pb.DeleteRecordsResponse(change=change)

    @rpc("update", _named)
    def Decide(self, request: pb.DecideRequest, call: Call) -> pb.DecideResponse:
        from samegrain.er_coordinator.datasets.edits import decide

        call.note(decisions=len(request.decisions))
        return pb.DecideResponse(change=decide(self._handler.writer, request, call))

    @rpc("read", _named)
    def ListDecisions(self, request: pb.ListDecisionsRequest, call: Call) -> pb.ListDecisionsResponse:
        from samegrain.er_coordinator.datasets.listings import decisions_page

        return decisions_page(
            self._handler.writer.cache.version(request.dataset), request.page_token, request.page_size
        )

    @rpc("update", _named)
    def RetrainDataset(self, request: pb.RetrainDatasetRequest, call: Call) -> pb.RetrainDatasetResponse:
        from samegrain.er_coordinator.datasets.edits import retrain

        return retrain(self._handler.writer, request, call)

    @rpc("read", _named)
    def ReadFeed(self, request: pb.ReadFeedRequest, call: Call) -> pb.ReadFeedResponse:
        from samegrain.er_coordinator.datasets.listings import feed_page

        return feed_page(self._handler.writer.cache.version(request.dataset), request.after, request.page_size)

    @rpc("read", _named)
    def ExportDataset(self, request: pb.ExportDatasetRequest, call: Call) -> Iterator[pb.ExportDatasetResponse]:
        from samegrain.er_coordinator.datasets.exports import export

        if request.shard_by:
            call.require("route", f"maps/{request.shard_by}")
        writer = self._handler.writer
        file = export(writer.cache.version(request.dataset), request, writer.shards)
        return (pb.ExportDatasetResponse(data=piece) for piece in pieces([file]))

    @rpc("read", _named)
    def DumpDataset(self, request: pb.DumpDatasetRequest, call: Call) -> Iterator[pb.DumpDatasetResponse]:
        from samegrain.datasets.storage.dumps import dump

        file = dump(self._handler.writer.cache.version(request.dataset))
        return (pb.DumpDatasetResponse(data=piece) for piece in pieces([file]))

    @rpc("create", _named)
    def RestoreDataset(self, requests: Iterator[pb.RestoreDatasetRequest], call: Call) -> pb.RestoreDatasetResponse:
        from samegrain.er_coordinator.datasets.listings import described
        from samegrain.er_coordinator.datasets.restore import restore

        first = next(requests)
        data = (request.data for request in chain([first], requests))
        manifest = restore(self._handler.writer, first.dataset, data, self._handler.settings.max_dump_mb)
        return pb.RestoreDatasetResponse(dataset=described(manifest))
