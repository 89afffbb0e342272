"""The automatic mode as steps between parts, from their stored records to a cluster for each row."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from samegrain.matching.auto.fitting import given_recipe
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.auto.summary import not_obeyed, score_histogram, summarise
from samegrain.matching.blocking.expressions import Part
from samegrain.matching.blocking.search import join_pairs
from samegrain.matching.columns.names import find_column
from samegrain.matching.compare.records import encode_tables
from samegrain.matching.model import recipe
from samegrain.matching.model.model import DOUBT_BITS
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.spark.auto import scoring
from samegrain.spark.auto.fitting import fit, prepare
from samegrain.spark.auto.identifiers import Identifiers
from samegrain.spark.auto.level import ModelLevel
from samegrain.spark.clustering import EDGE, find_clusters, with_components
from samegrain.spark.listed import find_listed
from samegrain.spark.parts import Parts, count_parts, encode_records
from samegrain.spark.post import Array, Messages, Post, items
from samegrain.spark.resolved import Plan, Resolved, name_rows
from samegrain.tables.files import counted


def check(empty: Sequence[pa.Table], options: Options, passes: Sequence[Sequence[Part]]) -> None:
    """Refuses options that do not fit the tables' columns."""
    given_recipe(empty, options)


def plan(samples: Sequence[pa.Table], sizes: Sequence[int], options: Options, passes: Sequence[Sequence[Part]]) -> Plan:
    given, columns, characters = given_recipe(samples, options, sizes), [], []
    design = given.design
    for sample, alignment in zip(samples, design.alignments, strict=True):
        columns.append({find_column(sample, name) for reading in alignment.values() for name in reading.columns})
        records = encode_tables(design.fields, [sample], [alignment], design.raw)
        characters.append(len(records.text) / len(sample) + 2 * len(design.fields))
    resolve = partial(_resolve, [sample[:0] for sample in samples], options, given)
    return Plan(columns, count_parts(sizes, characters), partial(encode_records, design, passes), resolve)


def _resolve(
    empty: Sequence[pa.Table], options: Options, given: recipe.Recipe, stored: Messages, counts: Array
) -> Resolved:
    parts = Parts(counts, len(given.design.fields), len(options.block))
    records, listed = stored.only("records"), find_listed(stored, parts, empty, options, not given.learned)
    model, finder = prepare(stored, parts, given, listed)
    voted = (records.each(finder.send_keys).step(finder.send_lists) + records).step(finder.vote).kept()
    sample = fit(stored, voted, parts, model, given, options, listed)
    model = sample.index.model

    fetched = (voted.only("wanted") + records).step(partial(scoring.send_records, parts))
    scored = (fetched + voted.only("candidates")).step(scoring.Scorer(parts, model).score)
    for turn in range(len(model.networks.graph)):
        scored = scored.step(partial(scoring.correct_and_send, parts, model, turn - 1)) if turn else scored
        scored = scored.step(partial(scoring.send_neighbours, parts))
    if (identifiers := Identifiers(parts, model)).fields:
        scored += records.each(identifiers.send_holders).step(identifiers.join_holders)
    level = ModelLevel.of(parts, model, options.clustering, listed.never)
    conclude = partial(_conclude_pairs, level, listed.groups, options.keep_pairs, bool(options.review_sample))
    offered = (scored + stored.only("sizes")).step(conclude).kept()
    edges = offered.only("edges", "labels")
    # In pieces of a component, a row could end up with a first row that it does not match.
    edges = with_components(level, edges) if options.clustering == "keep-first" else edges
    results, tally = find_clusters(level, edges, records)
    results = results + offered.only("matches", "plausible") if options.keep_pairs or options.review_sample else results
    clusters, count = name_rows(parts, results, stored, probability)

    tallies = offered.only("compared", "histogram", "overshared").collect()
    summary = summarise(model, join_pairs([]), parts.sizes, sum(tallies.objects("compared")), options.clustering)
    summary["matches"], summary["clusters"] = tally["matches"], count
    summary["histogram"] = np.sum([summary["histogram"], *tallies.objects("histogram")], axis=0).tolist()
    for field, values in dict(tallies.objects("overshared")).items():
        summary["notes"].insert(0, not_obeyed(model.fields[field].name, [repr(value[:60]) for value in values]))
    if tally["outranked"]:
        summary["notes"].insert(
            0, f"An identifier gave way to a higher rule for {counted(tally['outranked'], 'pair')}."
        )
    if options.sources:
        summary["sources"] = [*options.sources]
    review = sample.questions(listed, options.review) if options.review else None
    return Resolved(clusters, summary, recipe.dumps(model), sample.doubts, review)


def _conclude_pairs(level: ModelLevel, must: Array, listing: bool, sampling: bool, post: Post) -> None:
    pairs = scoring.final_pairs(level.parts, level.model, post)
    post.forward("compared", "overshared")
    post.put("histogram", score_histogram(pairs.score, level.model.floor))
    if sampling:
        plausible = pairs.take((pairs.score > -DOUBT_BITS) & (pairs.score < CERTAIN_BITS))
        post.put("plausible", pa.table({"left": plausible.left, "right": plausible.right, "bits": plausible.score}))
    level.offer_first(post, np.concatenate([items(EDGE, *pairs), post.read("joined", EDGE)]), must, listing)
