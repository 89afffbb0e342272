"""Finds columns of remarks, such as a clerk's notes. Being varied, they would be taken to name the thing."""

import re
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

import numpy as np

from samegrain.matching.auto.personal import are_people, are_streets, sample_values
from samegrain.matching.columns.profiling import is_free_text, split_words
from samegrain.matching.compare.frequencies import spread
from samegrain.matching.compare.records import Records
from samegrain.matching.model.model import TEXT, Model
from samegrain.matching.normalise import fold_text

_ROWS, _PAIRS, _LEAST_PAIRS = 100_000, 200, 10
_HEADER = re.compile(
    r"(?<![a-z])(notes?|notas?|notiz(en)?|memo|remarks?|remarques?|comments?|comm?enta(ire|rio)s?|kommentare?"
    r"|bemerkung(en)?|opmerking(en)?|obs|observa(coes|cao|ciones)|备注|備考|примечание)(?![a-z])"
)
RICHER = 1.5
"""How many times more of a name's words than of a remark's are new."""
LEAST_DISTINCT = 0.4
"""Of a name's values. With fewer it is an album or a brand, and the free text is what tells its records apart."""


def without_remarks(model: Model, records: Records) -> Model:
    """A remark is no more alike where a better name is equal than anywhere else.

    Neither are the titles of an album's songs, so it must also be free text in stock words, or have a remark's header.
    """
    texts = {field.name: at for at, field in enumerate(model.fields) if field.kind == TEXT}
    if len(texts) < 2:
        return model
    values = {name: found for name, found in sample_values(model, records).items() if name in texts}
    novelty = {name: _novelty(found) for name, found in values.items()}
    names = [name for name, found in values.items() if not are_streets(found) and not are_people(found)]
    remarks = []
    for name, found in values.items():
        if _HEADER.search(fold_text(name)):
            better = [other for other in names if not _HEADER.search(fold_text(other))]
        else:
            better = [other for other in names if novelty[other] > RICHER * novelty[name] and is_free_text(found)]
        verdicts = {_follows(records, texts[name], texts[other]) for other in better}
        if False in verdicts and True not in verdicts:
            remarks.append(name)
    if not remarks:
        return model
    return replace(
        model,
        fields=tuple(field for field in model.fields if field.name not in remarks),
        alignments=tuple({name: own[name] for name in own if name not in remarks} for own in model.alignments),
        notes=model.notes + tuple(f"{name!r} is not compared: it reads like remarks." for name in remarks),
    )


def _novelty(values: Iterable[str]) -> float:
    """The share of distinct words among the first few hundred, so that long values and short ones compare."""
    words = [word for value in dict.fromkeys(values) for word in split_words(value)][:500]
    return len(set(words)) / max(len(words), 1)


def _follows(records: Records, text: int, name: int) -> bool | None:
    """Whether records of one name share more of the text's words than others do. None if the name cannot show it."""
    rows = spread(records.size, _ROWS)
    rows = rows[(records.hashes[rows, name] != 0) & (records.hashes[rows, text] != 0)]
    rows = rows[np.argsort(records.hashes[rows, name], kind="stable")]
    same = np.flatnonzero(np.diff(records.hashes[rows, name]) == 0)
    if not _LEAST_PAIRS <= len(same) <= (1 - LEAST_DISTINCT) * len(rows):
        return None
    same = same[spread(len(same), _PAIRS)]
    left, right = ([set(split_words(records.value(row, text))) for row in rows[same + step]] for step in (0, 1))
    together, apart = (
        [len(a & b) / max(len(a | b), 1) for a, b in zip(left, right[shift:] + right[:shift], strict=True)]
        for shift in (0, len(same) // 2)
    )
    return bool(fmean(together) - fmean(apart) > 0.01 + 3 * np.std(apart) * np.sqrt(2 / len(same)))
