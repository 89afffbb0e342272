"""The coordinator's RPCs."""

import itertools
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from samegrain.er_coordinator.coordinator import Coordinator
from samegrain.er_coordinator.datasets.handler import DatasetJobHandler
from samegrain.er_coordinator.datasets.service import DatasetService, MatchService
from samegrain.er_coordinator.embedded import EmbeddedCoordinator
from samegrain.er_coordinator.jobs import connections, results, submission
from samegrain.er_coordinator.jobs.handler import JobHandler
from samegrain.er_coordinator.jobs.job import InMemoryJob, Job, StoredJob
from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.er_coordinator.jobs.state import JobRecord, State
from samegrain.er_coordinator.jobs.store.records import NotLeader
from samegrain.er_coordinator.settings import Settings
from samegrain.er_coordinator.spool import Spool
from samegrain.errors import Cancelled, InvalidInput, WrongState
from samegrain.jobs.bundles import pieces
from samegrain.jobs.failures import revive
from samegrain.jobs.messages import options_of
from samegrain.matching.options import Options
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1 import workers_pb2
from samegrain.rpc.auth.rules import Action
from samegrain.rpc.paging import take_page
from samegrain.rpc.service import Call, Host, Service, rpc, rpc_within

if TYPE_CHECKING:
    from samegrain.er_coordinator.leadership import ClusterCoordinator

WATCH_S = 0.1
DEFAULT_PAGE, LARGEST_PAGE = 100, 1000


def services(host: Host, settings: Settings) -> list[Service]:
    """Those of the coordinator's process, in the order in which they start."""
    handler = DatasetJobHandler(host, settings, lambda: coordinator.queue())
    coordinator: Coordinator
    if host.embedded:
        coordinator, for_workers = EmbeddedCoordinator(host, settings, handler), []
    else:
        from samegrain.er_coordinator.leadership import ClusterCoordinator

        coordinator = ClusterCoordinator(host, settings, handler)
        for_workers = [WorkerService(coordinator)]
    spool = Spool(host.home)
    return [
        DatasetService(handler, coordinator, spool),
        MatchService(handler),
        JobService(host, settings, coordinator, handler, spool),
        *for_workers,
    ]


class WorkerService(Service):
    descriptor = workers_pb2.DESCRIPTOR.services_by_name["WorkerService"]

    def __init__(self, coordinator: "ClusterCoordinator") -> None:
        self._coordinator = coordinator

    @rpc("work", "workers")
    def FindLeader(self, request: workers_pb2.FindLeaderRequest, call: Call) -> workers_pb2.FindLeaderResponse:
        return workers_pb2.FindLeaderResponse(address=self._coordinator.leader_address())

    @rpc("work", "workers")
    def Work(self, requests: Iterator[workers_pb2.WorkRequest], call: Call) -> Iterator[workers_pb2.WorkResponse]:
        return self._coordinator.pool().serve(requests, call)


class JobService(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["JobService"]

    def __init__(
        self, host: Host, settings: Settings, coordinator: Coordinator, handler: JobHandler, spool: Spool
    ) -> None:
        self._host, self._settings, self._coordinator, self._handler = host, settings, coordinator, handler
        self._spool = spool

    def start(self) -> None:
        self._coordinator.start()

    def leader(self) -> str | None:
        return self._coordinator.leader()

    def drain(self) -> None:
        self._coordinator.drain()

    def stop(self) -> None:
        self._coordinator.stop()

    @rpc("create", "jobs")
    def SubmitJob(self, upload: Iterable[pb.SubmitJobRequest], call: Call) -> pb.SubmitJobResponse:
        queue, requests = self._coordinator.queue(), iter(upload)
        first = next(requests)
        record, options = self._admit(first.spec, call)
        job = queue.requested(record.request_key)
        if job is None:
            new = StoredJob(replace(record, id=self._new_id()), queue.archive)

            def claim(size_bytes: int) -> None:
                if not call.active():
                    raise call.interruption or Cancelled("The call ended while the job's input was being read.")
                queue.budget.require(new, size_bytes)

            with queue.uploading(new.id):
                try:
                    files = submission.receive(
                        new, first.spec, options, itertools.chain([first], requests), self._settings, claim
                    )
                except BaseException:
                    new.tidy()
                    raise
                finally:
                    queue.release_memory(new)
                job = queue.admit(new, files)
        call.note(job=job.id)
        return pb.SubmitJobResponse(job=_described(queue, job, call))

    @contextmanager
    def run_in_memory(self, spec: pb.JobSpec, tables: Sequence[pa.Table]) -> Iterator[InMemoryJob]:
        """See `InProcessJobService`."""
        queue = self._coordinator.queue()
        record, options = self._admit(spec, Call())
        job = InMemoryJob(replace(record, id=f"local-{secrets.token_hex(6)}"), tables, options)
        try:
            queue.enqueue(job)
            yield job
        finally:
            queue.delete(job)

    def _admit(self, spec: pb.JobSpec, call: Call) -> tuple[JobRecord, Options]:
        options = options_of(spec).for_inputs([*map(submission.input_name, spec.inputs)])
        connections.authorize(spec, call)
        record = submission.new_record(spec, options, call)
        self._handler.admit(options, call)
        workers = self._coordinator.provide_workers(record.max_workers)
        return replace(record, max_workers=workers, created_s=time.time()), options

    @rpc_within("jobs/")
    def GetJob(self, request: pb.GetJobRequest, call: Call) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=_described(*self._find(request.id, "describe", call), call))

    @rpc_within("jobs/")
    def WatchJob(self, request: pb.WatchJobRequest, call: Call) -> Iterator[pb.WatchJobResponse]:
        queue, job = self._find(request.id, "describe", call)
        told = None
        while call.active():
            if queue.closed:
                raise NotLeader
            finished, now = job.record.finished, _described(queue, job, call)
            if told != (told := (now.state, now.progress, int(now.elapsed_s))):
                yield pb.WatchJobResponse(job=now)
            if finished:
                return
            job.done.wait(WATCH_S)

    @rpc_within("jobs/")
    def ListJobs(self, request: pb.ListJobsRequest, call: Call) -> pb.ListJobsResponse:
        token = request.page_token
        if token and not (token.isdecimal() and len(token) < 20):
            raise InvalidInput("That page token did not come from ListJobs.", "INVALID_PAGE_TOKEN")
        queue = self._coordinator.queue()
        records = [
            record
            for record in sorted(queue.records(), key=lambda record: -int(record.id))
            if (not token or int(record.id) < int(token)) and call.may("describe", f"jobs/{record.id}", record.owner)
        ]
        page, token = take_page(records, request.page_size or DEFAULT_PAGE, LARGEST_PAGE, lambda record: record.id)
        return pb.ListJobsResponse(jobs=[_listed(queue, record, call) for record in page], next_page_token=token)

    @rpc_within("jobs/")
    def FetchResult(self, request: pb.FetchResultRequest, call: Call) -> Iterator[pb.FetchResultResponse]:
        job = self._succeeded(request.id, call)
        rendered = self._spool.stream(lambda file: file.write(results.rendered(job, request)), call)
        for piece in pieces(results.stored(job, request) or rendered):
            yield pb.FetchResultResponse(data=piece)

    @rpc_within("jobs/")
    def ExplainPair(self, request: pb.ExplainPairRequest, call: Call) -> pb.ExplainPairResponse:
        from samegrain.er_coordinator.jobs.analysis import explain_pair

        job = self._succeeded(request.id, call)
        with self._spool.turn(call):
            return explain_pair(job, request)

    @rpc_within("jobs/")
    def DiffJobs(self, request: pb.DiffJobsRequest, call: Call) -> Iterator[pb.DiffJobsResponse]:
        from samegrain.er_coordinator.jobs.analysis import write_diff

        old, new = self._succeeded(request.old_id, call), self._succeeded(request.new_id, call)
        counts = pb.DiffCounts()
        parts = self._spool.stream(lambda file: counts.CopyFrom(write_diff(old, new, request, file)), call)
        first = next(parts, b"")
        yield pb.DiffJobsResponse(counts=counts, data=first)
        yield from (pb.DiffJobsResponse(data=piece) for piece in parts)

    @rpc_within("jobs/")
    def EvaluateJob(self, request: pb.EvaluateJobRequest, call: Call) -> pb.EvaluateJobResponse:
        from samegrain.er_coordinator.jobs.analysis import evaluate_job

        job = self._succeeded(request.id, call)
        with self._spool.turn(call):
            return evaluate_job(job, request)

    def _succeeded(self, id: str, call: Call) -> StoredJob:
        _, job = self._find(id, "read", call)
        record = job.record
        if record.error:
            raise revive(pb.JobError(**record.error))
        if record.state != State.SUCCEEDED or not isinstance(job, StoredJob):
            raise WrongState(f"Job {job.id} is still {record.state}: wait for it to finish.", "JOB_NOT_FINISHED")
        return job

    @rpc_within("jobs/")
    def CancelJob(self, request: pb.CancelJobRequest, call: Call) -> pb.CancelJobResponse:
        queue, job = self._find(request.id, "update", call)
        queue.cancel(job)
        return pb.CancelJobResponse(job=_described(queue, job, call))

    @rpc_within("jobs/")
    def DeleteJob(self, request: pb.DeleteJobRequest, call: Call) -> pb.DeleteJobResponse:
        queue, job = self._find(request.id, "delete", call)
        queue.delete(job)
        return pb.DeleteJobResponse()

    def _find(self, id: str, action: Action, call: Call) -> tuple[JobQueue, Job]:
        queue = self._coordinator.queue()
        job = queue.find(id)
        call.require(action, f"jobs/{job.id}", job.record.owner)
        return queue, job

    def _new_id(self) -> str:
        from samegrain.client.ids import Ids
        from samegrain.ids import PLATFORM_SCHEMA

        return str(Ids(self._host.transport).generate(PLATFORM_SCHEMA, "jobs")[0])


def _listed(queue: JobQueue, record: JobRecord, call: Call) -> pb.Job:
    job = pb.Job(
        id=record.id,
        owner=record.owner,
        state=pb.JobState.Value(f"JOB_STATE_{record.state.upper()}"),
        inputs=[pb.JobInput(**given) for given in record.inputs],
        output=connections.name_of(pb.JobOutput(**record.output).connection) if record.output else "",
        balancer=record.balancer,
        elapsed_s=record.started_s and max((record.ended_s or time.time()) - record.started_s, 0),
        progress=None if record.finished else queue.progress(record.id),
        error=pb.JobError(**record.error) if record.error else None,
        restored_tasks=record.restored_tasks,
    )
    if record.state == State.FAILED and not call.may("read", f"jobs/{record.id}", record.owner):
        job.error.message = f"Job {record.id} failed. Seeing why needs `read`, since the cause may quote a record."
    job.create_time.FromMilliseconds(int(record.created_s * 1000))
    return job


def _described(queue: JobQueue, job: Job, call: Call) -> pb.Job:
    described = _listed(queue, job.record, call)
    if described.state == pb.JOB_STATE_SUCCEEDED:
        described.usage.extend(pb.WorkerUsage(**asdict(worker)) for worker in job.usage())
    return described
