"""What a run chose, in words and figures for its user."""

import numpy as np

from samegrain.matching.blocking.search import Pairs
from samegrain.matching.model.model import EQUAL, KINDS, LEVELS, WHOLE, Key, Model
from samegrain.matching.resolution import Field, Summary, histogram

_METHODS = {
    "fields": "Each field's evidence is weighed, by what matches and strangers in this data look like.",
    "text": "Records are compared as text, word by word; they match from a similarity of about {similarity:.0%}.",
}
_DUPLICATES = {
    "none": "Each table is taken to list a thing once",
    "left": "Several left records may belong to one right record",
    "right": "Several right records may belong to one left record",
    "both": "Both tables may list a thing several times",
}
_WORD_KEYS = {
    "words": ["its rarest words and pairs of words"],
    "stems": ["its rarest words, their pairs, starts and ends"],
}


def summarise(
    model: Model, pairs: Pairs, rows: list[int], clusters: int, compared: int, clustering: str = "cohesive"
) -> Summary:
    notes = [
        _METHODS[model.method].format(similarity=(model.cut_bits - model.prior) / max(model.slope, 1)),
        *model.notes,
    ]
    if len(rows) == 2:
        notes.append(_DUPLICATES[model.duplicates] + ("; --duplicates says otherwise." if model.ties else "."))
    return {
        "mode": "automatic",
        "rows": rows,
        "clusters": clusters,
        "compared": compared,
        "matches": int((pairs.score >= model.cut_bits).sum()),
        "cut": model.cut,
        "clustering": clustering,
        "fields": _fields(model),
        "blocking": [*map(_key, model.search.keys), *_WORD_KEYS.get(model.search.words, [])],
        "histogram": histogram(model.probability(pairs.score)),
        "notes": notes,
    }


def _fields(model: Model) -> list[Field]:
    """A field's weight is the spread between its agreeing and its disagreeing, with its part in the similarity."""
    shares = np.array([field.share for field in model.fields])
    reach = np.ptp(model.scorer.weights[: len(shares)], axis=1) + model.slope * shares / max(shares.sum(), 1e-9)
    return [
        {
            "name": field.name,
            "kind": KINDS[field.kind],
            "weight": round(float(own / max(reach.sum(), 1e-9)), 4),
            "levels": dict(zip(LEVELS[EQUAL:], field.weights[EQUAL:], strict=True)),
        }
        for field, own in zip(model.fields, reach, strict=True)
    ]


def _key(key: Key) -> str:
    return " and ".join(
        name if length == WHOLE else f"{'prefix' if length > 0 else 'suffix'}({name}, {abs(length)})"
        for name, length in key
    )
