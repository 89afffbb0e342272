"""python -m training [weights] [cross-validate] [--seeds N...]

`weights` trains once for each seed on everything that it may, and writes them into the package as one ensemble.
`cross-validate` does so for the first two seeds without each fold of the public sets, and scores that fold by each
seed and by both together. It leaves those networks in build/, for `training.answers` and to study their errors.
"""

import argparse
import multiprocessing
import os
from collections.abc import Sequence
from statistics import fmean

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # one process for each core

from samegrain.matching.model import network
from samegrain.matching.model.network import Networks
from training import public, rounds
from training.episode_files import read_episodes, write_episodes
from training.episodes import CLOSE, GENERATED, TINY, Episode
from training.public import TRAINED
from training.scores import Score, score

PUBLIC_EPISODES, GENERATED_EPISODES = 22, {GENERATED: 2600, TINY: 3000, CLOSE: 1000}
PROCESSES, FILES = 2, 128
EPISODES = public.BUILD / "episodes"

_episodes: list[Episode] = []
"""Forked processes share these."""


def make_episodes() -> list[Episode]:
    sources = [name for name in public.names() if name not in public.COPYLEFT]
    wanted = [(name, number) for name in sources for number in range(PUBLIC_EPISODES)]
    wanted += [(name, number) for name, count in GENERATED_EPISODES.items() for number in range(count)]
    EPISODES.mkdir(parents=True, exist_ok=True)
    files = [(wanted[number::FILES], EPISODES / str(number)) for number in range(FILES)]
    with multiprocessing.get_context("spawn").Pool(PROCESSES) as pool:
        pool.starmap(write_episodes, files, 1)
    return [episode for _, path in files for episode in read_episodes(path)]


def train_without(fold: int | None, seed: int) -> Networks:
    left_out = [] if fold is None else public.names(fold)
    networks = rounds.train([episode for episode in _episodes if episode.source not in left_out], seed)
    networks.save(TRAINED / f"seed-{seed}-fold-{fold}.npz")
    return networks


def score_fold(fold: int, networks: Networks) -> list[Score]:
    return [score(public.read_set(name), networks) for name in public.names(fold)]


def report(scores: Sequence[Score]) -> None:
    print("| set | precision | recall | F1 | unsure | right at 0.99 |\n|---|---|---|---|---|---|")
    for own in sorted(scores):
        figures = [f"{figure:.3f}" for figure in (own.precision, own.recall, own.f1)]
        right = "" if own.sure_precision is None else f"{own.sure_precision:.3f}"
        print("|", " | ".join([own.name, *figures, "yes" if own.unsure else "", right]), "|")
    poor, good = [own.unsure for own in scores if own.f1 < 0.5], [own.unsure for own in scores if own.f1 > 0.9]
    sure = fmean(own.sure_precision for own in scores if own.sure_precision is not None)
    print(f"\nMean F1: {fmean(own.f1 for own in scores):.3f}")
    print(f"Unsure: {sum(poor)} of {len(poor)} results under 0.5, and {sum(good)} of {len(good)} over 0.9")
    print(f"Right, of the merges that scored 0.99 or more, averaged over sets: {sure:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tasks", nargs="+", choices=["weights", "cross-validate"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    if not (public.SHARED / "data").is_dir():
        parser.error(f"the public sets are not in {public.SHARED}: set SAMEGRAIN_SHARED")
    _episodes.extend(make_episodes())
    TRAINED.mkdir(parents=True, exist_ok=True)
    seeds, folds = arguments.seeds, range(len(public.folds()))
    with multiprocessing.get_context("fork").Pool(PROCESSES, maxtasksperchild=1) as pool:
        # All trainings are queued at once, so that no core idles between the two tasks.
        queued = {
            (fold, seed): pool.apply_async(train_without, (fold, seed))
            for task, own_seeds, own_folds in (("weights", seeds, [None]), ("cross-validate", seeds[:2], folds))
            if task in arguments.tasks
            for seed in own_seeds
            for fold in own_folds
        }
        if "weights" in arguments.tasks:
            Networks.together([queued[None, seed].get() for seed in seeds]).save(network.PATH)
            print(f"Wrote {network.PATH.name}.", flush=True)
        if "cross-validate" in arguments.tasks:
            trained = {f"Seed {seed}": [queued[fold, seed].get() for fold in folds] for seed in seeds[:2]}
            trained["Together"] = [*map(Networks.together, zip(*trained.values(), strict=True))]
            for title, networks in trained.items():
                print(f"\n## {title}\n")
                report([own for fold in pool.starmap(score_fold, enumerate(networks), 1) for own in fold])


if __name__ == "__main__":
    main()
