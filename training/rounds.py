"""Trains all the networks in the order that they run in, each on what those before it make of the episodes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from samegrain.matching.model.graph import as_graph, correct_once, neighbours
from samegrain.matching.model.network import COMPARED, Layers, Networks, Scored, in_context, run_network
from training import public
from training.episodes import CLOSE, GENERATED, TINY, Episode
from training.graph_network import GraphNetwork, train_graph
from training.pair_network import PairNetwork, train_pairs

PAIR_STEPS, GRAPH_STEPS = (2500, 2500, 8000), (6000, 7000)
SHARES = {GENERATED: 0.44, TINY: 0.07, CLOSE: 0.14}
"""Of the examples. The rest come from public sets."""
NAMESAKES = 0.04
"""Generated things always differ in some column, and real ones do not. So the last network learns that this share of
the matches in a table of one column are two things, and ever fewer in a wider table."""
OPINION_BITS = 2.0
SHIFT_BITS = {True: (0.0, 0.8), False: (-1.0, 2.5)}
"""On a table of a new kind, a pair network ranks pairs well but is off by some bits, mostly downwards. It is never so
on the tables that it learned from, so the later networks learn from scores that are distorted in this way. These are
the mean and the spread of the shift, for a generated episode and for a public one."""


def train(episodes: Sequence[Episode], seed: int, effort: float = 1.0) -> Networks:
    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # it is slower on layers so small
    torch.manual_seed(seed)
    rng, network, pair = np.random.default_rng(seed), PairNetwork(), []
    scores = [episode.observer.first_opinion() for episode in episodes]
    for steps in PAIR_STEPS:
        shifts = rng.normal(0, OPINION_BITS * bool(pair), len(episodes)).astype(np.float32)
        contexts = [
            episode.observer.context(own + shift) for episode, own, shift in zip(episodes, scores, shifts, strict=True)
        ]
        train_pairs(network, episodes, _chances(episodes), contexts, scores, round(effort * steps), rng)
        pair.append(network.exported())
        scored = [
            run_network(in_context(pair[-1], context), episode.sample.described)
            for episode, context in zip(episodes, contexts, strict=True)
        ]
        scores = [own.scores for own in scored]
    return Networks(tuple(pair), _train_graphs(episodes, scored, effort, rng))


def _train_graphs(
    episodes: Sequence[Episode],
    scored: Sequence[Scored],
    effort: float,
    rng: np.random.Generator,
) -> tuple[Layers, ...]:
    used, graphs = [], []
    for episode, own in zip(episodes, scored, strict=True):
        for _ in range(episode.whole * (1 if episode.generated else 2)):
            distorted = _distorted(own, *SHIFT_BITS[episode.generated], rng)
            pairs, outcome = episode.pairs._replace(score=distorted), episode.observer.outcome(distorted)
            graph = as_graph(pairs, np.arange(len(distorted)), own.facts, episode.smaller, outcome)
            if len(graph.open):
                used.append(episode)
                graphs.append(graph)
    network, rounds, scores = GraphNetwork(), [], [graph.first_scores for graph in graphs]
    for steps, namesakes in zip(GRAPH_STEPS, (0, NAMESAKES), strict=True):
        if rounds:
            scores = [
                correct_once(rounds[-1], graph, neighbours(graph, own))
                for graph, own in zip(graphs, scores, strict=True)
            ]
        train_graph(network, used, _chances(used), graphs, scores, round(effort * steps), namesakes, rng)
        rounds.append(network.exported())
    return tuple(rounds)


def _distorted(scored: Scored, mean: float, spread: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Shifted, stretched, and with some kinds of pair favoured."""
    facts = scored.facts[:, : COMPARED + 1]
    facts = facts - facts[scored.scores >= np.quantile(scored.scores, 0.8)].mean(axis=0)
    favour = facts @ rng.normal(0, spread / 2, facts.shape[1])
    shift = mean + spread * np.clip(rng.standard_t(4), -4, 4)
    return np.asarray(scored.scores * np.exp(rng.normal(0, 0.15)) + favour + shift, np.float32)


def _chances(episodes: Sequence[Episode]) -> NDArray[np.float64]:
    """A family of sets counts as the square root of their number."""
    counts = Counter(episode.source for episode in episodes)
    shares = {
        name: len(family) ** -0.5 for fold in public.folds() for family in fold for name in family if name in counts
    }
    shares = {name: own / sum(shares.values()) * (1 - sum(SHARES.values())) for name, own in shares.items()} | SHARES
    chances = np.array([shares[episode.source] / counts[episode.source] for episode in episodes])
    return np.asarray(chances / chances.sum())
