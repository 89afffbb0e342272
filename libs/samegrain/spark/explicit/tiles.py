"""Brings each block's records together and compares them. A large block is cut into tiles, each a task of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samegrain.errors import LimitExceeded
from samegrain.matching.blocking.expressions import NO_KEY
from samegrain.matching.explicit.records import DistinctRecords, shared_keys
from samegrain.matching.explicit.search import Search
from samegrain.matching.explicit.sweeps import spread
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.resolution import histogram
from samegrain.spark.clustering import EDGE
from samegrain.spark.explicit.copies import record_type
from samegrain.spark.parts import Parts, number
from samegrain.spark.post import Array, Post, items, starts_of

SIZE = np.dtype([("key", "i8"), ("records", "i4", (2,))])
"""Of a block, in each table."""
MOST_BANDS = 64
"""A block's records are dealt into bands, and a tile compares two bands. So each record is sent once for each band."""
WITHIN = -1
_PLACE = ("pass", "u1"), ("side", "i1")
"""A record is compared with those on the other side, 0 or 1, of its tile, or with all that are WITHIN it."""


def band_records(parts: Parts) -> int:
    return -(-parts.largest // 2)


def send_sizes(parts: Parts, post: Post, heads: Array) -> None:
    records, passes = np.nonzero(heads["blocks"] != NO_KEY)
    sizes = _added(items(SIZE, heads["blocks"][records, passes], parts.table(heads["row"])[records, None] == [0, 1]))
    post.send("block sizes", parts.scatter(sizes["key"]), sizes)


def keep_large(parts: Parts, post: Post) -> None:
    sizes = _added(post.read("block sizes", SIZE))
    post.keep("large", sizes[sizes["records"].max(axis=1) > band_records(parts)])


def _added(sizes: Array) -> Array:
    keys, places = number(sizes["key"])
    return items(SIZE, keys, np.column_stack([np.bincount(places, own, len(keys)) for own in sizes["records"].T]))


@dataclass(frozen=True, eq=False)
class Tiles:
    parts: Parts
    scorer: str
    cut: float
    keys: Array
    """Of the large blocks, in order."""
    bands: Array
    """Of each in each table, shaped (blocks, 2). When deduplicating, both are the same."""

    @classmethod
    def of(cls, parts: Parts, scorer: str, cut: float, large: Array) -> "Tiles":
        """`large` is what `keep_large` kept."""
        large, most = np.sort(large, order="key"), MOST_BANDS * band_records(parts)
        records = large["records"][:, [0, len(parts.sizes) - 1]].astype(np.int64)
        if (largest := records.min(axis=1).max(initial=0)) > most:
            raise LimitExceeded(
                f"{largest:,} distinct records share a block, and the limit for these is {most:,}. Use a finer block "
                "key, such as prefix(COLUMN, 3), or leave out the scorer to have candidates found automatically.",
                "TOO_MANY_PAIRS",
            )
        return cls(parts, scorer, cut, large["key"], -(-records // band_records(parts)))

    @property
    def _linking(self) -> bool:
        return len(self.parts.sizes) == 2

    @cached_property
    def starts(self) -> Array:
        """The number of each large block's first tile, and the number of tiles."""
        left, right = self.bands.T
        return starts_of(left * right if self._linking else left * (left + 1) // 2)

    def send(self, post: Post) -> None:
        [(heads, text)] = post.objects("records")
        records, passes = np.nonzero(heads["blocks"] != NO_KEY)
        keys, sides = heads["blocks"][records, passes], self.parts.table(heads["row"])[records]
        large = np.isin(keys, self.keys)

        def send(chosen: Array, to: Array, sides: Array | int) -> None:
            own = np.take(heads, records[chosen])
            placed = items(
                record_type(self.parts.passes, *_PLACE),
                *(own[name] for name in own.dtype.names or ()),
                passes[chosen],
                sides,
            )
            post.send_texts("tiled", to, placed, text, records[chosen])

        send(~large, self.parts.scatter(keys[~large]), sides[~large] if self._linking else WITHIN)
        chosen = np.flatnonzero(large)
        blocks = np.searchsorted(self.keys, keys[chosen])
        entries, others = spread(np.zeros(len(chosen), np.int64), self.bands[blocks, 1 - sides[chosen]])
        chosen, blocks = chosen[entries], blocks[entries]
        sides = sides[chosen]
        band = heads["row"][records[chosen]] % self.bands[blocks, sides]
        if self._linking:
            left, right = np.where(sides, [others, band], [band, others])
            tiles = left * self.bands[blocks, 1] + right
        else:
            low, high = np.minimum(band, others), np.maximum(band, others)
            tiles, sides = high * (high + 1) // 2 + low, np.where(low == high, WITHIN, band == high)
        send(chosen, len(self.parts) + self.starts[blocks] + tiles, sides)

    def compare(self, post: Post) -> None:
        """Each match goes to the home of one of its records, from the first pass that has them in one block."""
        heads, text = post.read_texts("tiled", record_type(self.parts.passes, *_PLACE))
        order = np.argsort(heads["side"], kind="stable")
        heads, text, within = np.take(heads, order), text.take(order), heads["side"][0] == WITHIN
        blocks, sides = heads["blocks"], heads["side"] == 1
        keys = number(blocks[np.arange(len(heads)), heads["pass"]])[1].astype(np.int64)
        keys, n_left = shared_keys(keys, None if within else sides), None if within else int((~sides).sum())
        records = DistinctRecords([], text, [keys], n_left, heads["copies"], heads["row"], np.arange(len(heads)))
        try:
            matches = Search(records, self.scorer, self.cut).run(SerialRunner())
        except LimitExceeded as error:  # Spark would retry the task, and wrap the message in a traceback
            post.put("refused", (str(error), error.reason))
            return
        left, right = matches.pairs.T
        new = ((blocks[left] == blocks[right]) & (blocks[left] != NO_KEY)).argmax(axis=1) == heads["pass"][left]
        left, right, scores = left[new], right[new], matches.scores[new]
        counts = histogram(scores, heads["copies"][left].astype(np.int64) * heads["copies"][right])
        post.put("tally", (matches.compared, counts))
        edges = items(EDGE, heads["row"][left], heads["row"][right], scores)
        post.send("scored", self.parts.home(edges["left"]), edges)
