import itertools
import random
from collections import Counter

import pytest

from samegrain.balancing.balancers import BALANCERS
from samegrain.balancing.scheduler import RESTART_WAIT_S, STUCK_AFTER_S, Batch, Scheduler
from samegrain.balancing.workload import Worker


def batch(name, tasks, balancer="adaptive", **more):
    return Batch(name, BALANCERS[balancer]([0.1] * tasks), **more)


def staffed(*workers, **options):
    scheduler = Scheduler(**options)
    for worker in workers:
        scheduler.join(worker)
    return scheduler


@pytest.mark.parametrize("balancer", BALANCERS)
def test_each_task_counts_once_whatever_the_workers_do(balancer):
    given_up = 0
    for seed in range(60):
        rng, scheduler, names = random.Random(seed), Scheduler(worker_wait_s=1e9), map(str, itertools.count())
        left = {}
        for job in "xyz":
            costs = [rng.random() ** 3 for _ in range(rng.randint(1, 40))]
            scheduler.add(Batch(job, BALANCERS[balancer](costs), rng.choice([None, 1, 2])))
            left[job] = set(range(len(costs)))
        running, now_s = [], 0
        for _ in range(5000):
            now_s += rng.choice([0.01, 0.1, 0.1, 0.1, 9])
            workers, event = list(scheduler.workers.values()), rng.random()
            if event < 0.06 or all(worker.draining for worker in workers):
                scheduler.join(Worker(next(names), rng.randint(1, 3), rng.randint(1, 4)))
            elif event < 0.12:
                rng.choice([scheduler.leave, scheduler.drain])(rng.choice(workers))
            elif running:  # even a dead worker's answer may still arrive
                attempt = running.pop(rng.randrange(len(running)))
                if scheduler.finish(attempt, now_s):
                    left[attempt.batch].remove(attempt.task)
            started, failures = scheduler.tick(now_s) if event > 0.7 else (scheduler.dispatch(now_s), {})
            running += started
            for job in failures:
                given_up += 1
                left[job].clear()
            assert not any(attempt.worker.draining for attempt in started)
            assert all(len(worker.attempts) <= worker.slots for worker in scheduler.workers.values())
            if not any(left.values()):
                break
        assert not any(left.values()), seed
    assert given_up < 10


@pytest.mark.parametrize("balancer", BALANCERS)
@pytest.mark.parametrize("workers", [1, 4])
def test_a_small_job_does_not_wait_behind_a_huge_one(balancer, workers):
    scheduler = staffed(*(Worker(str(number)) for number in range(workers)))
    scheduler.add(batch("huge", 10_000, balancer))
    running, done = scheduler.dispatch(0), Counter()
    scheduler.add(batch("small", 20, balancer))
    while done["small"] < 20:
        done[running[0].batch] += scheduler.finish(running.pop(0), 0)
        running += scheduler.dispatch(0)
    assert 10 <= done["huge"] <= 45


def test_a_job_keeps_to_its_number_of_workers():
    scheduler = staffed(*map(Worker, "abcd"))
    scheduler.add(batch("job", 10, max_workers=2))
    assert {attempt.worker.name for attempt in scheduler.dispatch(0)} == {"a", "b"}
    scheduler.leave(scheduler.workers["a"])
    assert [attempt.worker.name for attempt in scheduler.dispatch(0)] == ["c"]


@pytest.mark.parametrize("balancer", BALANCERS)
def test_a_stuck_task_is_run_elsewhere(balancer):
    scheduler = staffed(Worker("a", slots=2))
    scheduler.add(batch("job", 1, balancer))
    (stuck,) = scheduler.dispatch(0)
    assert scheduler.tick(STUCK_AFTER_S + 1) == ([], {})
    scheduler.join(Worker("b"))
    (again,) = scheduler.dispatch(STUCK_AFTER_S + 2)
    assert again.worker.name == "b"
    assert scheduler.finish(stuck, 20)
    assert not scheduler.finish(again, 21)


def test_a_task_that_kills_workers_fails_its_own_job_and_no_other():
    scheduler = staffed(*(Worker(str(number), slots=4) for number in range(5)))
    scheduler.add(batch("poisoned", 1))
    scheduler.add(batch("innocent", 60))
    done, failures, running = 0, {}, []
    while done < 60:
        started, failed = scheduler.tick(0)
        failures |= failed
        running += started
        attempt = min(running, key=lambda attempt: attempt.batch == "innocent")
        running.remove(attempt)
        if attempt.batch == "poisoned":
            scheduler.leave(attempt.worker)
        else:
            done += scheduler.finish(attempt, 0)
    assert {job: error.reason for job, error in failures.items()} == {"poisoned": "TASK_KILLS_WORKERS"}
    assert len(scheduler.workers) == 2


def test_a_task_that_has_killed_the_only_two_workers_is_named_as_the_cause():
    scheduler = staffed(Worker("a"), Worker("b"))
    scheduler.add(batch("job", 1))
    for _ in "ab":
        scheduler.leave(scheduler.dispatch(0)[0].worker)
    assert scheduler.tick(0) == ([], {})
    assert scheduler.tick(RESTART_WAIT_S + 1)[1]["job"].reason == "TASK_KILLS_WORKERS"


def test_a_job_does_not_wait_for_ever_for_a_worker():
    scheduler = staffed(worker_wait_s=10)
    scheduler.add(batch("job", 1))
    assert scheduler.tick(100) == scheduler.tick(109) == ([], {})
    assert scheduler.tick(111)[1]["job"].reason == "NO_WORKERS"
