"""python -m training.answers

What answers on `--review` pairs gain, and how often the estimate's intervals hold the truth. Each public set is
resolved by the networks that `make cross-validate` trained without it, and is answered from its truth.
"""

import multiprocessing
import os
import sys
from statistics import fmean
from typing import NamedTuple

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one process for each core

import numpy as np

from samegrain.matching.auto.resolve import resolve
from samegrain.matching.evaluation import Scores, compare
from samegrain.matching.labels.estimates import draw_sample, estimate
from samegrain.matching.labels.pool import Pool
from samegrain.matching.model.network import Networks, load_networks
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.resolution import Resolution
from training import public
from training.generators import Labelled

ROUNDS, QUESTIONS, WRONG_ONE_IN = 5, 10, 10
TRIALS, SAMPLE = 100, 100
PROCESSES = 2


class Outcome(NamedTuple):
    name: str
    true: list[float]
    """F1 before the first round, and after each."""
    mistaken: list[float]
    covered: float
    """The share of trials whose interval held the true precision."""


def measure(fold: int, name: str) -> Outcome:
    data = public.read_set(name)
    networks = Networks.together([*map(load_networks, sorted(public.TRAINED.glob(f"seed-*-fold-{fold}.npz")))])
    first = resolve(data.tables, Options(review=QUESTIONS, keep_pool=True), SerialRunner(), networks)
    return Outcome(name, *(_rounds(data, networks, first, wrong) for wrong in (False, True)), _coverage(data, first))


def _rounds(data: Labelled, networks: Networks, result: Resolution, with_mistakes: bool) -> list[float]:
    rng, labels, found = np.random.default_rng(list(data.kind.encode())), [], [_scores(data, result).f1]
    for _ in range(ROUNDS):
        wrong = rng.integers(WRONG_ONE_IN) if with_mistakes else -1
        for at, pair in enumerate(result.review.to_pylist()):
            left, right = pair["left_row"], pair["right_row"]
            answer = bool(data.entities[left] == data.entities[right]) != (at % WRONG_ONE_IN == wrong)
            labels.append((left + 1, right + 1 - _split(data), bool(answer)))
        result = resolve(data.tables, Options(labels=labels, review=QUESTIONS), SerialRunner(), networks)
        found.append(_scores(data, result).f1)
    return found


def _coverage(data: Labelled, result: Resolution) -> float:
    clusters, pool, held = result.rows["cluster_id"].to_numpy(), Pool.from_table(result.pool), []
    truth = _scores(data, result).precision
    for seed in range(TRIALS):
        left, right, weights = draw_sample(clusters, _split(data), pool, SAMPLE, np.empty((0, 2), np.int64), seed)
        found = estimate(clusters[left] == clusters[right], data.entities[left] == data.entities[right], weights)
        held.append(bool(found["precision"] and found["precision"]["low"] <= truth <= found["precision"]["high"]))
    return fmean(held)


def _split(data: Labelled) -> int:
    return len(data.tables[0]) if len(data.tables) == 2 else 0


def _scores(data: Labelled, result: Resolution) -> Scores:
    sides = np.arange(len(data.entities)) >= _split(data) if _split(data) else None
    return compare(result.rows["cluster_id"].to_numpy(), data.entities, sides).pairwise


def main() -> None:
    sets = [(fold, name) for fold in range(len(public.folds())) for name in public.names(fold)]
    if not all(any(public.TRAINED.glob(f"seed-*-fold-{fold}.npz")) for fold, _ in sets):
        sys.exit("Run `make cross-validate` first: its networks are needed.")
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        outcomes = sorted(pool.starmap(measure, sets, 1))
    rows = {own.name: (own.true[0], own.true[2], own.true[-1], own.mistaken[-1], own.covered) for own in outcomes}
    print("| set | F1 | 20 answers | 50 answers | 50, one in ten wrong | intervals that hold the precision |")
    print("|---" * 6 + "|")
    for name, figures in (rows | {"mean": np.mean([*rows.values()], axis=0)}).items():
        print("|", " | ".join([name, *(f"{figure:.3f}" for figure in figures)]), "|")
    fallen = [own.name for own in outcomes if own.true[-1] < own.true[0] - 0.02]
    print(f"\nFell by more than 0.02 with 50 true answers: {', '.join(fallen) or 'none'}")


if __name__ == "__main__":
    main()
