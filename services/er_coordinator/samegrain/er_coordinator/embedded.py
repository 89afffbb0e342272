"""The coordinator of an embedded process: no election, and threads for workers."""

import threading
import time
from contextlib import suppress

from samegrain.cores import usable_cores
from samegrain.er_coordinator.coordinator import Coordinator
from samegrain.er_coordinator.jobs.handler import JobHandler
from samegrain.er_coordinator.jobs.memory import MemoryBudget
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.er_coordinator.jobs.settings import JobSettings
from samegrain.er_coordinator.jobs.store.archive import SharedArchive
from samegrain.er_coordinator.jobs.store.files import LocalFiles
from samegrain.er_coordinator.jobs.store.records import JobStore
from samegrain.er_coordinator.workers.dispatcher import Dispatcher
from samegrain.er_coordinator.workers.threads import ThreadWorker
from samegrain.errors import LimitExceeded, SamegrainError
from samegrain.rpc.service import Host

MAX_THREADS = 256
STOP_S = 1.0


class EmbeddedCoordinator(Coordinator):
    def __init__(self, host: Host, settings: JobSettings, handler: JobHandler) -> None:
        # Apart from those of `samegrain up`, which shares the store and the home.
        records, files = JobStore(host.store, "jobs/embedded/"), LocalFiles(host.home / "jobs" / "embedded")
        archive = SharedArchive(records, files, settings)
        # Unless it is asked for there is no limit, since the process is its caller's own.
        budget = MemoryBudget(settings.max_memory_mb << 20) if settings.max_memory_mb else MemoryBudget()
        self._queue = JobQueue(host.instance, archive, Dispatcher(settings.worker_wait_s), handler, budget)
        self._workers: list[ThreadWorker] = []
        self._lock = threading.Lock()

    def queue(self) -> JobQueue:
        return self._queue

    def provide_workers(self, asked: int | None) -> int:
        count = asked or min(usable_cores(), MAX_THREADS)
        if count > MAX_THREADS:
            raise LimitExceeded(f"An embedded job has at most {MAX_THREADS} workers.", "TOO_MANY_WORKERS")
        with self._lock:
            for number in range(len(self._workers), count):
                self._workers.append(ThreadWorker(self._queue.dispatcher, f"thread-{number + 1}"))
        return count

    def stop(self) -> None:
        with suppress(SamegrainError):
            self._queue.cancel_all()
        self._queue.close()
        for worker in self._workers:
            worker.stop()
        deadline_s = time.monotonic() + STOP_S
        for thread in [*self._queue.threads.copy().values(), *(worker.thread for worker in self._workers)]:
            thread.join(max(deadline_s - time.monotonic(), 0))
