"""The worker pool of a cluster: remote workers, each connected by one gRPC stream."""

import json
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator
from queue import Empty, SimpleQueue

from samegrain.balancing.workload import Attempt, Worker
from samegrain.er_coordinator.workers.dispatcher import Dispatcher, PackedBundle, PendingStage
from samegrain.errors import InvalidInput, Unavailable, WrongState
from samegrain.jobs.bundles import pieces, unpack
from samegrain.jobs.failures import revive
from samegrain.logs import log
from samegrain.proto.v1.workers_pb2 import (
    Assignment,
    BundlePiece,
    TaskOutcome,
    WorkerRegistration,
    WorkRequest,
    WorkResponse,
)
from samegrain.rpc.service import Call
from samegrain.versions import build

POLL_S = 0.5


class RemoteWorker:
    """A worker's connection. It tracks that worker's cache, so each bundle is sent once and never requested."""

    def __init__(self, dispatcher: Dispatcher, registration: WorkerRegistration) -> None:
        self.worker = Worker(registration.name, registration.cores, registration.weight)
        self.lease_ttl_s, self.silent_s = registration.lease_ttl_s, 0.0
        self._dispatcher, self._cache_bytes = dispatcher, registration.cache_bytes
        self._outbox: SimpleQueue[Iterator[WorkResponse]] = SimpleQueue()  # generators, which run as they are sent
        self._cached: OrderedDict[str, int] = OrderedDict()  # sizes by hash, least recently used first
        self._attempts: dict[int, tuple[Attempt, list[bytes]]] = {}
        self._disconnected = False

    def start(self, attempt: Attempt, pending: PendingStage) -> None:
        self._attempts[attempt.id] = attempt, []
        self._outbox.put(self._assign(attempt, pending))

    def forget(self, hashes: Collection[str]) -> None:
        self._outbox.put(WorkResponse(evict=name) for name in hashes if self._cached.pop(name, None))

    def disconnect(self, cause: str) -> None:
        if not self._disconnected:
            self._disconnected = True
            log.info("worker left", worker=self.worker.name, cause=cause, tasks_lost=len(self._attempts))
        self._dispatcher.leave(self.worker)
        self._outbox.put(iter(()))

    def replies(self, call: Call) -> Iterator[WorkResponse]:
        yield WorkResponse(welcome=True)
        while not self._disconnected:
            try:
                messages = self._outbox.get(timeout=POLL_S)
            except Empty:
                if not call.active():
                    return
            else:
                yield from messages

    def listen(self, requests: Iterator[WorkRequest]) -> None:
        try:
            for request in requests:
                self.silent_s = 0.0
                if request.drain:
                    self._dispatcher.drain(self.worker)
                elif not request.heartbeat:
                    self._receive(request.outcome)
                if self.worker.draining and not self._attempts:
                    return self.disconnect("it drained")
        except Exception as error:  # gRPC's own, or a message that makes no sense
            return self.disconnect(f"its stream broke ({type(error).__name__})")
        return self.disconnect("its stream ended")

    def _receive(self, outcome: TaskOutcome) -> None:
        attempt, data = self._attempts[outcome.attempt]
        data.append(outcome.data)
        if outcome.last:
            result = revive(outcome.error) if outcome.HasField("error") else unpack(bytearray().join(data))[0]
            del self._attempts[outcome.attempt]
            self._dispatcher.finish(attempt, result)

    def _assign(self, attempt: Attempt, pending: PendingStage) -> Iterator[WorkResponse]:
        task = pending.tasks[attempt.task]
        needed = [pending.packed[name] for name in task.inputs]
        missing = {bundle.hash: bundle for bundle in needed if bundle.hash not in self._cached}
        for bundle in needed:
            self._cached[bundle.hash] = self._cached.pop(bundle.hash, 0) or sum(map(len, bundle.parts))
        while missing and len(self._cached) > len(needed) and sum(self._cached.values()) > self._cache_bytes:
            yield WorkResponse(evict=self._cached.popitem(last=False)[0])
        for bundle in missing.values():
            yield from self._send(bundle)
        assignment = Assignment(
            attempt=attempt.id,
            kernel=pending.stage.kernel,
            inputs=[bundle.hash for bundle in needed],
            params_json=json.dumps(dict(task.params)),
            owner=pending.owner,
            origin=pending.origin,
        )
        yield WorkResponse(assignment=assignment)

    def _send(self, bundle: PackedBundle) -> Iterator[WorkResponse]:
        size, offset = self._cached[bundle.hash], 0
        for piece in pieces(bundle.parts):
            yield WorkResponse(bundle=BundlePiece(hash=bundle.hash, size=size, offset=offset, data=piece))
            offset += len(piece)


class WorkerPool:
    """The workers of one term. A worker belongs for as long as its stream is open and it is heard from."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._members: dict[str, RemoteWorker] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._expire_leases, name="worker leases", daemon=True).start()

    def serve(self, requests: Iterator[WorkRequest], call: Call) -> Iterator[WorkResponse]:
        member = self._admit(next(requests).registration)
        name = member.worker.name
        threading.Thread(target=member.listen, args=[requests], name=f"worker {name}", daemon=True).start()
        try:
            yield from member.replies(call)
        finally:
            member.disconnect("its stream ended")
            with self._lock:
                if self._members.get(name) is member:
                    del self._members[name]

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for member in self._members.values():
                member.disconnect("this coordinator no longer leads")

    def _admit(self, registration: WorkerRegistration) -> RemoteWorker:
        name = registration.name
        if registration.build != build():
            raise WrongState(f"the leader runs Samegrain {build()}, and so must its workers", "OTHER_RELEASE")
        if not (name and registration.cores and registration.weight and registration.lease_ttl_s):
            raise InvalidInput("a worker needs a name, cores, a weight and a lease", "INVALID_REGISTRATION")
        with self._lock:
            if self._closed.is_set():
                raise Unavailable("this coordinator no longer leads", "NOT_LEADER")
            if name in self._members:
                self._members[name].disconnect("it opened another stream")
            member = self._members[name] = RemoteWorker(self._dispatcher, registration)
            self._dispatcher.join(member.worker, member)
        log.info("worker joined", worker=name, cores=member.worker.slots, weight=member.worker.weight)
        return member

    def _expire_leases(self) -> None:
        """Silence is counted in ticks, not by the clock, so that a pause of this process is not held against them."""
        while not self._closed.wait(POLL_S):
            with self._lock:
                for name, member in list(self._members.items()):
                    member.silent_s += POLL_S
                    if member.silent_s > member.lease_ttl_s:
                        self._members.pop(name).disconnect("its lease ran out")
