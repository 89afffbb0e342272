"""What a fit decides. Evidence is in bits: each one doubles the odds that two records match."""

import functools
import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from samegrain.errors import InvalidInput

Tuple = TypeVar("Tuple", bound=tuple[Any, ...])

MODEL_FORMAT = 1
"""Raised whenever a stored model would score differently: new comparisons, or new networks."""

KINDS = ("name", "code", "date", "number", "text", "prose", "list")
NAME, CODE, DATE, NUMBER, TEXT, PROSE, LIST = range(len(KINDS))

LEVELS = ("missing", "equal", "typo", "close", "partial", "different", "moved")
MISSING, EQUAL, TYPO, CLOSE, PARTIAL, DIFFERENT, MOVED = range(len(LEVELS))
NO_EVIDENCE = (0.0,) * len(LEVELS)
VETO_BITS = -60.0
"""A weight that rules a match out. A fit leaves it as it is."""

DETAILS = ("numbers", "words", "codes")
"""What is compared across a record's text, after its fields: these tell near relatives from duplicates."""

FORMS = ("", "month-first", "decimal-comma", "first-word", "last-word")
WORD_KEYS = ("none", "words", "stems")
WHOLE = 255
MAX_FIELDS = 40


class Reading(NamedTuple):
    """Where a table keeps a field: columns to join with spaces, and one of FORMS."""

    columns: tuple[str, ...]
    form: str = ""


Alignment = Mapping[str, Reading]
"""By field name. A field that a table lacks is left out."""

Key = tuple[tuple[str, int], ...]
"""(field, characters) parts: so many from the start, from the end if negative, or WHOLE."""


@dataclass(frozen=True)
class Field:
    name: str
    kind: int
    weights: tuple[float, ...] = NO_EVIDENCE
    """For each of LEVELS."""
    share: float = 0.0
    """How much its words count in the similarity of whole records, 0 to 1."""
    implied_by: tuple[str, ...] = ()
    """Fields whose agreement makes this one's no news, as a postcode does a town's."""
    personal: bool = False
    """Whether it tells kin apart: those who share everything else, as a household or the firms in a building do."""


@dataclass(frozen=True)
class Search:
    """How a record finds its candidates."""

    keys: tuple[Key, ...] = ()
    words: str = "none"
    """One of WORD_KEYS: whether words and word pairs are keys too, and the starts and ends of words."""
    budget: int = 1000
    """Index entries that a record reads, rarest key first."""
    patience: int = 10
    """Candidates that may fail, best first, before the rest are passed over."""


class Frequencies(NamedTuple):
    """Tables of rarity by hash, in eighths of a bit. They hold no record's values."""

    values: NDArray[np.uint8]
    words: NDArray[np.uint8]
    typical: NDArray[np.float32]
    """For each field, the rarity in bits of the value that two records share by chance."""


class Scorer(NamedTuple):
    """A model as kernels take it."""

    kinds: NDArray[np.int32]
    shares: NDArray[np.int32]
    """In sixteenths, so that sums are whole numbers and a pair scores the same from either end."""
    weights: NDArray[np.float32]
    implied: NDArray[np.int64]
    personal: NDArray[np.bool_]
    scalars: NDArray[np.float32]
    values: NDArray[np.uint8]
    words: NDArray[np.uint8]
    typical: NDArray[np.float32]


PRIOR, SLOPE, RARITY, CUT, KIN, COMMONNESS, MAIN, RAREST = range(8)
NO_KIN = 100.0


@dataclass(frozen=True, eq=False)
class Model:
    fields: tuple[Field, ...]
    alignments: tuple[Alignment, ...]
    """For each table that it was fitted on."""
    method: str = "fields"
    """Either "fields", which adds up each field's evidence, or "text", which starts from whole records' similarity."""
    raw: bool = False
    prior: float = 0.0
    kin: float = NO_KIN
    """The log-odds of a match against kin, before the personal fields are compared."""
    slope: float = 0.0
    """Bits for each unit of similarity."""
    main: str = ""
    """In the text method, the field that names the thing."""
    commonness: float = 0.0
    """Bits lost for each doubling of the records that share its value: "Editorial" names nothing."""
    details: tuple[tuple[float, ...], ...] = (NO_EVIDENCE,) * len(DETAILS)
    cut: float = 0.5
    search: Search = Search()
    duplicates: str = "both"
    """When linking, the side that may hold several records of one thing."""
    ties: bool = True
    """Whether a record that ties with the chosen one is linked as well, on a side without duplicates."""
    notes: tuple[str, ...] = ()
    frequencies: Frequencies = field(default_factory=lambda: _no_frequencies())

    @property
    def cut_bits(self) -> float:
        cut = min(max(self.cut, 1e-12), 1 - 1e-12)
        return math.log2(cut / (1 - cut))

    @property
    def main_field(self) -> int:
        return next((at for at, field in enumerate(self.fields) if field.name == self.main), -1)

    @staticmethod
    def probability(bits: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(1 / (1 + np.exp2(-np.clip(np.asarray(bits, np.float64), -60, 60))))

    @functools.cached_property
    def scorer(self) -> Scorer:
        position = {field.name: at for at, field in enumerate(self.fields)}
        by_fields = self.method == "fields"
        scalars = [self.prior, self.slope, by_fields, self.cut_bits, self.kin, self.commonness]
        scalars += [self.main_field, self.frequencies.values.max()]
        return frozen(
            Scorer(
                np.array([field.kind for field in self.fields], np.int32),
                np.array([round(16 * field.share) for field in self.fields], np.int32),
                np.array([field.weights for field in self.fields] + list(self.details), np.float32),
                np.array([sum(1 << position[name] for name in set(f.implied_by)) for f in self.fields], np.int64),
                np.array([field.personal for field in self.fields]),
                np.array(scalars, np.float32),
                *self.frequencies,
            )
        )

    def to_bytes(self) -> bytes:
        from samegrain.matching.model import recipe

        stored = io.BytesIO()
        text = np.frombuffer(recipe.dumps(self).encode(), np.uint8)
        np.savez_compressed(stored, recipe=text, **self.frequencies._asdict())
        return stored.getvalue()

    @staticmethod
    def from_bytes(stored: bytes) -> "Model":
        """The recipe inside carries the version of the format."""
        try:
            return Model._unpacked(stored)
        except (ValueError, KeyError, OSError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise InvalidInput(f"The stored model is damaged: {error}.", "INVALID_MODEL") from error

    @staticmethod
    def _unpacked(stored: bytes) -> "Model":
        from samegrain.matching.model import recipe

        with np.load(io.BytesIO(stored)) as arrays:
            model = recipe.loads(arrays["recipe"].tobytes().decode())
            counted = Frequencies(*(arrays[name] for name in Frequencies._fields))
        # Kernels do not check bounds.
        tables = all(
            table.dtype == np.uint8 and table.ndim == 1 and len(table).bit_count() == 1 for table in counted[:2]
        )
        if not (tables and counted.typical.dtype == np.float32 and counted.typical.shape == (len(model.fields),)):
            raise ValueError("the frequencies have the wrong shape")
        return replace(model, frequencies=counted)


def frozen(arrays: Tuple) -> Tuple:
    """A named tuple of arrays made read-only, as tasks receive them, so that each kernel is compiled once."""
    return type(arrays)(*map(read_only, arrays))


def read_only(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _no_frequencies() -> Frequencies:
    return Frequencies(np.full(1, 64, np.uint8), np.full(1, 64, np.uint8), np.zeros(MAX_FIELDS, np.float32))
