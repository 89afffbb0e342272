"""The automatic mode from end to end: fit, index, score, cluster."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.lookup import look_up
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.summary import as_written, doubts, rule_findings, summarise
from samegrain.matching.blocking.search import Pairs
from samegrain.matching.columns.names import find_rows, qualified, record_ids
from samegrain.matching.labels.pool import draw_pool
from samegrain.matching.labels.review import Answered, decided_pairs, with_review
from samegrain.matching.model import recipe
from samegrain.matching.model.model import Model
from samegrain.matching.model.network import Networks
from samegrain.matching.model.weights import probability
from samegrain.matching.options import Options
from samegrain.matching.resolution import SIDES, Resolution, Summary, pair_table, row_table
from samegrain.matching.work import Runner


def resolve(
    tables: Sequence[pa.Table], options: Options, runner: Runner, networks: Networks | None = None
) -> Resolution:
    options = recipe.as_options(options).for_inputs([""] * len(tables))
    must, never = (find_rows(tables, options.id, decided_pairs(options, own), options.sources) for own in (True, False))
    index = fit_index(tables, options, runner, networks, closed=not options.top)
    model = index.model
    if options.top:
        return look_up(tables, index, runner, options.top, must, never, options.keep_pairs)
    pairs, compared = scored_pairs(index, runner, () if len(tables) == 2 and not index.split else None)
    labels, scores = recluster(index, pairs, must, never, options.clustering)
    summary = summarise(model, pairs, [*map(len, tables)], compared, options.clustering)
    summary["notes"][:0] = doubts(model, pairs, labels)
    if options.sources:
        summary["sources"] = [*options.sources]
    if model.has_rules:
        ids = record_ids(tables, options.id)
        names = ids[0] if len(ids) == 1 else qualified(ids, options.sources or SIDES)
        notes, summary["contradictions"] = rule_findings(
            index, labels, lambda row: names[row].as_py(), partial(as_written, tables, model)
        )
        summary["notes"][:0] = notes
    answered, resolution = Answered.of(must, never), conclude(model, options, row_table(labels, scores), pairs, summary)
    pool = partial(draw_pool, index, pairs, labels, answered.pairs)
    return with_review(resolution, tables, options, pairs, model.cut_bits, answered, pool)


def conclude(model: Model, options: Options, rows: pa.Table, pairs: Pairs, summary: Summary) -> Resolution:
    """The end of a run or of a load. `pairs` name rows of `rows`."""
    clusters, matches = rows["cluster_id"].to_numpy(), pairs.take(pairs.score >= model.cut_bits)
    summary["clusters"] = int(clusters.max(initial=0))
    if len(model.alignments) == 2:  # a pair that lost to a rival is no match
        matches = matches.take(clusters[matches.left] == clusters[matches.right])
        summary["matches"] = len(matches.score)
    kept = pair_table(matches.left, matches.right, probability(matches.score)) if options.keep_pairs else None
    return Resolution(rows, summary, kept, recipe=recipe.dumps(model))


def warm_up(runner: Runner) -> None:
    """Compile every kernel of this mode."""
    names = ["ada lovelace", "ada lovelace", "ada lovelase", "alan turing"]
    resolve([pa.table({"name": names})], Options(never_match=[("1", "4")], must_agree=["name"]), runner)
    resolve([pa.table({"name": names})], Options(), runner)
