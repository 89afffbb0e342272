"""Registers with the leading coordinator, and follows it from one to the next. It has no access to the store."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from samegrain.cores import usable_cores
from samegrain.er_worker.session import WorkerSession
from samegrain.er_worker.settings import Settings
from samegrain.errors import Cancelled, InvalidInput, SamegrainError
from samegrain.jobs.warm_up import load_kernels
from samegrain.logs import log
from samegrain.proto.v1.workers_pb2 import FindLeaderRequest, WorkerRegistration
from samegrain.proto.v1.workers_pb2_grpc import WorkerServiceStub
from samegrain.rpc.client.channels import split_address
from samegrain.rpc.service import Host, Service
from samegrain.versions import build

RETRY_S = 0.2
FIND_TIMEOUT_S = 3.0
DRAIN_S = 20.0


class Worker(Service):
    def __init__(self, host: Host, settings: Settings) -> None:
        if not settings.join:
            raise InvalidInput("give the worker a coordinator's address: --join HOST:PORT", "INVALID_SETTINGS")
        for address in settings.join:
            split_address(address)
        self._host, self._settings = host, settings
        cores = settings.cores or usable_cores()
        self._registration = WorkerRegistration(
            name=host.instance,
            build=build(),
            cores=cores,
            weight=settings.weight or cores,
            cache_bytes=settings.cache_mb << 20,
            lease_ttl_s=settings.lease_ttl_s,
        )
        self._pool = ThreadPoolExecutor(cores, "task")
        self._thread = threading.Thread(target=self._follow, name="worker", daemon=True)
        self._leaving = threading.Event()
        self._lock = threading.Lock()  # so that no session begins unseen by whoever should end it
        self._session: WorkerSession | None = None

    def start(self) -> None:
        if self._settings.warm_up:
            load_kernels()
        self._thread.start()

    def ready(self) -> bool:
        session = self._session
        return bool(session and session.welcomed)

    def drain(self) -> None:
        with self._lock:
            self._leaving.set()
            if not self._session:
                return
            self._session.drain()
        self._thread.join(DRAIN_S)

    def stop(self) -> None:
        with self._lock:
            self._leaving.set()
            if self._session:
                self._session.abandon()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _follow(self) -> None:
        """gRPC's pings end the stream to a leader that has frozen."""
        complaint = None
        for endpoint in cycle(self._settings.join):
            try:
                if session := self._begin_session(self._find_leader(endpoint)):
                    session.work()
            except SamegrainError as error:
                if error.reason not in (complaint, Cancelled.reason) and not self._leaving.is_set():
                    log.warning("no stream to the leader; trying again", reason=error.reason, cause=str(error))
                complaint = error.reason
            except Exception:
                log.exception("the stream to the leader failed; trying again")
            self._session = session = None
            if self._leaving.wait(RETRY_S):
                return

    def _find_leader(self, endpoint: str) -> str:
        address: str = self._stub(endpoint).FindLeader(FindLeaderRequest(), timeout=FIND_TIMEOUT_S).address
        return address

    def _begin_session(self, leader: str) -> WorkerSession | None:
        with self._lock:
            if not self._leaving.is_set():
                self._session = WorkerSession(self._stub(leader), self._host, self._pool, self._registration)
            return self._session

    def _stub(self, address: str) -> WorkerServiceStub:
        return self._host.transport.at(address).stub(WorkerServiceStub)
