"""The worker's part: compares the texts of some tiles, and returns the pairs that match."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.explicit import jaro, levenshtein
from samegrain.matching.explicit.screen import STRIP_ROWS, WORKSPACE_BYTES, Need, screen
from samegrain.matching.explicit.sweeps import BATCH_PAIRS, SWEEP_PROBES, Batch, areas, batches, cut_tiles
from samegrain.matching.work import Arrays

Array = NDArray[Any]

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
    sweeps = cut_tiles(np.vstack([tiles[:, [2, 3, 0, 1]], tiles]) if params["linking"] else tiles[:, [2, 3, 0, 1]])
    probes = sweeps[:, 1] - sweeps[:, 0]
    most = min(int(areas(sweeps).sum()), BATCH_PAIRS + SWEEP_PROBES * STRIP_ROWS)
    # Sized for the worst case, but only the pages that get written take up memory.
    runs, rows = np.empty((min(int(probes.sum()), most), 3), np.int64), np.empty(most, np.int32)
    found, scores = np.empty((most, 2), np.int32), np.empty(most)
    workspace, masks = np.zeros(WORKSPACE_BYTES, np.uint8), np.zeros(2 * params["alphabet"], np.uint64)
    for batch in batches(sweeps, areas(sweeps)):
        if n_runs := screen(text, offsets, batch, needs(cut, variant), workspace, runs, rows):
            count = score(text, offsets, runs[:n_runs], rows, masks, found, scores, cut, variant)
            yield found[:count].copy(), scores[:count].copy(), int(runs[n_runs - 1, 2])


def _with_rapidfuzz(text: Array, offsets: Array, tiles: Array, params: Mapping[str, Any]) -> Iterator[Batch]:
    from samegrain.matching.explicit import fuzz  # the other scorers start sooner without RapidFuzz

    return fuzz.compare(text, offsets, tiles, params)
