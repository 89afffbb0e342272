"""The state of a job. A record stays small: all that grows with the input is in the files that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    id: str
    owner: str
    request_key: str
    """Stands for the owner and the request id; empty without one."""
    inputs: Sequence[Mapping[str, Any]]
    """The fields of each JobInput."""
    balancer: str
    whole_blocks: bool
    max_workers: int | None
    load: str = ""
    """DATASET/SOURCE, if its input goes into a dataset."""
    output: Mapping[str, Any] | None = None
    """The fields of a JobOutput."""
    origin: Mapping[str, str] = field(default_factory=dict)
    """The request id and the trace of the call that submitted it."""
    state: str = State.QUEUED
    created_s: float = 0
    started_s: float = 0
    ended_s: float = 0
    slots: int = 0
    """What its tasks were cut for. A resumed job cuts the same ones, whoever is there to run them."""
    coordinator: str = ""
    crashes: int = 0
    """Coordinators that have vanished while running it, since it last made progress."""
    files: Mapping[str, str] = field(default_factory=dict)
    """By role: input0, input1, notes, options, resolution, usage."""
    size: int = 0
    checkpoints: Sequence[Sequence[str]] = ()
    """(a stage's fingerprint, a file of its outputs)"""
    restored_tasks: int = 0
    error: Mapping[str, str] | None = None
    """The fields of a JobError."""

    @property
    def finished(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING)

    @property
    def dataset(self) -> str:
        return self.load.partition("/")[0]

    def named_files(self) -> set[str]:
        return {*self.files.values(), *(name for _, name in self.checkpoints)}
