"""What clients wrote and read, and the model that it is checked against: a register for each record.

Each record has one writer, which waits for a write's outcome before the next, and never writes a value twice.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Operation:
    key: tuple[str, str]
    value: str | None
    """None if the record is deleted, or is not found."""
    began_s: float
    ended_s: float


@dataclass
class History:
    writes: list[Operation] = field(default_factory=list)
    """Those that were acknowledged. One that was reported failed must never be seen."""
    reads: list[Operation] = field(default_factory=list)

    def anomalies(self, applied: int) -> list[str]:
        """`applied` is the dataset's own count of the records that were added, updated or deleted."""
        by_key, found = defaultdict(list), []
        for write in self.writes:
            by_key[write.key].append(write)
        for read in self.reads:
            writes = [Operation(read.key, None, -math.inf, -math.inf), *by_key[read.key]]
            settled = [write for write in writes if write.ended_s < read.began_s][-1]
            racing = [write for write in writes if write.began_s <= read.ended_s and write.ended_s >= read.began_s]
            if read.value not in [write.value for write in (settled, *racing)]:
                kind = "resurrected" if settled.value is None else "lost"
                found.append(f"{kind}: {read.key} was read as {read.value}, after a write of {settled.value}")
        if applied != len(self.writes):
            kind = "repeated" if applied > len(self.writes) else "lost"
            found.append(f"{kind}: {len(self.writes)} writes were acknowledged, and {applied} applied")
        return found
