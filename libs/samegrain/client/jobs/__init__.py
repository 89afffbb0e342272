"""`sg.jobs`: deduplicating and linking, at once or to come back to."""

from __future__ import annotations

import builtins
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from samegrain.client.jobs.options import JobKeywords
from samegrain.client.jobs.request import Request, ServerFile, prepare
from samegrain.client.jobs.status import JobStatus
from samegrain.errors import Cancelled, InvalidInput, NotFound, SamegrainError, Unavailable, WrongState
from samegrain.matching.options import Options
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from samegrain.rpc.client.channels import CLOSED
from samegrain.rpc.paging import all_pages
from samegrain.rpc.transport import Transport, retry
from samegrain.tables.connectors.urls import is_connection

if TYPE_CHECKING:
    from samegrain.client.jobs.result import Result
    from samegrain.jobs.transfer import InProcessJobService, Upload
    from samegrain.report.explanation import Explanation

__all__ = ["JobStatus", "Jobs", "Result", "ServerFile"]

Progress = Callable[[JobStatus], object]
Answer = TypeVar("Answer")

RETRY_FOR_S = 60.0
"""How long a job is followed through a coordinator that does not answer."""
CANCEL_TIMEOUT_S = 2.0
JOB_SERVICE = pb.DESCRIPTOR.services_by_name["JobService"].full_name


class Jobs:
    """Deduplication and linking jobs. An input is a path, a URL, any Arrow-compatible frame, or a `ServerFile`."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self._stub = transport, transport.stub(JobServiceStub)

    def dedupe(
        self,
        source: Any,
        /,
        options: Options | None = None,
        *,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Result:
        """Cluster the rows of one table, and wait. Ctrl-C cancels the job."""
        return self._resolve(prepare([source], options, keywords), progress)

    def link(
        self,
        left: Any,
        right: Any,
        *more: Any,
        options: Options | None = None,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Result:
        """Cluster the rows of two or more tables, and wait. `options` may follow them. Ctrl-C cancels the job."""
        if more and isinstance(more[-1], Options | None):
            more, options = more[:-1], more[-1]
        return self._resolve(prepare([left, right, *more], options, keywords), progress)

    def lookup(
        self,
        queries: Any,
        master: Any,
        options: Options | None = None,
        *,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Result:
        """Find the best `top` rows of the master for each query, by default one, and wait."""
        if keywords.setdefault("top", (options.top if options else 0) or 1) == 0:
            raise InvalidInput("A lookup gives each query 1 or more rows, not 0.", "INVALID_OPTIONS")
        return self._resolve(prepare([queries, master], options, keywords), progress)

    def explain(
        self,
        *inputs_and_ids: Any,
        options: Options | None = None,
        progress: Progress | None = None,
        **keywords: Unpack[JobKeywords],
    ) -> Explanation:
        """Give a run's inputs, then the ids of two records. It runs the job and calls `Result.explain`."""
        from samegrain.matching.verdict import find_pair

        if len(inputs_and_ids) < 3:
            raise InvalidInput("Give the files, then the ids of two records.", "INVALID_OPTIONS")
        *sources, left, right = inputs_and_ids
        request = prepare(sources, options, keywords)
        if request.options.dataset:
            raise InvalidInput("To explain records of a dataset, use datasets.explain.", "INVALID_OPTIONS")
        if len(request.upload.tables) == len(sources):  # a wrong id need not wait for the job
            find_pair([*request.upload.tables.values()], request.options, left, right)
        return self._resolve(request, progress).explain(left, right)

    def submit(self, *inputs: Any, options: Options | None = None, **keywords: Unpack[JobKeywords]) -> JobStatus:
        """Start a job on one input or more. Embedded, it runs only until the client is closed."""
        if keywords.get("out") and not is_connection(keywords["out"]):
            raise InvalidInput(
                "A submitted job writes only to a connection://. For other outputs, fetch its result.",
                "INVALID_OPTIONS",
            )
        return self._submit(prepare(inputs, options, keywords).upload)

    def status(self, id: str | int) -> JobStatus:
        """Where a job stands now."""
        return JobStatus.of(self._stub.GetJob(pb.GetJobRequest(id=str(id))).job)

    def list(self) -> builtins.list[JobStatus]:
        """The jobs that the caller may describe, newest first."""
        pages = all_pages(self._stub.ListJobs, pb.ListJobsRequest(page_size=1000))
        return [JobStatus.of(job) for page in pages for job in page.jobs]

    def wait(self, id: str | int, progress: Progress | None = None) -> JobStatus:
        """Wait until a job has finished in any way, through any failover."""
        status = self.status(id)  # a wrong address fails here, and soon
        return status if status.finished else self._follow(status.id, progress)

    def result(self, id: str | int, progress: Progress | None = None) -> Result:
        """Wait for a job, and fetch its inputs and result. Raises its error if it has failed.

        Of a job that wrote its own output, the inputs are fetched only when they are first needed.
        """
        from samegrain.client.jobs.result import Deferred, Result
        from samegrain.jobs.transfer import unpack_resolution

        status = _succeeded(self.wait(id, progress))
        inputs = Deferred(lambda: self._inputs(status.id)) if status.output else self._inputs(status.id)
        options = Options.from_json(bytes(self._fetch(status.id, pb.RESULT_PART_OPTIONS)))
        return Result(status, inputs, options, unpack_resolution(self._fetch(status.id, pb.RESULT_PART_RESOLUTION)))

    def _inputs(self, id: str) -> builtins.list[Any]:
        from samegrain.jobs.messages import reading_of
        from samegrain.jobs.transfer import read_input

        return [
            read_input(
                self._fetch(id, pb.RESULT_PART_INPUT, number),
                given.name,
                given.arrow,
                lambda _: None,
                reading_of(given),
            )
            for number, given in enumerate(self._stub.GetJob(pb.GetJobRequest(id=id)).job.inputs)
        ]

    def cancel(self, id: str | int) -> JobStatus:
        """Stop a job. One that has already finished stays as it is."""
        return JobStatus.of(self._stub.CancelJob(pb.CancelJobRequest(id=str(id))).job)

    def delete(self, id: str | int) -> None:
        """Cancel a job if need be, and remove its inputs and result."""
        request = pb.DeleteJobRequest(id=str(id))
        try:
            self._stub.DeleteJob(request)
        except Unavailable:
            self._await_cluster()
            with suppress(NotFound):  # the call whose answer was lost did the work
                self._retry(lambda: self._stub.DeleteJob(request))

    def _resolve(self, request: Request, progress: Progress | None) -> Result:
        result = self._run(request, progress)
        if request.output:
            from samegrain.tables.connectors.sinks import write_all
            from samegrain.tables.shards import by_shard

            write_all(by_shard(result.table, *request.output))
        return result

    def _run(self, request: Request, progress: Progress | None) -> Result:
        from samegrain.client.jobs.result import Result
        from samegrain.jobs.transfer import unpack_resolution

        upload, options, indexes, _ = request
        # With a request id of the caller's, the job may be an earlier one, on other inputs.
        tables, its_own = [*upload.tables.values()], not upload.spec.request_id
        inputs_known = len(tables) == len(upload.spec.inputs) and its_own
        local: InProcessJobService | None = self._transport.in_process(JOB_SERVICE)
        if local and inputs_known and not upload.spec.HasField("output"):
            with local.run_in_memory(upload.spec, tables) as job:
                return Result(_succeeded(self._follow(job.id, progress)), tables, options, job.resolution, indexes)
        id = self._submit(upload).id
        try:
            if inputs_known:
                status = _succeeded(self._follow(id, progress))
                resolution = unpack_resolution(self._fetch(id, pb.RESULT_PART_RESOLUTION))
                result = Result(status, tables, options, resolution, indexes)
            else:
                result = self.result(id, progress)
            if options.dataset and its_own:  # the dataset is to hold the only copy of its records
                with suppress(SamegrainError):
                    self._stub.DeleteJob(pb.DeleteJobRequest(id=id))
            return result
        except BaseException as failure:
            # The caller has given up: by Ctrl-C, by cancelling its task, or by raising from `progress`.
            if isinstance(failure, Cancelled) or not isinstance(failure, SamegrainError):
                with suppress(SamegrainError):
                    self._stub.CancelJob(pb.CancelJobRequest(id=id), timeout=CANCEL_TIMEOUT_S)
            raise

    def _submit(self, upload: Upload) -> JobStatus:
        def attempt() -> JobStatus:
            status = JobStatus.of(self._stub.SubmitJob(iter(upload)).job)
            if upload.spec.HasField("output") and not status.output:
                raise WrongState(
                    f"Job {status.id} will write no output: the server is too old for connections, or the request id "
                    "is an earlier job's.",
                    "OUTPUT_IGNORED",
                )
            return status

        if self._transport.embedded:
            return attempt()
        upload.spec.request_id = upload.spec.request_id or secrets.token_hex(16)  # which makes it safe to repeat
        with suppress(Unavailable):
            return attempt()
        self._await_cluster()
        return self._retry(attempt)

    def _await_cluster(self) -> None:
        """The transport repeats this call through a failover, but gives up soon on an address that never answered."""
        with suppress(NotFound):
            self.status("")

    def _follow(self, id: str, progress: Progress | None) -> JobStatus:
        def watch() -> JobStatus | None:
            status = None
            try:
                for reply in self._stub.WatchJob(pb.WatchJobRequest(id=id)):
                    status = JobStatus.of(reply.job)
                    if progress:
                        progress(status)
            except Unavailable:
                if status is None:
                    raise
            return status

        status = None
        while not (status and status.finished):  # any answer restarts the retry period
            status = self._retry(watch, f"Job {id} may still be running: see `samegrain job status {id}`.")
        return status

    def _fetch(self, id: str, part: pb.ResultPart.ValueType, input: int = 0) -> bytearray:
        from samegrain.jobs.bundles import FORMAT_VERSION, gather

        request = pb.FetchResultRequest(id=id, part=part, input=input, bundle_format=FORMAT_VERSION)
        return self._retry(
            lambda: gather(reply.data for reply in self._stub.FetchResult(request)),
            f"The result is kept: see `samegrain job result {id}`.",
        )

    def _retry(self, attempt: Callable[[], Answer], advice: str = "") -> Answer:
        """The retry period runs from the first failure, since an attempt may itself take long."""
        try:
            try:
                return attempt()
            except Unavailable as error:
                if self._transport.embedded or error.reason == CLOSED:
                    raise
            return retry(attempt, RETRY_FOR_S, lambda error: error.reason != CLOSED)
        except Unavailable as error:
            raise type(error)(f"{error}. {advice}" if advice else str(error), error.reason) from None


def __getattr__(name: str) -> Any:
    """`Result` needs Arrow, which listing or cancelling a job should not wait for."""
    if name != "Result":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from samegrain.client.jobs.result import Result

    return Result


def _succeeded(status: JobStatus) -> JobStatus:
    if status.error:
        raise status.error
    return status
