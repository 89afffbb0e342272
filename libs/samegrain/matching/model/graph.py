"""Corrects each pair's score by the pairs around it: its records' rivals, and the neighbours that they share."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.mapped import chunks, collect, release
from samegrain.matching.blocking.prefetch import prefetch
from samegrain.matching.compare.fields import read_only
from samegrain.matching.model.context import MARKS_BITS, TABLE_WIDTH
from samegrain.matching.model.network import LIKENESS, Layers, dense, layer, members
from samegrain.matching.model.weights import probability
from samegrain.matching.threads import in_threads

NEIGHBOURS = 24
"""Of a record's pairs, only so many best ones are looked at."""
RANGE_BITS = 16.0
"""Scores are clipped to this, and a pair below it is past helping."""
_BATCH = 16_384

# Of each end of a pair. A rival is a neighbour that is not known to match the other end.
BEST, SECOND, AHEAD, BETTER, PARTNERS, USUAL, RIVAL, CONFLICTS, UNCOMPARED, DEGREE, LIKER, LIKER_THAN_MOST = range(
    END := 12
)
SCORE, FIRST_SCORE, SHARED, PATH, AGREEMENT, PROFILE = range(2 * END, DENSITIES := 2 * END + 6)
_OFFSETS_BITS = np.array([-8, -4, -1.5, 1.5, 4, 8, 14])
SURROUNDINGS = DENSITIES + 3 * (len(_OFFSETS_BITS) + 1)


class Graph(NamedTuple):
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    first_scores: NDArray[np.float32]
    """By the pair alone."""
    likeness: NDArray[np.float32]
    open: NDArray[np.int32]
    """The pairs to correct."""
    facts: NDArray[np.float32]
    """For each open pair, from the pair network."""
    smaller: int
    """When linking, the end that is in the smaller table, 0 or 1. Otherwise -1."""
    outcome: NDArray[np.float32]
    """Of the first scores, on the model's sample."""


def as_graph(
    pairs: tuple[Any, Any, Any], judged: NDArray[Any], facts: NDArray[Any], smaller: int, outcome: NDArray[Any]
) -> Graph:
    """`pairs` is (left, right, score). The pair network gave the scores and `facts` of those that are `judged`."""
    likeness = np.empty(len(pairs[2]), np.float32)
    for chunk in chunks(len(likeness)):
        likeness[chunk] = probability(pairs[2][chunk])

    def hopeful(chunk: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        likeness[judged[chunk]], kept = facts[chunk, LIKENESS], pairs[2][judged[chunk]] > -RANGE_BITS
        found = judged[chunk][kept], facts[chunk][kept]
        release(facts)
        return found

    chosen, own = collect(map(hopeful, chunks(len(judged))), np.int32, np.float32)
    return Graph(*pairs, likeness, chosen, own.reshape(-1, facts.shape[1]), smaller, outcome)


def correct(rounds: tuple[Layers, ...], graph: Graph) -> NDArray[np.float32]:
    scores = graph.first_scores
    for layers in rounds:
        scores = correct_once(layers, graph, neighbours(graph, scores))
    return scores


class Neighbours(NamedTuple):
    scores: NDArray[np.float32]
    starts: NDArray[np.int64]
    lists: NDArray[np.int32]
    """Each record's (pair, neighbour), best first, if it has an open pair."""


def correct_once(layers: Layers, graph: Graph, around: Neighbours) -> NDArray[np.float32]:
    corrected, ensemble = around.scores.copy(), []
    for own in members(layers):
        bias = dense(own["first"][-TABLE_WIDTH - 1 :], graph.outcome[:TABLE_WIDTH])
        ensemble.append(tuple(map(read_only, (own["first"], bias, own["second"], own["last"]))))

    def correct_batch(start: int) -> None:
        chosen, facts = graph.open[start : start + _BATCH], read_only(graph.facts[start : start + _BATCH])
        inputs = surroundings(graph, around, chosen)
        corrected[chosen] += sum(_run(inputs, facts, weights) for weights in ensemble) / len(ensemble)
        if start % (32 * _BATCH) == 31 * _BATCH:
            release(graph.facts)

    in_threads(correct_batch, range(0, len(graph.open), _BATCH))
    return corrected


def neighbours(graph: Graph, scores: NDArray[np.float32]) -> Neighbours:
    wanted = np.zeros(max(graph.left.max(initial=-1), graph.right.max(initial=-1)) + 1, bool)
    wanted[graph.left[graph.open]] = wanted[graph.right[graph.open]] = True
    return best_neighbours(graph.left, graph.right, scores, wanted)


def best_neighbours(left: NDArray[Any], right: NDArray[Any], scores: NDArray[Any], wanted: NDArray[Any]) -> Neighbours:
    """Of the rows that are `wanted`. Pairs that tie keep their order."""
    degrees = np.zeros(len(wanted), np.int32)
    for end in (left, right):
        np.add.at(degrees, end, np.int32(1))
    starts = np.append(0, np.cumsum(np.minimum(degrees * wanted, NEIGHBOURS)))
    around = Neighbours(read_only(scores, np.float32), starts, np.empty((starts[-1], 2), np.int32))
    _list_neighbours(read_only(left, np.int32), read_only(right, np.int32), *around, np.zeros(len(wanted), np.uint8))
    return around


def surroundings(graph: Graph, around: Neighbours, chosen: NDArray[np.int32]) -> NDArray[np.float32]:
    """(pairs, SURROUNDINGS), from 0 to about 1, for some open pairs."""
    out = np.zeros((len(chosen), SURROUNDINGS), np.float32)
    pairs = tuple(map(read_only, (graph.left, graph.right, graph.likeness)))
    _survey(pairs, around, read_only(chosen, np.int32), graph.smaller, np.zeros(len(around.starts), np.int32), out)
    first = graph.first_scores[chosen].clip(-RANGE_BITS, RANGE_BITS)
    out[:, FIRST_SCORE] = _unit(first)
    out[:, DENSITIES:] = _densities(graph.outcome)[np.rint(4 * (first + RANGE_BITS)).astype(np.int64)]
    return out


def _densities(outcome: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each quarter of a bit, how many of the table's scores lie at some distances below and above it."""
    edges = np.arange(-RANGE_BITS, RANGE_BITS + 0.1, 0.25)[:, None] + _OFFSETS_BITS
    above = [np.interp(edges, MARKS_BITS, own) for own in outcome[TABLE_WIDTH:].reshape(3, -1)]
    shares = np.hstack([-np.diff(own, prepend=1, append=0) for own in above])
    return np.asarray(np.log1p(300 * shares.clip(0)) / np.log1p(300), np.float32)


@inline
def _unit(bits: Any) -> Any:
    return (bits + RANGE_BITS) / (2 * RANGE_BITS)


@inline
def _clipped(bits: Any) -> Any:
    return min(max(bits, np.float32(-RANGE_BITS)), np.float32(RANGE_BITS))


@inline
def _chance(bits: Any) -> Any:
    return 1 / (1 + np.exp2(-np.float64(bits)))


@kernel
def _list_neighbours(left: Any, right: Any, scores: Any, starts: Any, lists: Any, counts: Any) -> None:
    for pair in range(len(left)):
        for row, other in ((left[pair], right[pair]), (right[pair], left[pair])):
            at = starts[row] + counts[row]
            counts[row] += at < starts[row + 1]
            while at > starts[row] and _clipped(scores[lists[at - 1, 0]]) < _clipped(scores[pair]):
                if at < starts[row + 1]:
                    lists[at, 0], lists[at, 1] = lists[at - 1, 0], lists[at - 1, 1]
                at -= 1
            if at < starts[row + 1]:
                lists[at, 0], lists[at, 1] = pair, other


@kernel
def _survey(pairs: Any, around: Any, chosen: Any, smaller: Any, links: Any, out: Any) -> None:
    """`links` is all 0 between pairs. For the neighbours of one end it has their pairs with that end, from 1."""
    (left, right, likeness), (scores, starts, lists) = pairs, around
    for at in range(len(chosen)):
        pair, row = chosen[at], out[at]
        _prefetch_ahead(right, chosen, at, around, likeness)
        for end in range(2):
            own, other = (right[pair], left[pair]) if end else (left[pair], right[pair])
            mine, theirs = lists[starts[own] : starts[own + 1]], lists[starts[other] : starts[other + 1]]
            _survey_end(pair, other, mine, theirs, scores, links, row[end * END :], row)
            _survey_likeness(pair, other, mine, likeness, row[end * END :])
        if smaller == 1 or (smaller < 0 and (row[BEST], row[PARTNERS]) > (row[END + BEST], row[END + PARTNERS])):
            for place in range(END):
                row[place], row[END + place] = row[END + place], row[place]
        row[SCORE] = _unit(_clipped(scores[pair]))


@inline
def _prefetch_ahead(right: Any, chosen: Any, at: Any, around: Any, likeness: Any) -> None:
    """Pairs come in order of left rows, but right rows' lists lie anywhere. Each load needs the one before it."""
    last = len(chosen) - 1
    far, near = right[chosen[min(at + 3, last)]], right[chosen[min(at + 2, last)]]
    following = right[chosen[min(at + 1, last)]]
    prefetch(around.starts, far)
    prefetch(around.lists, 2 * around.starts[near])
    prefetch(around.lists, 2 * around.starts[near + 1] - 1)
    for place in range(around.starts[following], around.starts[following + 1]):
        prefetch(around.scores, around.lists[place, 0])
        prefetch(likeness, around.lists[place, 0])


@inline
def _survey_end(pair: Any, partner: Any, mine: Any, theirs: Any, scores: Any, links: Any, end: Any, both: Any) -> None:
    for at in range(len(theirs)):
        links[theirs[at, 1]] = theirs[at, 0] + 1
    best = second = rival = path = -RANGE_BITS
    partners = shared = conflicts = uncompared = better = usual = gap = compared = 0.0
    seen, own = 0, _clipped(scores[pair])
    for at in range(len(mine)):
        edge, link = mine[at, 0], links[mine[at, 1]] - 1
        if mine[at, 1] == partner:
            continue
        score, seen = _clipped(scores[edge]), seen + 1
        chance = _chance(score)
        best, second = (score if seen == 1 else best), (score if seen == 2 else second)
        partners, usual = partners + chance, usual + score * (2 <= seen <= 5)
        better += min(max(0.5 + (score - own) / 4, 0), 1)
        if link < 0:
            uncompared, rival = uncompared + chance, max(rival, score)
        else:
            other = _clipped(scores[link])
            shared, conflicts = shared + chance * _chance(other), conflicts + chance * (1 - _chance(other))
            path, rival = max(path, min(score, other)), max(rival, min(score, -other))
            gap, compared = gap + abs(score - other), compared + 1
    for at in range(len(theirs)):
        links[theirs[at, 1]] = 0
    end[BEST], end[SECOND], end[RIVAL] = _unit(best), _unit(second), _unit(rival)
    end[AHEAD] = min(max(0.5 + (own - best) / 12, 0), 1)
    end[USUAL] = _unit((usual - RANGE_BITS * min(max(5 - seen, 0), 4)) / 4)
    end[BETTER], end[PARTNERS], end[DEGREE] = better / (better + 2), partners / (partners + 2), seen / NEIGHBOURS
    end[CONFLICTS], end[UNCOMPARED] = conflicts / (conflicts + 1), uncompared / (uncompared + 2)
    both[SHARED], both[PATH], both[PROFILE] = shared / (shared + 2), _unit(path), compared / (compared + 2 + gap / 2)
    both[AGREEMENT] += shared / (shared + conflicts + 0.3) / 2


@inline
def _survey_likeness(pair: Any, partner: Any, mine: Any, likeness: Any, end: Any) -> None:
    """A plain measure still ranks rivals in a table whose kind the pair network has never seen."""
    best = total = count = 0.0
    for at in range(len(mine)):
        if mine[at, 1] != partner:
            own = likeness[mine[at, 0]]
            best, total, count = max(best, own), total + own, count + 1
    ahead = likeness[pair] - best
    end[LIKER], end[LIKER_THAN_MOST] = (
        0.5 + ahead / (0.2 + 2 * abs(ahead)),
        max(0.3 + likeness[pair] - total / (count + 0.3), 0),
    )


@kernel
def _run(around: Any, facts: Any, weights: Any) -> Any:
    (first, bias, second, last), change = weights, np.empty(len(around), np.float32)
    inputs, places = np.empty(SURROUNDINGS + facts.shape[1], np.float32), np.empty(256, np.int64)
    hidden, more = np.empty(first.shape[1], np.float32), np.empty(second.shape[1], np.float32)
    for pair in range(len(change)):
        for at in range(len(inputs)):
            inputs[at] = around[pair, at] if at < SURROUNDINGS else facts[pair, at - SURROUNDINGS]
        layer(inputs, first, bias, hidden, places)
        layer(hidden, second, second[-1], more, places)
        change[pair] = last[-1, 0]
        for at in range(len(more)):
            change[pair] += last[at, 0] * max(more[at], np.float32(0))
    return change
