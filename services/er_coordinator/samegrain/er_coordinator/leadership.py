"""The coordinator of a cluster, which runs jobs only while it is the elected leader."""

import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path

from samegrain.er_coordinator import metrics
from samegrain.er_coordinator.coordinator import Coordinator
from samegrain.er_coordinator.jobs.handler import JobHandler
from samegrain.er_coordinator.jobs.memory import MemoryBudget, machine_bytes
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.er_coordinator.jobs.settings import JobSettings
from samegrain.er_coordinator.jobs.store.archive import Archive
from samegrain.er_coordinator.jobs.store.files import Files, LocalFiles
from samegrain.er_coordinator.jobs.store.records import JobStore, NotLeader
from samegrain.er_coordinator.workers.dispatcher import Dispatcher
from samegrain.er_coordinator.workers.pool import WorkerPool
from samegrain.errors import InvalidInput, SamegrainError, Unavailable
from samegrain.jobs.warm_up import load_kernels
from samegrain.logs import log
from samegrain.rpc.client.grpc_transport import DRAINING
from samegrain.rpc.client.picker import NO_MEMBER
from samegrain.rpc.service import Host
from samegrain.store import Election, Put, Session, Unchanged, absent, decode, encode

LEADER_KEY = "jobs/leader"
"""An election whose candidates go by their addresses."""
PREFIX = "jobs/cluster/"
SWEEP_S = 60.0
RETRY_S = 0.5
POLL_S = 0.02


class Term:
    """One leadership term. All that it holds in memory ends with it."""

    def __init__(self, host: Host, settings: JobSettings, handler: JobHandler, files: Files, fence: Unchanged) -> None:
        self._host, self._settings, self._handler, self._files, self._fence = host, settings, handler, files, fence
        self.opened: tuple[JobQueue, WorkerPool] | None = None
        self.last_error: SamegrainError | None = None
        self._ended = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._serve, name="term", daemon=True).start()

    def end(self) -> None:
        with self._lock:
            self._ended.set()
            if self.opened:
                for part in self.opened:
                    part.close()

    def _serve(self) -> None:
        pause_s = 0.0
        while not self._ended.wait(pause_s):
            try:
                (self.opened or self._open())[0].sweep()
                pause_s = min(SWEEP_S, self._settings.keep_jobs_hours * 3600)
            except SamegrainError as error:
                if self.opened or not self.last_error:
                    log.warning("cannot reach the jobs for now", reason=error.reason, cause=str(error))
                self.last_error, pause_s = error, SWEEP_S if self.opened else RETRY_S

    def _open(self) -> tuple[JobQueue, WorkerPool]:
        # A lease that lapses and recovers gives the same fence twice. This key fences out the earlier term's writes.
        store, key = self._host.store, PREFIX + "term"
        before = store.get(key)
        conditions = [self._fence, Unchanged(key, before.revision if before else 0)]
        with self._lock:
            revision = None if self._ended.is_set() else store.transact(conditions, [Put(key, encode({}))])
        if revision is None:
            raise NotLeader
        records = JobStore(store, PREFIX, [self._fence, Unchanged(key, revision)])
        unfinished = [record for record in records.all() if not record.finished]
        archive = Archive(records, self._files, self._settings)
        dispatcher, limit_mb = Dispatcher(self._settings.worker_wait_s), self._settings.max_memory_mb
        budget = MemoryBudget(limit_mb << 20 if limit_mb else machine_bytes())
        queue = JobQueue(self._host.instance, archive, dispatcher, self._handler, budget)
        pool = WorkerPool(queue.dispatcher)
        with self._lock:
            if self._ended.is_set():
                pool.close()
                raise NotLeader
            queue.resume(unfinished)
            self.opened = queue, pool
        return self.opened


class ClusterCoordinator(Coordinator):
    def __init__(self, host: Host, settings: JobSettings, handler: JobHandler) -> None:
        self._host, self._settings, self._handler = host, settings, handler
        self._term: Term | None = None
        self._resigned = False

    def start(self) -> None:
        host = self._host
        self._files = self._open_files()
        if self._settings.warm_up:
            load_kernels()
        metrics.follow(lambda: term.opened[0] if (term := self._term) and term.opened else None)
        self._session = Session(host.store, self._settings.lease_ttl_s)
        self._election = Election(host.store, self._session, LEADER_KEY, host.address, self._changed)

    def leader(self) -> str | None:
        """Waits out an election, so that callers see a pause and no error."""
        deadline_s = time.monotonic() + 2 * self._settings.lease_ttl_s
        while time.monotonic() < deadline_s:
            if self._resigned:
                raise Unavailable("this coordinator is shutting down: call again", DRAINING)
            if self._election.fence():
                if (term := self._term) and term.opened:
                    return None
            elif (address := self._election.leader()) not in (None, self._host.address):
                return address
            time.sleep(POLL_S)
        last_error = (term := self._term) and term.last_error
        cause = last_error or "is the store up?"
        raise Unavailable(f"no coordinator is leading just now: {cause}", NO_MEMBER)

    def leader_address(self) -> str:
        return self.leader() or self._host.address

    def queue(self) -> JobQueue:
        return self._opened()[0]

    def pool(self) -> WorkerPool:
        self.leader()
        return self._opened()[1]

    def drain(self) -> None:
        with suppress(SamegrainError):
            self.queue().hand_over()
        self.stop()

    def stop(self) -> None:
        if not self._resigned:
            self._resigned = True
            self._election.close()
            self._changed(None)
            self._session.close()

    def _opened(self) -> tuple[JobQueue, WorkerPool]:
        if (term := self._term) and term.opened:
            return term.opened
        raise NotLeader

    def _changed(self, fence: Unchanged | None) -> None:
        term, self._term = self._term, None
        if term:
            term.end()
        if fence:
            self._term = Term(self._host, self._settings, self._handler, self._files, fence)

    def _open_files(self) -> Files:
        """In a place named in the store, so that a cluster never garbage-collects another's files."""
        store, key = self._host.store, PREFIX + "place"
        store.transact([absent(key)], [Put(key, encode({"name": secrets.token_hex(8)}))])
        entry = store.get(key)
        assert entry
        root, name = self._settings.job_files or str(self._host.home / "jobs"), decode(entry)["name"]
        if root.startswith("s3://"):
            from samegrain.er_coordinator.jobs.store.s3 import S3Files

            return S3Files(f"{root.rstrip('/')}/{name}", self._host.home)
        if "://" in root:
            raise InvalidInput("--job-files is a folder or s3://BUCKET/PREFIX", "INVALID_SETTINGS")
        folder = Path(root).expanduser() / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return LocalFiles(folder)
