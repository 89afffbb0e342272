from pathlib import Path

from pydantic import BaseModel, Field


class JobSettings(BaseModel, defer_build=True):
    job_files: str | None = Field(
        None,
        description="a folder, or s3://BUCKET/PREFIX set up by the AWS_* variables, for inputs, checkpoints and "
        "results; all coordinators must share it (default: jobs, in the home folder)",
    )
    input_roots: list[Path] = Field([], description="folders whose files callers may name instead of uploading them")
    connections: Path | None = Field(
        None,
        description="a folder with a file for each database or bucket that jobs may use directly, "
        "named after the connection and holding its URL",
    )
    max_upload_mb: int = Field(4096, ge=1, description="the size of one job's inputs")
    max_buffered_mb: int = Field(8192, ge=1, description="task outputs waiting for one job to take them")
    max_memory_mb: int | None = Field(
        None,
        ge=1,
        description="refuse or hold back jobs that are expected to take the process past this "
        "(default: 90% of the container's or the machine's memory)",
    )
    max_running_jobs: int = Field(8, ge=1, description="jobs that share the workers at once")
    max_queued_jobs: int = Field(100, ge=1, description="jobs uploading or waiting for their turn")
    keep_jobs_hours: float = Field(168, gt=0, description="how long a finished job and its result are kept")
    max_kept_jobs: int = Field(1000, ge=1, le=5000, description="finished jobs kept")
    max_kept_mb: int = Field(20_480, ge=1, description="the files of finished jobs, all together")
    checkpoint_s: float = Field(1, gt=0, description="the least time between a job's checkpoints")
    worker_wait_s: float = Field(300, gt=0, description="fail a job that has had no worker for this long")
    lease_ttl_s: int = Field(5, ge=2, description="how long after the leader dies or freezes another takes over")
    warm_up: bool = Field(True, description="load the compiled kernels before taking calls")
