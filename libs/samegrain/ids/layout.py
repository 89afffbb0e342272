"""The bits of an ID: `0 | milliseconds since the epoch | datacenter | namespace | counter`."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from samegrain.errors import InvalidInput, WrongState

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
DAY_MS = 86_400_000
YEAR_MS = 365 * DAY_MS
# The time bits are capped so that dates fit a datetime, and the namespace bits so that the ledger stays small.
WIDTHS = {"time": range(30, 48), "datacenter": range(1, 11), "namespace": range(2, 11), "counter": range(6, 23)}
PRESETS = {"default": (41, 3, 7, 12), "javascript": (40, 2, 5, 6)}


def to_datetime(unix_ms: int) -> datetime:
    return UNIX_EPOCH + unix_ms * MILLISECOND


def to_unix_ms(time: datetime) -> int:
    """A time without a zone is taken as UTC, so that every machine reads it alike."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - UNIX_EPOCH) // MILLISECOND


class Parts(NamedTuple):
    time: datetime
    datacenter: int
    namespace: int
    counter: int


@dataclass(frozen=True)
class Layout:
    """What a store fixes at its first start. Times named `_ms` count from the epoch unless they say `unix`."""

    time_bits: int = 41
    datacenter_bits: int = 3
    namespace_bits: int = 7
    counter_bits: int = 12
    epoch_ms: int = to_unix_ms(datetime(2026, 1, 1))
    datacenter: int = 0

    def __post_init__(self) -> None:
        for (part, allowed), bits in zip(WIDTHS.items(), self.widths, strict=True):
            if bits not in allowed:
                raise InvalidInput(f"the {part} takes {allowed[0]} to {allowed[-1]} bits, not {bits}", "BAD_LAYOUT")
        if sum(self.widths) > 63:
            raise InvalidInput(f"a positive 64-bit ID has 63 bits to share, not {sum(self.widths)}", "BAD_LAYOUT")
        if not 0 <= self.datacenter < 1 << self.datacenter_bits:
            raise InvalidInput(
                f"the datacenter is a number from 0 to {(1 << self.datacenter_bits) - 1}, not {self.datacenter}",
                "BAD_LAYOUT",
            )

    def __str__(self) -> str:
        epoch = to_datetime(self.epoch_ms).isoformat().removesuffix("T00:00:00+00:00")
        return f"bits {','.join(map(str, self.widths))}, epoch {epoch}, datacenter {self.datacenter}"

    @property
    def widths(self) -> tuple[int, int, int, int]:
        return self.time_bits, self.datacenter_bits, self.namespace_bits, self.counter_bits

    @property
    def datacenters(self) -> range:
        return range(1 << self.datacenter_bits)

    @property
    def namespaces(self) -> int:
        return 1 << self.namespace_bits

    @property
    def time_shift(self) -> int:
        return self.datacenter_bits + self.namespace_bits + self.counter_bits

    @property
    def last_ms(self) -> int:
        return (1 << self.time_bits) - 1

    @property
    def most_per_call(self) -> int:
        """What one namespace yields in about a second, so that no call has to wait much longer."""
        return 1024 << min(self.counter_bits, 12)

    def origin(self, namespace: int) -> int:
        """The datacenter and namespace bits, in place."""
        return (self.datacenter << self.namespace_bits | namespace) << self.counter_bits

    def decode(self, id: int) -> Parts:
        if not 0 < id < 1 << sum(self.widths):
            raise InvalidInput(f"{id} is not an ID: IDs here run from 1 to {(1 << sum(self.widths)) - 1}", "BAD_ID")
        rest, counter = divmod(id, 1 << self.counter_bits)
        rest, namespace = divmod(rest, self.namespaces)
        ms, datacenter = divmod(rest, 1 << self.datacenter_bits)
        return Parts(to_datetime(self.epoch_ms + ms), datacenter, namespace, counter)

    def require_passed(self, id: int, now_ms: int) -> None:
        """Refuses unless IDs made now are larger than `id`, and names the epoch under which they would be."""
        ms = id >> self.time_shift
        if ms < now_ms:
            return
        unix_ms = self.epoch_ms + now_ms
        years_left = (self.last_ms - ms - DAY_MS) // YEAR_MS
        epoch_ms = (unix_ms - ms - 1) // DAY_MS * DAY_MS
        if years_left < 1 or epoch_ms < to_unix_ms(datetime.min):
            advice = "No epoch would leave a year of larger IDs with these bit widths"
        else:
            advice = (
                f"An epoch of {to_datetime(epoch_ms).date()} or earlier would do, and last {years_left} years. "
                "The epoch is fixed at first start, so set it (SAMEGRAIN_EPOCH) on a new cluster or SAMEGRAIN_HOME"
            )
        raise WrongState(f"IDs made now are not above {id} ({self}). {advice}", "ABOVE_UNREACHABLE")
