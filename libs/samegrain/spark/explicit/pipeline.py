"""A resolution by a scorer as steps between parts: collapse copies, compare blocks, cluster, and return to rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.errors import LimitExceeded
from samegrain.matching.blocking.expressions import Part
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.explicit.records import column_names, compared_columns, compared_text
from samegrain.matching.explicit.resolve import TOLERANCE, summarise
from samegrain.matching.options import Options
from samegrain.matching.resolution import HISTOGRAM_BINS
from samegrain.spark.clustering import EDGE, STARS, Level, distinct_sides, find_clusters, with_components
from samegrain.spark.explicit.copies import COPIES, Copies, encode_texts
from samegrain.spark.explicit.tiles import SIZE, Tiles, keep_large, send_sizes
from samegrain.spark.listed import find_listed
from samegrain.spark.parts import Held, Parts, count_parts
from samegrain.spark.post import Array, Messages, Post
from samegrain.spark.resolved import Plan, Resolved, name_rows

SCORE_DIGITS = 7
"""Scores travel as 32-bit numbers."""
IN_PIECES = (
    "Matches join more rows than one task holds, so those rows were clustered in pieces, which is approximate. "
    "A higher threshold or a finer block key would avoid that."
)


@dataclass(frozen=True, eq=False)
class ScorerLevel(Level):
    """The first level, whose nodes weigh as much as they have copies. Every edge is a match."""

    threshold: float = field(kw_only=True)
    duplicates: str | None = field(kw_only=True)

    @property
    def next_method(self) -> str:
        """To follow every link between pieces would make one cluster of a loose component."""
        return STARS if self.method == "cohesive" and not self.distinct_tables else self.method

    def _send_nodes(self, post: Post, to: Array, rows: Array) -> None:
        several = post.read("copies", COPIES)
        places = self.parts.places(several["row"], rows)
        post.send("copies", to[places >= 0], several[places[places >= 0]])

    def _cluster(self, post: Post, nodes: Array, values: Held | None, pairs: Pairs, shared: Array) -> Array:
        rows, several = nodes["row"], post.read("copies", COPIES)
        return cluster(
            self.method,
            len(rows),
            *pairs.take(np.isfinite(pairs.score)),
            cut=self.threshold,
            n_left=next(iter(self.parts.sizes_among(rows)), None),
            duplicates=self.duplicates,
            must=np.column_stack(pairs[:2])[np.isinf(pairs.score)],
            never=self.parts.pairs_among(rows, self.never),
            copies=np.append(several["copies"], 1)[self.parts.places(several["row"], rows)].astype(np.float64),
        )[0]


def check(empty: Sequence[pa.Table], options: Options, passes: Sequence[Sequence[Part]]) -> None:
    """Refuses options that do not fit the tables' columns."""
    compared_columns(empty, options, passes)


def plan(samples: Sequence[pa.Table], sizes: Sequence[int], options: Options, passes: Sequence[Sequence[Part]]) -> Plan:
    compared = compared_columns(samples, options, passes)
    lengths = np.asarray(pc.binary_length(compared_text(samples, compared, options.raw)).fill_null(0))
    tables = np.split(lengths, np.cumsum([*map(len, samples)])[:-1])
    # A record is sent once for each pass, with its block in each.
    each = [(own.mean() + 8 * len(passes)) * max(len(passes), 1) for own in tables]
    resolve = partial(_resolve, [sample[:0] for sample in samples], options, column_names(samples, compared))
    columns = [{*own} for own in zip(*compared, strict=True)]
    return Plan(columns, count_parts(sizes, each), partial(encode_texts, compared, passes, options.raw), resolve)


def _resolve(
    empty: Sequence[pa.Table], options: Options, names: list[str], stored: Messages, counts: Array
) -> Resolved:
    assert options.scorer and options.threshold is not None
    parts = Parts(counts, passes=len(options.block))
    listed = find_listed(stored, parts, empty, options, learning=False)
    copies = Copies.of(parts, options, np.append(listed.must, listed.never))
    collapsed = stored.only("records").each(copies.send_records).step(partial(_collapse, copies)).kept()
    large = collapsed.only("block sizes").step(partial(keep_large, parts)).collect().read("large", SIZE)
    tiles = Tiles.of(parts, options.scorer, options.threshold - TOLERANCE, large)
    compared = collapsed.only("records").each(tiles.send).step(tiles.compare, extra=int(tiles.starts[-1])).kept()
    tallies = compared.only("refused", "tally").collect()
    for message, reason in tallies.objects("refused"):
        raise LimitExceeded(message, reason)

    distinct = distinct_sides(parts, options.duplicates)
    level = ScorerLevel(
        parts,
        options.clustering,
        0,
        listed.never,
        distinct,
        {},
        threshold=options.threshold,
        duplicates=options.duplicates,
    )
    offered = compared.only("scored") + collapsed.only("near copies", "far copies", "copies") + stored.only("sizes")
    offered = offered.step(partial(_offer, level, copies, listed.groups, options.keep_pairs, options.review)).kept()
    exact_in_pieces = options.clustering == "components" and not (distinct or len(listed.never))
    edges = offered.only("edges", "labels")
    edges = edges if exact_in_pieces else with_components(level, edges)
    results, tally = find_clusters(level, edges, offered.only("copies"))
    results = (results + offered.only("asked", "copies")).step(copies.send_results)
    clusters, count = name_rows(parts, results + offered.only("record", "matches"), stored, _shown)

    found = (offered.only("copy pairs", "weakest") + collapsed.only("idle")).collect()
    pairs, histogram = 0, np.zeros(HISTOGRAM_BINS, np.int64)
    histogram[-1] = sum(found.objects("copy pairs"))
    for own_pairs, own_counts in tallies.objects("tally"):
        pairs, histogram = pairs + own_pairs, histogram + own_counts
    blank, keyless = np.sum([*found.objects("idle")], axis=0).tolist()
    summary = summarise(options, names, parts.sizes, pairs, histogram.tolist(), blank)
    summary["clusters"] = count
    summary["notes"] += [f"{keyless:,} of the rows had an empty block key."] if keyless else []
    summary["notes"] += [IN_PIECES] if tally["guests"] and not exact_in_pieces else []
    weakest = _weakest(found.read("weakest", EDGE), options.review)
    review = (weakest["left"], weakest["right"], _shown(weakest["score"])) if options.review else None
    return Resolved(clusters, summary, None, list, review)


def _collapse(copies: Copies, post: Post) -> None:
    send_sizes(copies.parts, post, copies.collapse(post))


def _offer(level: Level, copies: Copies, must: Array, listing: bool, review: int, post: Post) -> None:
    edges, loops, several = post.read("scored", EDGE), copies.gather(post), post.read("copies", COPIES)["copies"]
    level.offer_first(post, edges, must, listing)
    post.keep("matches", loops if listing else loops[:0])
    post.put("copy pairs", int(several.astype(np.int64) @ (several - 1) // 2) if len(loops) else 0)
    post.keep("weakest", _weakest(edges, review))


def _weakest(edges: Array, count: int) -> Array:
    return np.asarray(edges[np.argsort(edges["score"], kind="stable")[:count]] if count else edges[:0])


def _shown(scores: Array) -> Array:
    return np.asarray(np.minimum(scores.astype(np.float64), 1).round(SCORE_DIGITS))
