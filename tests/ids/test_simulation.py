from collections import Counter

import pytest

from samegrain.ids.generator import Generator
from samegrain.ids.issuer import Issuer
from tests.ids.simulation import Repeat, Simulation


@pytest.mark.parametrize("schedules", [300, pytest.param(10_000, marks=[pytest.mark.chaos, pytest.mark.timeout(1800)])])
def test_no_schedule_repeats_an_id(schedules):
    events, ids, reused = Counter(), 0, 0
    for seed in range(schedules):
        try:
            done = Simulation(seed).run()
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
        events += done.events
        ids += sum(len(run) for runs in done.runs.values() for run in runs)
        reused += any(len(users) > 1 for users in done.users.values())
    print(f"{schedules:,} schedules, {ids:,} IDs, a namespace reused in {reused:,}; {dict(events)}")
    # Schedules in which little happened would prove nothing.
    assert ids > 5_000 * schedules
    assert reused > 0.8 * schedules
    assert len(events) == 18 and min(events.values()) > schedules / 20


class WithoutCeiling(Generator):
    def hold(self, windows):
        super().hold({each: window._replace(ceiling_ms=self.layout.last_ms) for each, window in windows.items()})


class ForgetsEvicted(Generator):
    def issue(self, *arguments):
        self._highest_evicted = 0
        return super().issue(*arguments)


class ConfirmsUnanswered(Issuer):
    def propose(self, stored, live, unix_ms, monotonic_ms):
        if proposal := super().propose(stored, live, unix_ms, monotonic_ms):
            self.confirm(proposal, monotonic_ms)
        return proposal


class HandsBackTooLow(Issuer):
    def leave(self, stored):
        self.generator.highest_ms = 0
        return super().leave(stored)


@pytest.mark.parametrize(
    "flaw",
    [
        {"generator": WithoutCeiling},
        {"issuer": ConfirmsUnanswered},
        {"issuer": HandsBackTooLow},
        {"restore_lead_ms": -60_000},
    ],
    ids=["no ceiling check", "unconfirmed ceilings", "a low hand-over", "a restore with no raise"],
)
def test_it_finds_a_repeat_when_a_rule_is_taken_out(flaw):
    with pytest.raises(Repeat):
        for seed in range(300):
            Simulation(seed, **flaw).run()


def test_it_notices_an_evicted_sequence_that_starts_again():
    with pytest.raises(AssertionError, match="must rise"):
        for seed in range(300):
            Simulation(seed, generator=ForgetsEvicted).run()
