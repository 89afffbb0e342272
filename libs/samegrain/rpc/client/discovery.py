"""A client's view of the cluster, found from one address."""

import os
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

from samegrain.errors import SamegrainError, Unavailable
from samegrain.proto.v1.cluster_pb2 import ListMembersRequest, ListMembersResponse, Member
from samegrain.proto.v1.cluster_pb2_grpc import ClusterServiceStub
from samegrain.rpc.client.channels import RotatingCredentials, is_loopback
from samegrain.rpc.client.grpc_transport import Channels, GrpcTransport
from samegrain.rpc.client.picker import RoundRobinPicker
from samegrain.rpc.transport import Transport

REFRESH_S = 2.0
PROBE_TIMEOUT_S = 2.0
MAX_PROBE_PAUSE_S = 300.0
FIRST_CONTACT_S = 2.0
FORMER_MEMBERS = 8


class Discovery(RoundRobinPicker):
    """Calls go straight to the members that have answered from here, and otherwise to the first address.

    So a client behind a port-forward or a load balancer, which cannot reach the members, never waits on them.
    """

    retry_for_s = FIRST_CONTACT_S  # a mistyped address should not look like a hang

    def __init__(self, seeds: list[str], channels: Channels) -> None:
        super().__init__()
        self._seeds, self._seed, self._channels = seeds, seeds[0], channels
        self._seed_answers = False
        self._reached: dict[str, Member] = {}
        self._former: dict[str, str] = {}  # address -> instance, of the members that were reached latest
        self._unreached: dict[str, tuple[float, float]] = {}  # instance -> first and next try
        self._closed = threading.Event()
        self._pid = 0

    def locate(self, service: str) -> str:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            threading.Thread(target=_refresh, args=[weakref.ref(self), self._closed], daemon=True).start()
        try:
            return super().locate(service)
        except Unavailable:
            if len(self._seeds) > 1 and not self._seed_answers:
                answering = next(filter(self._ask, self._seeds), None)
                self._seed, self._seed_answers = answering or self._seed, bool(answering)
            seed_failed = self._skipped_until_s.get(self._seed, 0) > time.monotonic()
            return next(iter(self._reached.copy()), self._seed) if seed_failed else self._seed

    def failed(self, address: str) -> None:
        self._skipped_until_s[address] = time.monotonic() + 2 * REFRESH_S
        if address == self._seed:
            self._seed_answers = False
        if self._reached.pop(address, None):
            self.follow(self._reached.copy().values())

    def close(self) -> None:
        self._closed.set()

    def _ask(self, address: str) -> ListMembersResponse | None:
        with suppress(SamegrainError, ValueError):  # gRPC raises ValueError if the channel has just been closed
            stub = GrpcTransport(self._channels, self, address).stub(ClusterServiceStub)
            answer: ListMembersResponse = stub.ListMembers(ListMembersRequest(), timeout=PROBE_TIMEOUT_S)
            self.retry_for_s = RoundRobinPicker.retry_for_s
            return answer
        return None

    def refresh(self) -> None:
        listing = next(filter(None, map(self._ask, [*self._reached.copy(), *self._seeds])), None)
        if (listing := listing or self._ask_former()) is None:
            return
        live = {member.instance for member in listing.members}
        self._reached = {a: member for a, member in self._reached.copy().items() if member.instance in live}
        self._unreached = {name: tries for name, tries in self._unreached.items() if name in live}
        self.follow(self._reached.copy().values())
        for member in listing.members:
            if member.address not in self._reached:
                self._probe(member)

    def _ask_former(self) -> ListMembersResponse | None:
        """A member whose lease lapsed, or that failed a call, may be the only one left.

        Another process at its address may belong to another cluster, and is not believed.
        """
        for address, instance in reversed(self._former.items()):
            if (answer := self._ask(address)) and answer.instance == instance:
                return answer
        return None

    def _probe(self, member: Member) -> None:
        now_s = time.monotonic()
        first_s, next_s = self._unreached.pop(member.instance, (now_s, now_s))
        if now_s >= next_s:
            answer = self._ask(member.address)
            if answer and answer.instance == member.instance:
                self._reached[member.address] = member
                others = [own for own in self._former.items() if own[0] != member.address]
                self._former = dict([*others, (member.address, member.instance)][-FORMER_MEMBERS:])
                self.follow(self._reached.copy().values())
                return
            next_s = now_s + min(now_s - first_s, MAX_PROBE_PAUSE_S)
        self._unreached[member.instance] = first_s, next_s


def _refresh(discovery: "weakref.ref[Discovery]", closed: threading.Event) -> None:
    """Holds the client weakly, so that one that is dropped without being closed ends this thread."""
    while found := discovery():
        found.refresh()
        del found
        if closed.wait(REFRESH_S):
            return


def reach(address: str, certs: Path | None) -> Transport:
    channels = Channels(RotatingCredentials(certs) if certs else None)
    channels.to(address)  # refuses a malformed address now
    # Each local service has a token of its own, which no other may be sent, so they cannot share a channel.
    apart = not certs and any(map(is_loopback, address.split(",")))
    return GrpcTransport(channels, Discovery(address.split(",") if apart else [address], channels))
