"""Maps initials, numbers and dates to integers, so that one kind of interval serves all three."""

import calendar
import math
import re
import unicodedata
from abc import ABC, abstractmethod
from datetime import UTC, date, datetime

from samegrain.errors import InvalidInput
from samegrain.hashing.keys import as_integer, as_text, shown
from samegrain.hashing.maps.shard_map import ShardMap

_DAY_MS = 86_400_000
_UNIX_EPOCH_DAY = date(1970, 1, 1).toordinal()
# These letters have no Unicode decomposition, but are conventionally sorted under a plain one.
_BASE_LETTERS = dict(zip("ÆÐĐĦŁØŒÞŦẞ", "ADDHLOOTTS", strict=True))


class Axis(ABC):
    example: str

    @abstractmethod
    def point(self, key: bytes) -> int: ...

    @abstractmethod
    def _bounds(self, text: str) -> tuple[int, int]:
        """The first and last points that one end of a span stands for. Raises ValueError."""

    @abstractmethod
    def name(self, point: int) -> str: ...

    def gap(self, last: int, following: int) -> bool:
        """Whether keys could fall between one range's last point and the next one's first."""
        return following > last + 1

    def parse(self, span: str) -> tuple[float, float]:
        """Its first and last points. An open end is infinite."""
        dashed = None if isinstance(self, Dates) else re.fullmatch(r"\s*(\w+)\s*[-\u2013]\s*(\w+)\s*", span)
        ends = [end.strip() for end in (dashed.groups() if dashed else span.split("..", 1))]
        try:
            first = self._bounds(ends[0])[0] if ends[0] or len(ends) == 1 else -math.inf
            last = self._bounds(ends[-1])[1] if ends[-1] else math.inf
        except (ValueError, InvalidInput):
            raise InvalidInput(f"{span[:80]!r} is not a range such as {self.example}", "INVALID_RANGE") from None
        if first > last:
            raise InvalidInput(f"the range {span} ends before it starts", "INVALID_RANGE")
        return first, last

    def span(self, first: float, last: float) -> str:
        ends = ["" if end in (-math.inf, math.inf) else self.name(int(end)) for end in (first, last)]
        return ends[0] if first == last else "..".join(ends)


class Numbers(Axis):
    example = "0..999 or 1000.."

    def point(self, key: bytes) -> int:
        return as_integer(key)

    def _bounds(self, text: str) -> tuple[int, int]:
        number = as_integer(text.replace("_", "").encode())
        return number, number

    def name(self, point: int) -> str:
        return str(point)


class Initials(Axis):
    example = "A-E"

    def point(self, key: bytes) -> int:
        """The code point of the first character that is not a space, in upper case and without accents."""
        initial = unicodedata.normalize("NFKD", as_text(key).lstrip()[:1] or "\0").upper()[0]
        return ord(_BASE_LETTERS.get(initial, initial))

    def _bounds(self, text: str) -> tuple[int, int]:
        if len(unicodedata.normalize("NFC", text)) != 1 or not text[0].isalnum():
            raise ValueError(text)
        point = self.point(text.encode())
        return point, point

    def name(self, point: int) -> str:
        return chr(point)

    def gap(self, last: int, following: int) -> bool:
        """Ranges in different scripts need not meet; within a script, no letter may be left between them."""
        scripts = {unicodedata.name(chr(point), "").partition(" ")[0] for point in (last, following)}
        between = (chr(point) for point in range(last + 1, following))
        return len(scripts) == 1 and any(c.isalnum() and self.point(c.encode()) == ord(c) for c in between)


class Dates(Axis):
    example = "2026, 2026-01..2026-03 or 2026-04-01.."

    def __init__(self, id_epoch_ms: int = 0, id_time_shift: int = 0) -> None:
        self._id_epoch_ms, self._id_time_shift = id_epoch_ms, id_time_shift

    def point(self, key: bytes) -> int:
        """The day in UTC."""
        if self._id_time_shift and key.isdigit():
            return _UNIX_EPOCH_DAY + (self._id_epoch_ms + (as_integer(key) >> self._id_time_shift)) // _DAY_MS
        try:
            # Python would read the first digits of some long numbers as a date, so an ID must be kept from it.
            if not key.isdigit() or len(key) == 8:
                moment = datetime.fromisoformat(key.decode())
                return (moment.astimezone(UTC) if moment.tzinfo else moment).toordinal()
        except (ValueError, OverflowError):
            pass
        raise InvalidInput(f"this map takes dates such as 2026-03-31, and {shown(key)} is not one", "INVALID_KEY")

    def _bounds(self, text: str) -> tuple[int, int]:
        if not re.fullmatch(r"\d{4}(-\d\d){0,2}", text):
            raise ValueError(text)
        year, *rest = map(int, text.split("-"))
        first = date(year, *(*rest, 1, 1)[:2])
        month = rest[0] if rest else 12
        last = first if len(rest) == 2 else date(year, month, calendar.monthrange(year, month)[1])
        return first.toordinal(), last.toordinal()

    def name(self, point: int) -> str:
        return date.fromordinal(min(max(point, 1), date.max.toordinal())).isoformat()


def axis_of(shard_map: ShardMap) -> Axis:
    if shard_map.strategy == "dates":
        return Dates(shard_map.id_epoch_ms, shard_map.id_time_shift)
    return Initials() if shard_map.strategy == "initials" else Numbers()
