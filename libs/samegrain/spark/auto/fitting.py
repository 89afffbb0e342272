"""Fits the model: Spark counts the frequencies, and the driver learns from random records and their candidates."""

from dataclasses import replace

import numpy as np

from samegrain.matching.auto.fitting import fit_model
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.learning import PROBES, Population
from samegrain.matching.blocking.keys import key_plan, plan_search
from samegrain.matching.compare.frequencies import count_frequencies
from samegrain.matching.labels.learning import searching_for
from samegrain.matching.model.model import Model, unlearned
from samegrain.matching.model.recipe import Recipe
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from samegrain.spark.auto.candidates import Finder, common_keys
from samegrain.spark.auto.sample import Sample
from samegrain.spark.listed import Listed
from samegrain.spark.parts import Held, Parts
from samegrain.spark.post import Messages, Post

COUNTED_PARTS = 8
"""Frequencies are counted on as many rows as so many parts hold."""


def prepare(stored: Messages, parts: Parts, given: Recipe, listed: Listed) -> tuple[Model, Finder]:
    """A model that has yet to learn, and the search for it."""
    labelled = np.unique(listed.labelled)
    counted = [size * COUNTED_PARTS // len(parts) + 1 for size in parts.sizes]

    def send_sample(post: Post) -> None:
        held = parts.stored(post)
        parts.send(post, "counted", 0, held, parts.sample(post.part, counted))
        parts.send(post, "labelled", 0, held, np.flatnonzero(np.isin(held.rows, labelled)))

    def count(post: Post) -> None:
        sample, fields = parts.receive(post, "counted"), given.design.fields
        frequencies = count_frequencies(fields, sample.records)
        search = given.search or plan_search(fields, frequencies, sample.records, sum(parts.sizes))
        learned = given.learned or unlearned(len(fields))
        model = Model(**vars(given.design), search=search, frequencies=frequencies, learned=learned)
        if len(labelled):
            held = parts.receive(post, "labelled")
            matches = listed.labelled[[label[2] for label in listed.labels]]
            model = searching_for(
                _searchable(model, parts, held), SerialRunner(), parts.pairs_among(held.rows, matches)
            ).model
        plan = key_plan(fields, frequencies, model.search, None)
        post.put("model", (model, Finder(parts, plan, common_keys(plan, sample, parts), labelled, 2 * PROBES)))

    [found] = stored.only("records").each(send_sample).step(count).collect().objects("model")
    return found  # type: ignore[no-any-return]


def fit(
    stored: Messages, voted: Messages, parts: Parts, model: Model, given: Recipe, options: Options, listed: Listed
) -> Sample:
    drawn = voted.only("probes", "sampled").collect()
    wanted = np.unique(drawn.read("sampled", np.int32))

    def send_sample(post: Post) -> None:
        held = parts.stored(post)
        parts.send(post, "sample", 0, held, np.flatnonzero(np.isin(held.rows, wanted)))

    held = parts.receive(stored.only("records").each(send_sample).collect(), "sample")
    index, probes = _searchable(model, parts, held), np.sort(parts.places(held.rows, drawn.read("probes", np.int32)))
    labelled, options = parts.pairs_among(held.rows, listed.labelled), replace(options, labels=listed.labels)
    model = fit_model(index, given, options, SerialRunner(), labelled, Population(parts.sizes, probes))
    return Sample(index.under(model), held.rows, options.clustering)


def _searchable(model: Model, parts: Parts, held: Held) -> Index:
    return Index.build(model, held.records, parts.sizes_among(held.rows), held.blocks if parts.passes else None)
