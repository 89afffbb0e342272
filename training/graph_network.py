"""Trains a network that `samegrain.matching.model.graph` runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from samegrain.matching.model.context import TABLE_WIDTH
from samegrain.matching.model.graph import SURROUNDINGS, Graph, neighbours, surroundings
from samegrain.matching.model.network import FACTS
from training.episodes import Episode
from training.layers import DRAWS, Network, draw_examples, loss, optimise
from training.pair_network import NOISE

HIDDEN, SECOND, BATCH = 48, 24, 1024


class GraphNetwork(Network):
    def __init__(self) -> None:
        super().__init__(
            {"first": (SURROUNDINGS + FACTS + TABLE_WIDTH, HIDDEN), "second": (HIDDEN, SECOND), "last": (SECOND, 1)}
        )
        with torch.no_grad():
            self["first"].weight[:, :SURROUNDINGS] *= 6
            self["last"].weight *= 3

    def forward(self, inputs: Tensor) -> Any:
        return self.dense("last", self.dense("second", self.dense("first", inputs).relu_()).relu_())[:, 0]


def train_graph(
    network: GraphNetwork,
    episodes: Sequence[Episode],
    chances: NDArray[np.float64],
    graphs: Sequence[Graph],
    scores: Sequence[NDArray[np.float32]],
    steps: int,
    namesakes: float,
    rng: np.random.Generator,
) -> None:
    examples = np.empty((len(episodes), DRAWS, SURROUNDINGS + FACTS + 3), np.float16)
    for episode, graph, own, out in zip(episodes, graphs, scores, examples, strict=True):
        matching, before = episode.matching[graph.open], own[graph.open]
        drawn, weights = draw_examples(before, matching, episode, rng)
        distinct, drawn_places = np.unique(drawn, return_inverse=True)
        around = surroundings(graph, neighbours(graph, own), graph.open[distinct])[drawn_places]
        target = matching[drawn] * (1 - namesakes / len(episode.sample.traits) ** 2)
        out[:] = np.column_stack([around, graph.facts[drawn], before[drawn], target, weights])
    tables = np.stack([graph.outcome[:TABLE_WIDTH] for graph in graphs])

    def batch_loss() -> Tensor:
        chosen = rng.choice(len(episodes), BATCH, p=chances)
        batch, table = (
            torch.from_numpy(examples[chosen, rng.integers(DRAWS, size=BATCH)]).float(),
            torch.from_numpy(tables[chosen]),
        )
        change = network(torch.cat([batch[:, :-3], table + NOISE * torch.randn_like(table)], dim=1))
        return loss(batch[:, -3] + change, batch[:, -2], batch[:, -1])

    optimise(network, steps, 6e-3, 0.02, batch_loss)
