"""The interface of the embedded coordinator and the cluster's: who owns the job queue, and where workers come from."""

from abc import abstractmethod

from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.rpc.service import Service


class Coordinator(Service):
    @abstractmethod
    def queue(self) -> JobQueue:
        """Raises `Unavailable` unless this process is the one to run jobs."""

    def provide_workers(self, asked: int | None) -> int | None:
        """Start any workers that a job needs, up to the number asked for. Returns the limit that it runs under."""
        return asked
