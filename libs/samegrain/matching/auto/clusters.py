"""From scored pairs to clusters: the last of the four steps, for a whole index or the part that a load touched."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index, join_pairs
from samegrain.matching.auto.rivalry import against_rivals
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.work import Runner, Stage, Task

TIE_BITS, SURE_BITS = 0.25, 5.0
HOPE_BITS = {"fields": 9.0, "text": 2.0}
"""How far below the cut a pair may be and still have its two clusters compared."""
_TASK_SECONDS = 0.1
_NO_PAIRS = np.empty((0, 2), np.int64)


class Clusters(NamedTuple):
    labels: NDArray[np.int64]
    """The lowest row of each row's cluster."""
    scores: NDArray[np.float64]
    """The probability of each row's best match in its cluster, or 0."""


def recluster(index: Index, pairs: Pairs, runner: Runner, must: Any = None, never: Any = None) -> Clusters:
    """`must` and `never` are pairs of rows, shaped (pairs, 2), that outrank the model."""
    model = index.model
    must, never = (np.array(_NO_PAIRS if given is None else given, np.int64).reshape(-1, 2) for given in (must, never))
    duplicates = model.duplicates if index.split else "both"
    strength = pairs.score if duplicates == "both" else against_rivals(pairs, duplicates).astype(np.float32)
    hopeful = pairs.score >= model.cut_bits - HOPE_BITS[model.method]
    forced = Pairs(must[:, 0].astype(np.int32), must[:, 1].astype(np.int32), np.full(len(must), np.inf, np.float32))
    merges = _merges(
        index,
        join_pairs([forced, pairs.take(hopeful)]),
        np.concatenate([forced.score, strength[hopeful]]),
        runner,
        never,
        duplicates,
    )
    if duplicates != "both" and model.ties:
        merges = join_pairs([merges, _ties(index, pairs, merges)])
    labels = _components(index.size, merges, must, never)

    # A row that matched only its cluster as a whole takes that score.
    best, pooled = np.full((2, index.size), -np.inf, np.float32)
    within = labels[pairs.left] == labels[pairs.right]
    inside = pairs.take(within)
    for scores, edges in ((best, inside), (pooled, merges)):
        np.maximum.at(scores, edges.left, edges.score)
        np.maximum.at(scores, edges.right, edges.score)
    best = np.where((best >= model.cut_bits) & (pooled != np.inf), best, pooled)
    scores = np.where(best == -np.inf, 0, model.probability(best))
    if duplicates != "both":  # a link is no surer than its rivals allow
        won = np.bincount(labels[inside.left], model.probability(strength[within]), index.size)
        scores = np.where(pooled == np.inf, scores, np.minimum(scores, won[labels]))
    return Clusters(labels, scores.astype(np.float64))


def recluster_rows(
    index: Index, rows: Any, runner: Runner | None = None, must: Any = None, never: Any = None
) -> tuple[Clusters, Pairs]:
    """Cluster `rows` afresh, among themselves: their labels and scores, in their order, and their pairs.

    Labels, pairs and constraints name rows of the index. The cost follows `rows`, not the index.
    """
    runner, rows = runner or SerialRunner(), np.asarray(rows, np.int64)
    ordered = np.unique(rows)

    def local(pairs: Any) -> NDArray[np.int64]:
        pairs = np.array(_NO_PAIRS if pairs is None else pairs, np.int64).reshape(-1, 2)
        return np.asarray(np.searchsorted(ordered, pairs[np.isin(pairs, ordered).all(axis=1)]))

    pairs = index.neighbours(runner, ordered, stage="compare again")
    pairs = pairs.take(np.isin(pairs.left, ordered) & np.isin(pairs.right, ordered))
    part = Index(index.model, index.records.take(ordered), index.postings, index.plan)
    ends = (np.searchsorted(ordered, end).astype(np.int32) for end in pairs[:2])
    labels, scores = recluster(part, Pairs(next(ends), next(ends), pairs.score), runner, local(must), local(never))
    places = np.searchsorted(ordered, rows)
    return Clusters(ordered[labels[places]], scores[places]), pairs


def _merges(
    index: Index, edges: Pairs, strength: NDArray[Any], runner: Runner, never: NDArray[Any], duplicates: str
) -> Pairs:
    """Components do not affect one another, so each task takes some whole ones."""
    components = _components(index.size, edges)[edges.left]
    # Floats order as integers do once the negative ones are turned round.
    bits = (-strength).view(np.int32).astype(np.int64)
    order = np.argsort((components << 32) + np.where(bits < 0, -(bits & 0x7FFFFFFF), bits), kind="stable")
    edges, components = edges.take(order), components[order]
    edge_seconds = 2e-7 + 2 * index.pair_seconds
    step = max(int(_TASK_SECONDS / edge_seconds), 1)
    bounds = [*np.unique(np.searchsorted(components, components[::step])).tolist(), len(components)]
    inputs = {**index.inputs(), "edges": {**edges._asdict(), "never": never}}
    common = {"split": index.split, "duplicates": duplicates}
    tasks = [
        Task(tuple(inputs), {"start": start, "stop": stop, **common}, (stop - start) * edge_seconds, stop - start)
        for start, stop in itertools.pairwise(bounds)
    ]
    outputs = runner.run(Stage("cluster", "auto.merge", inputs, tasks)) if tasks else ()
    return join_pairs(edges.take(output["edges"])._replace(score=output["score"]) for output in outputs)


def _ties(index: Index, pairs: Pairs, merges: Pairs) -> Pairs:
    """For rows left alone, the first pair that is as good as the one that its other row chose."""
    chosen = np.full(index.size, np.inf, np.float32)
    chosen[merges.left] = chosen[merges.right] = merges.score
    alone = np.ones(index.size, bool)
    alone[merges.left] = alone[merges.right] = False
    bar = np.maximum(np.minimum(chosen[pairs.left], chosen[pairs.right]) - TIE_BITS, index.model.cut_bits + SURE_BITS)
    tied = pairs.take((alone[pairs.left] != alone[pairs.right]) & (pairs.score >= bar))
    return tied.take(np.unique(np.where(alone[tied.left], tied.left, tied.right), return_index=True)[1])


def _components(rows: int, edges: Pairs, must: Any = None, never: Any = None) -> NDArray[np.int64]:
    return cluster("components", rows, edges.left, edges.right, edges.score, cut=0, must=must, never=never)[0]
