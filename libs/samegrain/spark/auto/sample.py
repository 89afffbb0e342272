"""What the driver can tell from the records that the model was fitted on."""

from dataclasses import dataclass
from functools import cached_property

from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.summary import doubts
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.labels.pool import draw_pool
from samegrain.matching.labels.review import Answered, questions
from samegrain.matching.model.weights import probability
from samegrain.matching.pipeline import SerialRunner
from samegrain.spark.listed import Listed
from samegrain.spark.parts import Parts
from samegrain.spark.post import Array


@dataclass(frozen=True, eq=False)
class Sample:
    index: Index
    """Under the fitted model."""
    rows: Array
    method: str

    @cached_property
    def _resolved(self) -> tuple[Pairs, Array]:
        pairs = scored_pairs(self.index, SerialRunner()).pairs
        return pairs, recluster(self.index, pairs, method=self.method).labels

    def doubts(self) -> list[str]:
        return doubts(self.index.model, *self._resolved)

    def questions(self, listed: Listed, count: int) -> tuple[Array, Array, Array]:
        """As `Resolved.review`."""
        must, never, skipped = (
            Parts.pairs_among(self.rows, own) for own in (listed.must, listed.never, listed.skipped)
        )
        (pairs, labels), answered = self._resolved, Answered.of(must, never)
        pool = draw_pool(self.index, pairs, labels, answered.pairs)
        left, right, bits = questions(pool, pairs, self.index.model.cut_bits, answered, skipped, count)
        return self.rows[left], self.rows[right], probability(bits)
