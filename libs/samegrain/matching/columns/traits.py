"""Describes each field of a table for the network: the shape of its values, the words in them, and its headers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.jit import kernel
from samegrain.matching.columns.headers import ROLES, roles
from samegrain.matching.compare import lexicon
from samegrain.matching.compare.fields import KINDS, TEXT, Alignment, Field, Reading, read_only
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.records import POINT, Records, encode, is_digit, span
from samegrain.matching.compare.words import CLASSES, FIELD_WORDS, WORD_WIDTH, list_words
from samegrain.matching.options import MEANINGS

_LENGTH, _WORDS, _DIGITS, _POINTS, _CLASSES = range(5)
SHAPES = 9 + lexicon.CLASSES
TRAITS = len(KINDS) + SHAPES + len(ROLES)


def field_traits(
    fields: Sequence[Field], alignments: Sequence[Alignment], counted: Frequencies, records: Records, rows: NDArray[Any]
) -> NDArray[np.float32]:
    """(fields, TRAITS), from 0 to about 1, on a sample of the rows."""
    measures = _measures(records, rows)
    traits = np.zeros((len(fields), TRAITS), np.float32)
    for at, field in enumerate(fields):
        values = records.hashes[rows, at]
        own = measures[at][values != 0] if values.any() else np.zeros((1, measures.shape[2]))
        counts, mean = np.unique(values[values != 0], return_counts=True)[1], own.mean(axis=0)
        shapes = [
            counts.sum() / max(len(rows), 1),
            counts.max(initial=0) / (counts.sum() + 5),
            counted.typical[at] / 10,
            counted.selectivity[at] / 14,
            np.log2(1 + mean[_LENGTH]) / 8,
            np.log2(1 + mean[_WORDS]) / 5,
            min(own[:, _WORDS].std() / (mean[_WORDS] + 0.5), 1),
            *mean[_DIGITS:],
        ]
        headers = [name for side in alignments if field.name in side for name in side[field.name].columns]
        suggested = frozenset().union(*map(roles, [MEANINGS[field.declared][1]] if field.declared else headers))
        traits[at] = [*(np.arange(len(KINDS)) == field.kind), *shapes, *(role in suggested for role in ROLES)]
    return traits


def given_name_share(values: Sequence[str]) -> float:
    """Of their words."""
    records = encode([Field("text", TEXT)], pa.table({"text": values}), {"text": Reading(("text",))}, raw=False)
    return float(_measures(records, np.arange(len(values)))[0, :, _CLASSES + lexicon.GIVEN.bit_length() - 1].mean())


def _measures(records: Records, rows: NDArray[Any]) -> NDArray[np.float32]:
    measures = np.zeros((records.hashes.shape[1], len(rows), _CLASSES + lexicon.CLASSES), np.float32)
    words = np.empty((FIELD_WORDS, WORD_WIDTH), np.int64)
    _measure(records, read_only(rows, np.int32), lexicon.lexicon(), words, measures)
    return measures


@kernel
def _measure(records: Any, rows: Any, known: Any, words: Any, measures: Any) -> None:
    for field in range(len(measures)):
        for at in range(len(rows)):
            (start, stop), out = span(records, np.int64(rows[at]), np.int64(field)), measures[field, at]
            count = list_words(records.text, start, stop, known, words, 0)
            out[_LENGTH], out[_WORDS] = stop - start, count
            for place in range(start, stop):
                out[_DIGITS] += is_digit(records.text[place]) / (stop - start)
                out[_POINTS] = max(out[_POINTS], records.text[place] == POINT)
            for word in range(count):
                for bit in range(lexicon.CLASSES):
                    out[_CLASSES + bit] += (words[word, CLASSES] >> bit & 1) / count
