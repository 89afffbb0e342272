"""The default balancer: free workers pull the biggest tasks first, and stragglers are raced."""

import math
from collections import deque
from collections.abc import Collection, Sequence, Set

from samegrain.balancing.workload import Attempt, Balancer, Choice, Worker

MEMORY = 0.8
"""How much of a worker's past counts after each task."""
WORTHWHILE_S = 0.1
"""A duplicate is started only if it should save at least this."""

Shelf = dict[str, deque[int]]
"""Waiting tasks of about one size, by the rows that they read."""


class Adaptive(Balancer):
    def __init__(self, costs: Sequence[float], rows: Sequence[str]) -> None:
        super().__init__(costs, rows)
        # Tasks within a factor of two keep their order, in which the job consumes their outputs.
        biggest = max(costs, default=0)
        shelves: dict[int, Shelf] = {}
        for task, cost in enumerate(costs):
            size = int(math.log2((biggest + 1e-9) / (cost + 1e-9)))
            shelves.setdefault(size, {}).setdefault(rows[task], deque()).append(task)
        self._shelves = [shelves[size] for size in sorted(shelves)]
        self._waiting_cost = sum(costs)
        self._measured: dict[Worker, tuple[float, float]] = {}  # recent cost, and the seconds that it took
        self._weighted_cost = self._seconds = 0.0
        self._held: dict[Worker, dict[str, None]] = {}
        self._homes: dict[Worker, list[str]] = {}

    def staff(self, workers: Sequence[Worker]) -> None:
        self._weight = sum(worker.weight for worker in workers)
        self._homes = {}
        costs: dict[str, float] = {}
        for shelf in self._shelves:
            for rows, tasks in shelf.items():
                costs[rows] = costs.get(rows, 0) + sum(self.costs[task] for task in tasks)
        if len(costs) < 2 or not workers:
            return
        from samegrain.hashing.strategies.rendezvous import bounded_owner

        named = {worker.name: worker for worker in workers}
        loads, weights = dict.fromkeys(named, 0.0), {worker.name: worker.weight for worker in workers}
        for rows, cost in costs.items():
            home = bounded_owner(rows, loads, cost, weights=weights)
            loads[home] += cost
            self._homes.setdefault(named[home], []).append(rows)

    def _speed_per_weight(self) -> float:
        return self._weighted_cost / self._seconds if self._weighted_cost else 1.0

    def _speed(self, worker: Worker) -> float:
        """Cost per second of one slot: as measured, or else as its weight suggests."""
        cost, seconds = self._measured.get(worker, (0, 0))
        return cost / seconds if cost else self._speed_per_weight() * worker.weight / worker.slots

    def take(self, free: Set[Worker]) -> Choice | None:
        if not self._shelves:
            return None
        worker = max(free, key=lambda worker: (-len(worker.attempts) / worker.slots, self._speed(worker), -worker.seat))
        shelf = self._shelf_for(worker)
        held = self._held.setdefault(worker, {})
        rows = next((rows for rows in (*held, *self._homes.get(worker, ())) if rows in shelf), None)
        if rows is None:
            rows = next(iter(shelf))
        task = shelf[rows].popleft()
        held[rows] = None
        if not shelf[rows]:
            del shelf[rows]
            self._shelves = [shelf for shelf in self._shelves if shelf]
            if not any(rows in shelf for shelf in self._shelves):
                del held[rows]
        self._waiting_cost -= self.costs[task]
        return Choice(worker, task)

    def _shelf_for(self, worker: Worker) -> Shelf:
        """The biggest tasks, unless this worker is slow and would still be at one when the rest had finished."""
        speed, usual = self._speed(worker), self._speed_per_weight()
        if speed * worker.slots < 0.5 * usual * worker.weight:
            affordable = speed * self._waiting_cost / (usual * self._weight)
            for shelf in self._shelves:
                if self.costs[next(iter(shelf.values()))[0]] <= affordable:
                    return shelf
            return self._shelves[-1]
        return self._shelves[0]

    def finished(self, worker: Worker, task: int, seconds: float) -> None:
        seconds = max(seconds, 1e-9)
        past_cost, past_s = self._measured.get(worker, (0, 0))
        self._measured[worker] = MEMORY * past_cost + self.costs[task], MEMORY * past_s + seconds
        self._weighted_cost += self.costs[task] * worker.slots / worker.weight
        self._seconds += seconds

    def duplicates(self, free: Set[Worker], running: Collection[Attempt], now_s: float) -> list[Choice]:
        if not self._measured:
            return []

        def remaining_s(attempt: Attempt) -> float:
            # One that is overdue is taken to need as long again as it is late.
            return abs(self.costs[attempt.task] / self._speed(attempt.worker) - (now_s - attempt.started_s))

        helpers = sorted(free, key=lambda worker: (-self._speed(worker), worker.seat))
        choices = []
        for attempt in sorted(running, key=remaining_s, reverse=True):
            helper = next((worker for worker in helpers if worker.independent_of(attempt.worker)), None)
            if helper and self.costs[attempt.task] / self._speed(helper) + WORTHWHILE_S < remaining_s(attempt):
                helpers.remove(helper)
                choices.append(Choice(helper, attempt.task))
        return choices
