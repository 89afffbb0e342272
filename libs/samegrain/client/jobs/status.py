"""Where a job stands."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from samegrain.balancing.usage import WorkerUsage
from samegrain.errors import SamegrainError
from samegrain.jobs.failures import revive
from samegrain.proto.v1.jobs_pb2 import Job, JobProgress, JobState


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    id: str
    owner: str
    state: str
    """queued, running, succeeded, failed or cancelled."""
    inputs: list[str]
    output: str
    """Where the coordinator writes its table, if it does."""
    balancer: str
    created: datetime
    elapsed_s: float
    stage: str
    """While it runs. The next five fields are about this stage alone."""
    fraction: float
    tasks_done: int
    tasks: int
    pairs_done: int
    pairs: int
    workers: int
    """Live workers that it may use."""
    error: SamegrainError | None
    usage: list[WorkerUsage]
    """Once it has succeeded, though not in a list of jobs."""
    restored_tasks: int
    """Taken from checkpoints after a failover."""

    @property
    def finished(self) -> bool:
        """Whether it has succeeded, failed or been cancelled."""
        return self.state not in ("queued", "running")

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(
            id=job.id,
            owner=job.owner,
            state=JobState.Name(job.state).removeprefix("JOB_STATE_").lower(),
            inputs=[given.name for given in job.inputs],
            output=job.output,
            balancer=job.balancer,
            created=job.create_time.ToDatetime(UTC),
            elapsed_s=job.elapsed_s,
            error=revive(job.error) if job.HasField("error") else None,
            usage=[WorkerUsage(**_plain(usage)) for usage in job.usage],
            restored_tasks=job.restored_tasks,
            **{name: getattr(job.progress, name) for name in JobProgress.DESCRIPTOR.fields_by_name},
        )


def _plain(message: Any) -> dict[str, Any]:
    """Its fields by name, and likewise those of the messages in its lists."""
    values = {field: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
    return {
        field.name: [*map(_plain, value)] if field.message_type else list(value) if field.is_repeated else value
        for field, value in values.items()
    }
