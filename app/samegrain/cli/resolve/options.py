"""The options of a resolution job, in groups that `dedupe`, `link`, `lookup`, `explain` and `job` share."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from samegrain.cli.progress import note
from samegrain.client.jobs import ServerFile
from samegrain.errors import InvalidInput
from samegrain.matching.options import ALL_KINDS, CLUSTERINGS, DUPLICATES, SCORERS, Options
from samegrain.tables.connectors.urls import is_connection, with_tables
from samegrain.tables.files import STANDARD_STREAM, read_text
from samegrain.tables.formats import FORMATS
from samegrain.tables.options import ReadKeywords

if TYPE_CHECKING:
    import pyarrow as pa


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the fields of each parameter that is a dataclass as options of their own. Goes under `@connected`."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }

    def run(*client: Any, **arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(group)})
        command(*client, **arguments)

    offered = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, own in parameters.items()
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [own])
    ]
    run.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in offered}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run


def one_of(names: Sequence[str]) -> str:
    return f"One of {', '.join(names)}."


OutTable = Annotated[str | None, Option(metavar="NAME", help="The table to write, if --out is a database.")]
Replace = Annotated[bool, Option("--replace", help="Replace a database's table if it exists.")]


@dataclass(frozen=True, kw_only=True)
class Tables:
    """What to read from the inputs that are databases."""

    table: Annotated[
        list[str] | None, Option(metavar="NAME", help="A database's TABLE or SCHEMA.TABLE. Once, or once for each.")
    ] = None
    query: Annotated[list[str] | None, Option(metavar="SQL", help="Instead of --table, a SELECT.")] = None

    def locate(self, paths: Sequence[str]) -> list[str]:
        """With each database's table or query in its URL."""
        return with_tables(paths, self.table, self.query)

    def locate_one(self, path: str | None) -> str | None:
        return self.locate([path or ""])[0] or None


@dataclass(frozen=True, kw_only=True)
class Inputs(Tables):
    """How to read the files. The methods take paths as `locate` gives them."""

    format: Annotated[str | None, Option(metavar="NAME", help=f"Of the input. {one_of(FORMATS)}")] = None
    sheet: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A workbook's sheet, by name or number. Once, or once for each file."),
    ] = None
    encoding: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Unless it is UTF-8, UTF-16 or Windows-1252. Once, or once for each file."),
    ] = None
    delimiter: Annotated[str | None, Option(metavar="CHARACTER", help="Unless it is one of , ; | and tab.")] = None
    header_row: Annotated[
        int | None, Option(metavar="N", min=0, help="The row with the column names, from 1; 0 if there is none.")
    ] = None

    def read(self, paths: Sequence[str]) -> "list[pa.Table]":
        from samegrain.tables.read import read_table

        return [read_table(path, **reading) for path, reading in self._readings(paths)]

    def for_job(self, paths: Sequence[str], on_server: bool = False) -> "list[pa.Table | ServerFile]":
        """Connections are left for the coordinator to read."""
        from samegrain.tables.read import read_table

        return [
            ServerFile(path, reading) if on_server or is_connection(path) else read_table(path, **reading)
            for path, reading in self._readings(paths)
        ]

    def _readings(self, paths: Sequence[str]) -> list[tuple[str, ReadKeywords]]:
        if paths.count(STANDARD_STREAM) > 1:
            raise InvalidInput("Only one of the files can be standard input.", "INVALID_OPTIONS")
        sheets, encodings = _for_each(paths, "sheet", self.sheet), _for_each(paths, "encoding", self.encoding)
        alike: ReadKeywords = {
            "format": self.format,
            "delimiter": self.delimiter,
            "header_row": self.header_row,
            "note": note,
        }
        return [
            (path, alike | {"sheet": sheet, "encoding": encoding})
            for path, sheet, encoding in zip(paths, sheets, encodings, strict=True)
        ]


def _for_each(paths: Sequence[str], option: str, values: Sequence[str] | None) -> Sequence[str | None]:
    if values and len(values) not in (1, len(paths)):
        raise InvalidInput(f"Give --{option} once, or once for each file.", "INVALID_OPTIONS")
    return [None] * len(paths) if not values else values if len(values) == len(paths) else [values[0]] * len(paths)


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the user knows of the columns."""

    kind: Annotated[
        list[str] | None, Option(metavar="COLUMN=KIND", help=f"What a column holds. {one_of(ALL_KINDS)}")
    ] = None
    identifier: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Records with the same value here are one thing.")
    ] = None
    must_agree: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Records with different values here never share a cluster.")
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="COLUMN", help="Do not compare this column.")] = None
    missing: Annotated[
        list[str] | None, Option(metavar="[COLUMN=]VALUE", help="A placeholder, which counts as empty.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Matching(Rules):
    """The fields of `Options` that say what matches. Four of them are given as files."""

    id: Annotated[
        str | None, Option(metavar="COLUMN", help="Names each record in pairs and labels, and is never compared.")
    ] = None
    on: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Compare only this column; repeat for more. When linking, LEFT=RIGHT works too."),
    ] = None
    scorer: Annotated[
        str | None, Option(metavar="NAME", help=f"Compare this way instead of learning how. {one_of(SCORERS)}")
    ] = None
    threshold: Annotated[float | None, Option(metavar="T", help="The least score that matches, 0 to 1.")] = None
    block: Annotated[
        list[str] | None,
        Option(metavar="EXPRESSION", help="Compare only rows that share this key, such as city or 'prefix(name, 3)'."),
    ] = None
    raw: Annotated[bool, Option("--raw", help="Compare text without folding case, accents or spacing.")] = False
    clustering: Annotated[str, Option(metavar="NAME", help=one_of(CLUSTERINGS))] = CLUSTERINGS[0]
    duplicates: Annotated[
        str | None,
        Option(metavar="SIDE", help=f"When linking, which file may repeat a thing. {one_of(DUPLICATES)}"),
    ] = None
    no_duplicates: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="Of three or more files, one that lists each thing once.")
    ] = None
    recipe: Annotated[
        Path | None, Option(metavar="FILE.toml", help="What you know of the data, or a saved recipe to replay.")
    ] = None
    labels: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Pairs to learn from: left_id, right_id and match (yes, no or not sure)."),
    ] = None
    must_match: Annotated[str | None, Option(metavar="FILE", help="Pairs to keep together: left_id, right_id.")] = None
    never_match: Annotated[str | None, Option(metavar="FILE", help="Pairs to keep apart: left_id, right_id.")] = None

    @property
    def files(self) -> list[str | Path]:
        return [path for path in (self.recipe, *(self.labels or ()), self.must_match, self.never_match) if path]

    def options(self, **more: Any) -> Options:
        from samegrain.tables.labels import read_answers, read_pairs

        read: dict[str, Any] = {
            "recipe": read_text(self.recipe) if self.recipe else None,
            **read_answers(self.labels or (), note=note)._asdict(),
            "must_match": read_pairs(self.must_match, note=note) if self.must_match else (),
            "never_match": read_pairs(self.never_match, note=note) if self.never_match else (),
        }
        return Options(**vars(self) | read | more)


@dataclass(frozen=True, kw_only=True)
class Keeping:
    """The fields of `Options` that give the clusters permanent IDs and shards."""

    dataset: Annotated[str | None, Option(metavar="NAME", help="Add the rows to this dataset; adds entity_id.")] = None
    source: Annotated[str | None, Option(metavar="NAME", help="What the dataset calls this file.")] = None
    shard_by: Annotated[str | None, Option(metavar="MAP", help="Route each entity with this map; adds shard.")] = None
    snapshot: Annotated[bool, Option("--snapshot", help="Delete the source's records that the file lacks.")] = False
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask before a snapshot deletes many.")] = False
    with_erased: Annotated[bool, Option("--with-erased", help="Load records that were erased, too.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change in the dataset; store nothing.")] = False


@dataclass(frozen=True, kw_only=True)
class Running:
    """The arguments of a job that change its speed and never its result."""

    balancer: Annotated[
        str, Option(metavar="NAME", help="How tasks are shared out; `samegrain simulate` compares the choices.")
    ] = "adaptive"
    whole_blocks: Annotated[
        bool, Option("--whole-blocks", help="For a classic balancer: one task for each block, instead of tiles.")
    ] = False
    workers: Annotated[int | None, Option(metavar="N", min=1, help="The most workers to use.  [default: all]")] = None
