"""One write to a dataset, built in memory. A dry run or a failure drops it, and the database never sees it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import EVENT, Draw, Ids, among, inherit
from samegrain.datasets.manifest import Source
from samegrain.datasets.matcher import Matcher, alignment_of, caught_up, train
from samegrain.datasets.pages import Pages, Rows, as_page, named
from samegrain.datasets.sources import unified
from samegrain.datasets.version import DECISION, Version
from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.auto.clusters import Clusters, recluster, recluster_rows
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.blocking.search import join_pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.work import Runner
from samegrain.proto.v1.datasets_pb2 import DatasetChange

MAX_DECISIONS = 1_000_000
FEW_RECORDS = 200
_NO_ID = -1


def outgrown(trained_on: int, rows: int, records: int) -> bool:
    """Whether to train again: at each doubling, which in all costs two trainings of the final size, or halving.

    A model learned from few records is poor and quick to replace, so then a quarter more is enough. `rows` counts
    those left empty by changes, which a training also clears away.
    """
    growth = trained_on if trained_on >= FEW_RECORDS else trained_on // 4
    return rows >= trained_on + max(growth, 1) or 2 * records < trained_on


class Transaction:
    """Make changes, then `settle` once. `version` and `index` are then the new ones."""

    def __init__(self, base: Matcher) -> None:
        self.version, self.index = base.version, base.index
        self.change = DatasetChange(version=base.version.manifest.version)
        self.changed = self.retrain = False
        self.rows: Rows = np.empty(0, np.int64)
        """Of the records that `put` was given, in their order."""
        self.created: Ids = np.empty(0, np.int64)
        self.events: NDArray[Any] = np.empty(0, EVENT)
        self.pairs, self.compared = join_pairs([]), 0
        """What the new rows, or after a training all rows, were found to be like."""
        self.sources_with_deletions: set[str] = set()
        """Sources of which records were deleted."""
        self._touched: list[Ids] = [np.empty(0, np.int64)]
        """Entities that have lost a row, or that a decision concerns."""

    def configure(self, **fields: Any) -> None:
        """Change fields of the manifest."""
        if (manifest := replace(self.version.manifest, **fields)) != self.version.manifest:
            self.version, self.changed = replace(self.version, manifest=manifest), True

    def put(self, source: Source, ids: pa.Array, values: Sequence[pa.Array]) -> None:
        """Store records, in place of those with the same ids."""
        records, places = _without_repeats(as_page(ids, values))
        number = self._enter(source, records)
        rows = self.version.find(number, records["id"].combine_chunks())
        known = np.flatnonzero(rows >= 0)
        stored = named(self.version.pages.take(rows[known]), source.columns)
        unchanged = known[_equal(stored, named(records.take(known), source.columns))]
        fresh, first_row = np.delete(np.arange(len(rows)), unchanged), len(self.version.entities)
        self.change.unchanged, self.change.added = len(unchanged), len(rows) - len(known)
        self.change.updated = len(known) - len(unchanged)
        if len(fresh):
            self._append(number, records.take(fresh) if len(unchanged) else records, rows[fresh])
        rows[fresh] = first_row + np.arange(len(fresh))
        self.rows = rows[places]

    def delete(self, rows: Rows) -> None:
        if len(rows := np.unique(rows)):
            decisions = self.version.decisions
            lapsed = np.isin(decisions["first"], rows) | np.isin(decisions["second"], rows)
            self.version = replace(self.version, decisions=decisions[~lapsed])
            self._empty(rows)
            self.change.deleted += len(rows)
            self.sources_with_deletions |= {
                self.version.manifest.sources[at].name for at in np.unique(self.version.sources[rows])
            }

    def decide(self, pairs: NDArray[np.int64], verdicts: Sequence[bool | None]) -> None:
        """Whether each pair of rows is the same thing; None withdraws a decision. It replaces one made earlier."""
        if len(twice := pairs[pairs[:, 0] == pairs[:, 1]]):
            raise InvalidInput(f"A decision names {self._named(twice[0, 0])} twice.", "CONTRADICTORY_PAIRS")
        before = {(first, second): same for first, second, same in self.version.decisions.tolist()}
        given: dict[tuple[int, int], bool | None] = {}
        for (first, second), verdict in zip(np.sort(pairs).tolist(), verdicts, strict=True):
            if given.setdefault((first, second), verdict) != verdict:
                raise InvalidInput(
                    f"{self._named(first)} and {self._named(second)} are given two different verdicts. Keep one.",
                    "CONTRADICTORY_PAIRS",
                )
        news = {pair: verdict for pair, verdict in given.items() if before.get(pair) != verdict}
        if not news:
            return
        decisions = np.array([(*pair, same) for pair, same in (before | news).items() if same is not None], DECISION)
        if len(decisions) > MAX_DECISIONS:
            raise LimitExceeded(f"A dataset keeps at most {MAX_DECISIONS:,} decisions.", "TOO_MANY_DECISIONS")
        self.version, self.changed = replace(self.version, decisions=decisions), True
        self._check_decisions()
        self._touched.append(self.version.entities[np.array(list(news)).ravel()])

    def settle(self, runner: Runner, draw: Draw) -> None:
        """Cluster what the changes have touched, and give each cluster its ID."""
        if not (self.changed or self.retrain):
            return
        manifest = self.version.manifest.next()
        self.retrain |= outgrown(manifest.trained_on, len(self.version.entities), manifest.records)
        self.version = replace(
            self.version, manifest=replace(manifest, rebuilt=manifest.version) if self.retrain else manifest
        )
        touched = np.unique(np.concatenate(self._touched))
        rows, clusters = self._cluster_all(runner) if self.retrain else self._cluster_near(touched, runner)

        version, change = self.version, self.change
        ids, self.created, self.events = inherit(version.entities[rows], clusters.labels, touched[touched > 0], draw)
        change.created = len(self.created)
        self.events["version"], self.events["time_ms"] = manifest.version, manifest.written_ms
        _, change.merged, change.split, change.removed = np.bincount(self.events["kind"], minlength=4).tolist()
        change.version, change.retrained = manifest.version, self.retrain and self.index is not None
        entities, scores = version.entities.copy(), version.scores.copy()
        entities[rows], scores[rows] = ids, clusters.scores
        manifest = replace(
            version.manifest,
            entities=manifest.entities + change.created - change.merged - change.removed,
            decisions=len(version.decisions),
            events=manifest.events + len(self.events),
        )
        feed = np.concatenate([version.feed, self.events]) if len(self.events) else version.feed
        self.version, self.changed = (
            replace(version, manifest=manifest, entities=entities, scores=scores, feed=feed),
            True,
        )

    def _cluster_all(self, runner: Runner) -> tuple[Rows, Clusters]:
        self.rows = np.searchsorted(self.version.rows(), self.rows)
        trained = train(_compacted(self.version), runner)
        self.version, self.index = trained.version, trained.index
        rows = np.arange(len(self.version.entities))
        if not self.index:
            return rows, Clusters(rows, np.empty(0))
        self.pairs, self.compared = scored_pairs(self.index, runner, rows)
        return rows, recluster(self.index, self.pairs, *self.constraints())

    def _cluster_near(self, touched: Ids, runner: Runner) -> tuple[Rows, Clusters]:
        """The new rows, with the whole of each entity that is touched or has a row like one of them."""
        entities = self.version.entities
        new = np.arange(self.index.size if self.index else 0, len(entities))
        if not self.index or not (len(new) or len(touched)):
            return new, Clusters(new, np.empty(0))
        self.index = caught_up(self.index, self.version)
        self.pairs, self.compared = scored_pairs(self.index, runner, new[entities[new] != 0])
        alike = self.pairs.take(self.pairs.score >= self.index.model.floor)
        near = np.concatenate([touched, entities[new], entities[alike.left], entities[alike.right]])
        rows = np.flatnonzero(among(entities, near[near != 0]))
        return rows, recluster_rows(self.index, rows, runner, *self.constraints())[0]

    def constraints(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        decisions = self.version.decisions
        pairs = np.column_stack([decisions["first"], decisions["second"]]).astype(np.int64)
        return pairs[decisions["same"]], pairs[~decisions["same"]]

    def _check_decisions(self) -> None:
        same, different = self.constraints()
        rows = np.unique(np.concatenate([same, different]))
        groups = cluster("components", len(rows), *join_pairs([]), cut=0, must=np.searchsorted(rows, same))[0]
        ends = groups[np.searchsorted(rows, different)]
        if len(joined := different[ends[:, 0] == ends[:, 1]]):
            first, second = map(self._named, joined[0])
            raise InvalidInput(
                f"{first} and {second} would be decided different, and yet the same through other records. "
                "Change or forget one of those decisions first.",
                "CONTRADICTORY_PAIRS",
            )

    def _named(self, row: int) -> str:
        return repr(f"{self.version.source_of(row)}:{self.version.pages.id(row)[:200]}")

    def _enter(self, source: Source, records: pa.Table) -> int:
        manifest = self.version.manifest
        known = manifest.source(source.name)
        if self.index and (not source.alignment or (source.from_file and not source.records)):
            table = unified(source, named(records, source.columns))
            source = replace(source, alignment=alignment_of(self.index.model, table))
        # A column that the model has never seen is worth learning, but not at the price of a large training.
        self.retrain |= manifest.records < FEW_RECORDS and not set(source.readings) <= set(manifest.columns)
        self.configure(
            sources=tuple(source if s is known else s for s in manifest.sources) + (() if known else (source,))
        )
        return self.version.manifest.source_number(source.name)

    def _append(self, source: int, records: pa.Table, replaced: Rows) -> None:
        """A record that replaces another takes over its entity and its decisions."""
        version, updates = self.version, np.flatnonzero(replaced >= 0)
        entities, decisions = np.full(len(records), _NO_ID), version.decisions
        entities[updates] = version.entities[replaced[updates]]
        if len(updates) and len(decisions):
            moved = np.arange(len(version.entities))
            moved[replaced[updates]] = len(moved) + updates
            decisions = _renumbered(decisions, moved)
        self.version = replace(
            version,
            pages=version.pages.added(records),
            sources=np.append(version.sources, np.full(len(records), source, np.int16)),
            entities=np.append(version.entities, entities),
            scores=np.append(version.scores, np.zeros(len(records))),
            decisions=decisions,
        )
        self._count(source, len(records))
        if len(updates):
            self._empty(replaced[updates])

    def _empty(self, rows: Rows) -> None:
        version, entities = self.version, self.version.entities.copy()
        self._touched.append(entities[rows])
        entities[rows] = 0
        self.version = replace(version, pages=version.pages.erased(rows), entities=entities)
        for source, count in zip(*np.unique(version.sources[rows], return_counts=True), strict=True):
            self._count(source, -int(count))

    def _count(self, number: int, more: int) -> None:
        sources = list(self.version.manifest.sources)
        sources[number] = replace(sources[number], records=sources[number].records + more)
        self.configure(sources=tuple(sources))


def _compacted(version: Version) -> Version:
    rows = version.rows()
    if len(rows) == len(version.entities):
        return version
    return replace(
        version,
        pages=Pages().added(version.pages.take(rows)),
        sources=version.sources[rows],
        entities=version.entities[rows],
        scores=version.scores[rows],
        decisions=_renumbered(version.decisions, np.cumsum(version.entities != 0) - 1),
    )


def _renumbered(decisions: NDArray[Any], moved: Rows) -> NDArray[Any]:
    decisions = decisions.copy()
    decisions["first"], decisions["second"] = np.sort([moved[decisions["first"]], moved[decisions["second"]]], axis=0)
    return decisions


def _without_repeats(records: pa.Table) -> tuple[pa.Table, Rows]:
    """Each record once, and where each went. One may be given twice, but an id may not name two different ones."""
    ids = records["id"]
    first = pc.index_in(ids, ids.combine_chunks()).to_numpy()
    if not len(repeats := np.flatnonzero(first != np.arange(len(first)))):
        return records, first
    if len(clashes := repeats[~_equal(records.take(repeats), records.take(first[repeats]))]):
        raise InvalidInput(
            f"The id {ids[clashes[0]].as_py()[:200]!r} names two different records, numbers {first[clashes[0]] + 1:,} "
            f"and {clashes[0] + 1:,}. In a dataset each record of a source needs an id of its own.",
            "REPEATED_ID",
        )
    kept = np.delete(np.arange(len(first)), repeats)
    return records.take(kept), np.searchsorted(kept, first)


def _equal(a: pa.Table, b: pa.Table) -> NDArray[np.bool_]:
    same = np.ones(len(a), bool)
    for left, right in zip(a.columns, b.columns, strict=True) if len(a) else ():
        same &= pc.equal(pc.fill_null(left, ""), pc.fill_null(right, "")).to_numpy()
    return same
