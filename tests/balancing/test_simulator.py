import json

import pytest

from samegrain.balancing.simulator import simulate
from samegrain.balancing.usage import Span, summarise
from tests.support.services import SHARED, needs_shared, samegrain

HALF_IN_ONE = [50_000, *[500] * 100]


def minute(blocks, speeds, balancer="adaptive", dispatch_s=0.0005, **more):
    pairs = sum(size * (size - 1) // 2 for size in blocks)
    outcome = simulate(blocks, speeds, balancer, pair_cost_s=60 * len(speeds) / pairs, dispatch_s=dispatch_s, **more)
    assert outcome.ideal_s == pytest.approx(60)
    assert sum(worker.pairs for worker in outcome.workers) == pairs
    return outcome.elapsed_s


@pytest.mark.parametrize("speeds", [[1, 1, 1], [4, 3, 2]])
@pytest.mark.parametrize("workers", [3, 30, 300])
def test_the_default_is_within_3_percent_of_the_ideal(speeds, workers):
    assert 60 < minute(HALF_IN_ONE, speeds * (workers // 3)) < 61.8


@needs_shared
def test_so_it_is_on_every_skew_scenario():
    for blocks in json.loads((SHARED / "data/skew_scenarios.json").read_text()).values():
        assert 60 < minute(blocks, [4, 3, 2] * 10) < 61.8


def test_a_crawling_worker_does_not_hold_up_the_end():
    assert minute(HALF_IN_ONE, [1, 1, 0.002]) < 61.8


def test_what_arithmetic_predicts():
    assert minute([1000] * 90, [4, 3, 2], "round-robin", 0, whole_blocks=True) == pytest.approx(90)
    assert minute([1000] * 90, [4, 3, 2], "weighted-round-robin", 0, whole_blocks=True, weights=[4, 3, 2]) == (
        pytest.approx(60)
    )
    assert minute([1000] * 90, [1], "round-robin", 0.5, whole_blocks=True) == pytest.approx(105)
    assert minute([1000] * 90, [1] * 3, "round-robin", 0, round_trip_s=1, whole_blocks=True) == pytest.approx(90)
    assert minute([1000] * 9000, [1] * 300, "round-robin", 0.1, whole_blocks=True) == pytest.approx(902)


def test_usage_adds_up():
    (usage,) = summarise([Span("a", 2, 0, 3, 10), Span("a", 2, 0, 1.5, 5)], elapsed_s=6)
    assert (usage.tasks, usage.pairs, usage.busy_s) == (2, 15, 4.5)
    assert (usage.shortest_s, usage.mean_s, usage.longest_s) == (1.5, 2.25, 3)
    assert usage.timeline == [1] * 15 + [0.5] * 15 + [0] * 30


def test_the_command():
    lines = samegrain(
        "simulate", "--blocks", "1000x90", "--speeds", "4,3,2", "--ideal-s", 60, "--round-trip-ms", 2
    ).stdout.splitlines()
    assert "44,955,000 pairs on 3 workers" in lines[0]
    assert len(lines) == 2 + 11
    assert lines[3].split() == ["round-robin", "whole", "blocks", "90", "90.1", "s", "50.1%"]
    assert "worker-3" in samegrain("simulate", "--blocks", "9000", "--balancer", "adaptive").stdout
    assert "'many'" in samegrain("simulate", "--blocks", "5,many", status=1).stderr
    assert "nothing to compare" in samegrain("simulate", "--blocks", "1x9", status=1).stderr
