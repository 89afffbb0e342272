"""All that differs between an embedded coordinator and one in a cluster."""

from abc import abstractmethod

from samegrain.er_coordinator.jobs.queue import JobQueue
from samegrain.rpc.service import Service


class Coordinator(Service):
    @abstractmethod
    def queue(self) -> JobQueue:
        """Raises `Unavailable` unless this process is the one to run jobs."""

    def provide_workers(self, asked: int | None) -> int | None:
        """Provide for a job that asked for at most so many workers, and give the limit that it runs under."""
        return asked
