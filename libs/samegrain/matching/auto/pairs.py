"""Scores the pairs of an index: workers find candidates and run the network, and the graph then corrects them."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.mapped import collect, release
from samegrain.matching.auto import rules
from samegrain.matching.auto.index import Index
from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs
from samegrain.matching.model.graph import as_graph, correct
from samegrain.matching.model.model import Model
from samegrain.matching.model.scoring import Judged
from samegrain.matching.model.weights import LOW, compare
from samegrain.matching.work import Arrays, Runner, Stage, Task

_TASK_SECONDS = 0.1


class Found(NamedTuple):
    pairs: Pairs
    """Each once, with left < right, in order. Those that the match weights clearly reject are left out."""
    compared: int


def scored_pairs(index: Index, runner: Runner, rows: Any = None, stage: str = "compare", also: Any = None) -> Found:
    """The pairs that `rows`, or all rows, find, and those of `also`, which is shaped (pairs, 2)."""
    model, alive = index.model, index.postings.alive
    rows = np.flatnonzero(alive) if rows is None else np.asarray(rows, np.int64)
    rows = rows[alive[rows]].astype(np.int32)
    pairs, compared = candidates(index, runner, stage, rows)
    if whole := len(rows) == index.size:
        release(*index.records, *index.postings)
    if also is not None:
        left, right = np.asarray(also, np.int32).T
        given = compare(model.frequencies, model.learned.weights, index.records, left, index.records, right)
        pairs = join_pairs([pairs, Pairs(left, right, np.where(given.settled, given.scores, np.nan))])
    pairs, joining = distinct_pairs(pairs), join_pairs([])
    if model.has_rules:
        decided, joining = rules.decided(index, pairs, rows)
        pairs = pairs._replace(score=np.where(np.isnan(decided), pairs.score, decided))
    return Found(rules.merged(_judged(index, runner, stage, pairs, whole), joining), compared)


def _judged(index: Index, runner: Runner, stage: str, pairs: Pairs, whole: bool) -> Pairs:
    """With the networks' scores where there were none. `whole` is whether these are all of the index's pairs."""
    model, doubtful = index.model, np.flatnonzero(np.isnan(pairs.score)).astype(np.int32)
    if not len(doubtful):
        return pairs
    inputs: dict[str, Arrays] = {
        **_common_inputs(index),
        "network": model.network._asdict(),
        "changes": model.scorer.changes._asdict() | model.scorer.taught._asdict(),
        "doubtful": {"doubtful": np.stack([pairs.left[doubtful], pairs.right[doubtful]])},
    }
    release(*pairs)
    tasks = _tasks(inputs, len(doubtful), 2e-6 + 1e-7 * _row_length(index), 1, runner, {})
    outputs = runner.run(Stage(f"{stage} closely", "auto.network", inputs, tasks))
    scores, facts, adjustments = collect(map(itemgetter(*Judged._fields), outputs), *[np.float32] * 3)
    if whole:
        release(*index.records)
    pairs.score[doubtful] = scores
    graph = as_graph(pairs, doubtful, facts.reshape(len(scores), -1), index.smaller, model.learned.outcome)
    del inputs, scores, facts
    corrected = correct(model.networks.graph, graph)
    corrected[doubtful] += adjustments
    del graph
    release(*pairs)
    return pairs._replace(score=corrected)


def candidates(index: Index, runner: Runner, stage: str, rows: NDArray[Any]) -> Found:
    """What each of `rows` finds, as `left`, with NaN for the score where the match weights leave it in doubt."""
    search, weights = index.model.search, index.model.learned.weights
    inputs: dict[str, Arrays] = {
        **_common_inputs(index),
        "weights": weights._asdict(),
        "postings": index.postings._asdict(),
        "plan": index.plan._asdict(),
        "rows": {"rows": rows.astype(np.int32, copy=False)},
    }
    pairs_each = min(search.patience, 2 * search.nearest)
    row_seconds = 2e-6 + 2e-8 * search.budget + 1e-8 * pairs_each * _row_length(index)
    tasks = _tasks(
        inputs, len(rows), row_seconds, pairs_each, runner, {"floor": lowest_kept(index.model), "split": index.split}
    )
    outputs = runner.run(Stage(stage, "auto.candidates", inputs, tasks)) if tasks else ()
    columns = map(itemgetter(*Pairs._fields, "compared"), outputs)
    left, right, score, compared = collect(columns, np.int32, np.int32, np.float32, np.int64)
    return Found(Pairs(left, right, score), int(compared.sum()))


def lowest_kept(model: Model) -> float:
    """A pair that the match weights settle below this is dropped."""
    return max(min(float(model.learned.weights.bounds[LOW]), model.floor), -1e9)


def _common_inputs(index: Index) -> dict[str, Arrays]:
    return {"records": index.records._asdict(), "frequencies": index.model.frequencies._asdict()}


def _row_length(index: Index) -> float:
    return len(index.records.text) / max(index.size, 1)


def _tasks(
    inputs: Mapping[str, Arrays], items: int, seconds: float, pairs: int, runner: Runner, params: Mapping[str, Any]
) -> list[Task]:
    """Ranges of the items, each of which takes about `seconds` and stands for `pairs`."""
    step = max(min(int(_TASK_SECONDS / seconds), -(-items // (2 * runner.slots))), 64)
    ranges = [(start, min(start + step, items)) for start in range(0, items, step)]
    return [
        Task(tuple(inputs), {"start": start, "stop": stop, **params}, (stop - start) * seconds, (stop - start) * pairs)
        for start, stop in ranges
    ]
