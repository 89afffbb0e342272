"""The cluster's endpoints, each listed in the store under its own lease."""

from collections.abc import Sequence

from samegrain.proto.v1 import cluster_pb2 as pb
from samegrain.rpc.client.picker import RoundRobinPicker
from samegrain.rpc.service import Call, Service, rpc_within
from samegrain.store import Session, Snapshot, Store, WatchCache, decode, encode

PREFIX = "members/"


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
            PREFIX + self._instance, encode({"role": role, "address": address, "services": services})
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
            pb.Member(instance=instance, role=found["role"], address=found["address"], services=found["services"])
            for instance, found in documents.items()
        ]
        self._listing = pb.ListMembersResponse(members=members, instance=self._instance)
        self.picker.follow(members)

    @rpc_within("")
    def ListMembers(self, request: pb.ListMembersRequest, call: Call) -> pb.ListMembersResponse:
        return self._listing
