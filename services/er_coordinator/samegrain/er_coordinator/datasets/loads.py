"""A job that adds its table to a dataset."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.entity_ids import MERGED, REMOVED, SPLIT
from samegrain.datasets.manifest import Manifest
from samegrain.datasets.sources import for_file, stored_values
from samegrain.datasets.transaction import Transaction
from samegrain.er_coordinator.datasets.runners import for_job
from samegrain.er_coordinator.datasets.writer import DatasetWriter
from samegrain.errors import InvalidInput, WrongState
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.auto.resolve import conclude
from samegrain.matching.auto.summary import doubts, summarise
from samegrain.matching.blocking.search import Pairs, distinct_pairs, join_pairs
from samegrain.matching.columns.names import find_column, find_rows
from samegrain.matching.normalise import as_text
from samegrain.matching.options import Options
from samegrain.matching.resolution import Resolution, row_table
from samegrain.matching.work import Runner
from samegrain.report.changes import change_sentences

TRAINING_OPTIONS = ("on", "raw", "threshold", "recipe")
REMEMBERED_JOBS = 100
MOST_PREVIEWED, MOST_NOTED = 1000, 10
_EVENTS = {MERGED: "merged", SPLIT: "split", REMOVED: "removed"}


def training_options(options: Options) -> dict[str, Any]:
    """Those that are set, as a manifest holds them."""
    given = json.loads(options.to_json(defaults=False))
    return {name: given[name] for name in TRAINING_OPTIONS if name in given}


class Load:
    def __init__(self, writer: DatasetWriter, job: str, table: pa.Table, options: Options, runner: Runner) -> None:
        assert options.dataset and options.source and options.id
        self._writer, self._job, self._table, self._options = writer, job, table, options
        self._runner = for_job(runner)
        self._dataset, self._source, self._id_column = options.dataset, options.source, options.id
        self._ids = _ids(table, options.id)
        self._absent: list[str] = []
        self._replayed = False

    def run(self) -> Resolution:
        return self._writer.write(self._dataset, self._runner, self._apply, self._resolution, self._options.dry_run)

    def _apply(self, transaction: Transaction) -> None:
        manifest, options = transaction.version.manifest, self._options
        if self._job in manifest.jobs:
            self._replayed = True
            transaction.rows = transaction.version.find(manifest.source_number(self._source), self._ids)
            return
        paired = _pairings(manifest, options.on)
        training = training_options(replace(options, on=() if paired else options.on))
        if manifest.records:
            _check_agreement(manifest, training)
        source, table = for_file(manifest, transaction.index, self._source, self._table, self._id_column, paired)
        transaction.configure(options={**manifest.options, **training}, shard_by=options.shard_by or manifest.shard_by)
        transaction.put(source, self._ids, stored_values(table, source))
        if options.snapshot:
            self._delete_absent(transaction, source.records)
        decided = [
            *options.labels,
            *((*p, True) for p in options.must_match),
            *((*p, False) for p in options.never_match),
        ]
        if decided:
            pairs = transaction.rows[find_rows([table], source.id_column, decided)]
            transaction.decide(pairs, [same for _, _, same in decided])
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
        transaction.delete(absent)

    def _resolution(self, transaction: Transaction) -> Resolution:
        version, index, options, rows = transaction.version, transaction.index, self._options, transaction.rows
        if not index or (rows < 0).any():
            raise WrongState("This load was applied, but some of its records have been deleted since.", "RECORDS_GONE")
        distinct, labels = np.unique(version.entities[rows], return_inverse=True)
        drawn = pa.array(labels - (distinct < 0).sum(), mask=distinct[labels] < 0)  # a dry run draws no ID
        extra = {"entity_id": pa.array(distinct[distinct > 0]).take(drawn)}
        if options.shard_by:
            extra["shard"] = pa.array(self._writer.shards(options.shard_by, distinct[distinct > 0]), pa.string()).take(
                drawn
            )

        table = row_table(labels, version.scores[rows])
        if (np.bincount(labels) == 1).any():  # alone in the file, a row may yet have partners in the dataset
            scores = version.scores[rows]
            table = table.set_column(
                1, "match_score", pa.array(scores, mask=(scores == 0) & np.asarray(table[1].is_null()))
            )
        summary = summarise(index.model, transaction.pairs, [len(rows)], transaction.compared)
        if transaction.retrain:
            summary["notes"][:0] = doubts(
                index.model, transaction.pairs, np.unique(version.entities, return_inverse=True)[1]
            )
        summary["dataset"] = self._report(transaction)
        summary["notes"][:0] = self._notes(transaction, summary["dataset"])
        places = np.full(index.size, -1, np.int32)
        places[rows[::-1]] = np.arange(len(rows))[::-1]
        pairs = self._pairs(transaction, index, places) if options.keep_pairs or options.review else join_pairs([])
        decided = places[np.concatenate(transaction.constraints())].astype(np.int64)
        return replace(conclude(index.model, options, table, pairs, decided, summary), extra=pa.table(extra))

    def _pairs(self, transaction: Transaction, index: Index, places: NDArray[np.int32]) -> Pairs:
        """Among the table's own rows, changed or not. `places` has the table's row for each of the dataset's, or -1."""
        found = transaction.pairs
        if not transaction.retrain:
            found = scored_pairs(index, self._runner, np.unique(transaction.rows), "list pairs").pairs
        found = found._replace(left=places[found.left], right=places[found.right])
        return distinct_pairs(found.take((found.left >= 0) & (found.right >= 0)))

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
            notes.append("An earlier coordinator had already applied this load.")
        for event in report.get("events", [])[:MOST_NOTED]:
            ending = {"merged": "into", "split": "with some records going to"}.get(event["kind"])
            target = f" {ending} {event['other_id'] or 'a new entity'}" if ending else ""
            notes.append(f"Entity {event['entity_id']} would be {event['kind']}{target}.")
        if ids := report.get("deleted_ids"):
            notes.append(
                f"It would delete {', '.join(map(repr, ids[:MOST_NOTED]))}{' and more' * (len(ids) > MOST_NOTED)}."
            )
        manifest = transaction.version.manifest
        source = manifest.sources[manifest.source_number(self._source)]
        if source.records == transaction.change.added:  # at its first load
            read = {name: " + ".join(reading.columns) for name, reading in source.readings.items()}
            notes += [f"{own!r} is read as the dataset's {name!r}." for name, own in read.items() if own != name]
        return notes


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


def _pairings(manifest: Manifest, on: Sequence[str]) -> dict[str, str]:
    """For a later source, `--on DATASET=FILE` says which of its columns is which."""
    if not manifest.records or not any("=" in entry and entry not in manifest.columns for entry in on):
        return {}
    return {left: right or left for left, _, right in (entry.partition("=") for entry in on)}


def _check_agreement(manifest: Manifest, training: Mapping[str, Any]) -> None:
    for name, value in training.items():
        if manifest.options.get(name) != value:
            raise InvalidInput(
                f"The dataset {manifest.name!r} was not trained with this --{name}. Leave it out, or change it for all "
                f"the records with `samegrain dataset retrain {manifest.name} --{name}`.",
                "INVALID_OPTIONS",
            )
