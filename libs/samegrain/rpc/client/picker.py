"""Chooses the member that takes each call."""

import itertools
import random
import time
from collections.abc import Iterable, Iterator

from samegrain.errors import Unavailable
from samegrain.proto.v1.cluster_pb2 import Member

NO_MEMBER = "NO_MEMBER"
SKIP_S = 3.0


class RoundRobinPicker:
    """Round-robin over the members that offer a service. One that has just failed is skipped while others can serve."""

    retry_for_s = 15.0
    """How long a call is retried: past a lease running out and the election after it."""

    def __init__(self) -> None:
        self._addresses: dict[str, list[str]] = {}
        self._turns: dict[str, Iterator[int]] = {}
        self._skipped_until_s: dict[str, float] = {}

    def follow(self, members: Iterable[Member]) -> None:
        addresses: dict[str, list[str]] = {}
        for member in members:
            for service in member.services:
                addresses.setdefault(service, []).append(member.address)
                self._turns.setdefault(service, itertools.count(random.getrandbits(16)))
        self._addresses = addresses

    def locate(self, service: str) -> str:
        addresses = self._addresses.get(service)
        if not addresses:
            raise Unavailable(f"no member of the cluster serves {service} just now", NO_MEMBER)
        if len(addresses) > 1 and self._skipped_until_s:
            now_s = time.monotonic()
            skipped = self._skipped_until_s = {a: s for a, s in list(self._skipped_until_s.items()) if s > now_s}
            addresses = [address for address in addresses if address not in skipped] or addresses
        return addresses[next(self._turns[service]) % len(addresses)]

    def failed(self, address: str) -> None:
        if any(address in addresses for addresses in self._addresses.values()):
            self._skipped_until_s[address] = time.monotonic() + SKIP_S

    def close(self) -> None:
        """Stop following."""
