"""Seeded faults at random moments of real jobs, each of which must give the embedded run's output."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from samegrain.balancing.balancers import BALANCERS
from samegrain.local import start
from tests.jobs.cluster import EVERY_TASK, EXPLICIT, Cluster, people, same
from tests.support.services import eventually

MODES = {"explicit": EXPLICIT, "automatic": {"id": "id", "keep_pairs": True}}
FAULTS = ("kill a worker", "freeze a worker", "kill the leader", "freeze the leader", "restart etcd")
LEASE_S = 3


def inflict(fault, cluster, etcd, rng, longest_s):
    """And undo it, so that the cluster keeps its size."""
    if fault == "restart etcd":
        etcd.kill()
        time.sleep(rng.uniform(0, longest_s))
        etcd.start()
        return
    on_worker = fault.endswith("worker")
    victim = rng.choice(cluster.workers) if on_worker else cluster.leader()
    if fault.startswith("kill"):
        victim.kill()
        (cluster.workers if on_worker else cluster.coordinators).remove(victim)
        assert (cluster.add_worker() if on_worker else cluster.add_coordinator()).address
    else:
        victim.freeze()
        time.sleep(rng.uniform(0, longest_s))
        victim.thaw()


def survive(seed, cluster, etcd, faults=None, longest_s=2 * LEASE_S):
    rng, mode = random.Random(seed), list(MODES)[seed % 2]
    table, faults = people(5000, seed), faults or rng.choices(FAULTS, k=rng.randint(1, 3))
    balancer = rng.choice(["adaptive", rng.choice(list(BALANCERS))])
    with start() as sg:
        expected = sg.dedupe(table, **MODES[mode])
    calm = cluster.runs()
    tasks = sum(worker.tasks for worker in cluster.sg.dedupe(table, **MODES[mode]).workers)
    before = cluster.runs()
    assert tasks > len(faults) and before >= calm + tasks
    # Each fault comes when a seeded number of tasks have begun. The last is held back, so that none comes too late.
    moments = sorted(rng.sample(range(1, tasks), len(faults)))
    cluster.allow(before + tasks - 1)
    inflicted = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(cluster.sg.dedupe, table, balancer=balancer, **MODES[mode])
        try:
            for moment, fault in zip(moments, faults, strict=True):
                eventually(lambda begun=before + moment: cluster.runs() >= begun or running.done(), 120)
                if running.done():
                    break
                inflict(fault, cluster, etcd, rng, longest_s)
                inflicted.append(fault)
        finally:
            cluster.allow(EVERY_TASK)
        result = running.result()
    print(f"seed {seed}: {mode}, {balancer}; {', '.join(inflicted)}; {result.status.restored_tasks} tasks restored")
    assert inflicted
    assert same(result, expected), seed
    assert result.summary == expected.summary, seed


def test_a_few_faults(etcd, tmp_path):
    with Cluster(tmp_path, etcd, coordinators=2, workers=2, pause_s=0.02, lease_s=LEASE_S) as cluster:
        survive(0, cluster, etcd, ["restart etcd", "kill a worker"], longest_s=1)
        survive(1, cluster, etcd, ["freeze a worker", "kill the leader"], longest_s=1)


@pytest.mark.chaos
def test_fifty_seeds(etcd, tmp_path):
    with Cluster(tmp_path, etcd, coordinators=2, workers=3, pause_s=0.1, lease_s=LEASE_S) as cluster:
        for seed in range(int(os.environ.get("SAMEGRAIN_CHAOS_RUNS", 50))):
            survive(seed, cluster, etcd)
