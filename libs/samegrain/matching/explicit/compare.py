"""The worker's part: compares the texts of some tiles, and returns the pairs that match."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.explicit import jaro, levenshtein
from samegrain.matching.explicit.screen import STRIP_ROWS, WORKSPACE_BYTES, Need, screen
from samegrain.matching.work import Arrays

Array = NDArray[Any]
Batch = tuple[Array, Array, int]
"""Pairs of rows that match, their scores, and how many pairs had to be scored to find them."""

SWEEP_PROBES = 2048
BATCH_PAIRS = 2_000_000

# What a match needs to pass the screen, the kernel that scores it, and the variant that both take.
_KERNELS: dict[str, tuple[Callable[..., Need], Callable[..., int], float | bool]] = {
    "jaro": (jaro.need, jaro.score_jaro, 0.0),
    "jaro_winkler": (jaro.need, jaro.score_jaro, jaro.PREFIX_WEIGHT),
    "levenshtein": (levenshtein.need, levenshtein.score_edits, True),
    "ratio": (levenshtein.need, levenshtein.score_edits, False),
}


def compare_tiles(inputs: Arrays, params: Mapping[str, Any]) -> Arrays:
    """`text` and `offsets` hold texts sorted by length within each block. Stops once it has `most` matches."""
    tiles = inputs["tiles"][params["first"] : params["stop"]]
    compare = _with_kernels if params["scorer"] in _KERNELS else _with_rapidfuzz
    pairs, scores = [np.empty((0, 2), np.int32)], [np.empty(0)]
    matches = scored = 0
    for batch_pairs, batch_scores, batch_scored in compare(inputs["text"], inputs["offsets"], tiles, params):
        pairs.append(batch_pairs)
        scores.append(batch_scores)
        matches, scored = matches + len(batch_scores), scored + batch_scored
        if matches > params["most"]:
            break
    return {"pairs": np.concatenate(pairs), "scores": np.concatenate(scores), "scored": np.array([scored])}


def _with_kernels(text: Array, offsets: Array, tiles: Array, params: Mapping[str, Any]) -> Iterator[Batch]:
    needs, score, variant = _KERNELS[params["scorer"]]
    cut = float(params["cut"])
    # The longer text of a pair is its probe. Within one table that is the later row; across two it may be either.
    sweeps = _sweeps(np.vstack([tiles[:, [2, 3, 0, 1]], tiles]) if params["linking"] else tiles[:, [2, 3, 0, 1]])
    probes = sweeps[:, 1] - sweeps[:, 0]
    areas = probes * (sweeps[:, 3] - sweeps[:, 2])
    ends = np.flatnonzero(np.diff(np.cumsum(areas) // BATCH_PAIRS, prepend=-1, append=-1))
    most = min(int(areas.sum()), BATCH_PAIRS + SWEEP_PROBES * STRIP_ROWS)
    # Sized for the worst case, but only the pages that get written take up memory.
    runs, rows = np.empty((min(int(probes.sum()), most), 3), np.int64), np.empty(most, np.int32)
    found, scores = np.empty((most, 2), np.int32), np.empty(most)
    workspace, masks = np.zeros(WORKSPACE_BYTES, np.uint8), np.zeros(2 * params["alphabet"], np.uint64)
    for first, stop in itertools.pairwise(ends):
        if n_runs := screen(text, offsets, sweeps[first:stop], needs(cut, variant), workspace, runs, rows):
            count = score(text, offsets, runs[:n_runs], rows, masks, found, scores, cut, variant)
            yield found[:count].copy(), scores[:count].copy(), int(runs[n_runs - 1, 2])


def _with_rapidfuzz(text: Array, offsets: Array, tiles: Array, params: Mapping[str, Any]) -> Iterator[Batch]:
    from rapidfuzz import fuzz, process

    def texts(start: int, stop: int) -> list[str]:
        joined = text[offsets[start] : offsets[stop]].tobytes().decode("utf-32-le")
        return [joined[a:b] for a, b in itertools.pairwise((offsets[start : stop + 1] - offsets[start]).tolist())]

    scorer = fuzz.WRatio if params["scorer"] == "wratio" else getattr(fuzz, params["scorer"])
    # Just below the cut, so that rounding inside RapidFuzz drops no tie.
    cutoff = max(100 * params["cut"] - 1e-3, 0)
    for left, left_stop, right, right_stop in _sweeps(tiles).tolist():
        rights = texts(right, right_stop)
        # Short strips keep a tile on the diagonal close to its upper triangle.
        height = 32 if left_stop > right else left_stop - left
        for top in range(left, min(left_stop, right_stop - 1), height):
            skipped = max(top + 1 - right, 0)
            lefts = texts(top, min(top + height, left_stop))
            scores = process.cdist(lefts, rights[skipped:], scorer=scorer, score_cutoff=cutoff, dtype=np.float64) / 100
            down, across = np.nonzero(scores >= params["cut"])
            pairs = np.column_stack([down + top, across + right + skipped]).astype(np.int32)
            upper = pairs[:, 0] < pairs[:, 1]
            yield pairs[upper], scores[down, across][upper], scores.size


def _sweeps(tiles: Array) -> Array:
    """The tiles, cut to at most SWEEP_PROBES by STRIP_ROWS."""
    for column, most in ((0, SWEEP_PROBES), (2, STRIP_ROWS)):
        parts = -((tiles[:, column] - tiles[:, column + 1]) // most)
        tiles = np.repeat(tiles, parts, axis=0)
        tiles[:, column] += most * (np.arange(len(tiles)) - np.repeat(np.cumsum(parts) - parts, parts))
        tiles[:, column + 1] = np.minimum(tiles[:, column + 1], tiles[:, column] + most)
    return np.ascontiguousarray(tiles)
