"""What the steps of either mode start from and end with."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from samegrain.matching.resolution import Summary
from samegrain.spark.clustering import EDGE, RESULT
from samegrain.spark.parts import Parts
from samegrain.spark.post import Array, Messages, Post


class Resolved(NamedTuple):
    clusters: Messages
    """For each part, under that topic, an Arrow table with `table`, `id`, `row`, `record`, `cluster_id` and
    `match_score`. Rows with one `record` are exact copies. With `keep_pairs`, the topic `pairs` has tables with the
    `left` and `right` record of each match, and its `score`. A match may be there twice. With `review_sample`,
    `plausible` has the same of the pairs that a sample is drawn from, with their scores as `bits`."""
    summary: Summary
    recipe: str | None
    doubts: Callable[[], list[str]]
    """More notes for the summary, which take a while."""
    review: tuple[Array, Array, Array] | None
    """Left rows, right rows, and scores as users see them."""


class Plan(NamedTuple):
    columns: Sequence[set[int]]
    """Those of each table that are read."""
    parts: int
    encode: Callable[[Sequence[pa.Table]], object]
    """For `parts.store`."""
    resolve: Callable[[Messages, Array], Resolved]
    """Given what that sent, and `Parts.counts`."""


def name_rows(parts: Parts, found: Messages, stored: Messages, shown: Callable[[Array], Array]) -> tuple[Messages, int]:
    """`Resolved.clusters`, and the number of clusters. `shown` turns scores into those that users see.

    A part is to have found the `results` of its rows' records, and may have their `record` and some pairs.
    """
    clusters = (found + stored.only("ids")).step(partial(_name_rows, parts, shown)).kept(last=True)
    return clusters, sum(clusters.only("firsts").collect().objects("firsts"))


def _name_rows(parts: Parts, shown: Callable[[Array], Array], post: Post) -> None:
    [ids], rows, found = post.objects("ids"), parts.rows(post.part), post.read("results", RESULT)
    records = records if len(records := post.read("record", np.int32)) else rows
    places = parts.places(found["row"], records)
    labels = np.where(places < 0, rows, np.append(found["label"], 0)[places]).astype(np.int64)
    scores = pa.array(np.append(shown(found["score"]), 0)[places], pa.float64(), mask=places < 0)
    columns: dict[str, Any] = {"table": parts.table(rows).astype(np.int32), "id": pa.concat_arrays(ids)}
    columns |= {"row": rows, "record": records, "cluster_id": labels + 1, "match_score": scores}
    post.put("clusters", pa.table(columns))
    post.forward("plausible")
    post.put("firsts", int((labels == rows).sum()))
    if len(matches := post.read("matches", EDGE)):
        left, right = matches["left"], matches["right"]
        left, right = np.where(parts.rank(left) < parts.rank(right), [left, right], [right, left])
        post.put("pairs", pa.table({"left": left, "right": right, "score": shown(matches["score"])}))
