"""Real processes on a real etcd, with each fault placed in mid-job."""

import json
from dataclasses import replace

import pytest

from samegrain.client import connect
from samegrain.er_coordinator.jobs.queue import MAX_CRASHES
from samegrain.er_coordinator.jobs.store.records import JobStore
from samegrain.er_coordinator.leadership import LEADER_KEY, PREFIX
from samegrain.errors import WrongState
from samegrain.local import start
from samegrain.proto.v1 import jobs_pb2 as pb
from samegrain.proto.v1.jobs_pb2_grpc import JobServiceStub
from tests.jobs.cluster import BY_TOWN, EVERY_TASK, EXPLICIT, TOWNS, Cluster, people, same
from tests.support.probes import metric
from tests.support.services import eventually, free_port, plain_channel


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    with start(tmp_path_factory.mktemp("home")) as sg:
        return sg.dedupe(people(), **BY_TOWN)


def held_after(cluster, tasks):
    """A job that has finished so many tasks, and is held in the next on every worker."""
    cluster.allow(cluster.runs() + tasks)
    id = cluster.sg.jobs.submit(people(), **BY_TOWN).id
    job = eventually(lambda: (job := cluster.sg.jobs.status(id)) and (job.finished or job.tasks_done == tasks) and job)
    assert not job.finished, job.error
    return id


def completes(cluster, id, expected):
    cluster.allow(EVERY_TASK)
    result = cluster.sg.jobs.result(id)
    assert same(result, expected)
    assert sum(worker.tasks for worker in result.workers) == TOWNS
    return result


def test_workers_may_die_freeze_drain_and_join(shared_etcd, tmp_path, expected):
    with Cluster(tmp_path, shared_etcd, workers=2) as cluster:
        dying, draining = cluster.workers
        freezing = cluster.add_worker(lease_ttl_s=3)
        eventually(lambda: cluster.leader().log().count("worker joined") == 3)
        id = held_after(cluster, 6)
        eventually(lambda: cluster.runs() == 6 + 3)
        dying.kill()
        freezing.freeze()
        draining.process.terminate()
        eventually(lambda: cluster.sg.jobs.status(id).workers == 0)
        cluster.add_worker()
        completes(cluster, id, expected)
        assert draining.process.wait(60) == 0
        assert cluster.runs() - TOWNS in (2, 3)  # 3 if the draining worker's task came to look stuck

        cluster.workers[-1].kill()
        freezing.thaw()
        assert same(cluster.sg.dedupe(people(), **BY_TOWN), expected)


def test_a_task_that_kills_workers_fails_only_its_job(shared_etcd, tmp_path, expected):
    with Cluster(tmp_path, shared_etcd, workers=4) as cluster:
        (tmp_path / "die").touch()
        with pytest.raises(WrongState, match="3 workers died"):
            cluster.sg.dedupe(people(20), **EXPLICIT)
        (tmp_path / "die").unlink()
        assert same(cluster.sg.dedupe(people(), **BY_TOWN), expected)


def checkpointed(coordinator):
    return sum(event["tasks"] for event in events(coordinator) if event["event"] == "checkpoint saved")


def events(process):
    return [json.loads(line) for line in process.log().splitlines(keepends=True) if line.endswith("}\n")]


def test_each_new_leader_resumes_from_the_checkpoints_in_s3(shared_etcd, s3_url, tmp_path, expected):
    with Cluster(tmp_path, shared_etcd, coordinators=4, lease_ttl_s=4, job_files=s3_url) as cluster:
        id = held_after(cluster, 5)
        frozen = cluster.leader()
        for round, fault in enumerate(["freeze", "kill", "stop"], 1):
            leader = cluster.leader()
            eventually(lambda: sum(map(checkpointed, cluster.coordinators)) == 5 * round)  # noqa: B023
            eventually(lambda: cluster.runs() == 6 * round)  # noqa: B023
            getattr(leader, fault)()
            eventually(lambda: cluster.leader() is not leader)  # noqa: B023
            eventually(lambda: "worker joined" in cluster.leader().log())
            cluster.allow(6 * round + 5)  # the task that was held is lost with its stream
        frozen.thaw()
        assert completes(cluster, id, expected).status.restored_tasks == 15
        assert cluster.runs() == TOWNS + 3
        assert not any(event["event"] == "job finished" for event in events(frozen))

        for coordinator in cluster.coordinators:
            if coordinator.process.poll() is None:
                with plain_channel(coordinator.address) as channel:
                    job = JobServiceStub(channel).GetJob(pb.GetJobRequest(id=id)).job
                    assert job.state == pb.JOB_STATE_SUCCEEDED


def test_a_new_leader_collects_what_the_old_one_left(tmp_path, expected):
    with Cluster(tmp_path, lease_ttl_s=3) as cluster:
        id = held_after(cluster, 5)
        eventually(lambda: checkpointed(cluster.leader()) == 5)
        cluster.leader().kill()
        (place,) = (tmp_path / "home/jobs").iterdir()
        (place / "1-input-0123456789abcdef").touch()
        next(place.glob("*-checkpoint-*")).write_bytes(b"damaged")
        assert cluster.add_coordinator().address
        assert completes(cluster, id, expected).status.restored_tasks < 5
        kinds = ["input", "options", "resolution", "usage"]
        eventually(lambda: [name.rsplit("-", 1)[0] for name in cluster.files()] == [f"{id}-{kind}" for kind in kinds])


def test_rows_travel_once_and_leave_with_their_job(tmp_path):
    with Cluster(tmp_path, workers=0) as cluster:
        port = free_port()
        assert cluster.add_worker(metrics_listen=f"127.0.0.1:{port}").address
        id = held_after(cluster, 1)
        received = metric(port, "samegrain_worker_received_bytes_total")
        assert 0 < metric(port, "samegrain_worker_cached_bytes") == received
        cluster.allow(EVERY_TASK)
        cluster.sg.jobs.wait(id)
        assert metric(port, "samegrain_worker_received_bytes_total") == received
        eventually(lambda: metric(port, "samegrain_worker_cached_bytes") == 0)


def test_a_job_that_keeps_killing_coordinators_is_given_up(tmp_path):
    with Cluster(tmp_path, workers=0) as cluster:
        id = cluster.sg.jobs.submit(people(), **BY_TOWN).id
        eventually(lambda: cluster.sg.jobs.status(id).state == "running")
        cluster.leader().kill()
        records = JobStore(cluster.store, PREFIX)
        records.save(replace(records.get(id), crashes=MAX_CRASHES - 1))
        cluster.store.delete(LEADER_KEY)
        with connect(cluster.add_coordinator().address) as sg:
            assert sg.jobs.wait(id).error.reason == "JOB_KILLS_COORDINATORS"
