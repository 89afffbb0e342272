"""The shipped networks, and the one of them that scores a pair from its fields. `training/` makes the weights.

Every field passes through the same layers, shifted and gated by the table's context, and the results are pooled.
So a table may have any number of fields, in any order.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.compare import features
from samegrain.matching.compare.features import FEATURES, Described
from samegrain.matching.compare.fields import frozen
from samegrain.matching.compare.levels import EQUAL, LEVELS, MISSING
from samegrain.matching.model.context import Context

PATH = Path(__file__).with_name("networks.npz")

LIKENESS, EQUALS, COMPARED, FACTS = 0, 6, 7, 12
_AVERAGED = (
    features.WORD_COSINE,
    features.COVER_ANYWHERE,
    features.BOTH_LOST,
    features.FIGURE_CONFLICT,
    features.GIVEN_CONFLICT,
)

_CONFLICTS = features.GIVEN_CONFLICT, features.SEX_CONFLICT, features.LOST_GENERATION, features.FIGURE_CONFLICT

Layers = Mapping[str, NDArray[np.float32]]
"""Of an ensemble, whose members' outputs are averaged: by name, each with the shape (members, inputs + 1, outputs).
The last row is the bias."""


def members(layers: Layers) -> list[dict[str, NDArray[np.float32]]]:
    return [dict(zip(layers, own, strict=True)) for own in zip(*layers.values(), strict=True)]


class Networks(NamedTuple):
    pair: tuple[Layers, ...]
    """One for each round of fitting. Each gets the context that the one before leads to, and the last one stays."""
    graph: tuple[Layers, ...]

    @classmethod
    def together(cls, trained: Sequence["Networks"]) -> "Networks":
        """Each training has faults of its own, on kinds of table that are rare in what it learned from."""

        def joined(*alike: Layers) -> Layers:
            return {name: np.concatenate([own[name] for own in alike]) for name in alike[0]}

        return cls(*(tuple(map(joined, *family)) for family in zip(*trained, strict=True)))

    def save(self, path: Path) -> None:
        named = {
            f"{family}.{number}.{name}": layer.astype(np.float16)
            for family, networks in self._asdict().items()
            for number, layers in enumerate(networks)
            for name, layer in layers.items()
        }
        np.savez_compressed(path, allow_pickle=False, **named)


@functools.cache
def load_networks(path: Path = PATH) -> Networks:
    families: dict[str, dict[str, dict[str, NDArray[np.float32]]]] = {family: {} for family in Networks._fields}
    with np.load(path) as arrays:
        for key, layer in arrays.items():
            family, number, name = key.split(".")
            families[family].setdefault(number, {})[name] = layer.astype(np.float32)
    return Networks(*(tuple(networks.values()) for networks in families.values()))


class PairNetwork(NamedTuple):
    """With all that depends on the context alone worked out. Each array has a first axis for the members."""

    field_layer: NDArray[np.float32]
    field_bias: NDArray[np.float32]
    """(fields, levels, units)"""
    pooled_layer: NDArray[np.float32]
    gates: NDArray[np.float32]
    evidence: NDArray[np.float32]
    """(fields, levels, 2)"""
    record_layer: NDArray[np.float32]
    summary_layer: NDArray[np.float32]
    score_layer: NDArray[np.float32]
    importance: NDArray[np.float32]


class Scored(NamedTuple):
    scores: NDArray[np.float32]
    facts: NDArray[np.float32]
    """(pairs, FACTS): means over the fields that both records have, by importance; the sum of that importance; and
    whether any of them has each kind of conflict."""


def dense(layer: NDArray[np.float32], *inputs: NDArray[Any]) -> NDArray[np.float32]:
    """In double precision, so that the result is the same on any processor but for the rarest rounding."""
    return np.asarray(np.concatenate(inputs, axis=-1).astype(np.float64) @ layer[:-1] + layer[-1], np.float32)


def in_context(layers: Layers, context: Context) -> PairNetwork:
    parts = zip(*(_member_in_context(own, context) for own in members(layers)), strict=True)
    return frozen(PairNetwork(*(np.array(part, np.float32) for part in parts)))


def _member_in_context(layers: Mapping[str, NDArray[np.float32]], context: Context) -> tuple[NDArray[Any], ...]:
    columns = dense(layers["column"], context.fields).clip(0)
    table = dense(layers["table"], columns.mean(axis=0), columns.max(axis=0), context.table).clip(0)
    columns = dense(layers["role"], columns, np.tile(table, (len(columns), 1))).clip(0)
    shifts, gates = dense(layers["shift"], columns), 1 / (1 + np.exp(-dense(layers["gate"], columns).clip(-30)))
    evidence, field = context.evidence(), layers["field"]
    levels = np.broadcast_to(np.eye(len(LEVELS)), (len(columns), len(LEVELS), len(LEVELS)))
    record = layers["record"].copy()
    record[-1] += dense(layers["setting"], table)
    return (
        field[:FEATURES] / 255,
        dense(field[FEATURES:], levels, evidence) + shifts[:, None],
        layers["pooled"],
        gates[:, 2:],
        evidence[:, :, 1:] * gates[:, None, :2],
        record,
        layers["summary"],
        layers["score"],
        context.importance(),
    )


def run_network(network: PairNetwork, described: Described) -> Scored:
    count = len(described.starts) - 1
    out = Scored(np.zeros(count, np.float32), np.zeros((count, FACTS), np.float32))
    for number, member in enumerate(zip(*network, strict=True)):
        _run(PairNetwork(*member), described, not number, out)
    return out._replace(scores=out.scores / np.float32(len(network.gates)))


@kernel
def _run(network: Any, described: Any, with_facts: Any, out: Any) -> None:
    """Sums are taken in a fixed order, so a pair's score does not depend on the batch that it is in."""
    width = network.gates.shape[1]
    hidden, own = np.empty(network.field_layer.shape[1], np.float32), np.empty(width, np.float32)
    pooled, record = np.empty(2 * width + 2, np.float32), np.empty(network.record_layer.shape[1], np.float32)
    sums, places, zero = np.empty(width, np.float32), np.empty(256, np.int64), np.float32(0)
    summary, last = np.empty(network.summary_layer.shape[1], np.float32), network.score_layer
    for pair in range(len(out.scores)):
        for at in range(width):
            sums[at] = pooled[at] = zero
        pooled[2 * width] = pooled[2 * width + 1] = zero
        for row in range(described.starts[pair], described.starts[pair + 1]):
            field, level = described.fields[row], described.levels[row]
            layer(described.features[row], network.field_layer, network.field_bias[field, level], hidden, places)
            layer(hidden, network.pooled_layer, network.pooled_layer[-1], own, places)
            for at in range(width):
                gated = max(own[at], zero) * network.gates[field, at]
                sums[at], pooled[at] = sums[at] + gated, max(pooled[at], gated)
            pooled[2 * width] += network.evidence[field, level, 0]
            pooled[2 * width + 1] += network.evidence[field, level, 1]
        for at in range(width):
            pooled[width + at] = np.sqrt(sums[at] + np.float32(0.25)) - np.float32(0.5)
        direct = pooled[2 * width], pooled[2 * width + 1]
        pooled[2 * width], pooled[2 * width + 1] = _softened(direct[0]), _softened(direct[1])
        layer(pooled, network.record_layer, network.record_layer[-1], record, places)
        layer(record, network.summary_layer, network.summary_layer[-1], summary, places)
        score = last[-1, 0] + last[-3, 0] * direct[0] + last[-2, 0] * direct[1]
        for at in range(len(summary)):
            score += last[at, 0] * max(summary[at], zero)
        out.scores[pair] += score
        if with_facts:
            _add_facts(described, pair, network.importance, out.facts[pair])


@inline
def _add_facts(described: Any, pair: Any, importance: Any, facts: Any) -> None:
    for row in range(described.starts[pair], described.starts[pair + 1]):
        own, weight = described.features[row], importance[described.fields[row]] * (described.levels[row] != MISSING)
        likeness = (
            np.float32(own[features.GRAM_COSINE]) + own[features.COVER] / 2 + own[features.TALLIED + features.COVER] / 2
        )
        facts[LIKENESS] += weight * max(likeness / 2, np.float32(own[features.NEAR_IN_COLUMN])) / 255
        for at in range(len(_AVERAGED)):
            facts[1 + at] += weight * own[_AVERAGED[at]] / 255
        facts[EQUALS] += weight * (described.levels[row] == EQUAL)
        facts[COMPARED] += weight
        for at in range(len(_CONFLICTS) if weight else 0):
            facts[COMPARED + 1 + at] = max(facts[COMPARED + 1 + at], own[_CONFLICTS[at]] / 255)
    for at in range(COMPARED):
        facts[at] /= facts[COMPARED] + 1e-6


@inline
def _softened(total: Any) -> Any:
    """From any number to one between 0 and 2."""
    return np.float32(1) + total / (np.float32(2) + abs(total))


@inline
def layer(inputs: Any, weights: Any, bias: Any, out: Any, places: Any) -> None:
    """out = max(inputs, 0) @ weights + bias. Most inputs are 0 and are skipped. The others go four at a time."""
    count = 0
    for at in range(len(inputs)):
        places[count] = at
        count += inputs[at] > 0
    for unit in range(len(out)):
        out[unit] = bias[unit]
    for at in range(0, count - 3, 4):
        a, b, c, d = weights[places[at]], weights[places[at + 1]], weights[places[at + 2]], weights[places[at + 3]]
        p, q = np.float32(inputs[places[at]]), np.float32(inputs[places[at + 1]])
        r, s = np.float32(inputs[places[at + 2]]), np.float32(inputs[places[at + 3]])
        for unit in range(len(out)):
            out[unit] += (p * a[unit] + q * b[unit]) + (r * c[unit] + s * d[unit])
    for at in range(count & ~3, count):
        a, p = weights[places[at]], np.float32(inputs[places[at]])
        for unit in range(len(out)):
            out[unit] += p * a[unit]
