"""A version with its model and index. The model is learned from the stored records, and the index built from them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from samegrain.datasets.manifest import Source
from samegrain.datasets.pages import Rows
from samegrain.datasets.sources import unified, unified_rows
from samegrain.datasets.version import Version
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.index import Index
from samegrain.matching.columns.profiling import profile, sample_of
from samegrain.matching.compare.fields import DATE, NUMBER, Reading
from samegrain.matching.compare.records import Records, concatenate, encode
from samegrain.matching.model.model import MODEL_FORMAT, Model
from samegrain.matching.model.stored import model_from_bytes, model_to_bytes
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.work import Runner
from samegrain.versions import check_format

SPELLING_ROWS = 50
"""Fewer cannot show how a source spells its dates and numbers."""
ENCODED_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Matcher:
    version: Version
    index: Index | None
    """Its rows are the version's. An empty dataset has none."""


def open_matcher(version: Version, earlier: Matcher | None) -> Matcher:
    """Where `earlier` has the same model, only the rows that have changed are indexed.

    A model of an older format is learned again, which makes a new version for the caller to commit.
    """
    if not version.model:
        return Matcher(version, None)
    check_format("the dataset's model", version.manifest.model_format, MODEL_FORMAT)
    if version.manifest.model_format < MODEL_FORMAT:
        return train(replace(version, manifest=version.manifest.next()), SerialRunner())
    if earlier and earlier.index and earlier.version.model is version.model:
        return Matcher(version, caught_up(earlier.index, version))
    model = model_from_bytes(version.model)
    return Matcher(version, _built(model, version))


def caught_up(index: Index, version: Version) -> Index:
    if index.size < len(version.entities):
        index = index.added(_encoded(index.model, version, np.arange(index.size, len(version.entities))))
    gone = np.flatnonzero(index.postings.alive & (version.entities == 0))
    return index.removed(gone) if len(gone) else index


def train(version: Version, runner: Runner) -> Matcher:
    """Learn a model from all the records. Their entities stay as they are."""
    manifest, rows = version.manifest, version.rows()
    if not len(rows):
        return Matcher(replace(version, manifest=replace(manifest, trained_on=0), model=b""), None)
    table, own = unified_rows(version, rows)
    ends = (np.searchsorted(rows, version.decisions[end]) + 1 for end in ("first", "second"))
    labels = list(zip(*ends, version.decisions["same"].tolist(), strict=True))
    index = fit_index([table], Options(**manifest.options, labels=labels), runner)
    model, alone = index.model, len(own) == 1
    sources = tuple(
        replace(source, alignment=model.alignments[0] if alone else alignment_of(model, own.get(source.name)))
        for source in manifest.sources
    )
    manifest = replace(manifest, sources=sources, trained_on=len(rows), model_format=MODEL_FORMAT)
    version = replace(version, manifest=manifest, model=model_to_bytes(model))
    reusable = len(rows) == len(version.entities) and all(source.alignment == model.alignments[0] for source in sources)
    return Matcher(version, index if reusable else _built(model, version))


def alignment_of(model: Model, table: pa.Table | None) -> Mapping[str, Reading]:
    """The model's own, but with dates and numbers as one source's `unified` table spells them."""
    alignment = dict(model.alignments[0])
    if table is not None and len(table) >= SPELLING_ROWS:
        sample = sample_of(table)
        for field in model.fields:
            if field.kind in (DATE, NUMBER):
                alignment[field.name] = profile(sample, Reading(alignment[field.name].columns)).reading
    return alignment


def encoded(model: Model, source: Source, table: pa.Table) -> Records:
    """A table with some or all of a source's headers."""
    columns = unified(source, table)
    columns = columns if columns.num_columns else pa.table({"": pa.nulls(len(table))})
    return encode(model.fields, columns, source.alignment, model.raw)


def _built(model: Model, version: Version) -> Index:
    return caught_up(Index.build(model, _encoded(model, version, np.arange(len(version.entities)))), version)


def _encoded(model: Model, version: Version, rows: Rows) -> Records:
    done = []
    for start in range(0, len(rows), ENCODED_AT_ONCE):
        parts = list(version.by_source(rows[start : start + ENCODED_AT_ONCE]))
        records = concatenate([encoded(model, source, table) for source, _, table in parts])
        order = np.concatenate([places for _, places, _ in parts])
        done.append(records if (np.diff(order) > 0).all() else records.take(np.argsort(order)))
    return concatenate(done)
