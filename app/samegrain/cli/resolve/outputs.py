"""Where the result of a job goes: the options that say so, and the writing."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from samegrain.cli.progress import note
from samegrain.cli.resolve.options import OutTable, Replace, one_of
from samegrain.errors import InvalidInput
from samegrain.tables import formats
from samegrain.tables.connectors.interface import WriteOptions
from samegrain.tables.connectors.sinks import check_all, open_sink, rows_of, write_all
from samegrain.tables.connectors.urls import is_connection, parse, with_out_table
from samegrain.tables.destination import Writer
from samegrain.tables.files import STANDARD_STREAM, FilePath, display_name
from samegrain.tables.shards import by_shard, check_sharded

if TYPE_CHECKING:
    import pyarrow as pa

    from samegrain.client.jobs.result import Result
    from samegrain.matching.options import Options

REVIEW_PAIRS = 100
REVIEW_SAMPLE = "List so many random pairs for review instead. Their answers give an estimate of precision and recall."
NO_RECIPE = "With --scorer nothing is learned, so there is no recipe to save."


@dataclass(frozen=True, kw_only=True)
class Outputs:
    out: Annotated[
        str,
        Option("--out", "-o", metavar="FILE", help="Every row, with its cluster. A file's extension gives the format."),
    ] = STANDARD_STREAM
    out_table: OutTable = None
    replace: Replace = False
    out_format: Annotated[
        str | None, Option(metavar="NAME", help=f"Of --out, whatever its name. {one_of(formats.WRITTEN)}")
    ] = None
    pairs: Annotated[str | None, Option(metavar="FILE", help="Also write the matching pairs and their scores.")] = None
    unique: Annotated[str | None, Option(metavar="FILE", help="Also write the first row of each cluster.")] = None
    review: Annotated[
        str | None, Option(metavar="FILE", help="Also write the pairs that would teach most, to fill in for --labels.")
    ] = None
    review_pairs: Annotated[int, Option(metavar="N", min=1, help="How many of those --review lists.")] = REVIEW_PAIRS
    review_sample: Annotated[int, Option(metavar="N", min=0, help=REVIEW_SAMPLE)] = 0
    save_recipe: Annotated[
        str | None, Option(metavar="FILE.toml", help="Also write what was learned, to edit and replay.")
    ] = None
    report: Annotated[str | None, Option(metavar="FILE.html", help="Also write a page about the result.")] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="No progress bar and no summary.")] = False

    @property
    def needs(self) -> dict[str, Any]:
        """The fields of `Options` without which the job would not keep what these outputs hold."""
        review = self.review_pairs if self.review and not self.review_sample else 0
        return {"keep_pairs": self.pairs is not None, "review": review, "review_sample": self.review_sample}

    @property
    def by_coordinator(self) -> dict[str, Any]:
        """The keywords with which a job writes --out itself, if that is a connection."""
        asked = {"out": self._main[0], "replace": self.replace, "out_format": self.out_format}
        return asked if is_connection(self.out) else {}

    @property
    def _main(self) -> tuple[str, WriteOptions]:
        return with_out_table(self.out, self.out_table), WriteOptions(format=self.out_format, replace=self.replace)

    @property
    def _others(self) -> dict[str, tuple[str, WriteOptions]]:
        """The other outputs that are tables, by the part of a `Result` that they hold."""
        paths = {"pairs": self.pairs, "unique": self.unique, "review": self.review}
        return {part: (path, WriteOptions(replace=self.replace)) for part, path in paths.items() if path}

    @property
    def needs_records(self) -> bool:
        """Besides for --out."""
        return bool(self._others or self.report)

    def check(self, inputs: Sequence[FilePath] = (), *, new_job: bool = False) -> None:
        """Before any work. Only a `new_job` can write to a connection, which the coordinator checks."""
        if self.review_sample and not self.review:
            raise InvalidInput("--review-sample lists its pairs in --review FILE: give that too.", "INVALID_OPTIONS")
        others, files = [*self._others.values()], [path for path in (self.save_recipe, self.report) if path]
        tables = others if new_job and self.by_coordinator else [self._main, *others]
        check_sharded(self._main[0], [*inputs, *(path for path, _ in others), *files])
        check_all(tables, inputs, files)
        shown = {open_sink(path, how).format for path, how in tables if path == STANDARD_STREAM}
        if shown & {"parquet", "xlsx"} and sys.stdout.isatty():
            raise InvalidInput("That format is not for a terminal. Name a file with -o.", "INVALID_OPTIONS")

    def check_rows(self, rows: int) -> None:
        if not self.by_coordinator and open_sink(*self._main).format == "xlsx":
            from samegrain.tables.formats.workbook import check_fits

            check_fits(rows)

    def note_row_numbers(self, paths: Sequence[str], options: "Options") -> None:
        by_number = self.pairs or self.review or options.labels or options.must_match or options.never_match
        urls = [url for path in paths if (url := parse(path))]
        if by_number and not options.id and any(url.table or url.query for url in urls):
            note("Pairs name records by row number, which may change in a database. Name them with --id COLUMN.")

    def write_table(self, table: "pa.Table") -> None:
        """For a command that has only --out."""
        write_all(by_shard(table, *self._main))

    def write(self, result: "Result") -> None:
        """All the files or none, and then the summary."""
        from samegrain.tables.results import moved_columns

        tables = {} if self.by_coordinator else by_shard(result.table, *self._main)
        tables |= {open_sink(*output): rows_of(getattr(result, part)) for part, output in self._others.items()}
        files: dict[FilePath, Writer] = {}
        if self.save_recipe:
            if (recipe := result.recipe) is None:
                raise InvalidInput(NO_RECIPE, "NOT_KEPT")
            files[self.save_recipe] = lambda stream: stream.write(recipe.encode())
        if self.report:
            files[self.report] = lambda stream: stream.write(result.report().encode())
        write_all(tables, files)

        for old, new in ({} if self.by_coordinator else moved_columns(result.inputs, result.resolution)).items():
            note(f"The result adds its own {old.lower()}, so the input's column {old!r} is written as {new!r}.")
        if not self.quiet:
            written = [result.status.output, *(sink.name for sink in tables), *map(display_name, files)]
            stream = display_name(STANDARD_STREAM)
            print(result.describe([name for name in written if name and name != stream]), file=sys.stderr)
