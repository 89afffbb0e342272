"""A resolution as steps between parts, from their stored records to a cluster for each row."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.summary import not_obeyed, score_histogram, summarise
from samegrain.matching.blocking.search import join_pairs
from samegrain.matching.columns.names import table_phrases
from samegrain.matching.model.recipe import Recipe
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.resolution import Summary
from samegrain.spark import scoring
from samegrain.spark.clustering import EDGE, RESULT, Level, find_clusters
from samegrain.spark.fitting import find_listed, fit, prepare
from samegrain.spark.identifiers import Identifiers
from samegrain.spark.parts import Parts
from samegrain.spark.post import Array, Messages, Post, items
from samegrain.tables.files import counted


class Resolved(NamedTuple):
    clusters: Messages
    """For each part, under that topic, an Arrow table with `table`, `id`, `cluster_id` and `match_score`."""
    sample: Index
    """What the model was fitted on, under that model."""
    summary: Summary


def resolve_parts(stored: Messages, count: int, empty: Sequence[pa.Table], options: Options, given: Recipe) -> Resolved:
    """`stored` is what `parts.store` sent for so many parts. `empty` has the tables' columns."""
    parts = Parts(_counts(stored, count, len(empty)), len(given.design.fields), len(options.block))
    records, listed = stored.only("records"), find_listed(stored, parts, empty, options, given)
    model, finder = prepare(stored, parts, given, listed)
    voted = (records.each(finder.send_keys).step(finder.send_lists) + records).step(finder.vote).kept()
    sample = fit(stored, voted, parts, model, given, options, listed)
    model = sample.model

    fetched = (voted.only("wanted") + records).step(partial(scoring.send_records, parts))
    scored = (fetched + voted.only("candidates")).step(scoring.Scorer(parts, model).score)
    for turn in range(len(model.networks.graph)):
        scored = scored.step(partial(scoring.correct_and_send, parts, model, turn - 1)) if turn else scored
        scored = scored.step(partial(scoring.send_neighbours, parts))
    if (identifiers := Identifiers(parts, model)).fields:
        scored += records.each(identifiers.send_holders).step(identifiers.join_holders)
    level = Level(parts, model, options.clustering, listed.never)
    offered = (scored + stored.only("sizes")).step(partial(_conclude_pairs, level, listed.must)).kept()
    results, tally = find_clusters(level, offered.only("edges", "labels"), stored)
    clusters = (results + stored.only("ids")).step(partial(_name_rows, parts)).kept(last=True)

    tallies = (offered.only("compared", "histogram", "overshared") + clusters.only("duplicates")).collect()
    summary = summarise(model, join_pairs([]), parts.sizes, sum(tallies.objects("compared")), options.clustering)
    summary["matches"], summary["clusters"] = tally["matches"], sum(parts.sizes) - sum(tallies.objects("duplicates"))
    summary["histogram"] = np.sum([summary["histogram"], *tallies.objects("histogram")], axis=0).tolist()
    for field, values in dict(tallies.objects("overshared")).items():
        summary["notes"].insert(0, not_obeyed(model.fields[field].name, [repr(value[:60]) for value in values]))
    if tally["outranked"]:
        summary["notes"].insert(
            0, f"An identifier gave way to a higher rule for {counted(tally['outranked'], 'pair')}."
        )
    if options.sources:
        summary["sources"] = [*options.sources]
    return Resolved(clusters, sample, summary)


def _counts(stored: Messages, parts: int, tables: int) -> Array:
    counts = np.zeros((parts, tables), np.int64)
    for part, sizes, repeated in stored.only("sizes").collect().objects("sizes"):
        counts[part] = sizes
        for ids, where in zip(repeated, table_phrases(tables), strict=True):
            if ids:
                message = f"The id {ids[0]!r:.60} names several records{where}. On Spark, each needs its own."
                raise InvalidInput(message, "AMBIGUOUS_RECORD")
    return counts


def _conclude_pairs(level: Level, must: Array, post: Post) -> None:
    pairs, must = scoring.final_pairs(level.parts, level.model, post), must[level.parts.home(must[:, 0]) == post.part]
    post.forward("compared", "overshared")
    post.put("histogram", score_histogram(pairs.score, level.model.floor))
    edges = items(EDGE, *pairs), post.read("joined", EDGE), items(EDGE, *must.T, np.inf)
    level.offer_labels(post, np.concatenate(edges))


def _name_rows(parts: Parts, post: Post) -> None:
    [ids], rows, found = post.objects("ids"), parts.rows(post.part), post.read("results", RESULT)
    labels, scores = rows.astype(np.int64), np.full(len(rows), np.nan)
    labels[found["row"] - rows[:1]], scores[found["row"] - rows[:1]] = found["label"], probability(found["score"])
    columns: dict[str, Any] = {"table": parts.table(rows).astype(np.int32), "id": pa.concat_arrays(ids)}
    columns |= {"cluster_id": labels + 1, "match_score": pa.array(scores, from_pandas=True)}
    post.put("clusters", pa.table(columns))
    post.put("duplicates", int((labels != rows).sum()))
