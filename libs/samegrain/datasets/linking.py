"""Scores pairs as `link` does where they cross sources, and as `dedupe` does within one.

Two files usually overlap far more than either repeats itself, and a record's rivals are those of its own source. So
each source that came as a file has a link model, against the sources before it. It shares the fields, frequencies
and search of the dataset's model, and so its encoded records.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.datasets.pages import Rows
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.learning import learn, learn_from_labels
from samegrain.matching.auto.pairs import Found, scored_pairs
from samegrain.matching.auto.rules import CERTAIN_BITS
from samegrain.matching.blocking.search import distinct_pairs, join_pairs, pair_numbers
from samegrain.matching.model import recipe
from samegrain.matching.model.model import Model, unlearned
from samegrain.matching.work import Runner

Links = Mapping[int, Model]
"""By the number of the later source."""

LEAST_RECORDS = 50
"""On each side, to learn from."""
MOST_LINKS = 16
"""Each costs a pass over the dataset at every training. Further sources are scored by the dataset's own model."""
MOST_SHARED = 0.25
"""Of the earlier sources' records, those in an entity with another of these sources."""


def linked_sources(version: Version) -> list[int]:
    """Those that a training would now learn a link model for. A recipe is the user's own model, for every pair."""
    manifest = version.manifest
    before = np.cumsum([0, *(source.records for source in manifest.sources)])
    able = [
        number
        for number, source in enumerate(manifest.sources)
        if source.from_file and min(source.records, before[number]) >= LEAST_RECORDS
    ]
    return [] if "recipe" in manifest.options else [each for each in able[:MOST_LINKS] if not _overlap(version, each)]


def _overlap(version: Version, before: int) -> bool:
    """Whether the sources before one hold the same things. A link model would take their records for rivals."""
    if before < 2:
        return False
    rows = np.flatnonzero((version.sources < before) & (version.entities > 0))
    _, first, entity = np.unique(version.entities[rows], return_index=True, return_inverse=True)
    shared = np.zeros(len(first), bool)
    shared[entity[version.sources[rows] != version.sources[rows[first]][entity]]] = True
    return bool(shared[entity].sum() > MOST_SHARED * len(rows))


def learn_links(version: Version, index: Index, runner: Runner) -> Links:
    links, blank = {}, replace(index.model, learned=unlearned(len(index.model.fields)))
    for source in linked_sources(version):
        part, order = _sides(index.under(blank), version.sources, source, version.rows())
        model = replace(blank, learned=learn(part, runner))
        places, decisions = np.full(index.size, -1), version.decisions
        places[order] = np.arange(len(order))
        pairs = np.sort(np.column_stack([places[decisions["first"]], places[decisions["second"]]]))
        if (across := (pairs[:, 0] >= 0) & (pairs[:, 0] < part.split) & (pairs[:, 1] >= part.split)).any():
            labelled = learn_from_labels(part.under(model), pairs[across], decisions["same"][across])
            model = replace(model, learned=labelled)
        links[source] = model
    return links


def links_to_bytes(links: Links) -> bytes:
    return json.dumps({source: recipe.dumps(model) for source, model in links.items()}).encode() if links else b""


def links_from_bytes(stored: bytes, model: Model) -> Links:
    links = {}
    for source, text in dict(json.loads(stored or b"{}")).items():
        design, _, learned = recipe.loads(text)
        if not learned or design.fields != model.fields:
            raise InvalidInput("The stored model is damaged: its parts do not fit together.", "INVALID_MODEL")
        links[int(source)] = replace(model, learned=learned)
    return links


def link_between(first: Any, second: Any) -> NDArray[Any]:
    """For pairs of sources: the one whose link model scores their records if it has one, or -1 if they are one."""
    return np.where(first == second, -1, np.maximum(first, second))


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
    parts = [pairs.take(certain | ~np.isin(link_between(sources[pairs.left], sources[pairs.right]), list(links)))]
    for source, model in links.items():
        if (sources[scope] == source).any() and (sources[scope] < source).any():
            part, order = _sides(index.under(_without_identifiers(model)), sources, source, scope)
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


def _sides(index: Index, sources: NDArray[np.int16], source: int, rows: Rows) -> tuple[Index, NDArray[np.int32]]:
    """An index of `rows` with the earlier sources on the left and this one on the right, and the row of each."""
    left, right = rows[sources[rows] < source], rows[sources[rows] == source]
    order = np.concatenate([left, right]).astype(np.int32)
    return Index.build(index.model, index.part(order).records, (len(left), len(right))), order
