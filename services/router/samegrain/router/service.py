"""The handlers of RouterService."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from samegrain.errors import Unavailable, WrongState
from samegrain.hashing.load.advice import advise
from samegrain.hashing.maps import changes, plans
from samegrain.hashing.maps.addresses import without_password
from samegrain.hashing.maps.creation import complete
from samegrain.hashing.maps.shard_map import MapVersion, ShardMap
from samegrain.hashing.messages import message, parsed
from samegrain.hashing.routing import Routing
from samegrain.proto.v1 import router_pb2 as pb
from samegrain.proto.v1 import shard_map_pb2
from samegrain.router import clients, metrics
from samegrain.router.history import History
from samegrain.router.load_tracker import FLUSH_EVERY_S, LoadTracker
from samegrain.router.lookups import Lookups
from samegrain.router.map_store import MAX_MAPS, MapStore, check_name
from samegrain.router.settings import Settings
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Host, Service, rpc, rpc_within
from samegrain.store.sqlite import SqliteStore

if TYPE_CHECKING:
    from samegrain.router.directory import Directory

HEARTBEAT_S = 1.0
POLL_S = 0.5
PAGE_CLIENTS = 1000
CUT_OFF_AFTER_S = 5.0
"""A router that has not heard from the store for this long sends its watchers to try another."""


def _resource(request: Any) -> str:
    return f"maps/{request.map}"


def _mask_passwords(request: Any, call: Call, *in_reply: shard_map_pb2.ShardMap) -> None:
    """Only a caller who may route by a map connects to its shards."""
    if not call.may("route", _resource(request)):
        for shard_map in in_reply:
            for shard in shard_map.shards:
                shard.address = without_password(shard.address)


class RouterService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["RouterService"]

    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        self._opened: Directory | None = None
        self._opening = threading.Lock()

    def start(self) -> None:
        self._maps = MapStore(self._host.store)
        self._loads = LoadTracker(self._host.store, self._maps)
        self._lookups = Lookups(self._maps, self._loads, self._directory)
        self._clients = clients.Clients(self._host.store)

    def stop(self) -> None:
        self._loads.close()
        self._maps.close()
        if self._opened:
            self._opened.close()

    def _directory(self) -> "Directory":
        """Opened on first use: other maps need no database, nor the time that its libraries take to load."""
        with self._opening:
            if not self._opened:
                from samegrain.database import Database
                from samegrain.router.directory import Directory

                url = self._settings.database.get_secret_value() if self._settings.database else None
                if not url and not isinstance(self._host.store, SqliteStore):
                    raise WrongState(
                        "routers on etcd must share a directory: start them with --database", "NO_DATABASE"
                    )
                self._opened = Directory(Database("directory", url, self._host.home))
            return self._opened

    @rpc("route", _resource)
    def Route(self, request: pb.RouteRequest, call: Call) -> pb.RouteResponse:
        return self._lookups.route(request)

    @rpc("route", _resource)
    def RouteBatch(self, request: pb.RouteBatchRequest, call: Call) -> pb.RouteBatchResponse:
        return self._lookups.route_batch(request)

    @rpc("route", _resource)
    def RouteRange(self, request: pb.RouteRangeRequest, call: Call) -> pb.RouteRangeResponse:
        routing = self._maps.get(request.map, request.min_version).routing
        low, high = request.low if request.HasField("low") else None, request.high if request.HasField("high") else None
        return pb.RouteRangeResponse(shards=routing.between(low, high), version=routing.version)

    @rpc_within("maps/")
    def GetMap(self, request: pb.GetMapRequest, call: Call) -> pb.GetMapResponse:
        routes = request.to_route or call.may("route", _resource(request))
        call.require("route" if routes else "describe", _resource(request))
        found = self._maps.latest(request.map, request.min_version)
        reply = pb.GetMapResponse(map=found.message, age_s=self._maps.age_s())
        _mask_passwords(request, call, reply.map.current, reply.map.staged)
        return reply

    @rpc("route", _resource)
    def Watch(self, request: pb.WatchRequest, call: Call) -> Iterator[pb.WatchResponse]:
        check_name(request.map)
        if not request.after_version:
            self._maps.latest(request.map)
        version, deleted, due_s = request.after_version, False, 0.0
        with metrics.WATCHERS.track_inprogress():
            while call.active():
                maps, floor = seen = self._maps.contents
                found, age_s = maps.get(request.map), self._maps.age_s()
                # This router may be behind the caller. A map that it lacks is gone only if the floor shows as much.
                known = found.message.version if found else floor
                if known > version and (found or not deleted):
                    version, deleted, held = known, not found, found.message if found else None
                    yield pb.WatchResponse(version=version, map=held, deleted=deleted, age_s=age_s)
                elif age_s > CUT_OFF_AFTER_S:
                    raise Unavailable("this router cannot reach the store, so its maps may be old", "STORE_UNREACHABLE")
                elif known >= version and time.monotonic() >= due_s:
                    due_s = time.monotonic() + HEARTBEAT_S
                    yield pb.WatchResponse(version=version, age_s=age_s)
                self._maps.wait(seen, POLL_S)

    @rpc("route", _resource)
    def ReportLoad(self, request: pb.ReportLoadRequest, call: Call) -> pb.ReportLoadResponse:
        self._lookups.report(request)
        return pb.ReportLoadResponse()

    @rpc("describe", _resource)
    def GetLoad(self, request: pb.GetLoadRequest, call: Call) -> pb.GetLoadResponse:
        if not self._host.embedded:
            time.sleep(2 * FLUSH_EVERY_S)  # for the other routers to flush the load reported before this call
        routing = self._maps.read(request.map).routing
        return message(pb.GetLoadResponse, advice=advise(routing.current, self._loads.read(routing), routing.version))

    @rpc_within("maps/")
    def ListMaps(self, request: pb.ListMapsRequest, call: Call) -> pb.ListMapsResponse:
        names = [n for n in self._maps.names() if n > request.page_token and call.may("describe", f"maps/{n}")]
        page, token = take_page(names, request.page_size, MAX_MAPS)
        return pb.ListMapsResponse(maps=page, next_page_token=token)

    @rpc("create", _resource)
    def CreateMap(self, request: pb.CreateMapRequest, call: Call) -> pb.CreateMapResponse:
        shard_map = complete(parsed(ShardMap, request.draft))
        if shard_map.strategy == "directory":
            self._directory()  # a missing database is better found now than at the first lookup
        made = self._maps.create(request.map, shard_map)
        call.note(version=made.version, strategy=shard_map.strategy)
        return message(pb.CreateMapResponse, map=made)

    @rpc("delete", _resource)
    def DeleteMap(self, request: pb.DeleteMapRequest, call: Call) -> pb.DeleteMapResponse:
        recording = self._maps.read(request.map).message.current.strategy == "directory"
        if not request.confirm:
            raise WrongState(
                f"deleting the map {request.map} loses the record of where its keys are, and cannot be undone. "
                "To go ahead, confirm it (--confirm)",
                "NEEDS_CONFIRMATION",
            )
        directory = self._directory() if recording else None
        uid, version = self._maps.delete(request.map, request.expected_version)
        if directory:
            directory.forget(uid)
        return pb.DeleteMapResponse(version=version)

    @rpc("describe", _resource)
    def PreviewChange(self, request: pb.PreviewChangeRequest, call: Call) -> pb.PreviewChangeResponse:
        routing = self._maps.read(request.map).routing
        if request.HasField("change"):
            after = self._changed(routing, parsed(changes.Change, request.change))
        else:
            after = _staged(routing)
        reply = message(pb.PreviewChangeResponse, plan=self._plan(routing, after), before=routing.held, after=after)
        _mask_passwords(request, call, reply.before.current, reply.before.staged, reply.after)
        return reply

    @rpc("update", _resource)
    def ChangeMap(self, request: pb.ChangeMapRequest, call: Call) -> pb.ChangeMapResponse:
        change, plan = parsed(changes.Change, request.change), plans.Plan()

        def edit(routing: Routing) -> MapVersion:
            nonlocal plan
            if routing.staged:
                raise WrongState(f"the map {request.map} has a staged change: commit or abort it", "CHANGE_STAGED")
            after = self._changed(routing, change)
            if routing.uses_directory:
                self._directory().settle(routing)
            plan = self._plan(routing, after)
            if not request.confirm:
                _check_needs_no_confirmation(plan, after, request.stage)
            return replace(routing.held, staged=after) if request.stage else replace(routing.held, current=after)

        kind = "stage" if request.stage else "change"
        made = self._maps.update(request.map, request.expected_version, edit, kind, call.principal)
        edits = [field.name for field, _ in request.change.ListFields()]
        call.note(version=made.version, staged=request.stage, edits=edits, moved_share=round(plan.share, 4))
        reply = message(pb.ChangeMapResponse, map=made, plan=plan)
        _mask_passwords(request, call, reply.map.current, reply.map.staged)
        return reply

    @rpc("update", _resource)
    def CommitChange(self, request: pb.CommitChangeRequest, call: Call) -> pb.CommitChangeResponse:
        def commit(routing: Routing) -> MapVersion:
            staged = _staged(routing)
            if not request.force and (behind := self._behind(routing)):
                raise WrongState(
                    f"{behind[0].name} still routes by version {behind[0].version} of {request.map}, so its writes "
                    f"may miss the new shards: see `samegrain route clients {request.map}`",
                    "CLIENTS_BEHIND",
                )
            return replace(routing.held, current=staged, staged=None)

        made = self._maps.update(request.map, request.expected_version, commit, "commit", call.principal)
        call.note(version=made.version, forced=request.force)
        reply = message(pb.CommitChangeResponse, map=made)
        _mask_passwords(request, call, reply.map.current)
        return reply

    @rpc("update", _resource)
    def AbortChange(self, request: pb.AbortChangeRequest, call: Call) -> pb.AbortChangeResponse:
        def abort(routing: Routing) -> MapVersion:
            _staged(routing)
            return replace(routing.held, staged=None)

        made = self._maps.update(request.map, request.expected_version, abort, "abort", call.principal)
        call.note(version=made.version)
        reply = message(pb.AbortChangeResponse, map=made)
        _mask_passwords(request, call, reply.map.current)
        return reply

    @rpc("describe", _resource)
    def GetHistory(self, request: pb.GetHistoryRequest, call: Call) -> pb.GetHistoryResponse:
        held = self._maps.read(request.map).routing.held
        return pb.GetHistoryResponse(versions=History(self._host.store, held).versions())

    @rpc("route", _resource)
    def RenewClient(self, request: pb.RenewClientRequest, call: Call) -> pb.RenewClientResponse:
        if request.lease_s:
            self._maps.get(request.map)
        check_name(request.map)
        self._clients.renew(request, call.principal)
        # The version is read after the entry is written: a change either finds this client, or is known to it.
        return pb.RenewClientResponse(version=self._maps.read(request.map).message.version if request.lease_s else 0)

    @rpc_within("maps/")
    def ListClients(self, request: pb.ListClientsRequest, call: Call) -> pb.ListClientsResponse:
        if not call.may("update", _resource(request)):
            call.require("describe", _resource(request))
        self._maps.get(request.map)
        later = (each for each in self._clients.of(request.map) if clients.position(each) > request.page_token)
        page, token = take_page(later, request.page_size, PAGE_CLIENTS, clients.position)
        return pb.ListClientsResponse(clients=page, next_page_token=token)

    def _behind(self, routing: Routing) -> list[pb.MapClient]:
        return [each for each in self._clients.of(routing.held.name) if each.version < routing.version]

    def _changed(self, routing: Routing, change: changes.Change) -> ShardMap:
        if change.rollback is not None and change == changes.Change(rollback=change.rollback):
            return History(self._host.store, routing.held).find(change.rollback)
        return changes.apply(routing.held.current, change)

    def _plan(self, routing: Routing, after: ShardMap) -> plans.Plan:
        return (
            self._directory().plan(routing, after)
            if routing.uses_directory
            else plans.plan(routing.held.current, after)
        )


def _check_needs_no_confirmation(plan: plans.Plan, after: ShardMap, stage: bool) -> None:
    if plan.needs_confirmation:
        way_out = "" if after.strategy == "jump" else "; converting the map to slots first would avoid that"
        waste = f" where {plan.least_share:.0%} would do{way_out}" if plan.wasteful else ""
        raise WrongState(
            f"this would move {plan.share:.0%} of all keys{waste}. To go ahead, confirm it (--confirm)",
            "NEEDS_CONFIRMATION",
        )
    if plan.moves_keys and not stage:
        what = f"{plan.share:.0%} of all keys" if plan.share >= 0.01 else "some keys"
        raise WrongState(
            f"this would move {what}, and leave their rows behind. Stage it and copy them (--stage), "
            "or apply it at once (--confirm)",
            "NEEDS_CONFIRMATION",
        )


def _staged(routing: Routing) -> ShardMap:
    if not routing.held.staged:
        raise WrongState(f"the map {routing.held.name} has no staged change", "NOTHING_STAGED")
    return routing.held.staged
