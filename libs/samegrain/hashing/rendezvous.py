"""Rendezvous hashing: each key ranks the nodes, and no node's coming or going reorders the others."""

import math
from collections.abc import Mapping

import mmh3


def rank(key: bytes, weights: Mapping[str, float]) -> list[str]:
    """The nodes in the key's order of preference. Each comes first for a share of keys that follows its weight."""
    suffix = b"\0" + key
    draws = zip(map(mmh3.mmh3_x64_128_utupledigest, [node.encode() + suffix for node in weights]), weights, strict=True)
    if len(set(weights.values())) == 1:  # the same order, without the logarithms
        return [node for _, node in sorted(draws, reverse=True)]
    distances = [(-math.log(((h1 >> 12) + 0.5) * 2.0**-52) / weights[node], node) for (h1, _), node in draws]
    return [node for _, node in sorted(distances)]


def bounded_owner(
    key: str,
    loads: Mapping[str, float],
    cost: float = 1.0,
    slack: float = 1.25,
    weights: Mapping[str, float] | None = None,
) -> str:
    """Consistent hashing with bounded load: the key's most preferred node that has room for `cost` more.

    A node has room while it stays within `slack` times its share of all load. If none has, the node that
    would end up least loaded for its weight is chosen.
    """
    sizes = {node: weights[node] if weights else 1.0 for node in loads}
    ceiling = slack * (sum(loads.values()) + cost) / sum(sizes.values())
    return min(rank(key.encode(), sizes), key=lambda node: max((loads[node] + cost) / sizes[node], ceiling))
