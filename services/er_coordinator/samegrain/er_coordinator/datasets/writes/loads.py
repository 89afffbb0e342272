"""A job that adds its table to a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import MERGED, REMOVED, SPLIT
from samegrain.datasets.erasure import is_erased
from samegrain.datasets.sources.files import for_file
from samegrain.datasets.sources.reading import stored_values, unified_rows
from samegrain.datasets.training_options import (
    after_load,
    check_fit_for_datasets,
    pairings,
    training_options,
    under_dataset_columns,
)
from samegrain.datasets.transaction import Transaction
from samegrain.er_coordinator.datasets.runners import for_job
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.er_coordinator.jobs.state import JobRecord
from samegrain.errors import DATABASE_UNAVAILABLE, InvalidInput, WrongState
from samegrain.matching.auto.resolve import conclude
from samegrain.matching.auto.summary import as_written, doubts, rule_findings, summarise
from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs
from samegrain.matching.columns.names import find_column, find_rows
from samegrain.matching.labels.pool import Pool
from samegrain.matching.labels.review import Answered, with_review
from samegrain.matching.model import recipe
from samegrain.matching.normalise import as_text
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, row_table
from samegrain.matching.work import Runner
from samegrain.proto.v1.datasets_pb2 import WRITE_KIND_LOAD
from samegrain.report.changes import change_sentences
from samegrain.rpc.transport import retry

REMEMBERED_JOBS = 100
DATABASE_WAIT_S = 60.0
"""How long a load waits for a database that is down, as during its failover."""
MOST_PREVIEWED, MOST_NOTED = 1000, 10
_EVENTS = {MERGED: "merged", SPLIT: "split", REMOVED: "removed"}


class Load:
    def __init__(
        self, writer: DatasetWriter, job: JobRecord, table: pa.Table, options: Options, runner: Runner
    ) -> None:
        assert options.dataset and options.source and options.id
        self._writer, self._job, self._table, self._options = writer, job.id, table, recipe.as_options(options)
        check_fit_for_datasets(self._options)
        self._runner, self._owner = for_job(job.id, runner), job.owner
        self._dataset, self._source, self._id_column = options.dataset, options.source, options.id
        self._ids = _ids(table, options.id)
        self._absent: list[str] = []
        self._source_notes: list[str] = []
        self._replayed = False

    def run(self) -> Resolution:
        def attempt() -> Resolution:
            self._runner.check("begin")
            return self._writer.write(
                self._dataset, WRITE_KIND_LOAD, self._runner, self._apply, self._resolution, self._options.dry_run
            )

        return retry(attempt, DATABASE_WAIT_S, lambda error: error.reason == DATABASE_UNAVAILABLE)

    def _apply(self, transaction: Transaction) -> None:
        manifest, options = transaction.version.manifest, self._options
        if self._job in manifest.jobs:
            self._replayed = True
            transaction.rows = transaction.version.find(manifest.source_number(self._source), self._ids)
            return
        paired, given = pairings(manifest, options)
        source, table, self._source_notes = for_file(
            transaction.matcher, self._source, self._table, self._id_column, paired
        )
        training = after_load(manifest, training_options(under_dataset_columns(given, manifest, source)))
        transaction.retrain = training != manifest.options
        transaction.configure(options=training, shard_by=options.shard_by or manifest.shard_by)
        lacking = [name not in table.column_names for name in source.columns]
        values = transaction.version.patched(source, self._ids, stored_values(table, source), lacking)
        transaction.put(source, self._ids, values, options.with_erased)
        if options.snapshot:
            self._delete_absent(transaction, source.records)
        decided = [
            *options.labels,
            *((*p, True) for p in options.must_match),
            *((*p, False) for p in options.never_match),
        ]
        if decided:
            pairs = transaction.rows[find_rows([table], source.id_column, decided)]
            stored = np.asarray((pairs >= 0).all(axis=1))
            transaction.decide(pairs[stored], [same for _, _, same in compress(decided, stored)], self._owner)
        if transaction.changed:
            transaction.configure(jobs=(*manifest.jobs, self._job)[-REMEMBERED_JOBS:])

    def _delete_absent(self, transaction: Transaction, before: int) -> None:
        version = transaction.version
        own = version.rows(version.manifest.source_number(self._source))
        absent = own[~np.isin(own, transaction.rows)]
        many = len(absent) > before / 2 or len(absent) > max(before / 10, 10)
        if many and not (self._options.yes or self._options.dry_run):
            raise WrongState(
                f"This snapshot would delete {len(absent):,} of the {before:,} records of {self._source!r}, so nothing "
                "was changed. --dry-run previews it, and --yes goes ahead.",
                "MANY_DELETIONS",
            )
        self._absent = [version.pages.id(row) for row in absent[:MOST_PREVIEWED]]
        transaction.retire(absent)

    def _resolution(self, transaction: Transaction) -> Resolution:
        version, options, rows = transaction.version, self._options, transaction.rows
        stored = rows >= 0
        if self._replayed and not (stored | is_erased(version, self._source, self._ids)).all():
            raise WrongState("This load was applied, but some of its records have been deleted since.", "RECORDS_GONE")
        if not transaction.matcher.index:
            raise WrongState("Every record of this file was erased. --with-erased loads them again.", "RECORD_ERASED")
        # A record that is left out is alone and has no ID, like a new entity in a dry run.
        entities = np.where(stored, version.entities[rows], -len(version.entities) - 1 - np.arange(len(rows)))
        distinct, labels = np.unique(entities, return_inverse=True)
        drawn = pa.array(labels - (distinct < 0).sum(), mask=distinct[labels] < 0)
        extra = {"entity_id": pa.array(distinct[distinct > 0]).take(drawn)}
        if options.shard_by:
            shards = self._writer.shards(options.shard_by, distinct[distinct > 0])
            extra["shard"] = pa.array(shards, pa.string()).take(drawn)

        scores = version.scores[rows] * stored
        table = row_table(labels, scores)
        if (np.bincount(labels) == 1).any():  # alone in the file, a row may yet have partners in the dataset
            table = table.set_column(
                1, "match_score", pa.array(scores, mask=(scores == 0) & np.asarray(table[1].is_null()))
            )
        model, (found, compared) = transaction.matcher.model, transaction.found
        summary = summarise(model, found, [len(rows)], compared)
        if transaction.change.added == len(version.entities):
            summary["notes"][:0] = doubts(model, found, np.unique(version.entities, return_inverse=True)[1])
        if model.has_rules:
            live = version.rows()
            clusters = np.unique(version.entities[live], return_inverse=True)[1]
            notes, summary["contradictions"] = rule_findings(
                transaction.matcher.index.part(live),
                clusters,
                lambda row: version.key_of(live[row]),
                lambda row, field: as_written([unified_rows(version, live[[row]])[0]], model, 0, field),
            )
            summary["notes"][:0] = notes
        summary["dataset"] = self._report(transaction)
        summary["notes"][:0] = self._notes(transaction, summary["dataset"])
        places, backwards = np.full(len(version.entities), -1, np.int32), np.flatnonzero(stored)[::-1]
        places[rows[backwards]] = backwards
        pairs = self._pairs(transaction, places) if options.keep_pairs or options.keeps_questions else join_pairs([])
        own = distinct_pairs(pairs._replace(left=places[pairs.left], right=places[pairs.right]))
        resolution = replace(conclude(model, options, table, own, summary), extra=pa.table(extra))
        decided = (places[ends].astype(np.int64) for ends in version.constraints())
        answered = Answered.of(*(ends[(ends >= 0).all(axis=1)] for ends in decided))

        def pool() -> Pool:
            drawn = transaction.matcher.pool(pairs)
            return drawn._replace(left=places[drawn.left].astype(np.int64), right=places[drawn.right].astype(np.int64))

        return with_review(resolution, [self._table], options, own, model.cut_bits, answered, pool)

    def _pairs(self, transaction: Transaction, places: NDArray[np.int32]) -> Pairs:
        """Among the table's own rows, changed or not. `places` has the table's row for each of the dataset's, or -1."""
        found = transaction.found.pairs
        if transaction.change.added < len(rows := np.flatnonzero(places >= 0)):
            found = transaction.matcher.pairs(self._runner, rows, "list pairs").pairs
        return found.take((places[found.left] >= 0) & (places[found.right] >= 0))

    def _report(self, transaction: Transaction) -> dict[str, Any]:
        report = {field.name: getattr(transaction.change, field.name) for field in transaction.change.DESCRIPTOR.fields}
        if self._options.dry_run:
            report["deleted_ids"] = self._absent
            report["events"] = [
                {"kind": _EVENTS[kind], "entity_id": str(entity), "other_id": str(other) if other > 0 else None}
                for kind, entity, other, *_ in transaction.events[:MOST_PREVIEWED].tolist()
            ]
        return report

    def _notes(self, transaction: Transaction, report: Mapping[str, Any]) -> list[str]:
        notes = [change_sentences(self._dataset, transaction.change, self._options.dry_run)]
        if self._replayed:
            notes.append("An earlier attempt had already applied this load.")
        for event in report.get("events", [])[:MOST_NOTED]:
            ending = {"merged": "into", "split": "with some records going to"}.get(event["kind"])
            target = f" {ending} {event['other_id'] or 'a new entity'}" if ending else ""
            notes.append(f"Entity {event['entity_id']} would be {event['kind']}{target}.")
        if ids := report.get("deleted_ids"):
            notes.append(
                f"It would delete {', '.join(map(repr, ids[:MOST_NOTED]))}{' and more' * (len(ids) > MOST_NOTED)}."
            )
        return notes + self._source_notes


def _ids(table: pa.Table, id_column: str) -> pa.Array:
    if not len(table):
        raise InvalidInput("The table has no records.", "EMPTY_FILE")
    ids = as_text(table[find_column(table, id_column)])
    if ids.null_count:
        first = pc.index(ids.is_null(), True).as_py() + 1
        raise InvalidInput(
            f"A dataset needs an id for every record. {id_column!r} is empty in {ids.null_count:,} of them, "
            f"first in number {first:,}.",
            "MISSING_ID",
        )
    return ids
