"""One write to a dataset, built in memory. A dry run or a failure drops it, and the database never sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.datasets import decisions
from samegrain.datasets.clustering import cluster_all, cluster_near
from samegrain.datasets.entity_ids import EVENT, Draw, Ids, inherit
from samegrain.datasets.erasure import digests, is_erased, row_digests
from samegrain.datasets.history import log
from samegrain.datasets.linking import wanted_links
from samegrain.datasets.manifest import Manifest, Source
from samegrain.datasets.matcher import Matcher, alignment_of, is_outdated, reopened, train
from samegrain.datasets.pages import Rows, as_page, equal_rows, named, without_repeats
from samegrain.datasets.sources.reading import unified
from samegrain.datasets.version import Version, renumbered
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.logs import log as logger
from samegrain.matching.auto.pairs import Found
from samegrain.matching.blocking.search import join_pairs
from samegrain.matching.pipeline import SerialRunner
from samegrain.matching.work import Runner
from samegrain.proto.v1.datasets_pb2 import WRITE_KIND_LOAD, WRITE_KIND_RETRAIN, DatasetChange, WriteKind

FEW_RECORDS = 200
LARGE_WRITE = 0.2
"""A write that brings this share of the records trains again, at a cost in proportion to its own size."""
_NO_ID = -1


def outgrown(manifest: Manifest, rows: int) -> bool:
    """Whether to train again: at each doubling, which in all costs two trainings of the final size, or halving.

    A model learned from few records is poor and quick to replace, so then a quarter more is enough. `rows` counts
    those left empty by changes.
    """
    growth = manifest.trained_on if manifest.trained_on >= FEW_RECORDS else manifest.trained_on // 4
    return rows >= manifest.trained_rows + max(growth, 1) or 2 * manifest.records < manifest.trained_on


def open_matcher(version: Version, earlier: Matcher | None) -> Matcher:
    """A model of an older format is learned again, which makes a new version for the caller to commit."""
    if not is_outdated(version):
        return reopened(version, earlier)
    transaction = Transaction(Matcher(version, None), WRITE_KIND_RETRAIN)
    transaction.retrain = True
    transaction.settle(SerialRunner(), lambda _: np.empty(0, np.int64))
    return transaction.matcher


class Transaction:
    """Make changes to `version`, then `settle` once. `matcher` then has the new version."""

    def __init__(self, base: Matcher, kind: "WriteKind.ValueType") -> None:
        self.matcher, self.version, self._base = base, base.version, base.version
        self.change = DatasetChange(version=base.version.manifest.version)
        self.changed = False
        self.retrain = False
        """Whether to learn the model again. By itself that changes no entity."""
        self.recluster = False
        """Whether to cluster all the records afresh."""
        self.rows: Rows = np.empty(0, np.int64)
        """Of the records that `put` was given, in their order; -1 for one that was erased and is left out."""
        self.created: Ids = np.empty(0, np.int64)
        self.events: NDArray[Any] = np.empty(0, EVENT)
        self.found = Found(join_pairs([]), 0)
        """What the new rows, or on reclustering all rows, were found to be like."""
        self.sources_with_deletions: set[str] = set()
        self.destroys_values = False
        """Whether values are removed for good, so that no copy of them should be left."""
        self.before_training: Callable[[Version], object] = lambda _: None
        """It may refuse a training, by raising `LimitExceeded`."""
        self._kind, self._source, self._next = kind, -1, base.version.manifest.next()
        self._replaced: Rows = np.empty(0, np.int64)
        """For each new row, the row that the record had before, or -1."""
        self._fresh: Rows = np.empty(0, np.int64)
        """The new rows whose compared values are new."""
        self._opened: list[Ids] = [np.empty(0, np.int64)]
        """Entities that have lost a row, or that a decision concerns."""
        self._training_due = self._finished = False

    def configure(self, **fields: Any) -> None:
        """Change fields of the manifest."""
        if (manifest := self.version.manifest.but(**fields)) != self.version.manifest:
            self._edit(manifest=manifest)

    def put(self, source: Source, ids: pa.Array, values: Sequence[pa.Array], with_erased: bool = False) -> None:
        """Store records, in place of those with the same ids."""
        records, places = without_repeats(as_page(ids, values))
        self._source = number = self._enter(source, records)
        version, ids = self.version, records["id"].combine_chunks()
        latest = version.latest(number, ids)
        rows = version.live(latest)
        known, unknown = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        stored = named(version.pages.take(rows[known]), source.columns)
        given = named(records.take(known), source.columns)
        unchanged = known[equal_rows(stored, given)]
        suppressed = unknown[self._suppressed(source, ids.take(unknown), with_erased)]
        self.change.unchanged, self.change.suppressed = len(unchanged), len(suppressed)
        if len(new := np.delete(np.arange(len(rows)), np.append(unchanged, suppressed))):
            # A change that the model cannot see is no reason to cluster again.
            compared = _compared_columns(version.manifest.sources[number])
            fresh = ~np.isin(new, known[equal_rows(stored.select(compared), given.select(compared))])
            before = rows[new][fresh]
            self._opened.append(version.entities[before[before >= 0]])
            self.append(number, records if len(new) == len(records) else records.take(new), latest[new])
            rows[new] = len(version.entities) + np.arange(len(new))
            self._fresh = np.append(self._fresh, rows[new][fresh])
        self.rows = rows[places]

    def append(self, source: int, records: pa.Table, latest: Rows) -> None:
        """New rows. Each takes over the decisions of its record's `latest` row, and its entity if it has one."""
        version, replaced = self.version, self.version.live(latest)
        updates, verdicts = np.flatnonzero(replaced >= 0), version.verdicts
        entities, scores = np.full(len(records), _NO_ID), np.zeros(len(records))
        entities[updates], scores[updates] = version.entities[replaced[updates]], version.scores[replaced[updates]]
        if len(verdicts) and len(seen := np.flatnonzero(latest >= 0)):
            moved = np.arange(len(version.entities))
            moved[latest[seen]] = len(moved) + seen
            verdicts = renumbered(verdicts, moved)
        self._edit(
            pages=version.pages.added(records),
            sources=np.append(version.sources, np.full(len(records), source, np.int16)),
            entities=np.append(version.entities, entities),
            scores=np.append(version.scores, scores),
            verdicts=verdicts,
        )
        self._replaced = np.append(self._replaced, replaced)
        self.change.added += len(records) - len(updates)
        self.change.updated += len(updates)
        self._count(source, len(records))
        self._empty(replaced[updates])

    def retire(self, rows: Rows) -> None:
        """Take records out of the dataset, and keep their values for a rollback. Their decisions end."""
        pairs = np.concatenate(self.version.constraints())
        ending = pairs[np.isin(pairs, rows).any(axis=1)]
        self._record(dict.fromkeys(map(tuple, ending.tolist())), {})
        self._opened.append(self.version.entities[rows])
        self._empty(rows)
        self.change.deleted += len(rows)

    def delete(self, rows: Rows) -> None:
        """For good: with every earlier row of these records, and their decisions. A row may be empty already."""
        if not len(rows := np.unique(rows)):
            return
        version, every = self.version, [rows]
        for number in np.unique(version.sources[rows]).tolist():
            self.sources_with_deletions.add(version.manifest.sources[number].name)
            ids = version.pages.take(rows[version.sources[rows] == number])["id"].combine_chunks()
            every.append(version.ever(number, ids.drop_null())[0])
        rows, verdicts = np.unique(np.concatenate(every)), version.verdicts
        lapsed = np.isin(verdicts["first"], rows) | np.isin(verdicts["second"], rows)
        self._edit(verdicts=verdicts[~lapsed])
        self._blank(rows)
        self.retire(rows[version.entities[rows] != 0])

    def erase(self, rows: Rows, replaced: Rows) -> None:
        """Delete records and keep them from coming back. Of the `replaced` rows, only the values go."""
        self._blank(replaced)
        self._edit(erased=np.union1d(self.version.erased, row_digests(self.version, rows)))
        self.delete(rows)

    def decide(
        self, pairs: NDArray[np.int64], verdicts: Sequence[bool | None], principal: str, reviewer: str = ""
    ) -> None:
        """Whether each pair of rows is the same thing; None withdraws a decision. It replaces one made earlier."""
        authors = decisions.with_author(self.version.manifest, principal, reviewer)
        if news := decisions.changed_by(self.version, pairs, verdicts):
            self.configure(authors=authors)
            self._record(news, dict.fromkeys(news, (self._next.written_ms, authors.index((principal, reviewer)))))

    def keep_decisions(self, wanted: NDArray[Any]) -> None:
        """Make these the decisions in force, each with its own time and author."""
        before, after = decisions.by_pair(self.version.decisions), decisions.by_pair(wanted)
        news = {pair: after.get(pair) for pair in before | after if before.get(pair) != after.get(pair)}
        self._record(news, dict(zip(after, wanted[["time_ms", "author"]].tolist(), strict=True)))

    def settle(self, runner: Runner, draw: Draw) -> None:
        """Cluster what the changes have touched, and give each cluster its ID."""
        if self._finished or not (self.changed or self.retrain):
            return
        self._advance()
        self.adopt(self._trained(runner) or reopened(self.version, self.matcher))
        version, opened = self.version, np.unique(np.concatenate(self._opened))
        entities, scores, opened = version.entities.copy(), version.scores.copy(), opened[opened > 0]
        rows, labels = np.empty(0, np.int64), np.empty(0, np.int64)
        if self.matcher.index and (self.recluster or len(self._fresh) or len(opened)):
            rows, (labels, best), self.found = (
                cluster_all(self.matcher, runner)
                if self.recluster
                else cluster_near(self.matcher, self._fresh[entities[self._fresh] != 0], opened, runner)
            )
            scores[rows] = best
        entities[rows], self.created, events = inherit(entities[rows], labels, opened, draw)
        self.finish(entities, scores, events)
        self.adopt(replace(self.matcher, version=self.version))

    def finish(self, entities: Ids, scores: NDArray[np.float64], events: NDArray[Any]) -> None:
        """Make the new version, with this entity and score for each row, and log it."""
        self._advance()
        version, change, manifest = self.version, self.change, self.version.manifest
        events["version"], events["time_ms"] = manifest.version, manifest.written_ms
        changes = self._changes(entities, scores)
        change.version, change.created = manifest.version, len(self.created)
        _, change.merged, change.split, change.removed, change.restored = np.bincount(events["kind"], None, 5).tolist()
        stayed = changes[(changes["before"] != 0) & (changes["entity"] != 0)]
        change.moved = int(np.count_nonzero(stayed["before"] != stayed["entity"]))
        write = manifest.version, manifest.written_ms, self._kind, self._source
        self._edit(
            manifest=manifest.but(
                entities=manifest.entities + change.created + change.restored - change.merged - change.removed,
                decisions=len(version.decisions),
                events=manifest.events + len(events),
                erased=len(version.erased),
            ),
            entities=entities,
            scores=scores,
            feed=np.concatenate([version.feed, events]) if len(events) else version.feed,
            changes=version.changes.added(changes),
            writes=version.writes.added(np.array([(*write, *(getattr(change, n) for n in log.COUNTS))], log.WRITE)),
        )
        self.events, self._finished = events, True

    def adopt(self, matcher: Matcher) -> None:
        self.matcher, self.version = matcher, matcher.version

    def entities_replaced(self) -> Ids:
        """For each new row, the entity that its record had, or 0."""
        entities, updates = np.zeros(len(self._replaced), np.int64), self._replaced >= 0
        entities[updates] = self._base.entities[self._replaced[updates]]
        return entities

    def _edit(self, **fields: Any) -> None:
        self.version, self.changed = replace(self.version, **fields), True

    def _record(self, news: decisions.Verdicts, origins: Mapping[tuple[int, int], decisions.Origin]) -> None:
        if news:
            self._edit(verdicts=decisions.recorded(self.version, news, self._next.version, origins))
            decisions.check(self.version)
            self._opened.append(self.version.entities[np.array(list(news)).ravel()])

    def _advance(self) -> None:
        self.configure(version=self._next.version, etag=self._next.etag, written_ms=self._next.written_ms)

    def _trained(self, runner: Runner) -> Matcher | None:
        """With a new model, if one is asked for or due. A write does not fail for a training that was merely due."""
        manifest = self.version.manifest
        needed = self.retrain or not (self.matcher.index and self._base.manifest.records and manifest.records)
        links = {link for link in wanted_links(self.version) if self._source in link}
        if self._kind == WRITE_KIND_LOAD and links:
            source = manifest.sources[self._source]
            self._training_due |= not links <= self.matcher.links.keys() or source.records >= 2 * source.trained_on
        self._training_due |= len(self._fresh) >= LARGE_WRITE * manifest.records > 0
        if not (needed or self._training_due or outgrown(manifest, len(self.version.entities))):
            return None
        try:
            self.before_training(self.version)
            trained = train(self.version, runner)
        except (InvalidInput, LimitExceeded) as error:
            if needed:
                raise
            logger.warning("the model is kept as it was", dataset=manifest.name, reason=error.reason)
            return None
        self.change.retrained = trained.index is not None
        return trained

    def _changes(self, entities: Ids, scores: NDArray[np.float64]) -> NDArray[Any]:
        base, size = self._base, len(self._base.entities)
        old = np.flatnonzero(
            (base.entities != entities[:size]) | ((base.scores != scores[:size]) & (base.entities != 0))
        )
        kinds = np.select(
            [np.isin(old, self._replaced), entities[old] == 0, entities[old] != base.entities[old]],
            [log.REPLACED, log.DELETED, log.MOVED],
            log.RESCORED,
        )
        rows = np.append(old, np.arange(size, len(entities)))
        return log.changes_of(
            self._next.version,
            kind=np.append(kinds, np.where(self._replaced < 0, log.ADDED, log.UPDATED)),
            row=rows,
            source=self.version.sources[rows],
            before=np.append(base.entities[old], self.entities_replaced()),
            entity=entities[rows],
            score=scores[rows],
        )

    def _suppressed(self, source: Source, ids: pa.Array, with_erased: bool) -> NDArray[np.bool_]:
        """Which of these ids were erased and stay out. `with_erased` lets them in, and drops their tombstones."""
        if (found := is_erased(self.version, source.name, ids)).any() and with_erased:
            lifted = digests(self.version.manifest.lineage, source.name, ids.filter(found))
            self._edit(erased=np.setdiff1d(self.version.erased, lifted))
        return found & (not with_erased)

    def _enter(self, source: Source, records: pa.Table) -> int:
        manifest, index = self.version.manifest, self.matcher.index
        if index and (not source.alignment or (source.from_file and not source.records)):
            source = source.but(alignment=alignment_of(index.model, unified(source, named(records, source.columns))))
        # A column that the model has never seen is worth learning, but not at the price of a large training.
        self._training_due |= manifest.records < FEW_RECORDS and not set(source.readings) <= set(manifest.columns)
        self.configure(sources=manifest.with_source(source))
        return self.version.manifest.source_number(source.name)

    def _blank(self, rows: Rows) -> None:
        self._edit(pages=self.version.pages.erased(rows))
        self.destroys_values = True

    def _empty(self, rows: Rows) -> None:
        if len(rows):
            entities = self.version.entities.copy()
            entities[rows] = 0
            self._edit(entities=entities)
            for source, count in zip(*np.unique(self.version.sources[rows], return_counts=True), strict=True):
                self._count(source, -int(count))

    def _count(self, number: int, more: int) -> None:
        manifest = self.version.manifest
        source = manifest.sources[number]
        self.configure(sources=manifest.with_source(source.but(records=source.records + more)))


def _compared_columns(source: Source) -> list[str]:
    compared = {column for reading in source.alignment.values() for column in reading.columns}
    return sorted({own for name, reading in source.readings.items() if name in compared for own in reading.columns})
