"""One dataset's backlog, slow readers and oversized jobs leave the rest of the service working."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from samegrain.er_coordinator.jobs.memory import MemoryBudget
from samegrain.errors import LimitExceeded
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub
from tests.datasets.rig import NEWCOMER, Dataset, companies
from tests.jobs.cluster import EVERY_TASK, Cluster, people
from tests.support.services import eventually

LOAD = {"dataset": "d", "source": "crm", "id": "id"}


def held_load(cluster):
    cluster.allow(runs := cluster.runs())
    job = cluster.sg.jobs.submit(companies(), **LOAD).id
    eventually(lambda: cluster.runs() > runs)
    return job


def test_resolves_that_wait_for_a_load_do_not_shut_out_match(tmp_path):
    with Cluster(tmp_path, max_calls=4, max_queued_calls=12) as cluster, ThreadPoolExecutor(20) as pool:
        dataset, other = Dataset.create(cluster.sg), Dataset.create(cluster.sg, "other")
        id = other.resolve(NEWCOMER, source="web").entity_id
        held_load(cluster)
        calls = [pool.submit(dataset.resolve, NEWCOMER, source="web", id=number) for number in range(20)]
        try:
            eventually(lambda: sum(call.done() for call in calls) == 8)
            assert all(isinstance(call.exception(), LimitExceeded) for call in calls if call.done())
            assert other.match(NEWCOMER)[0].entity_id == id and dataset.match(NEWCOMER) == []
        finally:
            cluster.allow(EVERY_TASK)
        assert sum(not call.exception() for call in calls) == 12 == dataset.get().records - 1000


def test_loads_that_wait_for_their_dataset_take_no_running_place_and_keep_their_order(tmp_path):
    with Cluster(tmp_path, max_running_jobs=2) as cluster:
        jobs, dataset = cluster.sg.jobs, Dataset.create(cluster.sg)
        held_load(cluster)
        waiting = [jobs.submit(companies()[:5], **LOAD | {"source": source}).id for source in "abc"]
        unrelated = jobs.submit(people()).id
        eventually(lambda: jobs.status(unrelated).state == "running")
        assert [jobs.status(id).state for id in waiting] == ["queued"] * 3
        cluster.allow(EVERY_TASK)
        jobs.result(waiting[-1])
        assert [each.source for each in dataset.versions()] == ["c", "b", "a", "crm"]


def test_a_stalled_reader_of_an_export_holds_no_copy_of_it(local):
    local.load(companies().append_column("notes", pa.repeat("n" * 8000, 1000)), on=["name", "phone"])
    stub, before = local.sg.transport.stub(DatasetServiceStub), pa.total_allocated_bytes()
    readers = [stub.ExportDataset(pb.ExportDatasetRequest(dataset="d", format="arrow")) for _ in range(10)]
    firsts = [next(reader).data for reader in readers]
    held = pa.total_allocated_bytes() - before
    [size] = {len(first) + sum(len(rest.data) for rest in own) for first, own in zip(firsts, readers, strict=True)}
    assert held < size > len(firsts[0])


def test_a_job_with_more_matches_than_memory_is_refused_and_harms_no_other(tmp_path):
    with Cluster(tmp_path, max_memory_mb=800) as cluster:
        jobs, dataset = cluster.sg.jobs, Dataset.create(cluster.sg)
        id = dataset.resolve(NEWCOMER, source="web").entity_id
        every_pair = jobs.submit(people(8000), on=["name"], scorer="jaro", threshold=0.01).id
        modest = jobs.submit(people()).id
        with pytest.raises(LimitExceeded, match="--max-memory-mb") as refusal:
            jobs.result(every_pair)
        assert refusal.value.reason == "NOT_ENOUGH_MEMORY" and len(jobs.result(modest).table) == len(people())
        assert dataset.match(NEWCOMER)[0].entity_id == id


def test_a_budget_holds_back_what_will_fit_later_and_refuses_what_never_will():
    budget = MemoryBudget(1000 << 20, resident=lambda: 200 << 20)
    assert budget.try_claim("first", 500 << 20) and not budget.try_claim("second", 400 << 20)
    with pytest.raises(LimitExceeded, match=r"300 MB are free.*try again"):
        budget.require("second", 400 << 20)
    with pytest.raises(LimitExceeded, match="Send fewer rows"):
        budget.require("first", 900 << 20)
    budget.release("first")
    assert budget.try_claim("second", 400 << 20)
