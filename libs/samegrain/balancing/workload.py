"""The types that the scheduler and the balancers share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(eq=False)
class Worker:
    name: str
    slots: int = 1
    """How many tasks it runs at once."""
    weight: int = 1
    """Its capacity, all slots together, in proportion to the other workers'."""
    process: str = ""
    """Set for threads of one process, which gain nothing by repeating each other's tasks."""
    joined: int = 0
    """Its place in the order of joining, which breaks ties."""
    draining: bool = False
    attempts: set[Attempt] = field(default_factory=set)

    def independent_of(self, other: Worker) -> bool:
        return (self.process or self.name) != (other.process or other.name)


@dataclass(eq=False, frozen=True)
class Attempt:
    """One run of a task on one worker."""

    id: int
    batch: str
    task: int
    worker: Worker
    started_s: float


class Choice(NamedTuple):
    worker: Worker
    task: int


class Balancer(ABC):
    """Decides which worker gets which task of one stage. The scheduler deals with faults and with other jobs."""

    def __init__(self, costs: Sequence[float]) -> None:
        """Each task's estimated cost."""
        self.costs = costs

    @abstractmethod
    def set_workers(self, workers: Sequence[Worker]) -> None:
        """These are the workers to use from now on. Called first, and after every change."""

    @abstractmethod
    def take(self, free: Set[Worker]) -> Choice | None:
        """A task that has not been handed out yet, for one of the workers with a free slot."""

    @abstractmethod
    def finished(self, worker: Worker, task: int, seconds: float) -> None: ...

    def duplicates(self, free: Set[Worker], running: Collection[Attempt], now_s: float) -> list[Choice]:
        """Running tasks that are worth starting again on workers with nothing else to do."""
        return []
