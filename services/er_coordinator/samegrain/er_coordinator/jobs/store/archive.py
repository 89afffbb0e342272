"""Stored jobs: their retention, and garbage collection of the files that no record names."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from samegrain.er_coordinator.jobs.settings import JobSettings
from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.er_coordinator.jobs.store.files import Files
from samegrain.er_coordinator.jobs.store.records import JobStore
from samegrain.errors import SamegrainError
from samegrain.logs import log

FETCH_GRACE_S = 300
"""A result is not pushed out by newer ones before its caller has had this long to fetch it."""


def expired(records: list[JobRecord], settings: JobSettings, now_s: float) -> list[JobRecord]:
    """Those past their time; then, while too much is kept, the oldest of whoever keeps the most."""
    finished = sorted((record for record in records if record.finished), key=lambda record: record.ended_s)
    cutoff_s = now_s - settings.keep_jobs_hours * 3600
    gone = {record.id: record for record in finished if record.ended_s < cutoff_s}
    limits: list[tuple[int, Callable[[JobRecord], int]]] = [
        (settings.max_kept_jobs, lambda _: 1),
        (settings.max_kept_mb << 20, lambda record: record.size),
    ]
    for limit, measure in limits:
        held: Counter[str] = Counter()
        removable: dict[str, deque[JobRecord]] = defaultdict(deque)
        for record in finished:
            if record.id not in gone:
                held[record.owner] += measure(record)
                if record.ended_s < now_s - FETCH_GRACE_S:
                    removable[record.owner].append(record)
        while held.total() > limit and (owners := [owner for owner in removable if removable[owner]]):
            oldest = removable[max(owners, key=held.__getitem__)].popleft()
            held[oldest.owner] -= measure(oldest)
            gone[oldest.id] = oldest
    return list(gone.values())


@dataclass(frozen=True)
class Archive:
    """That of a cluster's leader, who alone writes to it, and sweeps it on a timer."""

    records: JobStore
    files: Files
    settings: JobSettings
    resumable: ClassVar[bool] = True
    """Whether another process may take over an unfinished job, which then needs checkpoints."""

    def save(self, record: JobRecord) -> None:
        self.records.save(record)

    def after_job(self, active: Callable[[], Set[str]], now_s: float) -> None:
        """Called when a stored job has ended."""

    def remove(self, record: JobRecord) -> None:
        self.records.delete(record)
        self.files.delete(record.named_files())

    def sweep(self, active: Callable[[], Set[str]], now_s: float) -> None:
        """The order matters. Files listed while we still led were written by us or by a leader who is fenced out,
        so if their job is not active and its record does not name them, no record ever will.
        """
        listing = self.files.listing()
        busy = active()
        records = self.records.all()
        self.records.confirm_lead()
        named = {name for record in records for name in record.named_files()}
        before_s = self._orphans_before_s(now_s)
        self.files.delete(
            file.name
            for file in listing
            if file.job not in busy and file.name not in named and file.written_s < before_s
        )
        for record in expired(records, self.settings, now_s):
            self.remove(record)
            log.info("job expired", job=record.id)

    def _orphans_before_s(self, now_s: float) -> float:
        return float("inf")


class SharedArchive(Archive):
    """That of embedded processes, which have no leader. Each records only its finished jobs, and sweeps after each."""

    resumable = False

    def save(self, record: JobRecord) -> None:
        if record.finished:
            super().save(record)

    def after_job(self, active: Callable[[], Set[str]], now_s: float) -> None:
        with suppress(SamegrainError):
            self.sweep(active, now_s)

    def _orphans_before_s(self, now_s: float) -> float:
        """A newer file may belong to a job that another process is running."""
        return now_s - 3600 * max(self.settings.keep_jobs_hours, 24)
