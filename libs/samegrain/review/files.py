"""Files under review. Each result is a job, with the answers as its labels."""

import hashlib
import json
import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import tomli_w

from samegrain.client import Client
from samegrain.datasets.golden import most_frequent
from samegrain.errors import Conflict, InvalidInput
from samegrain.matching.blocking.search import join_pairs
from samegrain.matching.clustering import cluster
from samegrain.matching.columns.names import find_columns, find_rows, qualified, record_ids
from samegrain.matching.labels.pool import Pool
from samegrain.matching.model import recipe
from samegrain.matching.model.recipe_schema import OPTIONS
from samegrain.matching.options import Options
from samegrain.matching.resolution import SIDES
from samegrain.review.answers import Answer, Answers, Changes, LabelsFile, Pair, pair_of
from samegrain.review.records import Records
from samegrain.review.snapshot import Snapshot
from samegrain.tables.connectors.urls import is_url
from samegrain.tables.destination import check_outputs, save
from samegrain.tables.files import blaming, input_name, located, read_text
from samegrain.tables.results.records import first_repeated
from samegrain.tables.write import table_bytes
from samegrain.validation import given_fields

SETTINGS = (*OPTIONS, "raw", "duplicates")
"""The options that a recipe can hold."""
MOST_GOLDEN_ROWS = 1000
_GIVEN = "# Saved by `samegrain review`, which had been given "


@dataclass(frozen=True)
class Origin:
    """What the command line said that the options do not."""

    paths: Sequence[str]
    """Without a URL's secrets."""
    flags: Sequence[str] = ()
    recipe: Path | None = None


class Files:
    def __init__(self, sg: Client, tables: Sequence[pa.Table], options: Options, labels: Path, origin: Origin) -> None:
        self._sg, self._tables, self._origin = sg, tables, origin
        self._names = [*map(input_name, origin.paths)]
        self.title = " and ".join(PurePath(name).name for name in self._names)
        self.settings = labels.with_name(f"{labels.stem.removesuffix('.labels')}.review.toml")
        """A recipe with the settings that were changed on the page."""
        check_outputs([labels, self.settings], origin.paths)
        options = recipe.as_options(options)
        if options.scorer or options.recipe is not None:
            fixed = "--scorer" if options.scorer else "a recipe with fields"
            raise InvalidInput(f"With {fixed}, answers could teach nothing. Leave it out.", "INVALID_OPTIONS")
        self._given = options.for_inputs(self._names)
        self.options = options = self._saved_options()
        self._sources = options.sources or (SIDES if len(tables) == 2 else ())
        self._records = _records(tables, options.id, self._sources)
        self.labels = LabelsFile(labels, self._to_pair, self._to_ids)

    def answers(self) -> dict[Pair, Answer]:
        return self.labels.read()

    def store(self, changes: Changes, answers: Answers) -> None:
        decided = [(pair, own.match) for pair, own in {**answers, **changes}.items() if own and own.decides]
        for match, listed in ((True, self.options.must_match), (False, self.options.never_match)):
            decided += [(self._to_pair(*ids), match) for ids in listed]
        keys, rows = np.unique([key for pair, _ in decided for key in pair], return_inverse=True)
        pairs, same = rows.reshape(-1, 2), np.array([match for _, match in decided], bool)
        groups = cluster("components", len(keys), *join_pairs([]), cut=0, must=pairs[same])[0]
        if len(joined := pairs[~same & (groups[pairs[:, 0]] == groups[pairs[:, 1]])]):
            first, second = keys[joined[0]].tolist()
            raise InvalidInput(
                f"{first!r} and {second!r} would be different, and yet the same by your other answers. Withdraw one of "
                "those first.",
                "CONTRADICTORY_PAIRS",
            )
        self.labels.update(changes)

    def run(self, answers: Answers, options: Options | None = None) -> Snapshot:
        labels = [(*self._to_ids(pair), bool(own.match)) for pair, own in answers.items() if own.decides]
        job: Any = self._sg.dedupe if len(self._tables) == 1 else self._sg.link
        options = replace(options or self.options, labels=labels, keep_pool=True)
        result = job(*self._tables, options=options, names=self._names)
        if not self._sg.transport.embedded:
            self._sg.jobs.delete(result.status.id)
        clusters, scores = (column.to_numpy() for column in result.resolution.rows.columns)
        pool, notes = Pool.from_table(result.resolution.pool), result.summary["notes"]
        return Snapshot(self._records, clusters, scores, pool, result.recipe, notes, lambda: result.table)

    def configure(self, change: Callable[[Options], Options], answers: Answers) -> Snapshot:
        """The options are kept only if they give a result."""
        options = change(before := self._saved_options())
        snapshot = self.run(answers, options)
        text = f"{_GIVEN}{json.dumps(_settings(self._given))}\n"
        text += tomli_w.dumps({"version": recipe.FORMAT_VERSION, **_settings(options)})
        with self.labels.locked():
            if self._saved_options() != before:
                raise Conflict("Another review has just changed the settings. Make your change again.")
            save({self.settings: lambda file: file.write(text.encode())})
        self.options = options
        return snapshot

    def golden(self, snapshot: Snapshot, rows: Sequence[int]) -> dict[str, str]:
        values = [self._records.values(row, snapshot.lines) for row in sorted(rows[:MOST_GOLDEN_ROWS])]
        columns = (pa.array([value or None for value in own], pa.string()) for own in zip(*values, strict=True))
        return {line.header: most_frequent(own) for line, own in zip(snapshot.lines, columns, strict=True)}

    def command(self, answers: Answers) -> str:
        options, origin = self.options, self._origin
        paths = [f"./{path}" if path.startswith("-") else path for path in origin.paths]
        words = ["samegrain", "dedupe" if len(paths) == 1 else "link", *paths, *origin.flags]
        # No flag takes synonyms, or a placeholder of a column with = in its name.
        by_recipe = ["synonyms"] * bool(options.synonyms) + ["missing"] * any("=" in own[0] for own in options.missing)
        for name, value in given_fields(options).items():
            if name in ("id", *SETTINGS) and name not in by_recipe:
                flag = f"--{name.replace('_', '-')}"
                for each in value if isinstance(value, tuple) else [value]:
                    words += [flag] if each is True else [flag, "=".join(each) if type(each) is tuple else str(each)]
        if by_recipe:
            words += ["--recipe", str(self.settings if self.settings.exists() else origin.recipe)]
        return shlex.join([*words, *(["--labels", str(self.labels.path)] if answers else []), "-o", "result.csv"])

    def _saved_options(self) -> Options:
        """The page's settings, with whatever has changed since in the options that the review is given."""
        if not self.settings.exists():
            return self._given
        text = read_text(self.settings)
        with blaming(str(self.settings)):
            try:
                then = Options(**json.loads(text.partition("\n")[0].removeprefix(_GIVEN)))
            except (ValueError, TypeError):
                raise InvalidInput("no review saved it, or its first line is gone. Move it away.") from None
            saved = recipe.as_options(Options(recipe=text))
        settings: dict[str, Any] = {}
        for name in SETTINGS:
            own, old, new = (getattr(options, name) for options in (saved, then, self._given))
            if isinstance(own, tuple):
                kept = (entry for entry in own if entry in new or entry not in old)
                settings[name] = tuple(dict.fromkeys([*kept, *(entry for entry in new if entry not in old)]))
            else:
                settings[name] = own if old == new else new
        return replace(self._given, **settings)

    def _to_pair(self, left: str, right: str) -> Pair:
        if len(self._tables) == 2:
            return f"{SIDES[0]}:{left}", f"{SIDES[1]}:{right}"
        if self._sources and (self._records.rows([left, right]) < 0).any():  # an id may stand without its source
            with suppress(InvalidInput):  # the job says so, if the pair matters
                rows = find_rows(self._tables, self.options.id, [(left, right)], self._sources)[0]
                left, right = map(self._records.key, rows)
        return pair_of(left, right)

    def _to_ids(self, pair: Pair) -> Pair:
        return (pair[0].partition(":")[2], pair[1].partition(":")[2]) if len(self._tables) == 2 else pair


def _settings(options: Options) -> dict[str, Any]:
    return {name: value for name, value in given_fields(options).items() if name in SETTINGS}


def default_labels(
    paths: Sequence[str], tables: Sequence[pa.Table], id_column: str | None, sheets: Sequence[str]
) -> Path:
    """Beside the first file or folder, or here for a URL, and named after it.

    A digest stands for whatever else tells which records ids name.
    """
    first = Path(PurePath(input_name(paths[0])).name) if is_url(paths[0]) else located(input_name(paths[0]))
    first = first if first.name not in ("", "..") else first.resolve()
    name = PurePath(first.name.removesuffix(".gz")).stem[:100]
    names = [path if is_url(path) else os.path.relpath(located(path), first.parent) for path in paths]
    parts = names, [*sheets], id_column
    if parts != ([f"{name}.csv"], [], "id"):
        digest = hashlib.sha256(json.dumps(parts).encode())
        for table in tables if id_column is None else ():  # row numbers mean nothing for other contents
            digest.update(table_bytes(table, "csv"))
        name += f".{digest.hexdigest()[:8]}"
    return first.with_name(f"{name}.labels.csv")


def _records(tables: Sequence[pa.Table], id_column: str | None, sources: Sequence[str]) -> Records:
    ids = record_ids(tables, id_column)
    for own in ids:
        if own.null_count or (repeated := first_repeated(own)) is not None:
            fault = "is empty in some rows" if own.null_count else f"has {repeated!r} more than once"
            raise InvalidInput(
                f"Answers name records by their ids, and the column {id_column!r} {fault}. Without --id they go by "
                "row numbers.",
                "AMBIGUOUS_RECORD",
            )
    if id_column:
        tables = [own.remove_column(at) for own, at in zip(tables, find_columns(tables, id_column), strict=True)]
    return Records(tables, qualified(ids, sources) if sources else ids[0])
