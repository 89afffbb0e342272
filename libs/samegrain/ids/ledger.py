"""Who owns each namespace, and how far it has been used. The ledger is one value, replaced only at a known revision."""

from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from samegrain.ids.layout import Layout


class State(StrEnum):
    FREE = "free"  # its ceiling has passed: the owner may take it up at once
    HELD = "held"  # the owner is issuing under a ceiling
    QUARANTINED = "quarantined"  # someone else's ceiling has yet to pass


class Ceiling(NamedTuple):
    """No ID of this namespace has a timestamp above `ms`. Only `holder`, who wrote it, may lower it."""

    ms: int = 0
    holder: str = ""


@dataclass
class Ledger:
    layout: Layout
    # Each member's clock when it last wrote, the longest-running member first.
    members: dict[str, int]
    # By namespace. The empty name means nobody.
    owners: list[str]
    ceilings: list[Ceiling]

    @classmethod
    def new(cls, layout: Layout) -> Self:
        return cls(layout, {}, [""] * layout.namespaces, [Ceiling()] * layout.namespaces)

    def copy(self) -> "Ledger":
        return Ledger(self.layout, dict(self.members), list(self.owners), list(self.ceilings))

    def owned_by(self, member: str) -> list[int]:
        return [namespace for namespace, owner in enumerate(self.owners) if owner == member]

    def state(self, namespace: int, now_ms: int) -> State:
        ceiling = self.ceilings[namespace]
        if ceiling.ms < now_ms:
            return State.FREE
        return State.HELD if ceiling.holder and ceiling.holder == self.owners[namespace] else State.QUARANTINED

    def leader(self, live: Container[str]) -> str | None:
        """The longest-running member whose lease is alive."""
        return next((member for member in self.members if member in live), None)

    def join(self, member: str, now_ms: int) -> None:
        if len(self.members) >= self.layout.namespaces // 2:
            # Short-lived processes that exited without leaving must not crowd out new ones until their leases end.
            issuing = {ceiling.holder for ceiling in self.ceilings if ceiling.ms >= now_ms}
            self.members = {name: clock_ms for name, clock_ms in self.members.items() if name in issuing}
        self.members[member] = now_ms
        self._share()

    def remove(self, members: Iterable[str]) -> None:
        for member in members:
            self.members.pop(member, None)
        self._share()

    def trade(self, member: str, now_ms: int) -> None:
        """Swaps one of a member's namespaces for any free one, so that it need not wait for a quarantine to end."""
        owned = self.owned_by(member)
        free = [namespace for namespace, ceiling in enumerate(self.ceilings) if ceiling.ms < now_ms]
        if owned and free:
            taken = min(free, key=self.ceilings.__getitem__)
            self.owners[owned[0]], self.owners[taken] = self.owners[taken], member

    def raise_ceilings(self, ms: int) -> None:
        """After a restore, when the ceilings on record may be lower than ones that were really used."""
        self.ceilings = [Ceiling(max(ceiling.ms, ms)) for ceiling in self.ceilings]
        self.remove(list(self.members))

    def _share(self) -> None:
        """Evens the shares to within one, moving the fewest namespaces, and those used longest ago."""
        shares: dict[str, list[int]] = {member: [] for member in self.members}
        spare: list[int] = []
        for namespace in sorted(range(len(self.owners)), key=lambda namespace: -self.ceilings[namespace].ms):
            shares.get(self.owners[namespace], spare).append(namespace)
        each, extra = divmod(len(self.owners), len(shares) or 1)
        largest_first = sorted(shares, key=lambda member: -len(shares[member]))
        quotas = {member: each + (rank < extra) for rank, member in enumerate(largest_first)}
        for member, share in shares.items():
            spare += share[quotas[member] :]
        takers = [member for member, share in shares.items() for _ in range(quotas[member] - len(share))]
        for namespace, taker in zip(sorted(spare), takers or [""] * len(spare), strict=True):
            self.owners[namespace] = taker

    def to_json(self) -> dict[str, Any]:
        return {
            "layout": asdict(self.layout),
            "members": [[name, clock_ms, self.owned_by(name)] for name, clock_ms in self.members.items()],
            "ceilings": [[namespace, *ceiling] for namespace, ceiling in enumerate(self.ceilings) if ceiling.ms],
        }

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        ledger = cls.new(Layout(**value["layout"]))
        for name, clock_ms, owned in value["members"]:
            ledger.members[name] = clock_ms
            for namespace in owned:
                ledger.owners[namespace] = name
        for namespace, ms, holder in value["ceilings"]:
            ledger.ceilings[namespace] = Ceiling(ms, holder)
        return ledger
