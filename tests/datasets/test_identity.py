"""The rules for IDs, against their plain definition."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.datasets.entity_ids import MERGED, REMOVED, SPLIT, follow, inherit

ROWS = st.lists(st.tuples(st.sampled_from([-1, 1, 2, 3, 4, 5]), st.integers(0, 5)), max_size=14)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(ROWS, st.sets(st.integers(1, 7)))
def test_the_largest_part_keeps_an_id_and_the_oldest_id_survives(rows, shrunk):
    before, labels = np.array(rows, np.int64).reshape(-1, 2).T
    ids, created, events = inherit(before, labels, np.array(sorted(shrunk), np.int64), lambda n: 100 + np.arange(n))

    parts = {old: Counter(label for own, label in rows if own == old) for old, _ in rows if old > 0}
    heirs = {old: sizes.most_common(1)[0][0] for old, sizes in parts.items()}  # on a tie, the first seen
    now = dict(zip(labels.tolist(), ids.tolist(), strict=True))
    assert [now[label] for label in labels] == ids.tolist() and len(set(now.values())) == len(now)
    for label, id in now.items():
        claims = [old for old, heir in heirs.items() if heir == label]
        assert id == min(claims) if claims else id in created
    assert sorted(event[:3] for event in events.tolist()) == sorted(
        [(MERGED, old, now[heir]) for old, heir in heirs.items() if now[heir] != old]
        + [(SPLIT, old, now[label]) for old, sizes in parts.items() for label in sizes if label != heirs[old]]
        + [(REMOVED, old, 0) for old in shrunk - heirs.keys()]
    )
    assert follow(events, np.array([*heirs], np.int64)).tolist() == [now[heir] for heir in heirs.values()]
