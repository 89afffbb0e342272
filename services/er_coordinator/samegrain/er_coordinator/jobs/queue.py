"""The job queue of one leadership term: it admits jobs, runs them fairly among owners, and records how they end."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from samegrain.balancing.usage import summarise
from samegrain.er_coordinator.jobs import memory
from samegrain.er_coordinator.jobs.checkpoints import Checkpoints, StoredCheckpoints
from samegrain.er_coordinator.jobs.connections import Connections
from samegrain.er_coordinator.jobs.handler import JobHandler
from samegrain.er_coordinator.jobs.job import Job, StoredJob
from samegrain.er_coordinator.jobs.runner import JobRunner
from samegrain.er_coordinator.jobs.state import JobRecord, State
from samegrain.er_coordinator.jobs.store.archive import Archive
from samegrain.er_coordinator.jobs.store.records import NotLeader
from samegrain.er_coordinator.workers.dispatcher import Dispatcher
from samegrain.errors import Cancelled, LimitExceeded, NotFound, SamegrainError, WrongState
from samegrain.jobs.failures import describe
from samegrain.logs import log
from samegrain.proto.v1.jobs_pb2 import JobProgress
from samegrain.rpc.context import Origin, current

MAX_CRASHES = 5
ABANDON_RETRY_S = 1.0


class JobQueue:
    def __init__(
        self, instance: str, archive: Archive, dispatcher: Dispatcher, handler: JobHandler, budget: memory.MemoryBudget
    ) -> None:
        self.archive, self.dispatcher, self.budget, self.closed = archive, dispatcher, budget, False
        self.waiting: list[Job] = []
        self.threads: dict[str, threading.Thread] = {}
        """Of the running jobs."""
        self.ended: Counter[str] = Counter()
        """Jobs by their final state."""
        self._instance, self._handler, self._settings = instance, handler, archive.settings
        self._jobs: dict[str, Job] = {}
        self._runners: dict[str, JobRunner] = {}
        self._running_by_owner: Counter[str] = Counter()
        self._loading: set[str] = set()
        """The datasets that a running job loads."""
        self._unrecorded: list[Job] = []
        """Jobs that have failed, which the store has yet to be told."""
        self._uploading: set[str] = set()
        self._lock = threading.RLock()
        self._admitting = threading.RLock()

    def resume(self, unfinished: list[JobRecord]) -> None:
        for record in sorted(unfinished, key=lambda record: record.created_s):
            self.enqueue(StoredJob(record, self.archive))

    def find(self, id: str) -> Job:
        if job := self._jobs.get(id):
            return job
        with self._admitting:  # so that a job which is in the store and not active has finished
            if job := self._jobs.get(id):
                return job
            if id.isdecimal() and len(id) < 20 and (record := self.archive.records.get(id)):
                return StoredJob(record, self.archive)
        raise NotFound(f"There is no job {id[:40]!r}. It may have been deleted, or have expired.", "UNKNOWN_JOB")

    def requested(self, request_key: str) -> Job | None:
        if not request_key:
            return None
        for job in list(self._jobs.values()):
            if job.record.request_key == request_key:
                return job
        record = self.archive.records.requested(request_key)
        return self.find(record.id) if record else None

    def records(self) -> list[JobRecord]:
        active = {id: job.record for id, job in self._jobs.copy().items() if isinstance(job, StoredJob)}
        return list((active | {record.id: record for record in self.archive.records.all()}).values())

    def progress(self, id: str) -> JobProgress | None:
        runner = self._runners.get(id)
        return runner.progress() if runner else None

    @contextmanager
    def uploading(self, id: str) -> Iterator[None]:
        """Holds a place in the queue, and keeps the sweep from deleting the job's files."""
        with self._lock:
            if len(self._uploading) + len(self.waiting) >= self._settings.max_queued_jobs:
                raise LimitExceeded(
                    f"{self._settings.max_queued_jobs} jobs are waiting already: submit this one later.", "QUEUE_FULL"
                )
            self._uploading.add(id)
        try:
            yield
        finally:
            self._uploading.discard(id)

    def admit(self, job: StoredJob, files: dict[str, str]) -> Job:
        """The job, or the one that its request id already stands for."""
        with self._admitting:
            if earlier := self.requested(job.record.request_key):
                job.tidy()
                return earlier
            job.enter(files)
            self.enqueue(job)
        log.info("job submitted", job=job.id, bytes=job.record.size)
        return job

    def enqueue(self, job: Job) -> None:
        with self._lock:
            self._jobs[job.id] = job
            self.waiting.append(job)
            self._start_next()

    def cancel(self, job: Job) -> None:
        error = Cancelled(f"Job {job.id} was cancelled.")
        job.end(State.CANCELLED, describe(error))
        with self._lock:
            if runner := self._runners.get(job.id):
                runner.abort(error)
            if queued := job in self.waiting:
                self.waiting.remove(job)
                self._start_next()
        if queued:
            self._release(job)
        else:
            job.tidy()

    def delete(self, job: Job) -> None:
        self.cancel(job)
        self._jobs.pop(job.id, None)
        job.remove()

    def release_memory(self, holder: object) -> None:
        self.budget.release(holder)
        with self._lock:
            self._start_next()

    def sweep(self) -> None:
        self.archive.sweep(self._active, time.time())
        while self._unrecorded:
            if (job := self._unrecorded[0]).id in self._jobs:
                self.archive.save(job.record)
                self._release(job)
            del self._unrecorded[0]

    def hand_over(self) -> None:
        """Save checkpoints, and mark the jobs as handed over, so that the next leader counts no crash."""
        for id, runner in self._runners.copy().items():
            if job := self._jobs.get(id):
                runner.checkpoints.save()
                job.change(coordinator="")

    def cancel_all(self) -> None:
        for job in reversed(list(self._jobs.values())):
            self.cancel(job)

    def close(self) -> None:
        """Stop working, and leave the records as they are."""
        with self._lock:
            self.closed = True
            self.archive.records.close()
            for runner in self._runners.values():
                runner.abort(Cancelled("this coordinator no longer leads"))

    def _active(self) -> set[str]:
        with self._lock:
            return self._uploading | self._jobs.copy().keys()

    def _start_next(self) -> None:
        """The oldest job of whoever has the fewest running, so that one owner's backlog holds up nobody else."""
        while len(self.threads) < self._settings.max_running_jobs and not self.closed:
            job = min(self._startable(), key=lambda job: self._running_by_owner[job.record.owner], default=None)
            if not job or not self.budget.try_claim(job.id, memory.guess_bytes(job.record.size)):
                return
            self.waiting.remove(job)
            self._loading.add(job.record.dataset)
            self._running_by_owner[job.record.owner] += 1
            self.threads[job.id] = threading.Thread(target=self._run_to_end, args=[job], name="job", daemon=True)
            self.threads[job.id].start()

    def _startable(self) -> Iterator[Job]:
        """A dataset's loads run one at a time and in order. The rest wait here, and so take no running place."""
        taken = set(self._loading)
        for job in self.waiting:
            if not job.record.dataset or job.record.dataset not in taken:
                taken.add(job.record.dataset)
                yield job

    def _run_to_end(self, job: Job) -> None:
        current.set(Origin(job.record.owner, job.record.origin))
        try:
            try:
                self._run(job)
            except BaseException as failure:
                job.end(State.FAILED, describe(failure))
            self._release(job)
        except SamegrainError as error:
            if not isinstance(error, NotLeader):
                log.error("cannot record how a job ended", job=job.id, reason=error.reason)
                self._abandon(job, error)
        finally:
            with self._lock:
                if runner := self._runners.pop(job.id, None):
                    runner.close()
                del self.threads[job.id]
                self._loading.discard(job.record.dataset)
                self._running_by_owner -= Counter([job.record.owner])
                self.release_memory(job.id)

    def _abandon(self, job: Job, error: SamegrainError) -> None:
        """It counts as running until it is certain never to run again, or until the next leader has it."""
        if job.record.dataset and job.record.started_s:
            advice = "This load will not run again, and `samegrain dataset versions` tells whether it was applied."
            error = type(error)(f"{str(error).rstrip('.')}. {advice}", error.reason)
        while not self.closed:
            try:
                job.abandon(describe(error))
                self._unrecorded.append(job)
                return
            except SamegrainError:
                time.sleep(ABANDON_RETRY_S)

    def _run(self, job: Job) -> None:
        if not (runner := self._begin(job)):
            return
        notes: list[str] = []
        self.budget.require(job.id, memory.LEAST_PER_FILE_BYTE * job.record.size)
        tables, options = job.tables(notes.append), job.options()
        needed = memory.estimate_bytes(sum(map(len, tables)), sum(table.nbytes for table in tables))
        self.budget.require(job.id, needed, exactly=True)
        if options.scorer:  # nothing bounds its matches beforehand
            runner.on_output = lambda size: self.budget.require(job.id, needed + memory.PER_MATCH_BYTE * size)
        resolution = self._handler.resolve(job.record, tables, options, runner)
        resolution.summary["notes"][:0] = notes
        if job.record.output and not job.record.finished:
            connections = Connections(self._settings.connections)
            connections.write(job.id, job.record.output, tables, resolution, lambda: self._confirm_running(job))
        if not job.record.finished:
            usage = summarise(runner.spans, time.time() - job.record.started_s)
            job.succeed(resolution, usage, runner.restored_tasks)

    def _confirm_running(self, job: Job) -> None:
        if job.record.finished:
            raise Cancelled(f"Job {job.id} was cancelled.")
        self.archive.records.confirm_lead()

    def _begin(self, job: Job) -> JobRunner | None:
        before = job.record
        crashes = before.crashes + (before.coordinator not in ("", self._instance))
        if crashes >= MAX_CRASHES:
            raise WrongState(
                f"{crashes} coordinators in a row died while running this job, so it was stopped. "
                "The usual cause is too little memory.",
                "JOB_KILLS_COORDINATORS",
            )
        slots = before.slots or sum(worker.slots for worker in self.dispatcher.workers(before.max_workers)) or 1
        started_s = before.started_s or time.time()
        job.change(state=State.RUNNING, started_s=started_s, slots=slots, coordinator=self._instance, crashes=crashes)
        with self._lock:
            if self.closed:
                raise NotLeader
            if job.record.finished:
                return None
            checkpoints = Checkpoints()
            if isinstance(job, StoredJob) and self.archive.resumable:
                checkpoints = StoredCheckpoints(job, self._settings.checkpoint_s)
            runner = JobRunner(job.record, self.dispatcher, checkpoints, self._settings.max_buffered_mb << 20)
            self._runners[job.id] = runner
        log.info("job resumed" if before.started_s else "job started", job=job.id)
        return runner

    def _release(self, job: Job) -> None:
        """An in-memory job stays until its caller deletes it, since there is no record to find it by."""
        if not isinstance(job, StoredJob):
            return
        self.ended[job.record.state] += 1
        job.tidy()
        self._jobs.pop(job.id, None)
        self.archive.after_job(self._active, time.time())
