"""What the two kinds of network share in training: named layers, the choice of examples, and the optimiser."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from samegrain.matching.model.network import Layers
from samegrain.matching.model.weights import probability
from training.episodes import Episode

DRAWS = 1536
"""Pairs of each episode that one network learns from."""
PLANTED_COST = 2.0
"""Of a wrong merge in a generated table, against a missed match. Those look-alikes are few, and their truth is sure."""


class Network(nn.ModuleDict):
    def __init__(self, shapes: Mapping[str, tuple[int, int]]) -> None:
        super().__init__({name: nn.Linear(*shape) for name, shape in shapes.items()})

    def dense(self, name: str, *inputs: Tensor) -> Any:
        return self[name](torch.cat(inputs, dim=-1) if len(inputs) > 1 else inputs[0])

    def exported(self) -> Layers:
        """As they are shipped, in half precision, as an ensemble of one."""
        return {
            name: torch.cat([layer.weight.T, layer.bias[None]]).detach().half().float().contiguous().numpy()[None]
            for name, layer in self.items()
        }


def draw_examples(
    scores: NDArray[Any], matching: NDArray[np.bool_], episode: Episode, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Pairs of an episode, the hard ones most often, with the weights that make up for that.

    An episode's loss is taken relative to its matches, as F1 is. One that is hard throughout counts for less, or the
    sets with the noisiest truth would decide everything.
    """
    error = np.abs(matching - probability(scores))
    chances = np.sqrt(error) + 0.2 * matching + 0.03
    chances /= chances.sum()
    drawn = rng.choice(len(chances), DRAWS, p=chances)
    scale = matching.sum() + 0.05 * (episode.rows if episode.whole else len(episode.sample.sides)) + 2
    costs = np.where(matching[drawn] | (not episode.generated), 1, PLANTED_COST)
    return drawn, (costs / (chances[drawn] * scale * np.sqrt(error.sum() / scale + 0.15))).astype(np.float32)


def loss(bits: Tensor, matching: Tensor, weights: Tensor) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(bits * np.log(2), matching, weights)


def optimise(network: Network, steps: int, rate: float, decay: float, batch_loss: Callable[[], Tensor]) -> None:
    parameters: Sequence[Tensor] = list(network.parameters())
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=decay, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 60, 1, 1.4 * (1 - step / steps))
        optimiser.zero_grad()
        batch_loss().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
