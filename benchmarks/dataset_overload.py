"""Datasets: Match's latency while the coordinator is overloaded, each time beside a baseline taken just before."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
import pytest

from benchmarks.datasets import QUERIES, latencies, once_s, spread
from benchmarks.harness import SMALL, Table, benchmark, duration, made_input
from samegrain.client import connect
from samegrain.errors import Unavailable
from samegrain.proto.v1.datasets_pb2 import ExportDatasetRequest
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub
from samegrain.tables.read import read_table
from tests.datasets.rig import NEWCOMER, Dataset, companies
from tests.jobs.cluster import EVERY_TASK, Cluster
from tests.support.postgres import Postgres
from tests.support.services import eventually

ROWS = 20_000 if SMALL else 200_000
MEMORY_MB = 1500


@contextmanager
def waiting_loads(cluster: Cluster, count: int):
    """The first is held on its worker, so that it uses no processor."""
    dataset = Dataset.create(cluster.sg, f"held{count}")
    cluster.allow(runs := cluster.runs())
    submit = partial(cluster.sg.jobs.submit, companies(), dataset=dataset.name, source="crm", id="id")
    jobs = [submit().id for _ in range(count)]
    eventually(lambda: cluster.runs() > runs)
    yield dataset
    cluster.allow(EVERY_TASK)
    cluster.sg.jobs.result(jobs[-1])


@contextmanager
def waiting_resolves(cluster: Cluster):
    with ThreadPoolExecutor(140) as pool:
        with waiting_loads(cluster, 1) as dataset:
            calls = [pool.submit(dataset.resolve, NEWCOMER, source="web", id=id) for id in range(140)]
            yield
        assert len({call.result().entity_id for call in calls}) == 1


@contextmanager
def stalled_readers(table: Table, cluster: Cluster):
    coordinator, request = cluster.leader(), ExportDatasetRequest(dataset="people")
    process = psutil.Process(coordinator.process.pid)
    with connect(coordinator.address) as sg:
        export = partial(sg.transport.stub(DatasetServiceStub).ExportDataset, request)
        size, before = sum(len(reply.data) for reply in export()), process.memory_info().rss
        readers = [export() for _ in range(40)]
        assert all(next(reader).data for reader in readers)
        grown = process.memory_info().rss - before
        table.row(f"memory for 40 stalled readers of a {size >> 20} MB export", f"{grown >> 20} MB")
        yield


def oversized_job(cluster: Cluster, people, queries):
    """Gives queries for as long as it runs."""
    jobs, ended = cluster.sg.jobs, ThreadPoolExecutor(1)
    status = ended.submit(jobs.wait, jobs.submit(people[:10_000], on=["postcode"], scorer="jaro", threshold=0.01).id)
    yield from itertools.takewhile(lambda _: not status.done(), itertools.cycle(queries))
    assert status.result().error.reason == "NOT_ENOUGH_MEMORY", status.result().error


def frozen_database(table: Table, postgres: Postgres, match, queries) -> None:
    def refused(query) -> None:
        with pytest.raises(Unavailable):
            match(query)

    postgres.freeze()
    try:
        with ThreadPoolExecutor(40) as pool:
            times = np.percentile(list(pool.map(once_s, (partial(refused, query) for query in queries))), [50, 99, 100])
    finally:
        postgres.thaw()
    what = f"PostgreSQL frozen: all {len(queries):,} calls of 40 callers fail, after"
    table.row(what, spread(times), "", "p50 under 100 ms", times[0] < 0.1)


def main() -> None:
    people = read_table(made_input("people", "--rows", ROWS + QUERIES))
    queries = people[ROWS:].drop_columns("id").to_pylist()
    with (
        benchmark("Datasets, overload") as (table, scratch),
        Postgres() as postgres,
        Cluster(scratch, database=postgres.new_database(), max_memory_mb=MEMORY_MB) as cluster,
        connect(cluster.leader().address) as sg,
    ):
        Dataset.create(sg, "people").load(people[:ROWS])
        match = partial(sg.datasets.match, "people")
        match(queries[0])

        def row(what: str, idle, times) -> None:
            beside = f"idle p99 {duration(idle[1])}"
            table.row(f"Match with {what}", spread(times), beside, "p99 within 2x", times[1] < 2 * idle[1])

        overloads = {
            "140 Resolves waiting for a load": waiting_resolves(cluster),
            "20 loads waiting": waiting_loads(cluster, 20),
            "40 stalled readers": stalled_readers(table, cluster),
        }
        for what, overload in overloads.items():
            idle = latencies(match, queries)
            with overload:
                row(what, idle, latencies(match, queries))
        idle = latencies(match, queries)
        row("a job that outgrows memory", idle, latencies(match, oversized_job(cluster, people, queries)))
        frozen_database(table, postgres, match, queries)


if __name__ == "__main__":
    main()
