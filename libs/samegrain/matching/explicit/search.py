"""Finds the matching pairs of records: lays each pass out for the workers, checks its size, and runs it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.balancing.tiles import Pack, tile
from samegrain.balancing.usage import LARGEST_BLOCKS
from samegrain.errors import LimitExceeded
from samegrain.matching.blocking.expressions import NO_KEY
from samegrain.matching.explicit.masks import TEXT_PADDING
from samegrain.matching.explicit.records import DistinctRecords
from samegrain.matching.normalise import code_points
from samegrain.matching.options import KERNEL_SCORERS
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.work import Arrays, Runner, Stage, Task

Array = NDArray[Any]

MAX_MATCHES = 50_000_000
MAX_CORE_HOURS = 10
SAMPLE_ABOVE_S = 0.5
"""A pass that could take longer than this is first tried on a sample of its records."""
SAMPLE_SHARE = 0.0004
SAMPLE_S = (0.01, 0.5)
"""The sample takes its share of the pass's worst-case time, within these bounds."""

# Nanoseconds on one core for each character of a pair that is scored, and for each further 64 characters' worth.
_CHARACTER_NS = {
    "jaro": (1.1, 0.35),
    "jaro_winkler": (1.1, 0.35),
    "levenshtein": (0.8, 0.8),
    "ratio": (0.5, 0.5),
    "token_set_ratio": (20.0, 3.5),
    "token_ratio": (22.0, 4.5),
}
_PARTIAL_CHARACTER_NS = (40.0, 10.0)
_SCREEN_NS = 0.6
_KERNEL_ROW_NS = 300
# The bigram screen, for a pair and for a row: a fixed part, and a part for each character.
_BIGRAM_PAIR_NS = (3.0, 0.08)
_BIGRAM_ROW_NS = (600, 15)


@dataclass(frozen=True)
class Matches:
    pairs: Array
    """Of records, shaped (matches, 2), each pair once and in no particular order."""
    scores: Array
    compared: int


@dataclass(frozen=True)
class _Layout:
    """The records of one pass, sorted by table, then block, then length."""

    order: Array
    left: Array
    """The (start, stop) of each block in `order`."""
    right: Array | None
    pairs: Array
    """Of each block."""
    mean_length: Array


class Search:
    def __init__(self, records: DistinctRecords, scorer: str, cut: float) -> None:
        self._records, self._text, self._scorer, self._cut = records, records.text, scorer, cut
        if "token_sort_" in scorer:  # by definition, the ratio or partial ratio of the words put in order
            in_order = [text and " ".join(sorted(text.split())) for text in self._text.to_pylist()]
            self._text, self._scorer = pa.array(in_order, pa.large_string()), scorer.replace("token_sort_", "")
        self._lengths = pc.fill_null(pc.utf8_length(self._text), 0).to_numpy()

    def run(self, runner: Runner) -> Matches:
        """Compare the blocks of every pass, having refused the job if it is too large to finish."""
        layouts = [self._lay_out(keys, np.flatnonzero(keys != NO_KEY)) for keys in self._records.keys]
        trials = [self._try_sample(index, layout) for index, layout in enumerate(layouts)]
        costs = [self._pair_cost_s(layout, scored) for layout, (scored, _) in zip(layouts, trials, strict=True)]
        compared = sum(int(layout.pairs.sum()) for layout in layouts)
        hours = sum(float(layout.pairs @ cost) for layout, cost in zip(layouts, costs, strict=True)) / 3600
        if hours > MAX_CORE_HOURS:
            raise LimitExceeded(
                f"Comparing {compared:,} pairs would take about {hours:,.0f} hours on one core; "
                f"the limit is {MAX_CORE_HOURS}. Use --block with a finer key, such as prefix(COLUMN, 3), "
                "or leave out --scorer to have candidates found automatically.",
                "TOO_MANY_PAIRS",
            )
        # A sample can be well off, so only a clear excess is refused before the count is known.
        if (expected := sum(matches for _, matches in trials)) > 2 * MAX_MATCHES:
            raise _too_many_matches(f"About {float(f'{expected:.2g}'):,.0f}")
        pairs, scores = [np.empty((0, 2), np.int32)], [np.empty(0)]
        found = 0
        for index, (layout, cost) in enumerate(zip(layouts, costs, strict=True)):
            stage = self._stage(index, layout, cost, runner)
            for output in runner.run(stage) if stage.tasks else ():
                new_pairs, new_scores = self._new(index, layout.order[output["pairs"]], output["scores"])
                pairs.append(new_pairs)
                scores.append(new_scores)
                found += len(new_scores)
                if max(found, len(output["scores"])) > MAX_MATCHES:
                    raise _too_many_matches(f"Over {MAX_MATCHES:,}")
        return Matches(np.concatenate(pairs), np.concatenate(scores), compared)

    def _lay_out(self, keys: Array, members: Array) -> _Layout:
        n_left, n_keys = self._records.n_left, int(keys.max(initial=0)) + 1
        groups = keys[members] + (0 if n_left is None else n_keys * (members >= n_left))
        lengths = self._lengths[members]
        order = members[np.argsort(groups * (lengths.max(initial=0) + 1) + lengths, kind="stable")].astype(np.int32)
        sizes = np.bincount(groups, minlength=2 * n_keys)
        left, right = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)]).reshape(2, n_keys, 2)
        lefts, rights = sizes.reshape(2, n_keys)
        pairs = lefts * (lefts - 1) // 2 if n_left is None else lefts * rights
        mean_length = np.bincount(keys[members], lengths, n_keys) / np.maximum(lefts + rights, 1)
        return _Layout(order, left, None if n_left is None else right, pairs, mean_length)

    def _pair_cost_s(self, layout: _Layout, scored_share: float) -> Array:
        base_ns, long_ns = _CHARACTER_NS.get(self._scorer, _PARTIAL_CHARACTER_NS)
        words = layout.mean_length / 64
        if self._scorer.startswith("jaro"):
            words = np.minimum(words**2, 10)  # it steps up from the vectors to a linear scan
        score_ns = layout.mean_length * (base_ns + long_ns * words)
        pairs = np.maximum(layout.pairs, 1)
        if self._scorer in KERNEL_SCORERS:
            pair_ns: Array = _SCREEN_NS + scored_share * score_ns + _KERNEL_ROW_NS * np.sqrt(2 / pairs)
        else:
            screen_ns, row_ns = (fixed + each * layout.mean_length for fixed, each in (_BIGRAM_PAIR_NS, _BIGRAM_ROW_NS))
            pair_ns = screen_ns + scored_share * score_ns + row_ns * np.sqrt(2 / pairs)
        return pair_ns / 1e9

    def _try_sample(self, index: int, layout: _Layout) -> tuple[float, float]:
        """The share of a pass's pairs that get past the screen, and about how many new matches it will find."""
        worst_s = float(layout.pairs @ self._pair_cost_s(layout, 1.0))
        if worst_s <= SAMPLE_ABOVE_S:
            return 0.5, 0
        share = float(np.clip(worst_s * SAMPLE_SHARE, *SAMPLE_S)) / worst_s
        chosen = layout.order[np.random.default_rng(0).random(len(layout.order)) < np.sqrt(share)]
        sample, runner = self._lay_out(self._records.keys[index], np.sort(chosen).astype(np.int64)), SerialRunner()
        scored = matches = 0
        for output in runner.run(self._stage(index, sample, self._pair_cost_s(sample, 1.0), runner)):
            scored += int(output["scored"][0])
            matches += len(self._new(index, sample.order[output["pairs"]], output["scores"])[1])
        tried = int(sample.pairs.sum()) + 1
        return min((scored + 1) / tried, 1.0), matches / tried * int(layout.pairs.sum())

    def _stage(self, index: int, layout: _Layout, pair_cost_s: Array, runner: Runner) -> Stage:
        tiling = tile(layout.left, layout.right, pair_cost_s, runner.slots, runner.whole_blocks)
        text, offsets = code_points(self._text.take(layout.order), padding=TEXT_PADDING)
        params = {
            "scorer": self._scorer,
            "cut": self._cut,
            "linking": layout.right is not None,
            "alphabet": int(text.max()) + 1,
            "most": MAX_MATCHES,
        }

        def task(pack: Pack) -> Task:
            largest = tiling.largest_blocks(pack, LARGEST_BLOCKS)
            rows = (self._records.first_row[layout.order[layout.left[block, 0]]] for block, _ in largest)
            blocks = [(index, int(row), pairs) for row, (_, pairs) in zip(rows, largest, strict=True)]
            own = params | {"first": pack.first, "stop": pack.stop}
            return Task(("texts", "tiles"), own, pack.cost, pack.pairs, blocks)

        tasks = [*map(task, tiling)]
        inputs: dict[str, Arrays] = {"texts": {"text": text, "offsets": offsets}, "tiles": {"tiles": tiling.tiles}}
        return Stage(f"compare-{index + 1}" if index else "compare", "explicit.compare", inputs, tasks)

    def _new(self, index: int, pairs: Array, scores: Array) -> tuple[Array, Array]:
        """The matches that no earlier pass had in one block."""
        for keys in self._records.keys[:index]:
            a, b = keys[pairs].T
            new = (a != b) | (a == NO_KEY)
            pairs, scores = pairs[new], scores[new]
        return pairs, scores


def _too_many_matches(how_many: str) -> LimitExceeded:
    return LimitExceeded(
        f"{how_many} pairs of distinct records would match, and the limit is {MAX_MATCHES:,}. "
        "Raise --threshold, or use --block with a finer key.",
        "TOO_MANY_MATCHES",
    )
