"""The first of the four steps: from tables to a frozen model, and the index that the fit searched."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.matching.auto import recipe
from samegrain.matching.auto.frequencies import count_frequencies, spread
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.keys import plan_search
from samegrain.matching.auto.labels import learn_from_labels
from samegrain.matching.auto.layout import lay_out
from samegrain.matching.auto.model import LIST, PROSE, TEXT, Model
from samegrain.matching.auto.personal import implying_fields, personal_fields
from samegrain.matching.auto.records import Records, concatenate, encode
from samegrain.matching.auto.rivalry import infer_duplicates
from samegrain.matching.auto.texts import start_text, weigh_text
from samegrain.matching.auto.weighing import weigh_fields
from samegrain.matching.columns import find_columns, find_rows
from samegrain.matching.options import Options
from samegrain.matching.work import Runner

PROBES = 6000
"""The rows whose candidates a fit learns from."""
FORCE = []


def fit(tables: Sequence[pa.Table], options: Options, runner: Runner) -> Model:
    return fit_index(tables, options, runner).model


def fit_index(tables: Sequence[pa.Table], options: Options, runner: Runner) -> Index:
    """The tables' rows, left then right, under a model that is learned from them or read from `options.recipe`."""
    if options.id:
        find_columns(tables, options.id)
    if options.block:
        raise InvalidInput("The automatic mode finds its own candidates: --block needs a --scorer.", "INVALID_OPTIONS")
    model = lay_out(tables, options) if options.recipe is None else recipe.loads_for(options, tables)
    records = concatenate([encode(model, *source) for source in zip(tables, model.alignments, strict=True)])
    split = len(tables[0]) if len(tables) == 2 else 0
    if options.recipe is None:
        index = _learn(model, records, split, runner)
    else:
        index = Index.build(replace(model, frequencies=count_frequencies(model, records)), records, split)
    if options.labels:
        matching = np.array([label for _, _, label in options.labels])
        index = replace(index, model=learn_from_labels(index, find_rows(tables, options.id, options.labels), matching))
    model = index.model
    if options.threshold is not None:
        model = replace(model, cut=options.threshold)
    if options.duplicates:
        model = replace(model, duplicates=options.duplicates, ties=False)
    elif index.split and options.recipe is None:
        model = replace(model, duplicates=_duplicates(replace(index, model=model), runner))
    return replace(index, model=model)


def _learn(model: Model, records: Records, split: int, runner: Runner) -> Index:
    if FORCE == ["text"] or (not FORCE and _is_mostly_text(model, records)):
        model = start_text(model)
    model = replace(model, frequencies=count_frequencies(model, records))
    index = Index.build(replace(model, search=plan_search(model, records.size)), records, split)
    if model.method == "text":
        return replace(index, model=weigh_text(index, runner, _probes(index)))
    personal = personal_fields(model, records)
    index = replace(
        index, model=replace(index.model, fields=tuple(replace(f, personal=f.name in personal) for f in model.fields))
    )
    implied = implying_fields(index, runner)
    index = replace(
        index,
        model=replace(index.model, fields=tuple(replace(f, implied_by=implied[f.name]) for f in index.model.fields)),
    )
    return replace(index, model=weigh_fields(index, runner, spread(index.size, PROBES)))


def _is_mostly_text(model: Model, records: Records) -> bool:
    """Weighing fields takes three that tell records apart, and is crude where most of a record is one long text."""
    sample = records.take(spread(records.size, 1000))
    lengths = np.diff(sample.starts).reshape(sample.hashes.shape)
    kinds = model.scorer.kinds
    varied = np.array([len(np.unique(column[column != 0])) >= min(12, sample.size // 4) for column in sample.hashes.T])
    if (varied & (kinds != PROSE) & (kinds != LIST)).sum() < 3:
        return True
    free = [at for at, kind in enumerate(kinds) if kind >= TEXT and _is_free_text(sample, at)]
    return bool(lengths[:, free].sum() > 0.6 * lengths.sum())


def _is_free_text(sample: Records, field: int) -> bool:
    """Names and addresses have much the same number of words each time. Titles and descriptions do not."""
    words = [value.count(" ") + 1 for row in range(min(sample.size, 300)) if (value := sample.value(row, field))]
    return bool(words) and float(np.mean(words)) >= 2.5 and float(np.std(words)) >= 1.6


def _probes(index: Index) -> NDArray[np.int32]:
    """When linking, from the smaller table, whose rows are likelier to have a match."""
    if not index.split:
        return spread(index.size, PROBES)
    right = index.size - index.split
    return (
        spread(index.split, PROBES // 2) if index.split <= right else spread(right, PROBES // 2) + np.int32(index.split)
    )


def _duplicates(index: Index, runner: Runner) -> str:
    rows = np.concatenate([spread(index.split, 2000), index.split + spread(index.size - index.split, 2000)])
    found, _ = index.candidates(runner, "count partners", rows, index.model.cut_bits)
    return infer_duplicates(index, found)
