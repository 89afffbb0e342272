"""Scores pairs as `link` does where they cross sources, and as `dedupe` does within one.

Two files usually overlap far more than either repeats itself, and a record's rivals are those of its own source. So
each source that came as a file has a link model against each source before it. These share the fields, frequencies
and search of the dataset's model, and so its encoded records.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.datasets.pages import Rows
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.learning import learn
from samegrain.matching.auto.pairs import Found, scored_pairs
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.search import distinct_pairs, join_pairs, pair_numbers
from samegrain.matching.labels.learning import learn_from_labels
from samegrain.matching.model import recipe
from samegrain.matching.model.model import Model, unlearned
from samegrain.matching.work import Runner

Link = tuple[int, int]
"""The numbers of two sources, the earlier first."""
Links = Mapping[Link, Model]

LEAST_RECORDS = 50
"""On each side, to learn from."""
MOST_LINKS = 28
"""Those between eight sources. Each costs a pass over its two at every training. Any further two sources are scored
by the dataset's own model."""


def wanted_links(version: Version) -> list[Link]:
    """Those that a training would now learn a model for. A recipe is the user's own model, for every pair."""
    sources = version.manifest.sources
    large = [number for number, source in enumerate(sources) if source.records >= LEAST_RECORDS]
    able = ((earlier, later) for at, later in enumerate(large) if sources[later].from_file for earlier in large[:at])
    return [] if "recipe" in version.manifest.options else [*islice(able, MOST_LINKS)]


def learn_links(version: Version, index: Index, runner: Runner) -> Links:
    links, blank = {}, replace(index.model, learned=unlearned(len(index.model.fields)))
    for link in wanted_links(version):
        part, order = _sides(index.under(blank), version.sources, link, version.rows())
        model = replace(blank, learned=learn(part, runner))
        places, decisions = np.full(index.size, -1), version.decisions
        places[order] = np.arange(len(order))
        pairs = np.sort(np.column_stack([places[decisions["first"]], places[decisions["second"]]]))
        if (across := (pairs[:, 0] >= 0) & (pairs[:, 0] < part.split) & (pairs[:, 1] >= part.split)).any():
            labelled = learn_from_labels(part.under(model), runner, pairs[across], decisions["same"][across])
            model = replace(model, learned=labelled)
        links[link] = model
    return links


def links_to_bytes(links: Links) -> bytes:
    return json.dumps([[*link, recipe.dumps(model)] for link, model in links.items()]).encode() if links else b""


def links_from_bytes(stored: bytes, model: Model) -> Links:
    links = {}
    for earlier, later, text in json.loads(stored or b"[]"):
        design, _, learned = recipe.loads(text)
        if not learned or design.fields != model.fields:
            raise InvalidInput("The stored model is damaged: its parts do not fit together.", "INVALID_MODEL")
        links[earlier, later] = replace(model, learned=learned)
    return links


def crosses(links: Iterable[Link], first: Any, second: Any) -> NDArray[np.bool_]:
    """For pairs of sources, in either order: whether they are the two of one of the links."""
    return np.isin(pair_numbers(first, second), pair_numbers(*np.array([*links], np.int64).reshape(-1, 2).T))


def dataset_pairs(
    index: Index, links: Links, sources: NDArray[np.int16], runner: Runner, rows: Rows, stage: str = "compare"
) -> Found:
    """`scored_pairs` of some rows, with each pair under the model that is for it."""
    pairs, compared = scored_pairs(index, runner, rows, stage)
    if not links or not len(rows):
        return Found(pairs, compared)
    asked = np.zeros(index.size, bool)
    asked[rows] = True
    # For a few rows, their candidates stand for the dataset, so that the cost follows the rows.
    few = len(rows) * 2 * index.model.search.nearest < index.size
    scope = np.unique(np.concatenate([rows, pairs.left, pairs.right])) if few else np.flatnonzero(index.postings.alive)
    certain = pairs.score >= CERTAIN_BITS
    parts = [pairs.take(certain | ~crosses(links, sources[pairs.left], sources[pairs.right]))]
    for link, model in links.items():
        if np.isin(link, sources[scope]).all() and np.isin(link, sources[rows]).any():
            part, order = _sides(index.under(_without_identifiers(model)), sources, link, scope)
            across, more = scored_pairs(part, runner, None, f"{stage} across sources")
            across = across._replace(left=order[across.left], right=order[across.right])
            undecided = ~np.isin(pair_numbers(*across[:2]), pair_numbers(*pairs.take(certain)[:2]))
            parts.append(across.take(undecided & (asked[across.left] | asked[across.right])))
            compared += more
    return Found(distinct_pairs(join_pairs(parts)), compared)


def _without_identifiers(model: Model) -> Model:
    """Only the whole dataset shows whether too many records share a value, so its own model applies them."""
    fields = tuple(field._replace(identifier=False) for field in model.fields)
    return model if fields == model.fields else replace(model, fields=fields)


def _sides(index: Index, sources: NDArray[np.int16], link: Link, rows: Rows) -> tuple[Index, NDArray[np.int32]]:
    """An index of those `rows` that are of the two sources, as a left and a right table, and the row of each."""
    left, right = (rows[sources[rows] == source] for source in link)
    order = np.concatenate([left, right]).astype(np.int32)
    return Index.build(index.model, index.part(order).records, (len(left), len(right))), order
