"""Trains all the networks in the order that they run in, each on what those before it make of the episodes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from samegrain.matching.auto.pairs import as_graph
from samegrain.matching.model.context import Observer
from samegrain.matching.model.graph import correct_once
from samegrain.matching.model.network import Networks, in_context, run_network
from training import public
from training.episodes import GENERATED, Episode
from training.graph_network import SHIFT_BITS, GraphNetwork, train_graph
from training.pair_network import PairNetwork, train_pairs

PAIR_STEPS, GRAPH_STEPS = (2000, 2000, 4000), (3000, 3000)
GENERATED_SHARE = 0.55


def train(episodes: Sequence[Episode], seed: int, effort: float = 1.0) -> Networks:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rng, network, pair = np.random.default_rng(seed), PairNetwork(), []
    observers = [Observer(episode.sample) for episode in episodes]
    scores = [observer.first_opinion() for observer in observers]
    for steps in PAIR_STEPS:
        contexts = [observer.context(own) for observer, own in zip(observers, scores, strict=True)]
        train_pairs(network, episodes, _chances(episodes), contexts, scores, round(effort * steps), rng)
        pair.append(network.exported())
        scored = [
            run_network(in_context(pair[-1], context), episode.sample.described)
            for episode, context in zip(episodes, contexts, strict=True)
        ]
        scores = [own.scores for own in scored]

    graphs = {}
    for at, (episode, (own, summaries)) in enumerate(zip(episodes, scored, strict=True)):
        shifted = episode.pairs._replace(score=own + np.float32(rng.normal(0, SHIFT_BITS)))
        graph = as_graph(episode.rows, episode.split, shifted, np.arange(len(own)), summaries)
        if episode.whole and len(graph.open):
            graphs[at] = graph
    episodes, contexts = [episodes[at] for at in graphs], [contexts[at] for at in graphs]
    corrector, corrections, scores = GraphNetwork(), [], [graph.first_scores for graph in graphs.values()]
    for steps in GRAPH_STEPS:
        if corrections:
            parts = zip(contexts, graphs.values(), scores, strict=True)
            scores = [correct_once(corrections[-1], *part) for part in parts]
        train_graph(corrector, episodes, _chances(episodes), contexts, [*graphs.values()], scores, round(effort * steps), rng)
        corrections.append(corrector.exported())
    return Networks(tuple(pair), tuple(corrections))


def _chances(episodes: Sequence[Episode]) -> NDArray[np.float64]:
    """A family of sets counts as the square root of their number."""
    counts = Counter(episode.source for episode in episodes)
    shares = {name: len(family) ** -0.5 for fold in public.folds() for family in fold for name in family if name in counts}
    shares[GENERATED] = sum(shares.values()) * GENERATED_SHARE / (1 - GENERATED_SHARE)
    chances = np.array([shares[episode.source] / counts[episode.source] for episode in episodes])
    return np.asarray(chances / chances.sum())
