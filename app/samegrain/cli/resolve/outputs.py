"""Where the result of a job goes: the options that say so, and the writing."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from samegrain.cli.progress import note
from samegrain.cli.resolve.options import one_of
from samegrain.errors import InvalidInput
from samegrain.tables import formats
from samegrain.tables.destination import check_outputs, save
from samegrain.tables.files import STANDARD_STREAM, FilePath
from samegrain.tables.shards import check_sharded, shard_writers

if TYPE_CHECKING:
    from samegrain.client.jobs.result import Result

REVIEW_PAIRS = 100
REVIEW_SAMPLE = "List so many random pairs for review instead. Their answers give an estimate of precision and recall."
NO_RECIPE = "With --scorer nothing is learned, so there is no recipe to save."


@dataclass(frozen=True, kw_only=True)
class Outputs:
    out: Annotated[
        str,
        Option("--out", "-o", metavar="FILE", help="Every row, with its cluster. The extension gives the format."),
    ] = STANDARD_STREAM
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

    def _tables(self) -> list[tuple[str, str]]:
        """The path and the format of each output that is a table."""
        named = self.out_format and formats.checked(self.out_format, formats.WRITTEN)
        others = [(path, formats.output_format(path)) for path in (self.pairs, self.unique, self.review) if path]
        return [(self.out, named or formats.output_format(self.out)), *others]

    def check(self, inputs: Sequence[FilePath] = ()) -> None:
        """Before any work."""
        if self.review_sample and not self.review:
            raise InvalidInput("--review-sample lists its pairs in --review FILE: give that too.", "INVALID_OPTIONS")
        tables = self._tables()
        paths = [path for path, _ in tables] + [path for path in (self.save_recipe, self.report) if path]
        check_outputs(paths, inputs)
        check_sharded(self.out, [*inputs, *paths[1:]])
        if {(STANDARD_STREAM, "parquet"), (STANDARD_STREAM, "xlsx")} & {*tables} and sys.stdout.isatty():
            raise InvalidInput("That format is not for a terminal. Name a file with -o.", "INVALID_OPTIONS")

    def check_rows(self, rows: int) -> None:
        if self._tables()[0][1] == "xlsx":
            from samegrain.tables.formats.workbook import check_fits

            check_fits(rows)

    def write(self, result: "Result") -> None:
        """All the files or none, and then the summary."""
        from samegrain.tables.results import moved_columns
        from samegrain.tables.write import table_writer

        writers = shard_writers(result.table, self.out, self.out_format)
        for path, part in ((self.pairs, "pairs"), (self.unique, "unique"), (self.review, "review")):
            if path:
                writers[path] = table_writer(getattr(result, part), path)
        if self.save_recipe:
            if (recipe := result.recipe) is None:
                raise InvalidInput(NO_RECIPE, "NOT_KEPT")
            writers[self.save_recipe] = lambda stream: stream.write(recipe.encode())
        if self.report:
            writers[self.report] = lambda stream: stream.write(result.report().encode())
        save(writers)

        for old, new in moved_columns(result.inputs, result.resolution).items():
            note(f"The result adds its own {old.lower()}, so the input's column {old!r} is written as {new!r}.")
        if not self.quiet:
            written = [str(path) for path in writers if path != STANDARD_STREAM]
            print(result.describe(written), file=sys.stderr)
