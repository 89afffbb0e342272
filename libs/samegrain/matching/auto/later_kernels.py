"""Compiles the kernels of a run's later steps, by calling them on no pairs, while the run compiles its first ones."""

import gc
from typing import Any

import numpy as np

from samegrain.matching.blocking.search import join_pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.compare.features import describe
from samegrain.matching.compare.fields import frozen
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.records import no_records
from samegrain.matching.model.graph import as_graph, correct
from samegrain.matching.model.model import unlearned
from samegrain.matching.model.network import FACTS, load_networks


def compile_later_kernels() -> None:
    """The one that takes longest comes first. The others come last first, so that the two processes meet."""
    left, right, _ = join_pairs([])
    types: Any = np.int32, np.uint8, np.uint8, np.uint8, np.float32, np.float32, np.float32
    describe(frozen(Frequencies(*(np.empty(0, own) for own in types))), no_records(), left, no_records(), right)
    for method in ("cohesive", "components"):
        cluster(method, 0, left, right, np.empty(0), cut=0.5, reach=1.0)
    pair, facts = (np.array([0], np.int32), np.array([1], np.int32), np.zeros(1, np.float32)), np.zeros((1, FACTS))
    graph = as_graph(pair, np.arange(1), facts.astype(np.float32), -1, unlearned(1).outcome)
    correct(load_networks().graph, graph)


if __name__ == "__main__":
    gc.disable()  # the compiler makes many objects, and this process is short-lived
    compile_later_kernels()
