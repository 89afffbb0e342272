import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.balancing.tiles import LONGEST_TASK_S, MAX_TASKS, tile
from samegrain.errors import LimitExceeded


def ranges(sizes):
    stops = np.cumsum(sizes, dtype=np.int64)
    return np.column_stack([stops - sizes, stops])


def covered(tiling, triangular):
    found = []
    for pack in tiling:
        pairs = [
            (i, j)
            for a, b, c, d in tiling.tiles[pack.first : pack.stop].tolist()
            for i in range(a, b)
            for j in range(c, d)
            if not (triangular and a == c) or i < j
        ]
        assert len(pairs) == pack.pairs > 0
        found += pairs
    return sorted(found)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6),
    cost=st.sampled_from([0, 1e-8, 1e-4, 1e-2, 3]),
    slots=st.integers(1, 9),
    whole=st.booleans(),
)
def test_every_pair_is_in_exactly_one_task(sizes, cost, slots, whole):
    left, right = ranges([a for a, _ in sizes]), ranges([b for _, b in sizes])
    within = [pair for block in left for pair in itertools.combinations(range(*block), 2)]
    between = [pair for a, b in zip(left, right, strict=True) for pair in itertools.product(range(*a), range(*b))]
    assert covered(tile(left, None, cost, slots, whole), True) == within
    assert covered(tile(left, right, cost, slots, whole), False) == between


@pytest.mark.parametrize(
    ("left", "right"), [([300_000, *[3] * 100_000], None), ([1], [900_000_000]), ([900_000_000, 5], [2, 5])]
)
def test_no_task_is_long_whatever_the_shape(left, right):
    tiling = tile(ranges(left), right and ranges(right), 1e-8, slots=2)
    assert max(pack.cost for pack in tiling) <= 1.3 * LONGEST_TASK_S
    assert len(tiling.packs) < 2000


def test_dear_blocks_are_cut_finer():
    tiling = tile(ranges([5000, 5000]), None, [1e-8, 1e-6], slots=2)
    cheap, dear = np.bincount(tiling.blocks)
    assert dear > 20 * cheap


def test_the_number_of_tasks_is_bounded():
    assert len(tile(ranges([10_000_000]), None, 1e-8, slots=300).packs) <= MAX_TASKS
    with pytest.raises(LimitExceeded, match="tiles"):
        tile(ranges([2] * (MAX_TASKS + 1)), None, 1e-8, slots=2, whole_blocks=True)
