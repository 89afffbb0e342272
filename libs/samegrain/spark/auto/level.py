"""The first level of clustering, whose tasks have the records and cluster them as the embedded run does."""

from dataclasses import dataclass, field

import numpy as np

from samegrain.matching.auto.clusters import REACH, recluster
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.model.model import Model
from samegrain.matching.model.weights import probability
from samegrain.spark.clustering import Level, distinct_sides
from samegrain.spark.parts import Held, Parts
from samegrain.spark.post import Array, Post

CUT_REACH = 1.0
"""As `REACH`, for a piece of a component. A task lacks the pairs between its guests, so it must expect fewer."""


@dataclass(frozen=True, eq=False)
class ModelLevel(Level):
    model: Model = field(kw_only=True)

    @classmethod
    def of(cls, parts: Parts, model: Model, method: str, never: Array) -> "ModelLevel":
        distinct = [*model.distinct_tables, *distinct_sides(parts, model.duplicates)]
        agreeing = {at: own.kind for at, own in enumerate(model.fields) if own.must_agree}
        return cls(parts, method, min(model.cut_bits, CERTAIN_BITS), never, distinct, agreeing, model=model)

    def _send_nodes(self, post: Post, to: Array, rows: Array) -> None:
        held = self.parts.stored(post)
        self.parts.send(post, "nodes", to, held, rows - held.rows[:1])

    def _receive_values(self, post: Post) -> Held:
        return self.parts.receive(post, "nodes")

    def _cluster(self, post: Post, nodes: Array, values: Held | None, pairs: Pairs, shared: Array) -> Array:
        assert values
        index, never = self.parts.index(self.model, values), self.parts.pairs_among(values.rows, self.never)
        must = np.column_stack(pairs[:2])[np.isinf(pairs.score)]
        matches = pairs.take(self._matches(pairs.score))
        components = cluster("components", len(nodes), *matches[:2], np.ones(len(matches.left)), cut=0)[0]
        pieces, labels = np.isin(components, components[shared]), np.arange(len(nodes))
        for chosen, reach in ((~pieces, REACH), (pieces, CUT_REACH)):
            if chosen.any():
                own = pairs.take(np.flatnonzero(chosen[pairs.left] & np.isfinite(pairs.score)))
                labels[chosen] = recluster(index, own, must, never, self.method, reach=reach).labels[chosen]
        return labels

    @property
    def _checks_links(self) -> bool:
        return self.method == "cohesive" and len(self.parts.sizes) == 1

    def _confirmed(self, post: Post, links: Array) -> Array:
        """One record may match two clusters that are not one thing, so their first records have an equal say."""
        held = self.parts.receive(post, "firsts")
        left, right = (self.parts.places(held.rows, links[end]) for end in ("left", "right"))
        scores = self.model.score(held.records, left, held.records, right).scores
        alike = probability(scores) + probability(links["score"]) >= 2 * self.model.cut
        return np.asarray(alike | (links["score"] >= CERTAIN_BITS))
