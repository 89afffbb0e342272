"""Joins the records that share a value of an identifier, by bringing each value's holders together."""

from dataclasses import dataclass

import numpy as np

from samegrain.matching.auto.rules import MOST_HOLDERS, joined_by
from samegrain.matching.auto.summary import MOST_NOTED
from samegrain.matching.model.model import Model
from samegrain.spark.clustering import EDGE
from samegrain.spark.parts import Held, Parts, ranks
from samegrain.spark.post import Post, items

MOST_SENT = 2 * MOST_HOLDERS
"""Of a part's holders of one value. A part that has more joins them itself, and has enough to judge the value."""


@dataclass(frozen=True, eq=False)
class Identifiers:
    parts: Parts
    model: Model

    @property
    def fields(self) -> list[int]:
        return [at for at, field in enumerate(self.model.fields) if field.identifier]

    def send_holders(self, post: Post) -> None:
        held = self.parts.stored(post)
        for field in self.fields:
            hashes = held.records.hashes[:, field]
            few = ranks(hashes.view(np.int32)) < MOST_SENT
            sent = np.flatnonzero(few & (hashes != 0))
            self.parts.send(post, f"holders {field}", self.parts.scatter(hashes[sent]), held, sent)
            self._join(post, held.take(np.flatnonzero(np.isin(hashes, hashes[~few]) & (hashes != 0))), field)

    def join_holders(self, post: Post) -> None:
        post.forward("joined")
        for field in self.fields:
            if values := self._join(post, self.parts.receive(post, f"holders {field}"), field):
                post.put("overshared", (field, values))

    def _join(self, post: Post, held: Held, field: int) -> list[str]:
        """Gives the commonest values that are not obeyed."""
        pairs, found = joined_by(self.parts.index(self.model, held), field)
        post.keep("joined", items(EDGE, held.rows[pairs.left], held.rows[pairs.right], pairs.score))
        refused = sorted(found.overshared, key=lambda own: -own[1])[:MOST_NOTED]
        return [held.records.value(row, field) for row, _ in refused]
