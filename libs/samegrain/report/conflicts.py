"""Finds the clusters that hold two values of a field such as a tax number, a phone or a birth date."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.compare.agreement import NO_VALUE, spanning, value_labels
from samegrain.matching.compare.fields import CODE, DATE, EMAIL, NUMBER, PHONE
from samegrain.matching.compare.records import concatenate, encode
from samegrain.matching.model import recipe
from samegrain.report.job import FinishedJob
from samegrain.tables.results import take

EXACT_KINDS = (CODE, DATE, EMAIL, NUMBER, PHONE)
"""Two spellings of a name are no conflict."""


class Conflicts(NamedTuple):
    field: str
    filled: int
    """Clusters in which several rows have a value."""
    examples: NDArray[np.int64]
    """(clusters, 2): two rows that differ, for each cluster that has some. Those with the lowest scores come first."""

    @property
    def share(self) -> float:
        return len(self.examples) / self.filled


def find_conflicts(job: FinishedJob) -> list[Conflicts]:
    """Of the fields that agree in at least half of the clusters, or that a rule names."""
    if not job.resolution.recipe or job.options.dataset:  # a dataset's recipe reads its sources, not this file
        return []
    design, clusters = recipe.loads(job.resolution.recipe).design, job.resolution.rows["cluster_id"].to_numpy()
    fields = [field for field in design.fields if field.kind in EXACT_KINDS or field.identifier or field.must_agree]
    rows = np.flatnonzero(np.bincount(clusters)[clusters] > 1)
    if not fields or not len(rows):
        return []
    starts = np.cumsum([0, *map(len, job.inputs)])
    parts = zip(
        job.inputs, design.alignments, np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False
    )
    records = concatenate(
        [
            encode(fields, take(table, pa.array(own - start)), reading, design.raw)
            for table, reading, own, start in parts
        ],
        len(fields),
    )
    scores, found = job.resolution.rows["match_score"].to_numpy(), []
    for at, field in enumerate(fields):
        labels = value_labels(records, np.arange(len(rows)), at, field.kind)
        examples = rows[spanning(np.where(labels == NO_VALUE, NO_VALUE, clusters[rows]), labels)]
        filled = int((np.bincount(clusters[rows][labels != NO_VALUE]) > 1).sum())
        if len(examples) and (2 * len(examples) <= filled + 1 or field.identifier or field.must_agree):
            found.append(
                Conflicts(field.name, filled, examples[np.argsort(scores[examples].min(axis=1), kind="stable")])
            )
    return found
