"""One result, as the page shows it. It never changes: new answers lead to a new one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.auto.summary import describe_fields
from samegrain.matching.evaluation import compare
from samegrain.matching.labels.estimates import fingerprint, pairs_within
from samegrain.matching.labels.pool import Pool
from samegrain.matching.model.model import Design
from samegrain.matching.model.recipe import Recipe, loads
from samegrain.matching.resolution import Field
from samegrain.review.records import Line, Records


class Difference(NamedTuple):
    """From an earlier result, over the records that both have."""

    merged: int
    separated: int
    """Pairs."""
    clusters: NDArray[np.int64]
    """Those of the later result that the earlier one lacks."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    records: Records
    clusters: NDArray[np.int64]
    """For each row, from 1."""
    scores: NDArray[np.float64]
    """NaN for a row that is alone."""
    pool: Pool
    recipe: str
    notes: Sequence[str]
    table: Callable[[], pa.Table]
    """As the command writes it."""
    entities: NDArray[np.int64] | None = None
    """In a dataset, each row's permanent ID."""

    @cached_property
    def _model(self) -> Recipe:
        return loads(self.recipe)

    @property
    def design(self) -> Design:
        return self._model.design

    @cached_property
    def fields(self) -> list[Field]:
        assert self._model.learned
        return describe_fields(self.design, self._model.learned)

    @cached_property
    def lines(self) -> list[Line]:
        return self.records.lines(self.design)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.clusters)

    @cached_property
    def merged_pairs(self) -> int:
        return int(pairs_within(self.clusters, self.records.split).sum())

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.clusters)

    def members(self, cluster: int) -> NDArray[np.int64]:
        """Its rows, those with the lowest scores first."""
        rows = np.flatnonzero(self.clusters == cluster)
        return rows[np.argsort(self.scores[rows], kind="stable")]

    def ranked(self, clusters: NDArray[Any], by_size: bool) -> NDArray[np.int64]:
        """The largest first, or else those with the most doubtful record."""
        ranks = -self.sizes[clusters], self._weakest[clusters]
        return np.asarray(clusters[np.lexsort(ranks[::-1] if by_size else ranks)])

    @cached_property
    def _weakest(self) -> NDArray[np.float64]:
        weakest, scored = np.full(len(self.sizes), np.inf), ~np.isnan(self.scores)
        np.minimum.at(weakest, self.clusters[scored], self.scores[scored])
        return weakest

    def difference(self, earlier: "Snapshot") -> Difference:
        now, before, split = self.clusters, earlier.clusters, self.records.split
        if self.records is not earlier.records:
            places = earlier.records.places(self.records.keys)
            now, before = now[places >= 0], before[places[places >= 0]]
        pairs = compare(now, before, np.arange(len(now)) >= split if split else None)
        both = np.unique(now * len(earlier.sizes) + before, return_inverse=True)[1]
        shared = np.bincount(both)[both]
        changed = (shared != np.bincount(now)[now]) | (shared != np.bincount(before)[before])
        return Difference(pairs.wrong_pairs, pairs.missed_pairs, np.unique(now[changed]))
