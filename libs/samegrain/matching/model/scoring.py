"""The score of a pair by itself. It depends on the two records and the model alone, whoever asks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.compare.features import describe
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.records import Records
from samegrain.matching.model.network import PairNetwork, Scored, run_network
from samegrain.matching.model.weights import PRIOR, Weights, compare
from samegrain.matching.work import Arrays, unpack

_BATCH = 2048
"""Pairs whose features stay in the processor's cache."""


def network_scores(
    counted: Frequencies, network: PairNetwork, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]
) -> Scored:
    batches = [slice(start, start + _BATCH) for start in range(0, max(len(left), 1), _BATCH)]
    parts = [run_network(network, describe(counted, a, left[batch], b, right[batch])) for batch in batches]
    return Scored(*map(np.concatenate, zip(*parts, strict=True)))


def adjustments(
    counted: Frequencies, changes: Weights, a: Records, left: NDArray[Any], b: Records, right: NDArray[Any]
) -> NDArray[np.float32]:
    """What labels, or edits to a recipe, add to the network's scores."""
    if not changes.levels.any():
        return np.full(len(left), changes.bounds[PRIOR])
    return compare(counted, changes, a, left, b, right).scores


def network_task(inputs: Arrays, params: Mapping[str, Any]) -> Arrays:
    records, (left, right) = unpack(Records, inputs), inputs["doubtful"][:, params["start"] : params["stop"]]
    counted, pairs = unpack(Frequencies, inputs), (records, left, records, right)
    scored = network_scores(counted, unpack(PairNetwork, inputs), *pairs)
    return {**scored._asdict(), "adjustments": adjustments(counted, unpack(Weights, inputs), *pairs)}
