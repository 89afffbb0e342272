"""python -m training weights | cross-validate [--seed N]

`weights` trains on everything that it may and writes the networks into the package. `cross-validate` trains once
without each fold of the public sets, and scores that fold.
"""

import argparse
import multiprocessing
import os
from collections.abc import Sequence
from statistics import fmean

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one process for each core

from samegrain.matching.model import network
from training import public, rounds
from training.episodes import CLOSE, GENERATED, TINY, Episode, make_episode
from training.scores import Score, score

PUBLIC_EPISODES, GENERATED_EPISODES = 22, {GENERATED: 2300, TINY: 3000, CLOSE: 1000}
PROCESSES = 2

_episodes: list[Episode] = []
"""Forked processes share these, which are several gigabytes."""


def make_episodes() -> list[Episode]:
    sources = [name for name in public.names() if name not in public.COPYLEFT]
    wanted = [(name, number) for name in sources for number in range(PUBLIC_EPISODES)]
    wanted += [(name, number) for name, count in GENERATED_EPISODES.items() for number in range(count)]
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        return [episode for episode in pool.starmap(make_episode, wanted, 8) if episode]


def train_without(fold: int, seed: int) -> network.Networks:
    left_out = public.names(fold)
    return rounds.train([episode for episode in _episodes if episode.source not in left_out], seed)


def report(scores: Sequence[Score]) -> None:
    print("| set | precision | recall | F1 | unsure |\n|---|---|---|---|---|")
    for own in sorted(scores):
        print(f"| {own.name} | {own.precision:.3f} | {own.recall:.3f} | {own.f1:.3f} | {'yes' if own.unsure else ''} |")
    poor, good = [own.unsure for own in scores if own.f1 < 0.5], [own.unsure for own in scores if own.f1 > 0.9]
    sure = fmean(own.sure_precision for own in scores if own.sure_precision is not None)
    print(f"\nMean F1: {fmean(own.f1 for own in scores):.3f}")
    print(f"Unsure: {sum(poor)} of {len(poor)} results under 0.5, and {sum(good)} of {len(good)} over 0.9")
    print(f"Right, of the merges that scored 0.99 or more, averaged over sets: {sure:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", choices=["weights", "cross-validate"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not (public.SHARED / "data").is_dir():
        parser.error(f"the public sets are not in {public.SHARED}: set SAMEGRAIN_SHARED")
    _episodes.extend(make_episodes())
    if arguments.task == "weights":
        rounds.train(_episodes, arguments.seed).save(network.PATH)
        return
    with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
        trained = pool.starmap(train_without, [(fold, arguments.seed) for fold in range(len(public.folds()))], 1)
    report([score(public.read_set(name), own) for fold, own in enumerate(trained) for name in public.names(fold)])


if __name__ == "__main__":
    main()
