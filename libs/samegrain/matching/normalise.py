"""Turns columns into comparable text, the same way for a million rows as for one."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.tables import text as table_text

# Letters whose stroke or ligature Unicode does not take apart, and typographic forms of plain punctuation.
_SPELLED = dict(zip("øłđðħŧıɨƶ‘’‚ʼ“”„‐‑‒–—−", "olddhtiiz''''\"\"\"------", strict=True))
_SPELLED |= {"æ": "ae", "œ": "oe", "þ": "th"}
# Only marks that writers leave out at will: accents, Hebrew and Arabic vowel points, the Arabic stretching stroke,
# and invisible formatting. Indic and Thai vowel signs and Japanese voicing marks spell different words, so they stay.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)


class _Folding(dict[int, str]):
    """What each character folds to, worked out when it is first met."""

    def __missing__(self, code_point: int) -> str:
        folded = chr(code_point)
        # Accents go first, since folding would turn a Greek iota subscript into a letter. Twice, as Unicode prescribes.
        for _ in range(2):
            folded = _OPTIONAL.sub("", unicodedata.normalize("NFKD", folded)).casefold()
        self[code_point] = "".join(str(unicodedata.decimal(part, _SPELLED.get(part, part))) for part in folded)
        return self[code_point]


_FOLDING = _Folding()


def fold_text(text: str) -> str:
    """Without case, accents, compatibility forms or surplus spacing. Every Unicode spelling folds alike."""
    folded = text.lower() if text.isascii() else unicodedata.normalize("NFC", text.translate(_FOLDING))
    return " ".join(folded.split())


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any column as one `large_string` array, in which missing values, NaN and blank text are null."""
    chunks = table_text.as_text(column).cast(pa.large_string()).chunks
    text = pa.concat_arrays(chunks or [pa.array([], pa.large_string())])
    blank = pc.or_(pc.utf8_is_space(text), pc.equal(pc.binary_length(text), 0))
    return pc.if_else(blank, None, text) if blank.true_count else text


def fold(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """`fold_text` of each value of `as_text`, with null where nothing is left."""
    text = as_text(column)
    spaced = pc.or_(pc.or_(pc.starts_with(text, " "), pc.ends_with(text, " ")), pc.match_substring(text, "  "))
    intricate = pc.fill_null(pc.or_(spaced, pc.invert(pc.ascii_is_printable(text))), False)
    distinct = text.filter(intricate).dictionary_encode()
    folded = pa.array([fold_text(value) or None for value in distinct.dictionary.to_pylist()], pa.large_string())
    return pc.replace_with_mask(pc.ascii_lower(text), intricate, folded.take(distinct.indices))


def join(columns: Sequence[pa.Array]) -> pa.Array:
    """The values of each row that are not null, with spaces between them; null if there are none."""
    joined = columns[0]
    for column in columns[1:]:
        joined = pc.coalesce(pc.binary_join_element_wise(joined, column, pa.scalar(" ", column.type)), joined, column)
    return joined


def code_points(text: pa.Array, padding: int = 0) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """All the characters of a `large_string` array, and where each value starts and the last ends.

    Null is empty. `padding` zeros follow the last value.
    """
    text = pc.fill_null(text, "")
    offsets = np.zeros(len(text) + 1, np.int64)
    np.cumsum(pc.utf8_length(text).to_numpy(), out=offsets[1:])
    characters = ""
    if offsets[-1]:
        start, stop = np.frombuffer(text.buffers()[1], np.int64)[[text.offset, text.offset + len(text)]]
        characters = str(text.buffers()[2][start:stop], "utf-8")
    return np.frombuffer((characters + "\0" * padding).encode("utf-32-le"), np.uint32), offsets
