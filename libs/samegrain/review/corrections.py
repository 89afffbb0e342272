"""Splits and merges, as the answers that bring them about."""

from collections.abc import Collection

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.review.answers import Answer, Answers, Changes, Pair, pair_of
from samegrain.review.snapshot import Snapshot

MOST_MEMBERS = 10_000


def split_off(snapshot: Snapshot, row: int) -> Changes:
    """A no for each other record, or it would take its closest ones with it."""
    records, members = snapshot.records, snapshot.members(snapshot.clusters[row])
    if len(members) > MOST_MEMBERS:
        raise LimitExceeded(f"A record can be split off a cluster of up to {MOST_MEMBERS:,}.", "TOO_MANY_PAIRS")
    if records.split:  # a label names a left record and a right one
        members = members[(members < records.split) != (row < records.split)]
    if not len(others := members[members != row]):
        raise InvalidInput("That record is already alone.")
    return {pair_of(records.key(row), records.key(other)): Answer(False) for other in others}


def merge(snapshot: Snapshot, first: int, second: int, answers: Answers) -> Changes:
    """One yes, in place of any no between the two clusters."""
    records, ours, theirs = snapshot.records, *(snapshot.members(snapshot.clusters[row]) for row in (first, second))
    if first in theirs:
        raise InvalidInput("Those two are already one cluster.")
    if split := records.split:
        across = [(a, b) for a, b in ((ours.min(), theirs.max()), (theirs.min(), ours.max())) if a < split <= b]
        if not across:
            raise InvalidInput("Both records are of one file. A link joins a record only to those of the other file.")
        first, second = across[0]
    keys = [{*records.keys.take(own).to_pylist()} for own in (ours, theirs)]
    apart: Changes = {pair: None for pair, answer in answers.items() if answer.decides and _between(pair, *keys)}
    return {**apart, pair_of(records.key(first), records.key(second)): Answer(True)}


def learn_from_sample(answers: Answers) -> Changes:
    return {pair: Answer(answer.match) for pair, answer in answers.items() if answer.stands_for}


def _between(pair: Pair, ours: Collection[str], theirs: Collection[str]) -> bool:
    return (pair[0] in ours and pair[1] in theirs) or (pair[1] in ours and pair[0] in theirs)
