"""How large an input may be. Each check runs before the memory that it guards is spent."""

from samegrain.errors import LimitExceeded

MAX_BYTES = 16 << 30
MAX_CELL_BYTES = 1 << 20
MAX_COLUMNS = 4096
MAX_ROWS = 200_000_000
MAX_CELLS = 2_000_000_000
ALWAYS_FILLED_CELLS = 20_000_000
MAX_SETTINGS_BYTES = 64 << 20
"""Of a recipe, or any other text that is read whole."""
ALWAYS_UNPACKED_BYTES = 256 << 20
MAX_PACKING_RATIO = 100
"""Real tables shrink 3 to 30 times. Past ALWAYS_UNPACKED_BYTES, a file that shrank more than this is refused."""
ALWAYS_EXPANDED_BYTES = 1 << 30
MAX_EXPANSION_RATIO = 1000
"""The same, for values that a file or frame holds once and many rows share. Sparse tables honestly expand a lot."""


def too_large(message: str) -> LimitExceeded:
    return LimitExceeded(message, "INPUT_TOO_LARGE")


def check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise too_large(f"it is larger than {most_bytes >> 20:,} MiB, the most that is read.")


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise too_large(f"it has {columns:,} columns; the most is {MAX_COLUMNS:,}.")
    if rows > MAX_ROWS:
        raise too_large(f"it has {rows:,} rows; the most is {MAX_ROWS:,}.")
    if rows * columns > MAX_CELLS:
        raise too_large(f"it has {rows * columns:,} cells; the most is {MAX_CELLS:,}.")


def check_filling(cells: int, given: int) -> None:
    """Short rows and missing keys are filled up, which must not make a huge table of a small file."""
    if cells > most_filled(given):
        raise too_large(f"its rows hold almost none of their columns: over 95% of {cells:,} cells are left out.")


def most_filled(given: int) -> int:
    return max(ALWAYS_FILLED_CELLS, 20 * given)


def check_unpacked(unpacked: int, packed: int) -> None:
    most = min(max(ALWAYS_UNPACKED_BYTES, packed * MAX_PACKING_RATIO), MAX_BYTES)
    if unpacked > most:
        raise too_large(f"it unpacks to over {most >> 20:,} MiB, the most for a compressed file of its size.")


def check_expanded(expanded: int, held: int) -> None:
    if expanded > (most := most_expanded(held)):
        raise too_large(f"its repeated values come to over {most >> 20:,} MiB, the most for an input of its size.")


def most_expanded(held: int) -> int:
    return max(min(max(ALWAYS_EXPANDED_BYTES, held * MAX_EXPANSION_RATIO), MAX_BYTES), held)


def cell_too_large(where: str) -> LimitExceeded:
    return too_large(f"a value is longer than {MAX_CELL_BYTES >> 20} MiB, the most for one cell, in {where}.")
