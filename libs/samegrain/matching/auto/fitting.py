"""The first of the four steps: from tables to a frozen model, and the index that the fit searched."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.matching.auto.index import Index
from samegrain.matching.auto.labels import learn_from_labels
from samegrain.matching.auto.personal import with_implications, with_personal_fields, with_variant_fields
from samegrain.matching.auto.remarks import without_remarks
from samegrain.matching.auto.rivalry import infer_duplicates
from samegrain.matching.auto.texts import start_text, weigh_text
from samegrain.matching.auto.weighing import weigh_fields
from samegrain.matching.blocking.keys import plan_search
from samegrain.matching.columns.layout import lay_out
from samegrain.matching.columns.names import find_columns, find_rows
from samegrain.matching.columns.profiling import is_free_text
from samegrain.matching.compare.frequencies import count_frequencies, spread
from samegrain.matching.compare.records import Records, concatenate, encode
from samegrain.matching.model import recipe
from samegrain.matching.model.model import CODE, DATE, LIST, PROSE, TEXT, Model
from samegrain.matching.options import Options
from samegrain.matching.work import Runner


def fit_index(
    tables: Sequence[pa.Table], options: Options, runner: Runner, blocks: NDArray[Any] | None = None
) -> Index:
    """The tables' rows, left then right, under a model that is learned from them or read from `options.recipe`."""
    if options.id:
        find_columns(tables, options.id)
    replaying = options.recipe is not None
    model = recipe.loads_for(options, tables) if replaying else lay_out(tables, options)
    if options.duplicates:
        model = replace(model, duplicates=options.duplicates, ties=False)
    records = _encode_all(model, tables)
    if not replaying and not options.on and (fewer := without_remarks(model, records)) is not model:
        model, records = fewer, _encode_all(fewer, tables)
    if not replaying and _is_mostly_text(model, records):
        model = start_text(model, records)
    model = replace(model, frequencies=count_frequencies(model, records))
    if not replaying:
        model = replace(model, search=plan_search(model, records.size))
    index = Index.build(model, records, len(tables[0]) if len(tables) == 2 and len(tables[1]) else 0, blocks)
    if not replaying:
        index = _learn(index, runner, infer=bool(index.split and not options.duplicates))
        if options.labels:
            matching = np.array([label for _, _, label in options.labels])
            index = index.under(learn_from_labels(index, find_rows(tables, options.id, options.labels), matching))
    return index if options.threshold is None else index.under(replace(index.model, cut=options.threshold))


def _encode_all(model: Model, tables: Sequence[pa.Table]) -> Records:
    return concatenate([encode(model, *source) for source in zip(tables, model.alignments, strict=True)])


def _learn(index: Index, runner: Runner, infer: bool) -> Index:
    """Fields are weighed before duplicates are counted. Text learns from rivals, so it must know first who they are."""
    if not index.split:  # two sources may write one size differently, and there the right variant wins as a rival
        index = index.under(with_variant_fields(index.model, index.records))
    if index.model.method == "fields":
        index = index.under(with_personal_fields(index.model, index.records))
        index = index.under(with_implications(index, runner))
        index = index.under(weigh_fields(index, runner))
    if infer:
        index = index.under(replace(index.model, duplicates=infer_duplicates(index, runner)))
    return index.under(weigh_text(index, runner)) if index.model.method == "text" else index


def _is_mostly_text(model: Model, records: Records) -> bool:
    """Weighing fields takes three that vary, or two with a code or a date. It is crude on free text."""
    sample = records.take(spread(records.size, 1000))
    lengths = np.diff(sample.starts).reshape(sample.hashes.shape)
    kinds = model.scorer.kinds
    distinct = np.array([len(set(column.tolist()) - {0}) for column in sample.hashes.T])
    varied = (distinct >= min(12, sample.size // 4)) & (kinds != PROSE) & (kinds != LIST)
    if varied.sum() < 3 and not (
        varied.sum() == 2 and (varied & np.isin(kinds, (CODE, DATE)) & (distinct > sample.size / 4)).any()
    ):
        return True
    rows = spread(sample.size, 300)
    free = [at for at in np.flatnonzero(kinds >= TEXT) if is_free_text([sample.value(row, int(at)) for row in rows])]
    return bool(lengths[:, free].sum() > 0.6 * lengths.sum())
