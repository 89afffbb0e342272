"""Keys and shards, as `samegrain route` takes them from files and arguments."""

import re
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from samegrain.errors import InvalidInput
from samegrain.tables import files, formats
from samegrain.tables.connectors.urls import with_tables

if TYPE_CHECKING:
    import pyarrow as pa

MapName = Annotated[str, typer.Argument(metavar="MAP", help="The map's name.")]
KeyColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The keys' column, if the file is a table.")]
LoadColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A column with each key's load.")]
Table = Annotated[str | None, typer.Option(metavar="NAME", help="If the file is a database: its table.")]
Query = Annotated[str | None, typer.Option(metavar="SQL", help="Instead of --table, a SELECT.")]
Encoding = Annotated[str | None, typer.Option(help="The file's encoding, if not Unicode or Windows-1252.")]

# Any other first row counts as a pair, so that at worst a header is reported, and never a misplaced key passed over.
_SHARD_HEADER = re.compile(r"\D*(shard|partition|node|server|host|bucket|owner)([ _]?(id|name))?")


def note(sentence: str) -> None:
    print(sentence, file=sys.stderr)


def agreed(question: str) -> bool:
    """Asks on standard error, which results do not go to."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def typed_key(argument: str) -> bytes:
    return argument.encode(errors="surrogateescape")


def listed(values: Sequence[str] | None) -> list[str]:
    """An option that may be repeated, or hold several values between commas."""
    return [item.strip() for value in values or () for item in value.split(",")]


def by_shard(option: str, values: Sequence[str] | None, shards: Collection[str] = ()) -> list[tuple[str, str]]:
    """From SHARD=VALUE. After a comma comes another such pair, or another value for the same shard.

    Given the `shards`, a value may hold an equals sign too, as in a=pci,region=eu.
    """
    pairs: list[tuple[str, str]] = []
    for value in values or ():
        if "=" not in value.split(",")[0]:
            raise InvalidInput(f"{option} takes SHARD=VALUE, not {value!r}")
        for place, item in enumerate(listed([value])):
            shard, named, rest = item.partition("=")
            is_pair = not place or (named and (not shards or shard in shards))
            pairs.append((shard, rest) if is_pair else (pairs[-1][0], item))
    return pairs


def located(path: str, table: str | None, query: str | None) -> str:
    return str(with_tables([path], table, query)[0])


def _extension(path: str) -> str:
    """A database, a folder or a glob must name its columns, as Parquet does."""
    return formats.extension(files.display_name(path)) if files.is_one_file(path) else ".parquet"


def read_keys(path: str, column: str | None = None, encoding: str | None = None) -> Any:
    """One key a line, or a column of a table. They come as a list, or as an Arrow array of text."""
    if column is None and _extension(path) not in formats.EXTENSIONS:
        return files.read_lines(path, encoding)
    table = _read_table(path, encoding=encoding)
    # A lone column's first line may be a key, not a header, and taking it for one would lose it.
    named_by_format = _extension(path) not in (".csv", ".tsv", ".tab", ".xlsx")
    return _keys(table, column, path, guess=named_by_format)


def read_loads(path: str, column: str | None, load: str | None, encoding: str | None) -> tuple[Any, list[float] | None]:
    """The keys, and their loads if a column is named for them."""
    if column is None and load is None and _extension(path) not in formats.EXTENSIONS:
        return read_keys(path, encoding=encoding), None
    from samegrain.matching.columns.names import find_column

    table = _read_table(path, encoding=encoding)
    if load is None:
        return _keys(table, column, path, guess=True), None
    at, loads = find_column(table, load), []
    for row, text in enumerate(_texts(table.column(at)).to_pylist(), 1):
        try:
            loads.append(float(text.replace(",", ".") if len(text.partition(",")[2]) != 3 else text))
        except ValueError:
            raise InvalidInput(
                f"the load of record {row:,} in {files.display_name(path)} is not a plain number", "INVALID_LOAD"
            ) from None
    return _keys(table.remove_column(at), column, path, guess=True), loads


def read_pairs(path: str, shards: Collection[str], encoding: str | None) -> list[tuple[str, str]]:
    """Columns called key and shard, or else two columns in that order, with or without a header."""
    name = files.display_name(path)
    headed = _extension(path) in (".parquet", ".pq", ".json", ".jsonl", ".ndjson")
    table = _read_table(path, encoding=encoding, header_row=None if headed else 0)
    columns = [_texts(column).to_pylist() for column in table.columns]
    first = [text.strip().lower() for text in (table.column_names if headed else [cells[0] for cells in columns])]
    if "key" in first and "shard" in first:
        keys, owners, skipped = columns[first.index("key")], columns[first.index("shard")], not headed
    elif len(columns) == 2:
        keys, owners = columns
        skipped = not headed and owners[0].strip() not in shards and bool(_SHARD_HEADER.fullmatch(first[1]))
    else:
        raise InvalidInput(f"{name} needs two columns, the key and its shard, or columns called key and shard")
    if len(keys) == skipped:
        raise InvalidInput(f"{name} has a header and no pairs", "EMPTY_FILE")
    return [(key, owner.strip()) for key, owner in zip(keys, owners, strict=True)][skipped:]


def _read_table(path: str, **reading: Any) -> "pa.Table":
    from samegrain.tables.read import read_table

    return read_table(path, note=note, **reading)


def _keys(table: "pa.Table", column: str | None, path: str, *, guess: bool) -> Any:
    from samegrain.matching.columns.names import find_column, has_column

    if column is not None or has_column(table, "key"):
        return _texts(table.column(find_column(table, column or "key")))
    if guess and table.num_columns == 1:
        return _texts(table.column(0))
    raise InvalidInput(
        f"say which column of {files.display_name(path)} holds the keys, with --column: "
        f"it has {table.column_names[:20]}. A plain list of keys, with no header, should end in .txt",
        "UNKNOWN_COLUMN",
    )


def _texts(column: "pa.ChunkedArray") -> Any:
    import pyarrow as pa

    from samegrain.tables.text import as_text

    return column if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type) else as_text(column)
