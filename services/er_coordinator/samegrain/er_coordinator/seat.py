"""All that differs between an embedded coordinator and one in a cluster."""

from abc import abstractmethod

from samegrain.er_coordinator.office import Office
from samegrain.rpc.service import Service


class Seat(Service):
    @abstractmethod
    def office(self) -> Office:
        """Raises `Unavailable` unless this process is the one to run jobs."""

    def staff(self, asked: int | None) -> int | None:
        """Provide for a job that asked for at most so many workers, and give the limit that it runs under."""
        return asked
