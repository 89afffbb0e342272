"""The coordinator's end of a worker's stream, with the test in the worker's place."""

import time
from queue import SimpleQueue

import numpy as np
import pytest

from samegrain.balancing.balancers import BALANCERS
from samegrain.balancing.scheduler import Batch
from samegrain.er_coordinator.workers.dispatcher import Dispatcher, PackedBundle, PendingStage
from samegrain.er_coordinator.workers.pool import WorkerPool
from samegrain.errors import SamegrainError
from samegrain.jobs.bundles import gather, pack
from samegrain.matching.work import Stage, Task
from samegrain.proto.v1.workers_pb2 import TaskOutcome, WorkRequest
from samegrain.rpc.service import Call
from samegrain.versions import build


@pytest.fixture
def dispatcher():
    return Dispatcher(worker_wait_s=60)


@pytest.fixture
def join(dispatcher):
    def joined(**fields):
        usual = {"name": "me", "build": build(), "cores": 1, "weight": 1, "lease_ttl_s": 60}
        requests.put(WorkRequest(registration=usual | fields))
        replies = pool.serve(iter(requests.get, None), Call())
        assert next(replies).welcome
        return requests, replies

    pool, requests = WorkerPool(dispatcher), SimpleQueue()
    yield joined
    requests.put(None)
    pool.close()


@pytest.mark.parametrize(
    ("registration", "reason"), [({"cores": 0}, "INVALID_REGISTRATION"), ({"build": "0.0.0"}, "OTHER_RELEASE")]
)
def test_who_may_not_join(join, dispatcher, registration, reason):
    with pytest.raises(SamegrainError) as raised:
        join(**registration)
    assert (raised.value.reason, dispatcher.workers()) == (reason, [])


def test_the_cache_stays_within_its_bound_and_drops_the_least_recently_used(join, dispatcher):
    requests, replies = join(cache_bytes=3500)
    packed = {name: PackedBundle(name, pack({name: np.zeros(1000, np.uint8)})) for name in "abc"}
    tasks = [Task(tuple(names), {}, 1, 1) for names in ("a", "b", "a", "c", "ab", "abc")]
    order = PendingStage(Stage("stage", "kernel", {}, tasks), tasks, lambda *_: None, pytest.fail, packed)
    dispatcher.add(Batch("job", BALANCERS["round-robin"]([1] * 6)), order)
    story = []
    for reply in replies:
        if reply.HasField("assignment"):
            story.append("".join(reply.assignment.inputs))
            if story[-1] == "abc":
                break
            outcome = TaskOutcome(attempt=reply.assignment.attempt, data=bytes(gather(pack({}))), last=True)
            requests.put(WorkRequest(outcome=outcome))
        else:
            story.append(f"-{reply.evict}" if reply.evict else f"+{reply.bundle.hash}")
    dispatcher.remove("job")
    assert " ".join(story) == "+a a +b b a -b +c c -c +b ab +c abc"


def test_a_worker_stays_while_a_result_takes_longer_than_its_lease_to_arrive(join, dispatcher):
    requests, replies = join(lease_ttl_s=2)
    tasks, results = [Task((), {}, 1, 1)], SimpleQueue()
    order = PendingStage(Stage("stage", "kernel", {}, tasks), tasks, lambda *done: results.put(done), pytest.fail, {})
    dispatcher.add(Batch("job", BALANCERS["round-robin"]([1])), order)
    attempt, data = next(replies).assignment.attempt, bytes(gather(pack({})))
    for at in range(10):
        time.sleep(0.3)
        requests.put(WorkRequest(outcome=TaskOutcome(attempt=attempt, data=data[at : at + 1])))
    requests.put(WorkRequest(outcome=TaskOutcome(attempt=attempt, data=data[10:], last=True)))
    assert results.get(timeout=10) and len(dispatcher.workers()) == 1
    dispatcher.remove("job")


def test_a_worker_stays_while_it_sends_heartbeats_and_leaves_when_it_falls_silent(join, dispatcher):
    requests, replies = join(lease_ttl_s=2)
    for _ in range(10):
        time.sleep(0.3)
        requests.put(WorkRequest(heartbeat=True))
    assert len(dispatcher.workers()) == 1
    assert list(replies) == dispatcher.workers() == []
