"""Embedded workers: threads that read the stage's arrays where they are."""

import threading
from collections.abc import Collection
from queue import SimpleQueue

from samegrain.balancing.workload import Attempt, Worker
from samegrain.er_coordinator.workers.dispatcher import Dispatcher, PendingStage
from samegrain.jobs.failures import describe, revive
from samegrain.matching.pipeline import run_here


class ThreadWorker:
    def __init__(self, dispatcher: Dispatcher, name: str) -> None:
        self._dispatcher = dispatcher
        self._inbox: SimpleQueue[tuple[Attempt, PendingStage] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._work, name=name, daemon=True)
        self.thread.start()
        dispatcher.join(Worker(name, process="embedded"), self)

    def start(self, attempt: Attempt, pending: PendingStage) -> None:
        self._inbox.put((attempt, pending))

    def forget(self, hashes: Collection[str]) -> None:
        """It holds nothing between tasks."""

    def stop(self) -> None:
        self._inbox.put(None)

    def _work(self) -> None:
        while given := self._inbox.get():
            self._run(*given)
            del given  # or an idle thread would keep the stage's arrays alive

    def _run(self, attempt: Attempt, pending: PendingStage) -> None:
        try:
            output = run_here(pending.stage, pending.tasks[attempt.task])
        except BaseException as failure:
            self._dispatcher.finish(attempt, revive(describe(failure)))
        else:
            self._dispatcher.finish(attempt, output)
