"""What a table is compared by: its fields, their kinds, and the columns that each is read from."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.options import KINDS as KINDS
from samegrain.matching.options import MEANINGS

Tuple = TypeVar("Tuple", bound=tuple[Any, ...])

NAME, CODE, EMAIL, PHONE, DATE, NUMBER, TEXT, PROSE, LIST = range(len(KINDS))
FORMS = ("", "month-first", "decimal-comma", "surname-first", "first-word", "last-word")
MAX_FIELDS = 40


class Reading(NamedTuple):
    """Where a table keeps a field: columns to join with spaces, and one of FORMS."""

    columns: tuple[str, ...]
    form: str = ""


Alignment = Mapping[str, Reading]
"""By field name. A field that a table lacks is left out."""


class Field(NamedTuple):
    name: str
    kind: int
    declared: str = ""
    """One of MEANINGS, if the user gave it."""
    identifier: bool = False
    must_agree: bool = False
    missing: tuple[str, ...] = ()
    """The user's placeholders."""
    synonyms: tuple[tuple[str, ...], ...] = ()


def declared_field(name: str, kind: str) -> Field:
    """`kind` is one of KINDS or of MEANINGS."""
    return Field(name, KINDS.index(MEANINGS[kind][0]), kind) if kind in MEANINGS else Field(name, KINDS.index(kind))


def frozen(arrays: Tuple) -> Tuple:
    """A named tuple of arrays made read-only, as tasks receive them, so that each kernel is compiled once."""
    return type(arrays)(*map(read_only, arrays))


def read_only(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def sample_rows(count: int, limit: int) -> NDArray[np.int32]:
    """At most `limit` rows, in order. They are drawn at random, with a fixed seed, so no pattern in a table hides."""
    if count <= limit:
        return np.arange(count, dtype=np.int32)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False)).astype(np.int32)
