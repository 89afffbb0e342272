"""What the leader counts. It is read from the office when scraped, and starts again with each term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from samegrain.er_coordinator.office import Office

STATES = ("succeeded", "failed", "cancelled")
OUTCOMES = ("done", "failed", "lost", "unused")


@dataclass(eq=False)
class _Jobs(Collector):
    office: Callable[[], Office | None]

    def collect(self) -> Iterator[Metric]:
        office = self.office()
        yield GaugeMetricFamily("samegrain_jobs_leader", "1 on the coordinator that leads", office is not None)
        if office is None:
            return
        workers = office.dispatcher.workers()
        yield GaugeMetricFamily("samegrain_jobs_queued", "Jobs waiting for their turn", len(office.queue))
        yield GaugeMetricFamily("samegrain_jobs_running", "Jobs sharing the workers", len(office.threads))
        yield GaugeMetricFamily("samegrain_jobs_workers", "Workers that can be given tasks", len(workers))
        yield GaugeMetricFamily("samegrain_jobs_slots", "Their cores", sum(worker.slots for worker in workers))
        busy = sum(len(worker.attempts) for worker in workers)
        yield GaugeMetricFamily("samegrain_jobs_busy_slots", "Those that are running a task", busy)
        jobs = CounterMetricFamily("samegrain_jobs_finished", "Jobs, by how they ended", labels=["state"])
        tasks = CounterMetricFamily("samegrain_jobs_tasks", "Runs of a task, by how they ended", labels=["outcome"])
        for family, labels, counts in ((jobs, STATES, office.ended), (tasks, OUTCOMES, office.dispatcher.counts)):
            for label in labels:
                family.add_metric([label], counts[label])
            yield family


_JOBS = _Jobs(lambda: None)
REGISTRY.register(_JOBS)


def follow(office: Callable[[], Office | None]) -> None:
    _JOBS.office = office
