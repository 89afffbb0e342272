"""The task functions that a worker may run, by name. Each is imported on first use."""

import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samegrain.errors import InvalidInput
from samegrain.matching.work import Arrays, TaskFunction

KERNELS = {
    "auto.candidates": "samegrain.matching.blocking.search:search_task",
    "auto.network": "samegrain.matching.model.scoring:network_task",
    "explicit.compare": "samegrain.matching.explicit.compare:compare_tiles",
}


def run_task(kernel: str, inputs: Sequence[Arrays], params: Mapping[str, Any]) -> Arrays:
    """Run one task on the bundles that its `Task.inputs` name."""
    if kernel not in KERNELS:
        raise InvalidInput(f"This worker has no kernel {kernel!r}; run one version everywhere.", "UNKNOWN_KERNEL")
    function: TaskFunction = pkgutil.resolve_name(KERNELS[kernel])
    return _frozen(function(_frozen({name: array for bundle in inputs for name, array in bundle.items()}), params))


def _frozen(arrays: Arrays) -> Arrays:
    """Read-only and contiguous, as arrays are when they come off the network, so that one compilation serves both."""
    views = {name: np.require(array, requirements=("C", "A")).view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views
