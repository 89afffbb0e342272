"""Each clustering against its plain definition, on random graphs."""

import itertools
import random
from collections import Counter

import numpy as np
import pytest

from samegrain.errors import InvalidInput
from samegrain.matching.clustering import cluster
from samegrain.matching.options import CLUSTERINGS

CUT = 0.7


def groups(method, n_rows, scores, **options):
    pairs = np.array(list(scores), np.int64).reshape(-1, 2)
    labels, _ = cluster(method, n_rows, *pairs.T, np.array(list(scores.values()), float), cut=CUT, **options)
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)}


def random_graph(seed, linking=False):
    rng = random.Random(seed)
    n_rows = rng.randint(2, 22)
    n_left, density = rng.randrange(1, n_rows) if linking else None, rng.choice([0.08, 0.2, 0.5])
    pairs = [(a, b) for a, b in itertools.combinations(range(n_rows), 2) if not linking or a < n_left <= b]
    rng.shuffle(pairs)
    return rng, n_rows, n_left, {pair: rng.uniform(CUT, 1) for pair in pairs if rng.random() < density}


def merged_greedily(n_rows, closeness, floor):
    clusters = {frozenset([row]) for row in range(n_rows)}
    while len(clusters) > 1:
        a, b = max(itertools.combinations(clusters, 2), key=lambda two: closeness(*two))
        if closeness(a, b) < floor:
            break
        clusters = clusters - {a, b} | {a | b}
    return clusters


def pairs_between(a, b):
    return [tuple(sorted(pair)) for pair in itertools.product(a, b)]


def test_components_join_whatever_a_path_connects():
    for seed in range(60):
        _, n_rows, _, scores = random_graph(seed)
        touching = lambda a, b, scores=scores: any(pair in scores for pair in pairs_between(a, b))  # noqa: E731
        assert groups("components", n_rows, scores) == merged_greedily(n_rows, touching, 1)


def test_keep_first_joins_each_row_to_the_first_kept_row_that_it_matches():
    for seed in range(100):
        _, n_rows, _, scores = random_graph(seed)
        kept = {}
        for row in range(n_rows):
            kept.setdefault(next((first for first in kept if (first, row) in scores), row), set()).add(row)
        assert groups("keep-first", n_rows, scores) == set(map(frozenset, kept.values()))


@pytest.mark.parametrize("linking", [False, True])
def test_cohesive_is_average_linkage_down_to_half_the_cut(linking):
    for seed in range(80):
        rng, n_rows, n_left, scores = random_graph(seed, linking)
        copies = np.array(rng.choices([1, 1, 1, 2, 7], k=n_rows))

        def mean(a, b, n_left=n_left, scores=scores, copies=copies):
            pairs = [pair for pair in pairs_between(a, b) if not linking or pair[0] < n_left <= pair[1]]
            weights = [copies[low] * copies[high] for low, high in pairs]
            return np.average([scores.get(pair, 0) for pair in pairs], weights=weights) if pairs else 0

        assert groups("cohesive", n_rows, scores, n_left=n_left, copies=copies) == merged_greedily(
            n_rows, mean, CUT / 2
        )


def test_cohesive_breaks_a_chain_and_a_bridge():
    chain = {(row, row + 1): 0.8 for row in range(999)}
    assert len(groups("components", 1000, chain)) == 1
    assert max(map(len, groups("cohesive", 1000, chain))) <= 3
    cliques = {pair: 0.9 for rows in (range(4), range(4, 8)) for pair in itertools.combinations(rows, 2)}
    assert groups("cohesive", 8, cliques | {(3, 4): 0.85}) == {frozenset(range(4)), frozenset(range(4, 8))}


def test_cohesive_with_large_clusters():
    star = {(hub, leaf): 0.9 for hub in (0, 1) for leaf in range(2 + hub, 200_000, 2)}
    assert sorted(map(len, groups("cohesive", 200_000, star | {(0, 3): 0.8}, n_left=2))) == [100_000, 100_000]
    copies = np.array([1000, 1000, 1000, 1, 1])
    scores = {(0, 1): 0.9, (1, 2): 0.7, (2, 3): 0.9, (3, 4): 0.7}
    assert groups("cohesive", 5, scores, copies=copies) == {frozenset([0, 1]), frozenset([2, 3]), frozenset([4])}


@pytest.mark.parametrize("method", CLUSTERINGS)
def test_ties_do_not_depend_on_the_order_of_the_pairs(method):
    for seed in range(40):
        _, n_rows, _, scores = random_graph(seed)
        tied = {pair: round(score, 1) for pair, score in scores.items()}
        turned = {pair[::-1]: score for pair, score in sorted(tied.items())}
        assert groups(method, n_rows, tied, never=[(0, 1)]) == groups(method, n_rows, turned, never=[(0, 1)])


@pytest.mark.parametrize("method", CLUSTERINGS)
def test_must_and_never_outrank_the_scores(method):
    for seed in range(60):
        rng, n_rows, _, scores = random_graph(seed)
        must = [rng.sample(range(n_rows), 2)]
        never = [pair for pair in scores if rng.random() < 0.2 and set(pair) != set(must[0])]
        found = groups(method, n_rows, scores, must=must, never=never)
        assert any(set(must[0]) <= group for group in found)
        assert not any(set(pair) <= group for pair in never for group in found)


@pytest.mark.parametrize("method", CLUSTERINGS)
@pytest.mark.parametrize("duplicates", ["none", "left", "right"])
def test_only_the_side_with_duplicates_repeats_in_a_cluster(method, duplicates):
    repeated = set()
    for seed in range(40):
        _, n_rows, n_left, scores = random_graph(seed, linking=True)
        for group in groups(method, n_rows, scores, n_left=n_left, duplicates=duplicates):
            sides = Counter("left" if row < n_left else "right" for row in group)
            repeated |= {side for side, count in sides.items() if count > 1}
    assert repeated == {duplicates} - {"none", "left" if method == "keep-first" else ""}


def test_contradictory_pairs_are_refused():
    with pytest.raises(InvalidInput, match="pair number 2"):
        groups("cohesive", 4, {}, must=[(0, 1), (1, 2)], never=[(0, 3), (2, 0)])
