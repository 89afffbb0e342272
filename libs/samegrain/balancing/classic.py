"""The five textbook balancers. They take tasks in order, know nothing of cost, and never take a task back."""

import heapq
import itertools
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Sequence, Set
from operator import attrgetter

from samegrain.balancing.workload import Balancer, Choice, Worker

ACTIVE_PER_SLOT = 2


class Assigning(Balancer):
    """Assigns tasks to workers ahead of time; each waits in its worker's backlog for a slot."""

    def __init__(self, costs: Sequence[float]) -> None:
        super().__init__(costs)
        self._unassigned = deque(range(len(costs)))
        self._backlogs: dict[Worker, deque[int]] = {}

    def set_workers(self, workers: Sequence[Worker]) -> None:
        self._unassigned.extendleft(sorted(itertools.chain(*self._backlogs.values()), reverse=True))
        self._backlogs.clear()

    def take(self, free: Set[Worker]) -> Choice | None:
        while self._unassigned and (chosen := self._choose()):
            self._backlogs.setdefault(chosen, deque()).append(self._unassigned.popleft())
        worker = min(self._backlogs.keys() & free, key=attrgetter("joined"), default=None)
        if worker is None:
            return None
        task = self._backlogs[worker].popleft()
        if not self._backlogs[worker]:
            del self._backlogs[worker]
        return Choice(worker, task)

    @abstractmethod
    def _choose(self) -> Worker | None:
        """Who gets the next task, or None to wait until one has finished."""


class RoundRobin(Assigning):
    def set_workers(self, workers: Sequence[Worker]) -> None:
        super().set_workers(workers)
        self._turns = itertools.cycle(worker for worker in list(workers) for _ in range(self._in_a_row(worker)))

    def _in_a_row(self, worker: Worker) -> int:
        return 1

    def _choose(self) -> Worker | None:
        return next(self._turns, None)

    def finished(self, worker: Worker, task: int, seconds: float) -> None:
        pass


class WeightedRoundRobin(RoundRobin):
    def _in_a_row(self, worker: Worker) -> int:
        return worker.weight


class LeastConnections(Assigning):
    """A task is active from its assignment to its end.

    Only `ACTIVE_PER_SLOT` tasks for each slot of the cluster are active at once. Were all assigned at the start,
    no count would ever fall, and this would be round robin.
    """

    def __init__(self, costs: Sequence[float]) -> None:
        super().__init__(costs)
        self._active: Counter[Worker] = Counter()
        self._started: dict[int, Worker] = {}

    def _load(self, worker: Worker) -> tuple[float, ...]:
        return (self._active[worker],)

    def set_workers(self, workers: Sequence[Worker]) -> None:
        super().set_workers(workers)
        self._workers = {worker.joined: worker for worker in workers}
        self._started = {task: worker for task, worker in self._started.items() if worker.joined in self._workers}
        self._active = Counter(self._started.values())
        self._room = ACTIVE_PER_SLOT * sum(worker.slots for worker in workers) - len(self._started)
        # Holds each worker's current load, among stale ones that are skipped.
        self._loads = sorted((self._load(worker), worker.joined) for worker in workers)

    def take(self, free: Set[Worker]) -> Choice | None:
        if choice := super().take(free):
            self._started[choice.task] = choice.worker
        return choice

    def _choose(self) -> Worker | None:
        while self._room > 0:
            load, joined = heapq.heappop(self._loads)
            if load == self._load(worker := self._workers[joined]):
                self._count(worker, 1)
                return worker
        return None

    def finished(self, worker: Worker, task: int, seconds: float) -> None:
        if assignee := self._started.pop(task, None):
            self._count(assignee, -1)

    def _count(self, worker: Worker, change: int) -> None:
        self._active[worker] += change
        self._room -= change
        self._rank(worker)

    def _rank(self, worker: Worker) -> None:
        if worker.joined in self._workers:
            heapq.heappush(self._loads, (self._load(worker), worker.joined))


class WeightedLeastConnections(LeastConnections):
    def _load(self, worker: Worker) -> tuple[float, ...]:
        return (self._active[worker] / worker.weight,)


class LeastResponseTime(LeastConnections):
    def __init__(self, costs: Sequence[float]) -> None:
        super().__init__(costs)
        self._response_s: dict[Worker, float] = {}

    def _load(self, worker: Worker) -> tuple[float, ...]:
        return self._active[worker], self._response_s.get(worker, 0)

    def finished(self, worker: Worker, task: int, seconds: float) -> None:
        self._response_s[worker] = (self._response_s.get(worker, seconds) + seconds) / 2
        self._rank(worker)
        super().finished(worker, task, seconds)
