"""Rendezvous hashing: each key ranks the nodes, and no node's coming or going reorders the others."""

import math
from collections.abc import Mapping

import mmh3


class Ranking:
    """Orders nodes by a key's preference. Each comes first for a share of keys that follows its weight."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = dict(weights)
        self._prefixes = {node: node.encode() + b"\0" for node in weights}
        self._even = len(set(weights.values())) == 1

    def of(self, key: bytes) -> list[str]:
        digest, prefixes, weights = mmh3.mmh3_x64_128_utupledigest, self._prefixes, self.weights
        if self._even:  # the same order, without the logarithms
            return sorted(prefixes, key=lambda node: digest(prefixes[node] + key)[0], reverse=True)

        def distance(node: str) -> float:
            return -math.log(((digest(prefixes[node] + key)[0] >> 12) + 0.5) * 2.0**-52) / weights[node]

        return sorted(prefixes, key=distance)
