"""Registers under a lease, and follows the leading coordinator from one to the next."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from samegrain.er_worker.session import WorkerSession
from samegrain.er_worker.settings import Settings
from samegrain.errors import Cancelled, SamegrainError
from samegrain.jobs.membership import LEADER_KEY, WORKERS_PREFIX, Registration, usable_cores
from samegrain.jobs.warm_up import load_kernels
from samegrain.logs import log
from samegrain.proto.v1.workers_pb2_grpc import WorkerServiceStub
from samegrain.rpc.service import Host, Service
from samegrain.store import Session, WatchCache, decode, encode

RETRY_S = 0.2
DRAIN_S = 20.0


class Worker(Service):
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        cores = settings.cores or usable_cores()
        self._registration = Registration(cores, settings.weight or cores, settings.cache_mb << 20)
        self._pool = ThreadPoolExecutor(cores, "task")
        self._thread = threading.Thread(target=self._follow, name="worker", daemon=True)
        self._leaving, self._wake = threading.Event(), threading.Event()
        self._lock = threading.Lock()  # so that no session begins unseen by whoever should end it
        self._work_session: WorkerSession | None = None

    def start(self) -> None:
        if self._settings.warm_up:
            load_kernels()
        self._session = Session(self._host.store, self._settings.lease_ttl_s)
        self._session.announce(WORKERS_PREFIX + self._host.instance, encode(asdict(self._registration)))
        # A frozen leader's stream stays open, so only the store can tell us to move on.
        self._leader = WatchCache(self._host.store, LEADER_KEY, lambda *_: self._abandon())
        self._thread.start()

    def ready(self) -> bool:
        """With no leader to join, it is as ready as it can be."""
        session = self._work_session
        return bool(session and session.welcomed) or LEADER_KEY not in self._leader.entries

    def drain(self) -> None:
        with self._lock:
            self._leaving.set()
            if self._work_session:
                self._work_session.drain()
        self._thread.join(DRAIN_S)

    def stop(self) -> None:
        self._leaving.set()
        self._abandon()
        self._leader.close()
        self._session.close()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _abandon(self) -> None:
        with self._lock:
            if self._work_session:
                self._work_session.abandon()
        self._wake.set()

    def _follow(self) -> None:
        complaint = None
        while not self._leaving.is_set():
            try:
                if session := self._begin_session():
                    session.work()
            except SamegrainError as error:
                if error.reason not in (complaint, Cancelled.reason):
                    log.warning("no stream to the leader; trying again", reason=error.reason, cause=str(error))
                complaint = error.reason
            except Exception:
                log.exception("the stream to the leader failed; trying again")
            self._work_session = session = None
            self._wake.wait(RETRY_S)
            self._wake.clear()

    def _begin_session(self) -> WorkerSession | None:
        with self._lock:
            if (leader := self._leader.entries.get(LEADER_KEY)) and not self._leaving.is_set():
                stub = self._host.transport.at(decode(leader)["name"]).stub(WorkerServiceStub)
                self._work_session = WorkerSession(stub, self._host, self._pool)
            return self._work_session
