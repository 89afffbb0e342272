import pytest

from samegrain.balancing.balancers import BALANCERS, check_balancer
from samegrain.balancing.scheduler import Batch, Scheduler
from samegrain.balancing.workload import Worker
from samegrain.errors import InvalidInput


def begin(balancer, costs, workers):
    scheduler = Scheduler()
    for worker in workers:
        scheduler.join(worker)
    scheduler.add(Batch("job", BALANCERS[balancer](costs)))
    return scheduler


def play(scheduler, seconds=lambda attempt: 1):
    """Who ran each task, in task order."""
    now_s, running, ran = 0, scheduler.dispatch(0), {}
    while running:
        attempt = min(running, key=lambda attempt: (attempt.started_s + seconds(attempt), attempt.id))
        running.remove(attempt)
        now_s = attempt.started_s + seconds(attempt)
        assert scheduler.finish(attempt, now_s)
        ran[attempt.task] = attempt.worker.name
        running += scheduler.dispatch(now_s)
    return "".join(ran[task] for task in sorted(ran))


def weighted(**weights):
    return [Worker(name, weight=weight) for name, weight in weights.items()]


def a_is_slow(attempt):
    return 100 if attempt.worker.name == "a" else 1


def test_round_robin_takes_turns_whatever_happens():
    assert play(begin("round-robin", [1] * 8, weighted(a=4, b=3, c=2)), a_is_slow) == "abcabcab"


def test_weighted_round_robin_gives_as_many_in_a_row_as_the_weight():
    assert play(begin("weighted-round-robin", [1] * 14, weighted(a=4, b=3, c=2))) == "aaaabbbccaaaab"


def test_least_connections_passes_over_a_worker_whose_tasks_do_not_finish():
    assert play(begin("least-connections", [1] * 12, weighted(a=9, b=1, c=1)), a_is_slow) == "abcabcbcbcbc"


def test_weighted_least_connections_divides_by_weight():
    # 0/4 0/1 0/1, then 1/4, 2/4 and 3/4 are each less than 1/1.
    assert play(begin("weighted-least-connections", [1] * 6, weighted(a=4, b=1, c=1))) == "abcaaa"


@pytest.mark.parametrize(("a_times", "first_choice"), [((8, 2), "b"), ((8, 2, 2), "a"), ((1, 1, 9), "b")])
def test_least_response_time_breaks_ties_by_the_running_mean(a_times, first_choice):
    """b takes 4 s. Halving gives a 5, 3.5 and 5, where plain means would give 5, 4 and 3.7."""
    a, b = workers = weighted(a=1, b=1)
    a.joined, b.joined = 1, 2
    balancer = BALANCERS["least-response-time"]([1])
    balancer.set_workers(workers)
    for worker, seconds in [(b, 4), *((a, seconds) for seconds in a_times)]:
        balancer.finished(worker, -1, seconds)
    assert balancer.take({a, b}).worker.name == first_choice


def test_the_default_starts_with_the_biggest():
    scheduler = begin("adaptive", [1, 100, 10, 90], weighted(a=1, b=1, c=1))
    assert [attempt.task for attempt in scheduler.dispatch(0)] == [1, 3, 2]


def test_the_default_learns_to_keep_big_tasks_from_a_slow_worker():
    scheduler = begin("adaptive", [1] * 16 + [0.1] * 5, weighted(a=1, b=1))
    ran = play(scheduler, lambda attempt: [1, 0.1][attempt.task >= 16] * (9.5 if attempt.worker.name == "a" else 1))
    assert ran[:16].count("a") == 1
    assert "a" in ran[16:]


def test_the_default_races_a_straggler_and_counts_the_task_once():
    scheduler = begin("adaptive", [1, 1], weighted(a=1, b=1))
    slow, quick = scheduler.dispatch(0)
    scheduler.finish(quick, 1)
    assert scheduler.tick(1.1) == ([], {})
    (again,), _ = scheduler.tick(2.5)
    assert (again.task, again.worker) == (slow.task, quick.worker)
    assert scheduler.finish(again, 3.5)
    assert not scheduler.finish(slow, 9)


def test_threads_of_one_process_do_not_race_each_other():
    scheduler = begin("adaptive", [1, 1], [Worker(name, process="one") for name in "ab"])
    scheduler.finish(scheduler.dispatch(0)[1], 1)
    assert scheduler.tick(1000) == ([], {})


def test_wrong_choices_are_explained():
    with pytest.raises(InvalidInput, match="least-connections"):
        check_balancer("fastest", whole_blocks=False)
    with pytest.raises(InvalidInput, match="tiles"):
        check_balancer("adaptive", whole_blocks=True)
