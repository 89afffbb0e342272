"""A worker session: one stream to one leader. Its cache of bundles ends with the stream."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from queue import Empty, SimpleQueue

import numpy as np
from prometheus_client import Counter, Gauge

from samegrain.jobs.bundles import pack, pieces, unpack
from samegrain.jobs.failures import describe
from samegrain.logs import log
from samegrain.matching.registry import run_task
from samegrain.matching.work import Arrays
from samegrain.proto.v1.workers_pb2 import Assignment, BundlePiece, TaskOutcome, WorkerRegistration, WorkRequest
from samegrain.proto.v1.workers_pb2_grpc import WorkerServiceStub
from samegrain.rpc.context import Origin, current
from samegrain.rpc.service import Host

_TASKS = Counter("samegrain_worker_tasks", "Tasks run, by outcome", ["outcome"])
_BUSY = Counter("samegrain_worker_busy_seconds", "Time spent in tasks")
_RUNNING = Gauge("samegrain_worker_running_tasks", "Tasks running now")
_CACHED = Gauge("samegrain_worker_cached_bytes", "Rows held for coming tasks")
_RECEIVED = Counter("samegrain_worker_received_bytes", "Rows received")


class WorkerSession:
    def __init__(self, stub: WorkerServiceStub, host: Host, pool: Executor, registration: WorkerRegistration) -> None:
        self.welcomed = False
        self._pool, self._tracer, self._over = pool, host.tracer, False
        self._cache: dict[str, memoryview] = {}  # the coordinator bounds it, by telling us what to evict
        self._outbox: SimpleQueue[WorkRequest | None] = SimpleQueue()
        self._outbox.put(WorkRequest(registration=registration))
        self._replies = stub.Work(self._requests(registration.lease_ttl_s / 3))

    def work(self) -> None:
        """Until the stream ends."""
        try:
            for reply in self._replies:
                if reply.HasField("assignment"):
                    inputs = [unpack(self._cache[name])[0] for name in reply.assignment.inputs]
                    self._pool.submit(self._run, reply.assignment, inputs)
                elif reply.HasField("bundle"):
                    self._receive(reply.bundle)
                elif reply.HasField("evict"):
                    _CACHED.dec(len(self._cache.pop(reply.evict)))
                elif reply.welcome:
                    self.welcomed = True
                    log.info("joined the leader")
        finally:
            self.abandon()
            self._cache.clear()
            _CACHED.set(0)

    def drain(self) -> None:
        self._outbox.put(WorkRequest(drain=True))

    def abandon(self) -> None:
        self._over = True
        self._replies.cancel()
        self._outbox.put(None)

    def _requests(self, heartbeat_s: float) -> Iterator[WorkRequest]:
        while True:
            try:
                request = self._outbox.get(timeout=heartbeat_s)
            except Empty:
                request = WorkRequest(heartbeat=True)
            if request is None:
                return
            yield request

    def _receive(self, piece: BundlePiece) -> None:
        data = piece.data
        if not piece.offset:
            # NumPy asks for huge pages, which are quicker to fill and to read at random.
            self._cache[piece.hash] = np.empty(piece.size, np.uint8).data
            _CACHED.inc(piece.size)
        self._cache[piece.hash][piece.offset : piece.offset + len(data)] = data
        _RECEIVED.inc(len(data))

    def _run(self, assignment: Assignment, inputs: list[Arrays]) -> None:
        if self._over:
            return
        began_s, origin = time.monotonic(), Origin(assignment.owner, dict(assignment.origin))
        current.set(origin)
        span = self._tracer and self._tracer.begin_task(assignment.kernel, origin.headers)
        try:
            with _RUNNING.track_inprogress():
                output = run_task(assignment.kernel, inputs, json.loads(assignment.params_json))
            outcomes = [TaskOutcome(attempt=assignment.attempt, data=piece) for piece in pieces(pack(output))]
        except BaseException as failure:
            outcomes = [TaskOutcome(attempt=assignment.attempt, error=describe(failure))]
        outcomes[-1].last = True
        failed = outcomes[-1].HasField("error")
        if span:
            span.end(outcomes[-1].error.reason if failed else "OK", origin.request_id)
        _BUSY.inc(time.monotonic() - began_s)
        _TASKS.labels("failed" if failed else "done").inc()
        for outcome in outcomes:
            self._outbox.put(WorkRequest(outcome=outcome))
