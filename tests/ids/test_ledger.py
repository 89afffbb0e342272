"""The ledger, and issuers working on it, under a clock that the test moves."""

from collections import Counter
from random import Random

import pytest

from samegrain.ids.generator import Generator
from samegrain.ids.issuer import Issuer
from samegrain.ids.layout import YEAR_MS, Layout
from samegrain.ids.ledger import Ceiling, Ledger, State


@pytest.mark.parametrize("seed", range(10))
def test_shares_stay_even_and_the_fewest_namespaces_move(seed):
    random, ledger = Random(seed), Ledger.new(Layout())
    ledger.join("first", 0)
    for turn in range(60):
        before = list(ledger.owners)
        if len(ledger.members) > 1 and random.random() < 0.4:
            changed = random.choice(list(ledger.members))
            ledger.remove([changed])
        else:
            ledger.join(changed := str(turn), 0)
            assert len(ledger.owned_by(changed)) == 128 // len(ledger.members)
        shares = Counter(ledger.owners)
        assert shares.keys() == ledger.members.keys() and max(shares.values()) - min(shares.values()) <= 1
        assert all(changed in move for move in zip(before, ledger.owners, strict=True) if move[0] != move[1])
        assert Ledger.from_json(ledger.to_json()) == ledger


class World:
    """Instances whose writes all succeed."""

    def __init__(self):
        self.ledger = Ledger.new(Layout(epoch_ms=0))
        self.now_ms = 2 * YEAR_MS
        self.running, self.skews_ms, self.leases = {}, Counter(), {}

    def start(self, name, skew_ms=0, **options):
        self.skews_ms[name] = skew_ms
        self.running[name] = Issuer(name, Generator(self.ledger.layout, Random(0)), self.now_ms, **options)
        self.renew(name)

    def renew(self, name):
        self.leases[name] = self.now_ms + 5000
        live = {each for each, end_ms in self.leases.items() if end_ms > self.now_ms}
        if proposal := self.running[name].propose(self.ledger, live, self.now_ms + self.skews_ms[name], self.now_ms):
            self.ledger = proposal
            self.running[name].confirm(proposal, self.now_ms)

    def wait(self, seconds):
        for _ in range(seconds):
            self.now_ms += 1000
            for name in self.running:
                self.renew(name)

    def draw(self, name, count=1):
        return self.running[name].issue("a", count, self.now_ms)

    def press(self, name):
        self.draw(name, 1_000_000)
        self.renew(name)

    def kill(self, name):
        del self.running[name]

    def stop(self, name):
        self.ledger = self.running.pop(name).leave(self.ledger)

    def states(self, later_ms=0):
        return Counter(self.ledger.state(namespace, self.now_ms + later_ms) for namespace in range(128))


@pytest.fixture
def world():
    return World()


def test_an_instance_holds_one_namespace_and_a_quarter_while_pressed(world):
    world.start("a")
    assert world.states()[State.HELD] == 1
    world.press("a")
    assert world.states()[State.HELD] == 32
    world.wait(61)
    assert world.states() == {State.HELD: 1, State.FREE: 127}


@pytest.mark.parametrize("uptime_s", [60, 61, 62, 600])
def test_after_a_minute_it_outlives_the_store_by_half_a_minute_and_then_stops(world, uptime_s):
    world.start("a")
    world.wait(uptime_s)
    world.now_ms += 35_000
    assert world.draw("a")
    world.now_ms += 6_000
    assert not world.draw("a")


def test_the_leader_alone_reassigns_a_dead_instances_namespaces_which_pass_through_quarantine(world):
    for name in "abc":
        world.start(name)
    world.wait(60)
    world.kill("a")
    world.now_ms += 6000
    world.leases["b"] = world.now_ms + 5000
    world.renew("c")
    assert "a" in world.ledger.owners
    world.renew("b")
    assert Counter(world.ledger.owners) == {"b": 64, "c": 64}
    assert world.states()[State.QUARANTINED] == 1
    world.wait(40)
    assert world.states() == {State.HELD: 2, State.FREE: 126}


def test_a_clean_stop_leaves_no_quarantine(world):
    for turn in range(500):
        world.start(str(turn))
        assert world.draw(str(turn))
        world.stop(str(turn))
        world.now_ms += 1
    assert world.states() == {State.FREE: 128}
    assert sum(ceiling != Ceiling() for ceiling in world.ledger.ceilings) == 1


@pytest.mark.parametrize(
    "uptimes_s", [[0] * 50, [1] * 200, [60, 16, 6, 2, 1, 0] * 5], ids=["instant", "loop", "waning"]
)
def test_every_successor_in_a_crash_loop_under_load_serves_at_once(world, uptimes_s):
    for turn, uptime_s in enumerate(uptimes_s):
        world.start(name := str(turn))
        assert world.draw(name)
        world.press(name)
        world.wait(uptime_s)
        world.kill(name)
        world.now_ms += 400  # the time that a process takes to start


def test_short_processes_that_never_say_goodbye_do_not_crowd_out_new_ones(world):
    for turn in range(600):
        world.start(name := str(turn), shortest_lead_ms=400)
        assert world.draw(name)
        world.kill(name)
        world.now_ms += 5


def test_one_instance_too_many_serves_as_soon_as_a_ceiling_lapses(world):
    for turn in range(128):
        world.start(str(turn), shortest_lead_ms=400)
        world.kill(str(turn))
    world.start("late")
    assert world.running["late"].blocked_by == "NO_NAMESPACE"
    world.wait(1)
    assert world.draw("late")


def test_a_joiner_a_year_ahead_costs_no_namespace_even_once_alone_and_serves_when_set_right(world):
    world.start("a")
    world.start("ahead", YEAR_MS)
    world.wait(10)
    assert len(world.ledger.owned_by("a")) == 128
    world.stop("a")
    world.wait(60)
    assert not world.draw("ahead") and world.states() == {State.FREE: 128}
    world.skews_ms["ahead"] = 0
    world.wait(1)
    assert world.draw("ahead")


@pytest.mark.parametrize("jumper", "ab")
@pytest.mark.parametrize("jump_ms", [YEAR_MS, -YEAR_MS])
def test_an_instance_whose_clock_jumps_serves_on_at_the_right_time(world, jumper, jump_ms):
    world.start("a")
    world.start("b")
    world.wait(10)
    world.skews_ms[jumper] = jump_ms
    world.wait(60)
    assert [world.draw(name)[0][0] >> 22 for name in "ab"] == [world.now_ms] * 2
    assert world.states(later_ms=41_000) == {State.FREE: 128}


@pytest.mark.parametrize("names", ["a", "ab"])
def test_instances_follow_a_jump_that_all_of_them_see(world, names):
    for name in names:
        world.start(name)
    world.wait(10)
    world.skews_ms.update(dict.fromkeys(names, 3_600_000))  # the machine slept for an hour
    world.wait(8)
    assert {world.draw(name)[0][0] >> 22 for name in names} == {world.now_ms + 3_600_000}


def test_old_clock_readings_of_the_dead_do_not_bar_a_successor_for_good(world):
    world.start("a")
    world.wait(1)
    world.start("b")
    world.running.clear()
    world.now_ms += 600_000
    world.leases = {"a": world.now_ms + 5000, "b": world.now_ms + 3000}  # etcd revives leases when it restarts
    world.start("c")
    world.wait(6)
    assert world.draw("c")
