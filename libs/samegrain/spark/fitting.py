"""Fits the model: Spark counts the frequencies, and the driver learns from random records and their candidates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samegrain.matching.auto.fitting import fit_model
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.learning import PROBES, Population
from samegrain.matching.blocking.keys import key_plan, plan_search
from samegrain.matching.clustering import cluster
from samegrain.matching.columns.names import find_columns, find_rows
from samegrain.matching.compare.fields import sample_rows
from samegrain.matching.compare.frequencies import count_frequencies
from samegrain.matching.labels.learning import MOST_LABELS, searching_for
from samegrain.matching.model.model import Model, unlearned
from samegrain.matching.model.recipe import Recipe
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from samegrain.spark.candidates import Finder, common_keys
from samegrain.spark.parts import Held, Parts
from samegrain.spark.post import Array, Messages, Post

COUNTED_PARTS = 8
"""Frequencies are counted on as many rows as so many parts hold."""


class Listed(NamedTuple):
    """The pairs of rows that the user named, each shaped (pairs, 2)."""

    must: Array
    """Each has the first row of a group that must match, then another row of it."""
    never: Array
    labelled: Array
    """Those that are learned from."""
    labels: Sequence[tuple[str, str, bool]]


def find_listed(stored: Messages, parts: Parts, empty: Sequence[pa.Table], options: Options, given: Recipe) -> Listed:
    """A label is also a decision about its own pair."""
    must = [*options.must_match, *(pair for pair in options.labels if pair[2])]
    never = [*options.never_match, *(pair for pair in options.labels if not pair[2])]
    labels = [] if given.learned else [options.labels[at] for at in sample_rows(len(options.labels), MOST_LABELS)]
    names = {str(name) for pair in (*must, *never) for name in pair[:2]}
    names |= {name.removeprefix(f"{source}:") for name in names for source in options.sources}
    if not names:
        none = np.empty((0, 2), np.int32)
        return Listed(none, none, none, ())
    found = [*stored.only("ids").each(partial(_find_ids, parts, pa.array([*names]))).collect().objects("found")]
    ids, rows = (pa.concat_arrays(own) for own in zip(*found, strict=True))
    tables, headers = parts.table(np.asarray(rows)), find_columns(empty, options.id or "")
    named = [pa.table({own.column_names[headers[at]]: ids.filter(tables == at)}) for at, own in enumerate(empty)]
    rows = np.asarray(rows)[np.argsort(tables, kind="stable")]
    places = [find_rows(named, options.id, pairs, options.sources) for pairs in (must, never, labels)]
    firsts = cluster("components", len(rows), *np.empty((3, 0)), cut=1, must=places[0], never=places[1])[0]
    groups = np.column_stack([rows[firsts], rows])[rows[firsts] != rows]
    return Listed(groups, rows[places[1]], rows[places[2]], labels)


def _find_ids(parts: Parts, names: pa.Array, post: Post) -> None:
    [ids] = map(pa.concat_arrays, post.objects("ids"))
    wanted = pc.is_in(ids, names)
    post.put("found", (ids.filter(wanted), pa.array(parts.rows(post.part)).filter(wanted)))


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
            model = searching_for(_searchable(model, parts, held), SerialRunner(), _places(parts, held, matches)).model
        plan = key_plan(fields, frequencies, model.search, None)
        post.put("model", (model, Finder(parts, plan, common_keys(plan, sample, parts), labelled, 2 * PROBES)))

    [found] = stored.only("records").each(send_sample).step(count).collect().objects("model")
    return found  # type: ignore[no-any-return]


def fit(
    stored: Messages, voted: Messages, parts: Parts, model: Model, given: Recipe, options: Options, listed: Listed
) -> Index:
    """The sample, under the fitted model."""
    drawn = voted.only("probes", "sampled").collect()
    wanted = np.unique(drawn.read("sampled", np.int32))

    def send_sample(post: Post) -> None:
        held = parts.stored(post)
        parts.send(post, "sample", 0, held, np.flatnonzero(np.isin(held.rows, wanted)))

    held = parts.receive(stored.only("records").each(send_sample).collect(), "sample")
    index, probes = _searchable(model, parts, held), np.sort(parts.places(held.rows, drawn.read("probes", np.int32)))
    labelled, options = _places(parts, held, listed.labelled), replace(options, labels=listed.labels)
    return index.under(fit_model(index, given, options, SerialRunner(), labelled, Population(parts.sizes, probes)))


def _searchable(model: Model, parts: Parts, held: Held) -> Index:
    return Index.build(model, held.records, parts.sizes_among(held.rows), held.blocks if parts.passes else None)


def _places(parts: Parts, held: Held, pairs: Array) -> Array:
    return parts.places(held.rows, pairs.ravel()).astype(np.int64).reshape(-1, 2)
