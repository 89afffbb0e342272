"""An episode is one altered table, as the product sees it: its candidate pairs, described, and which of them match."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.auto.fitting import index_tables
from samegrain.matching.auto.learning import PROBES, draw_sample
from samegrain.matching.auto.pairs import candidates
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.columns.layout import lay_out
from samegrain.matching.model.context import Observer, Sample
from samegrain.matching.model.model import Design
from samegrain.matching.model.network import Networks
from samegrain.matching.model.recipe import Recipe
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from training import augmentation, public
from training.generators import generate

GENERATED, TINY, CLOSE = SYNTHETIC = "generated", "tiny", "close"
"""Generated tables: of any domain, of a few rows, and of things that are very alike."""
WHOLE_CELLS, SAMPLED_CELLS = 9000, 60_000
"""The most values in an episode that has all its pairs, and in one that has only those of a sample."""


class Episode(NamedTuple):
    source: str
    """A public set's name, or one of SYNTHETIC."""
    sample: Sample
    observer: Observer
    pairs: Pairs
    matching: NDArray[np.bool_]
    rows: int
    smaller: int
    """As `Index.smaller`."""
    whole: bool
    """Whether it has every candidate pair of its table, as the graph networks need."""

    @property
    def generated(self) -> bool:
        return self.source in SYNTHETIC


def make_episode(source: str, seed: int) -> Episode | None:
    """None if the product refuses the table, or finds no candidate in it."""
    rng = np.random.default_rng([seed, *source.encode()])
    if generated := source in SYNTHETIC:
        rows = 2 ** (rng.triangular(0.7, 1, 6) if source == TINY else rng.uniform(6, 11.2))
        domain = None
        if source == CLOSE:
            rows = 2 ** rng.triangular(0.9, 1, 5) if seed % 2 else rows
            domain = "identifiers" if rng.random() < 0.15 else "families"
        data, whole = generate(int(rng.integers(1 << 40)), round(rows), domain), True
    else:
        data, whole = public.read_set(source), seed % 2 == 0
        width = max(table.num_columns for table in data.tables)
        rows = min((WHOLE_CELLS if whole else SAMPLED_CELLS) // width, 6000 if whole else 12_000)
        rows = min(rows, len(data.entities)) * (2 ** -rng.exponential(1.2) if seed > 1 else 1)
        data = augmentation.part_of(data, max(round(rows), 10), rng)
        data = augmentation.reshaped(data, rng) if seed > 1 else data
    if seed > 1:
        data = data if source in (TINY, CLOSE) else augmentation.degraded(data, rng, not generated)
        data = augmentation.with_copies(augmentation.cluttered(data, rng), rng)
    try:
        fields, alignments, _ = lay_out(data.tables, Options())
    except InvalidInput:
        return None
    index, runner = (
        index_tables(data.tables, Recipe(Design(fields, alignments)), None, Networks((), ())),
        SerialRunner(),
    )
    everything = candidates(index, runner, "all", np.arange(index.size)).pairs if whole else None
    sample, pairs = draw_sample(index, runner, PROBES if whole else PROBES // 2, everything)
    matching = data.entities[pairs.left] == data.entities[pairs.right]
    if not len(matching):
        return None
    return Episode(source, sample, Observer(sample), pairs, matching, index.size, index.smaller, whole)
