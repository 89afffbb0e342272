"""The coordinator's end of a worker's stream, with the test in the worker's place."""

from dataclasses import asdict
from queue import SimpleQueue

import numpy as np
import pytest

from samegrain.balancing.balancers import BALANCERS
from samegrain.balancing.scheduler import Batch
from samegrain.er_coordinator.workers.dispatcher import Dispatcher, PackedBundle, PendingStage
from samegrain.er_coordinator.workers.pool import WorkerPool
from samegrain.errors import SamegrainError
from samegrain.jobs.bundles import gather, pack
from samegrain.jobs.membership import WORKERS_PREFIX, Registration
from samegrain.matching.work import Stage, Task
from samegrain.proto.v1.workers_pb2 import TaskOutcome, WorkRequest
from samegrain.rpc.service import Call
from samegrain.store import encode
from samegrain.store.sqlite import SqliteStore


@pytest.fixture
def dispatcher():
    return Dispatcher(worker_wait_s=60)


@pytest.fixture
def join(tmp_path, dispatcher):
    def joined(registration):
        if registration:
            store.put(WORKERS_PREFIX + "me", encode(asdict(registration)))
        requests.put(WorkRequest(join="me"))
        replies = pool.serve(iter(requests.get, None), Call())
        assert next(replies).welcome
        return requests, replies

    with SqliteStore(tmp_path / "store.sqlite") as store:
        pool, requests = WorkerPool(store, dispatcher), SimpleQueue()
        yield joined
        requests.put(None)
        pool.close()


@pytest.mark.parametrize(
    ("registration", "reason"), [(None, "NOT_REGISTERED"), (Registration(1, 1, 1, "0.0.0"), "OTHER_RELEASE")]
)
def test_who_may_not_join(join, dispatcher, registration, reason):
    with pytest.raises(SamegrainError) as raised:
        join(registration)
    assert (raised.value.reason, dispatcher.workers()) == (reason, [])


def test_the_cache_stays_within_its_bound_and_drops_the_least_recently_used(join, dispatcher):
    requests, replies = join(Registration(cores=1, weight=1, cache_bytes=3500))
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
