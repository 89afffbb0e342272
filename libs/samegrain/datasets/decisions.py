"""A person's decisions on pairs of rows: recording them, and refusing those that contradict each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.datasets.manifest import Manifest
from samegrain.datasets.version import DECISION, IN_FORCE, Version
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.blocking.search import join_pairs, pair_numbers
from samegrain.matching.clustering import cluster

MAX_DECISIONS, MAX_AUTHORS, MAX_REVIEWER_LENGTH = 1_000_000, 10_000, 100
Origin = tuple[int, int]
"""A decision's time and author."""
Verdicts = dict[tuple[int, int], bool | None]
"""By pair of rows, the lower first. None leaves a pair to the model."""


def by_pair(decisions: NDArray[Any]) -> Verdicts:
    return {(first, second): same for first, second, same, *_ in decisions.tolist()}


def check_reviewer(name: str) -> None:
    """Names are written to CSV files, where a spreadsheet would take "=..." for a formula."""
    if len(name) > MAX_REVIEWER_LENGTH or not name.isprintable() or name.lstrip().startswith(tuple("=+-@")):
        raise InvalidInput(
            f"A reviewer's name is one line of up to {MAX_REVIEWER_LENGTH} characters, and does not start with =, +, - "
            "or @.",
            "INVALID_OPTIONS",
        )


def with_author(manifest: Manifest, principal: str, reviewer: str) -> tuple[tuple[str, str], ...]:
    check_reviewer(reviewer)
    authors = tuple(dict.fromkeys([*manifest.authors, (principal, reviewer)]))
    if reviewer and len(authors) > max(MAX_AUTHORS, len(manifest.authors)):
        raise LimitExceeded(f"A dataset keeps at most {MAX_AUTHORS:,} reviewers' names.", "TOO_MANY_REVIEWERS")
    return authors


def changed_by(version: Version, pairs: NDArray[np.int64], verdicts: Sequence[bool | None]) -> Verdicts:
    """Those of the verdicts that differ from what is in force."""
    if len(twice := pairs[pairs[:, 0] == pairs[:, 1]]):
        raise InvalidInput(f"A decision names {_named(version, twice[0, 0])} twice.", "CONTRADICTORY_PAIRS")
    before, given = by_pair(version.decisions), Verdicts()
    for (first, second), verdict in zip(np.sort(pairs).tolist(), verdicts, strict=True):
        if given.setdefault((first, second), verdict) != verdict:
            raise InvalidInput(
                f"{_named(version, first)} and {_named(version, second)} are given two different verdicts. Keep one.",
                "CONTRADICTORY_PAIRS",
            )
    return {pair: verdict for pair, verdict in given.items() if before.get(pair) != verdict}


def recorded(version: Version, news: Verdicts, number: int, origins: Mapping[tuple[int, int], Origin]) -> NDArray[Any]:
    """All the verdicts, with these in force from version `number` on."""
    verdicts = version.verdicts.copy()
    ended = np.isin(pair_numbers(verdicts["first"], verdicts["second"]), pair_numbers(*np.array(list(news)).T))
    verdicts["until"][ended & (verdicts["until"] == IN_FORCE)] = number
    made = [(*pair, same, number, IN_FORCE, *origins[pair]) for pair, same in news.items() if same is not None]
    return np.concatenate([verdicts, np.array(made, DECISION)])


def check(version: Version) -> None:
    if len(version.decisions) > MAX_DECISIONS:
        raise LimitExceeded(f"A dataset keeps at most {MAX_DECISIONS:,} decisions.", "TOO_MANY_DECISIONS")
    same, different = version.constraints()
    rows = np.unique(np.concatenate([same, different]))
    groups = cluster("components", len(rows), *join_pairs([]), cut=0, must=np.searchsorted(rows, same))[0]
    ends = groups[np.searchsorted(rows, different)]
    if len(joined := different[ends[:, 0] == ends[:, 1]]):
        first, second = (_named(version, row) for row in joined[0])
        raise InvalidInput(
            f"{first} and {second} would be decided different, and yet the same through other records. "
            "Change or forget one of those decisions first.",
            "CONTRADICTORY_PAIRS",
        )


def _named(version: Version, row: int) -> str:
    return repr(version.key_of(row)[:330])
