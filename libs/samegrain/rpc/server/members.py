"""Cluster membership: each endpoint lists itself in the store, under its own lease."""

from collections.abc import Sequence

from samegrain.proto.v1 import cluster_pb2 as pb
from samegrain.rpc.client.picker import RoundRobinPicker
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Service, rpc_within
from samegrain.store import Session, Snapshot, Store, WatchCache, decode, encode
from samegrain.versions import build

PREFIX = "members/"
PAGE_MEMBERS = 1000


class ClusterService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["ClusterService"]

    def __init__(self, store: Store, instance: str) -> None:
        self._store, self._instance = store, instance
        self._session: Session | None = None
        self.picker = RoundRobinPicker()

    def start(self) -> None:
        self._cache = WatchCache(self._store, PREFIX, self._load)

    def join(self, role: str, address: str, services: Sequence[str], ttl_s: int) -> None:
        self._session = Session(self._store, ttl_s)
        self._session.announce(
            PREFIX + self._instance, encode({"role": role, "address": address, "services": services, "build": build()})
        )

    def leave(self) -> None:
        if self._session:
            self._session.close()

    def stop(self) -> None:
        self.leave()
        self._cache.close()

    def _load(self, snapshot: Snapshot, _: set[str]) -> None:
        documents = {key.removeprefix(PREFIX): decode(entry) for key, entry in sorted(snapshot.entries.items())}
        members = [
            pb.Member(
                instance=instance,
                role=found["role"],
                address=found["address"],
                services=found["services"],
                build=found.get("build", ""),
            )
            for instance, found in documents.items()
        ]
        self._members = members
        self.picker.follow(members)

    @rpc_within("")
    def ListMembers(self, request: pb.ListMembersRequest, call: Call) -> pb.ListMembersResponse:
        later = (member for member in self._members if member.instance > request.page_token)
        members, token = take_page(later, request.page_size, PAGE_MEMBERS, lambda member: member.instance)
        return pb.ListMembersResponse(members=members, instance=self._instance, next_page_token=token)
