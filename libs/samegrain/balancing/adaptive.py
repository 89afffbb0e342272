"""The default balancer: free workers pull the biggest tasks first, and stragglers are run speculatively."""

import math
from collections import deque
from collections.abc import Collection, Sequence, Set

from samegrain.balancing.workload import Attempt, Balancer, Choice, Worker

DECAY = 0.8
"""How much of a worker's past counts after each task."""
MIN_SAVING_S = 0.1
"""A duplicate is started only if it should save at least this."""


class Adaptive(Balancer):
    def __init__(self, costs: Sequence[float]) -> None:
        super().__init__(costs)
        # Tasks within a factor of two keep their order, in which the job consumes their outputs.
        biggest = max(costs, default=0)
        by_size: dict[int, deque[int]] = {}
        for task, cost in enumerate(costs):
            by_size.setdefault(int(math.log2((biggest + 1e-9) / (cost + 1e-9))), deque()).append(task)
        self._queues = [by_size[size] for size in sorted(by_size)]
        self._waiting_cost = sum(costs)
        self._measured: dict[Worker, tuple[float, float]] = {}  # recent cost, and the seconds that it took
        self._weighted_cost = self._seconds = 0.0

    def set_workers(self, workers: Sequence[Worker]) -> None:
        self._weight = sum(worker.weight for worker in workers)

    def _speed_per_weight(self) -> float:
        return self._weighted_cost / self._seconds if self._weighted_cost else 1.0

    def _speed(self, worker: Worker) -> float:
        """Cost per second of one slot: as measured, or else as its weight suggests."""
        cost, seconds = self._measured.get(worker, (0, 0))
        return cost / seconds if cost else self._speed_per_weight() * worker.weight / worker.slots

    def take(self, free: Set[Worker]) -> Choice | None:
        if not self._queues:
            return None
        worker = max(
            free, key=lambda worker: (-len(worker.attempts) / worker.slots, self._speed(worker), -worker.joined)
        )
        queue = self._queue_for(worker)
        task = queue.popleft()
        if not queue:
            self._queues.remove(queue)
        self._waiting_cost -= self.costs[task]
        return Choice(worker, task)

    def _queue_for(self, worker: Worker) -> deque[int]:
        """The biggest tasks, unless this worker is slow and would still be at one when the rest had finished."""
        speed, usual = self._speed(worker), self._speed_per_weight()
        if speed * worker.slots < 0.5 * usual * worker.weight:
            affordable = speed * self._waiting_cost / (usual * self._weight)
            for queue in self._queues:
                if self.costs[queue[0]] <= affordable:
                    return queue
            return self._queues[-1]
        return self._queues[0]

    def finished(self, worker: Worker, task: int, seconds: float) -> None:
        seconds = max(seconds, 1e-9)
        past_cost, past_s = self._measured.get(worker, (0, 0))
        self._measured[worker] = DECAY * past_cost + self.costs[task], DECAY * past_s + seconds
        self._weighted_cost += self.costs[task] * worker.slots / worker.weight
        self._seconds += seconds

    def duplicates(self, free: Set[Worker], running: Collection[Attempt], now_s: float) -> list[Choice]:
        if not self._measured:
            return []

        def remaining_s(attempt: Attempt) -> float:
            # One that is overdue is taken to need as long again as it is late.
            return abs(self.costs[attempt.task] / self._speed(attempt.worker) - (now_s - attempt.started_s))

        helpers = sorted(free, key=lambda worker: (-self._speed(worker), worker.joined))
        choices = []
        for attempt in sorted(running, key=remaining_s, reverse=True):
            helper = next((worker for worker in helpers if worker.independent_of(attempt.worker)), None)
            if helper and self.costs[attempt.task] / self._speed(helper) + MIN_SAVING_S < remaining_s(attempt):
                helpers.remove(helper)
                choices.append(Choice(helper, attempt.task))
        return choices
