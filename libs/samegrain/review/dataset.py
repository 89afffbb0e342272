"""A dataset under review. Yes and no are its decisions; the other answers stay in a labels file."""

import json
import secrets
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from samegrain.client import Client
from samegrain.errors import Conflict, WrongState
from samegrain.matching.labels.pool import Pool
from samegrain.matching.options import Options
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.review.answers import Answer, Answers, Changes, LabelsFile, Pair, pair_of
from samegrain.review.records import Records
from samegrain.review.snapshot import Snapshot
from samegrain.tables.formats.arrow_ipc import decode_table

_EXPORTED = ("source", "id", "cluster_id", "match_score", "entity_id")
SETTING_NAMES = {
    "on": "Only these columns would be compared",
    "threshold": "The threshold would be",
    "kind": "Columns would be read as",
    "identifier": "The same value would mean the same thing in",
    "must_agree": "Different values would mean different things in",
    "ignore": "These columns would be ignored",
    "missing": "These would count as empty",
}
"""Those that the page can change."""


@dataclass(frozen=True)
class Retraining:
    """A dry run, which waits for consent."""

    options: Options
    edit: Callable[[Options], Options]
    """What made them of the stored options."""
    change: pb.DatasetChange
    version: int
    differences: list[str]
    """From the stored options, in words."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))


class Dataset:
    def __init__(self, sg: Client, name: str, labels: Path, flags: Sequence[str] = ()) -> None:
        self._datasets, self.title, self._flags = sg.datasets, name, flags
        self.options = self._stored_options()
        self.labels = LabelsFile(labels, pair_of, lambda pair: pair)
        self.proposed: Retraining | None = None

    def answers(self) -> dict[Pair, Answer]:
        answers = self.labels.read()
        if any(answer.decides for answer in answers.values()):
            raise WrongState(
                f"{self.labels.path} holds yes and no answers, which a dataset keeps itself. Give them to `samegrain "
                f"dataset decide {self.title} --file`, and name another file with --labels.",
                "INVALID_PAIRS",
            )
        for own in self._datasets.decision_log(self.title):
            pair = pair_of(*(f"{key.source}:{key.id}" for key in (own.first, own.second)))
            time = f"{own.time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}" if own.HasField("time") else ""
            answers[pair] = Answer(own.verdict == pb.VERDICT_SAME, reviewer=own.reviewer or own.principal, time=time)
        return dict(sorted(answers.items(), key=lambda entry: entry[1].time))

    def store(self, changes: Changes, answers: Answers) -> None:
        decided = {pair: new for pair, new in changes.items() if new and new.decides}
        withdrawn = [pair for pair in changes if pair not in decided and pair in answers and answers[pair].decides]
        verdicts = [*((pair, None) for pair in withdrawn), *((pair, new.match) for pair, new in decided.items())]
        if verdicts:
            reviewer = next((new.reviewer for new in decided.values()), "")
            decisions = [(_key(first), _key(second), same) for (first, second), same in verdicts]
            self._datasets.decide(self.title, decisions, reviewer=reviewer)
        self.labels.update({pair: None if pair in decided else new for pair, new in changes.items()})

    def run(self, answers: Answers) -> Snapshot:
        self.options = self._stored_options()
        found, table = self._datasets.review_pool(self.title), self._datasets.export(self.title, unified=True)
        if not (found.recipe and len(table)):
            raise WrongState(f"The dataset {self.title!r} has no records to review.", "EMPTY_DATASET")
        sources, ids = (table[name].combine_chunks().cast(pa.large_string()) for name in _EXPORTED[:2])
        values = table.drop_columns([*_EXPORTED])
        values = values.rename_columns([_unmoved(name) for name in values.column_names])
        records = Records([values], pc.binary_join_element_wise(sources, ids, pa.scalar(":", ids.type)))
        pool = decode_table(found.pool)
        rows = [records.places(pool[end]) for end in ("left", "right")]
        pool = pool.drop_columns(["left", "right"]).append_column("left", [rows[0]]).append_column("right", [rows[1]])
        pool = Pool.from_table(pool.filter((rows[0] >= 0) & (rows[1] >= 0)))  # some may have been deleted since
        clusters, scores, entities = (table[name].to_numpy() for name in _EXPORTED[2:])
        return Snapshot(
            records, clusters, scores, pool, found.recipe, (), lambda: self._datasets.export(self.title), entities
        )

    def propose(self, change: Callable[[Options], Options]) -> Retraining:
        self.options = self._stored_options()
        options = change(self.options)
        version = self._datasets.get(self.title).version
        differences = [f"{SETTING_NAMES[name]}: {_spelled(value)}." for name, value in self._changes(options).items()]
        self.proposed = Retraining(options, change, self._retrain(options, dry_run=True), version, differences)
        return self.proposed

    def retrain(self, proposal: str) -> None:
        """`proposal` is the `id` of the one that was shown."""
        if not (proposed := self.proposed) or proposed.id != proposal:
            raise Conflict("That preview has been replaced, in another tab. Nothing was changed.")
        shown = proposed.change.moved
        if self._datasets.get(self.title).version != proposed.version:
            proposed = self.propose(proposed.edit)
        if proposed.change.moved > shown:
            raise Conflict("The dataset has changed since that preview, and more IDs would. Nothing was done.")
        self._retrain(proposed.options, dry_run=False)
        self.proposed = None

    def golden(self, snapshot: Snapshot, rows: Sequence[int]) -> dict[str, str]:
        golden = self._datasets.entity(self.title, _key(snapshot.records.key(rows[0]))).golden
        return {name: golden[name] for name in dict.fromkeys([*snapshot.records.headers, *golden]) if name in golden}

    def command(self, answers: Answers) -> str:
        return shlex.join(["samegrain", "dataset", "export", self.title, *self._flags, "-o", "result.csv"])

    def _stored_options(self) -> Options:
        return Options(**json.loads(self._datasets.get(self.title).options_json or "{}"))

    def _changes(self, options: Options) -> dict[str, Any]:
        new = {name: getattr(options, name) for name in SETTING_NAMES}
        return {name: value for name, value in new.items() if value != getattr(self.options, name)}

    def _retrain(self, options: Options, dry_run: bool) -> pb.DatasetChange:
        return self._datasets.retrain(self.title, dry_run=dry_run, yes=not dry_run, **self._changes(options)).change


def _spelled(value: Any) -> str:
    entries = value if isinstance(value, tuple) else [value]
    return ", ".join("=".join(own) if isinstance(own, tuple) else str(own) for own in entries) or "none"


def _key(key: str) -> tuple[str, str]:
    source, _, id = key.partition(":")
    return source, id


def _unmoved(header: str) -> str:
    """An export renames the columns that are called like its own."""
    own = header.removeprefix("input_")
    return own if own.casefold() in _EXPORTED else header
