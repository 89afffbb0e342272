"""A version with its model and index. The model is learned from the stored records, and the index built from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import among
from samegrain.datasets.linking import Links, crosses, dataset_pairs, learn_links, links_from_bytes, links_to_bytes
from samegrain.datasets.manifest import Source
from samegrain.datasets.pages import Rows
from samegrain.datasets.sources.reading import unified, unified_rows
from samegrain.datasets.version import Version
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.lookup import thorough
from samegrain.matching.auto.pairs import Found
from samegrain.matching.auto.rules import CERTAIN_BITS, exclusive_labels, in_conflict, with_same_label
from samegrain.matching.blocking.search import Pairs, join_pairs
from samegrain.matching.columns.profiling import profile, sample_of
from samegrain.matching.compare.fields import DATE, NUMBER, Reading
from samegrain.matching.compare.records import Records, concatenate, encode, with_starts
from samegrain.matching.labels.pool import Pool, draw_pool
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
    links: Links = field(default_factory=dict)

    @property
    def model(self) -> Model:
        assert self.index, "an empty dataset has no model"
        return self.index.model

    def pairs(self, runner: Runner, rows: Rows, stage: str = "compare") -> Found:
        """The scored pairs that these rows find."""
        if not (self.index and len(rows)):
            return Found(join_pairs([]), 0)
        return dataset_pairs(self.index, self.links, self.version.sources, runner, rows, stage)

    def pool(self, pairs: Pairs) -> Pool:
        """Of some of its scored pairs, to choose questions from."""
        assert self.index
        sources, decisions = self.version.sources, self.version.decisions

        def models(drawn: Pairs) -> list[tuple[Model, NDArray[np.bool_]]]:
            ends = sources[drawn.left], sources[drawn.right]
            linked = [(model, crosses([link], *ends)) for link, model in self.links.items()]
            return [(self.model, ~crosses(self.links, *ends)), *linked]

        clusters = np.unique(self.version.entities, return_inverse=True)[1]
        answered = np.column_stack([decisions["first"], decisions["second"]])
        return draw_pool(self.index, pairs, clusters, answered, models)

    def search(self, queries: Records, source: int | None, top: int = 0) -> Pairs:
        """As `Index.search`. Queries of a known source are scored against other sources by the link models.

        With `top`, it searches as a lookup does, for so many candidates however poor.
        """

        def found(model: Model) -> Pairs:
            assert self.index
            index = self.index.under(model)
            return (thorough(index, top) if top else index).search(queries, poor_too=bool(top))

        pairs, sources = found(self.model), self.version.sources
        if source is not None and self.links:
            parts = [pairs.take(~crosses(self.links, source, sources[pairs.right]))]
            for link, model in self.links.items():
                if source in link:
                    across = found(model)
                    parts.append(across.take(crosses([link], source, sources[across.right])))
            pairs = join_pairs(parts)
        if any(field.must_agree for field in self.model.fields):
            pairs.score[self._in_conflict(queries, pairs)] = -CERTAIN_BITS
            pairs = pairs if top else pairs.take(pairs.score >= self.model.floor)
        return pairs.take(np.lexsort((pairs.right, -pairs.score, pairs.left)))

    def _in_conflict(self, queries: Records, pairs: Pairs) -> Rows:
        """The pairs whose query differs, where it must agree, from some record of the row's entity."""
        assert self.index
        entities = self.version.entities
        members = np.flatnonzero(among(entities, entities[pairs.right]))
        held = np.column_stack([entities[members], exclusive_labels(self.index, members)])
        members = members[np.unique(held, axis=0, return_index=True)[1]]
        pair, member = with_same_label(entities[pairs.right], entities[members], len(members))
        return pair[in_conflict(self.model, queries, pairs.left[pair], self.index.records, members[member])]


def is_outdated(version: Version) -> bool:
    """Whether its model is of an older format, and has to be learned again."""
    check_format("the dataset's model", version.manifest.model_format, MODEL_FORMAT)
    return bool(version.model) and version.manifest.model_format < MODEL_FORMAT


def reopened(version: Version, earlier: Matcher | None) -> Matcher:
    """Where `earlier` has the same model and the same numbering, only the rows that have changed are indexed."""
    if not version.model:
        return Matcher(version, None)
    if is_outdated(version):
        return train(version, SerialRunner())
    if earlier and earlier.index and earlier.version.model is version.model:
        same_rows = earlier.version.manifest.rebuilt == version.manifest.rebuilt
        index = caught_up(earlier.index, version) if same_rows else _built(earlier.model, version)
        return Matcher(version, index, earlier.links)
    model = model_from_bytes(version.model)
    return Matcher(version, _built(model, version), links_from_bytes(version.links, model))


def caught_up(index: Index, version: Version) -> Index:
    if index.size < len(version.entities):
        index = index.added(_encoded(index.model, version, np.arange(index.size, len(version.entities))))
    gone = np.flatnonzero(index.postings.alive & (version.entities == 0))
    return index.removed(gone) if len(gone) else index


def train(version: Version, runner: Runner) -> Matcher:
    """Learn a model from all the records, as a part of this version. Their entities stay as they are."""
    rows = version.rows()
    manifest = version.manifest.but(
        trained_on=len(rows),
        trained_rows=len(version.entities),
        model_format=MODEL_FORMAT,
        model_version=version.manifest.version,
    )
    if not len(rows):
        return Matcher(replace(version, manifest=manifest, model=b"", links=b""), None)
    table, own = unified_rows(version, rows)
    ends = (np.searchsorted(rows, version.decisions[end]) + 1 for end in ("first", "second"))
    labels = list(zip(*ends, version.decisions["same"].tolist(), strict=True))
    index = fit_index([table], Options(**manifest.options, labels=labels), runner)
    model, alone = index.model, len(own) == 1
    sources = tuple(
        source.but(
            alignment=model.alignments[0] if alone else alignment_of(model, own.get(source.name)),
            trained_on=source.records,
        )
        for source in manifest.sources
    )
    version = replace(version, manifest=manifest.but(sources=sources), model=model_to_bytes(model))
    if len(rows) < len(version.entities) or any(source.alignment != model.alignments[0] for source in sources):
        del index, table, own  # before another index is built
        index = _built(model, version)
    links = learn_links(version, index, runner)
    return Matcher(replace(version, links=links_to_bytes(links)), index, links)


def alignment_of(model: Model, table: pa.Table | None) -> Mapping[str, Reading]:
    """The model's own, but with dates and numbers as one source's `unified` table spells them."""
    alignment = dict(model.alignments[0])
    if table is not None and len(table) >= SPELLING_ROWS:
        sample = sample_of(table)
        for name, kind, *_ in model.fields:
            if kind in (DATE, NUMBER):
                alignment[name] = profile(sample, Reading(alignment[name].columns)).reading
    return alignment


def encoded(model: Model, source: Source, table: pa.Table) -> Records:
    """A table with some or all of a source's headers."""
    columns = unified(source, table)
    columns = columns if columns.num_columns else pa.table({"": pa.nulls(len(table))})
    return encode(model.fields, columns, source.alignment, model.raw)


def _built(model: Model, version: Version) -> Index:
    return caught_up(Index.build(model, _encoded(model, version, np.arange(len(version.entities)))), version)


def _encoded(model: Model, version: Version, rows: Rows) -> Records:
    """An empty row has no values, whatever it keeps for a rollback."""
    live = version.entities[rows] != 0
    done, filled = [], rows[live]
    for start in range(0, len(filled), ENCODED_AT_ONCE):
        parts = list(version.by_source(filled[start : start + ENCODED_AT_ONCE]))
        records = concatenate([encoded(model, source, table) for source, _, table in parts], len(model.fields))
        order = np.concatenate([places for _, places, _ in parts])
        done.append(records if (np.diff(order) > 0).all() else records.take(np.argsort(order)))
    records = concatenate(done, len(model.fields))
    if live.all():
        return records
    shape = len(rows), len(model.fields)
    lengths, hashes = np.zeros(shape, np.int64), np.zeros(shape, np.uint32)
    lengths[live], hashes[live] = np.diff(records.starts).reshape(-1, shape[1]), records.hashes
    return with_starts(records.text, np.append(0, np.cumsum(lengths)), hashes)
