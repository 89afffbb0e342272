"""The token and partial ratios: RapidFuzz scores the pairs that get past the bigram screen."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from samegrain.matching.explicit.bigrams import BITMAP_WORDS, SEARCHES_PER_SCORE, screen_bigrams, ways_to_match
from samegrain.matching.explicit.screen import BUCKETS
from samegrain.matching.explicit.sweeps import Batch, areas, batches, cut_tiles, spread

Array = NDArray[Any]

ROUNDING = 1e-5
"""The screen and RapidFuzz's cutoff sit this far below the cut, so that rounding inside them drops no tie."""
SCREEN_FROM = 0.65
"""Below this cut, nearly every pair would pass."""
DIAGONAL_ROWS = 32
FEWEST_CHOICES = 16
"""With fewer, preparing a query costs `cdist` more than it saves."""
CALL_CHARACTERS = 2000
"""A call to `cdist` pays for itself once the pairs of its rectangle times their mean length come to this."""


def compare(text: Array, offsets: Array, tiles: Array, params: Mapping[str, Any]) -> Iterator[Batch]:
    cut, name = params["cut"], params["scorer"]
    options: dict[str, Any] = {
        "scorer": fuzz.WRatio if name == "wratio" else getattr(fuzz, name),
        "score_cutoff": max(100 * (cut - ROUNDING), 0),
        "dtype": np.float64,
    }
    sweeps = cut_tiles(tiles)
    sweeps = sweeps[sweeps[:, 0] < sweeps[:, 3] - 1]
    for batch in batches(sweeps, areas(sweeps) + _characters(offsets, sweeps)):
        starts, stops = batch.reshape(-1, 2).T
        rows, edges = spread(starts, stops - starts)[1].astype(np.int32), np.append(0, np.cumsum(stops - starts))
        # Rows are numbered by their position in the batch's ranges, laid end to end: left, right, left, and so on.
        texts, positions = _decode(text, offsets, starts, stops, rows), edges[::2].copy()
        whole = _worth_a_call(offsets, batch, np.diff(positions))
        if cut >= SCREEN_FROM:
            found, searched = _screen(text, offsets, batch, positions, name, cut, whole)
        else:
            found, searched = _list_pairs(batch[~whole], positions[:-1][~whole], rows), 0
        scores = process.cpdist(*texts[found.T].tolist(), **options) / 100
        yield rows[found[scores >= cut]], scores[scores >= cut], len(found) + searched // SEARCHES_PER_SCORE
        for sweep in np.flatnonzero(whole).tolist():
            first, middle, stop = edges[2 * sweep : 2 * sweep + 3].tolist()
            sides = texts[first:middle].tolist(), texts[middle:stop].tolist()
            yield from _score_whole(*sides, batch[sweep], cut, options)


def _characters(offsets: Array, sweeps: Array) -> Array:
    characters: Array = (offsets[sweeps[:, 1::2]] - offsets[sweeps[:, ::2]]).sum(axis=1)
    return characters


def _worth_a_call(offsets: Array, sweeps: Array, rows: Array) -> Array:
    """The sweeps that `cdist` would score faster than `cpdist`. A small one on the diagonal it would score twice."""
    small_triangle = (sweeps[:, 0] == sweeps[:, 2]) & (rows <= 3 * DIAGONAL_ROWS)
    worth: Array = (areas(sweeps) * _characters(offsets, sweeps) > CALL_CHARACTERS * rows) & ~small_triangle
    return worth


def _screen(
    text: Array, offsets: Array, sweeps: Array, positions: Array, scorer: str, cut: float, whole: Array
) -> tuple[Array, int]:
    most_rows = int(np.diff(positions).max())
    # Sized for the worst case, but only the pages that get written take up memory.
    scratch = np.empty(most_rows * BITMAP_WORDS, np.uint64), np.empty(most_rows, np.int64), np.zeros(BUCKETS, np.uint64)
    found, ways = np.empty((areas(sweeps).sum(), 2), np.int32), ways_to_match(scorer, cut - ROUNDING)
    count, searched = screen_bigrams(text, offsets, sweeps, positions, ways, *scratch, whole, found)
    return found[:count], searched


def _list_pairs(sweeps: Array, positions: Array, rows: Array) -> Array:
    """What the screen would find if every pair passed."""
    heights, widths = (sweeps[:, 1::2] - sweeps[:, ::2]).T
    sweep, lefts = spread(positions, heights)
    left, rights = spread((positions + heights)[sweep], widths[sweep])
    pairs: Array = np.column_stack([lefts[left], rights])[rows[lefts[left]] < rows[rights]]
    return pairs


def _decode(text: Array, offsets: Array, starts: Array, stops: Array, rows: Array) -> Array:
    """The strings of `rows`, which are the ranges from `starts` to `stops`."""
    view, ranges = text.data, zip(offsets[starts].tolist(), offsets[stops].tolist(), strict=True)
    joined = b"".join([view[start:stop] for start, stop in ranges]).decode("utf-32-le")
    ends = np.cumsum(offsets[rows + 1] - offsets[rows]).tolist()
    return np.array([joined[start:stop] for start, stop in itertools.pairwise([0, *ends])], object)


def _score_whole(
    lefts: list[str], rights: list[str], sweep: Array, cut: float, options: Mapping[str, Any]
) -> Iterator[Batch]:
    left, left_stop, right, right_stop = sweep.tolist()
    # Short strips keep a tile on the diagonal close to its upper triangle.
    height = DIAGONAL_ROWS if left_stop > right else left_stop - left
    for top in range(left, min(left_stop, right_stop - 1), height):
        skipped = max(top + 1 - right, 0)
        scores = _cdist(lefts[top - left : top - left + height], rights[skipped:], options) / 100
        down, across = np.nonzero(scores >= cut)
        pairs = np.column_stack([down + top, across + right + skipped]).astype(np.int32)
        upper = pairs[:, 0] < pairs[:, 1]
        yield pairs[upper], scores[down, across][upper], scores.size


def _cdist(lefts: list[str], rights: list[str], options: Mapping[str, Any]) -> Array:
    """RapidFuzz prepares each query once, which saves most on the longer texts, or for `partial_ratio` the shorter."""
    rights_are_longer = len(rights[len(rights) // 2]) > len(lefts[len(lefts) // 2])
    if len(lefts) >= FEWEST_CHOICES and rights_are_longer != (options["scorer"] is fuzz.partial_ratio):
        return np.transpose(process.cdist(rights, lefts, **options))
    return np.asarray(process.cdist(lefts, rights, **options))
