"""The coordinator of an embedded process: no election, and threads for workers."""

import threading
import time
from contextlib import suppress

from samegrain.er_coordinator.archive import Archive
from samegrain.er_coordinator.bodies import Body
from samegrain.er_coordinator.dispatch import Dispatcher
from samegrain.er_coordinator.files import Folder
from samegrain.er_coordinator.office import Office
from samegrain.er_coordinator.records import Records
from samegrain.er_coordinator.seat import Seat
from samegrain.er_coordinator.settings import Settings
from samegrain.er_coordinator.threads import ThreadWorker
from samegrain.errors import LimitExceeded, SamegrainError
from samegrain.jobs.roster import usable_cores
from samegrain.rpc.service import Host

MAX_THREADS = 256
STOP_S = 1.0


class Embedded(Seat):
    def __init__(self, host: Host, settings: Settings, body: Body) -> None:
        # Apart from those of `samegrain up`, which shares the store and the home.
        records, files = Records(host.store, "jobs/embedded/"), Folder(host.home / "jobs" / "embedded")
        archive = Archive(records, files, settings, shared=True)
        self._office = Office(host.instance, archive, Dispatcher(settings.worker_wait_s), body)
        self._workers: list[ThreadWorker] = []
        self._lock = threading.Lock()

    def office(self) -> Office:
        return self._office

    def staff(self, asked: int | None) -> int:
        count = asked or min(usable_cores(), MAX_THREADS)
        if count > MAX_THREADS:
            raise LimitExceeded(f"An embedded job has at most {MAX_THREADS} workers.", "TOO_MANY_WORKERS")
        with self._lock:
            for number in range(len(self._workers), count):
                self._workers.append(ThreadWorker(self._office.dispatcher, f"thread-{number + 1}"))
        return count

    def stop(self) -> None:
        with suppress(SamegrainError):
            self._office.cancel_all()
        self._office.close()
        for worker in self._workers:
            worker.stop()
        deadline_s = time.monotonic() + STOP_S
        for thread in [*self._office.threads.copy().values(), *(worker.thread for worker in self._workers)]:
            thread.join(max(deadline_s - time.monotonic(), 0))
