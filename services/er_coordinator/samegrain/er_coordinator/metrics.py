"""The leader's Prometheus metrics. They are read from the job queue when scraped, and reset with each term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from samegrain.er_coordinator.jobs.queue import JobQueue

STATES = ("succeeded", "failed", "cancelled")
OUTCOMES = ("done", "failed", "lost", "unused")


@dataclass(eq=False)
class _Jobs(Collector):
    queue: Callable[[], JobQueue | None]

    def collect(self) -> Iterator[Metric]:
        queue = self.queue()
        yield GaugeMetricFamily("samegrain_jobs_leader", "1 on the coordinator that leads", queue is not None)
        if queue is None:
            return
        workers = queue.dispatcher.workers()
        yield GaugeMetricFamily("samegrain_jobs_queued", "Jobs waiting for their turn", len(queue.waiting))
        yield GaugeMetricFamily("samegrain_jobs_running", "Jobs sharing the workers", len(queue.threads))
        yield GaugeMetricFamily("samegrain_jobs_workers", "Workers that can be given tasks", len(workers))
        yield GaugeMetricFamily("samegrain_jobs_slots", "Their cores", sum(worker.slots for worker in workers))
        busy = sum(len(worker.attempts) for worker in workers)
        yield GaugeMetricFamily("samegrain_jobs_busy_slots", "Those that are running a task", busy)
        jobs = CounterMetricFamily("samegrain_jobs_finished", "Jobs, by how they ended", labels=["state"])
        tasks = CounterMetricFamily("samegrain_jobs_tasks", "Runs of a task, by how they ended", labels=["outcome"])
        for family, labels, counts in ((jobs, STATES, queue.ended), (tasks, OUTCOMES, queue.dispatcher.counts)):
            for label in labels:
                family.add_metric([label], counts[label])
            yield family


_JOBS = _Jobs(lambda: None)
REGISTRY.register(_JOBS)


def follow(queue: Callable[[], JobQueue | None]) -> None:
    _JOBS.queue = queue
