from collections import Counter
from itertools import chain
from random import Random

import pytest

from samegrain.errors import OutOfRange
from samegrain.ids.generator import LOOKAHEAD_MS, Generator, Window
from samegrain.ids.layout import Layout

LAYOUT = Layout(41, 2, 3, 6, datacenter=2)
OPEN = Window(0, LAYOUT.last_ms)


def generator(windows, layout=LAYOUT, **options):
    made = Generator(layout, Random(1), **options)
    made.hold(windows)
    return made


def flat(runs):
    return list(chain.from_iterable(runs))


@pytest.mark.parametrize("seed", range(20))
def test_ids_rise_and_stay_inside_the_windows_whatever_the_clock_does(seed):
    random, made, ids = Random(seed), generator({}), []
    for now_ms in range(100, 400, 3):
        windows = {
            namespace: Window(now_ms + random.randrange(-20, 5), now_ms + random.randrange(40))
            for namespace in random.sample(range(8), random.randrange(4))
        }
        made.hold(windows)
        count = random.choice([1, 64, 200])
        drawn = flat(made.issue("a", count, now_ms + random.randrange(-10, 10)))
        assert len(drawn) <= count
        for id in drawn:
            parts = LAYOUT.decode(id)
            assert parts.datacenter == 2
            assert windows[parts.namespace].floor_ms < id >> LAYOUT.time_shift <= windows[parts.namespace].ceiling_ms
        ids += drawn
    assert len(ids) > 1000 and ids == sorted(set(ids))


def test_a_burst_stops_at_the_lookahead_and_leaves_other_sequences_their_capacity():
    made = generator({1: OPEN})
    assert flat(made.issue("busy", 10**6, 50))[-1] >> LAYOUT.time_shift == 50 + LOOKAHEAD_MS
    assert made.issue("busy", 1, 50) == []
    assert made.issue("quiet", 1, 50)[0][0] >> LAYOUT.time_shift == 50
    assert len(flat(made.issue("busy", 10**6, 51))) == 64


def test_a_million_ids_are_a_few_runs_and_eight_milliseconds_of_a_quarter_of_the_namespaces():
    made = generator(dict.fromkeys(range(32), OPEN), Layout())
    runs = made.issue("a", 1_000_000, 50)
    assert sum(map(len, runs)) == 1_000_000
    assert len(runs) == 8 and made.highest_ms == 57


def test_state_is_bounded_and_an_evicted_sequence_resumes_above_itself():
    made = generator({1: OPEN}, max_sequences=10)
    last = flat(made.issue("a", 1000, 50))[-1]
    for name in range(1000):
        made.issue(name, 1, 50)
    assert len(made) == 10
    assert made.issue("a", 1, 50)[0][0] > last


@pytest.mark.parametrize("shards", [2, 10, 16, 100, 256])
@pytest.mark.parametrize(("gap_ms", "prefetched"), [(7, 1), (1000, 16), (1024, 4096)])
def test_ids_drawn_slowly_spread_evenly(shards, gap_ms, prefetched):
    made = generator({1: OPEN}, Layout())
    firsts = [made.issue("a", prefetched, turn * gap_ms)[0][0] for turn in range(1, 100 * shards + 1)]
    loads = Counter(id % shards for id in firsts)
    assert len(loads) == shards and min(loads.values()) > 55 and max(loads.values()) < 145


def test_running_out_of_time_is_an_error_and_never_a_wrap():
    made = generator({7: OPEN})
    ids = flat(made.issue("a", 1000, LAYOUT.last_ms))
    assert 0 < len(ids) <= 64 and ids[-1] < 1 << sum(LAYOUT.widths)
    with pytest.raises(OutOfRange):
        made.issue("a", 1, LAYOUT.last_ms + 1)
