"""Everything, besides the input, that decides the result of a resolution. Cheap to import."""

import dataclasses
import difflib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from samegrain.errors import InvalidInput
from samegrain.validation import check_types, given_fields
from samegrain.versions import check_format

FORMAT_VERSION = 1
KERNEL_SCORERS = ("jaro", "jaro_winkler", "levenshtein", "ratio", "token_sort_ratio")
RAPIDFUZZ_SCORERS = (
    "partial_ratio",
    "token_set_ratio",
    "token_ratio",
    "partial_token_sort_ratio",
    "partial_token_set_ratio",
    "partial_token_ratio",
    "wratio",
)
SCORERS = KERNEL_SCORERS + RAPIDFUZZ_SCORERS
CLUSTERINGS = ("cohesive", "components", "keep-first")
DUPLICATES = ("none", "left", "right", "both")
MAX_BLOCK_PASSES = 32


@dataclass(frozen=True, kw_only=True)
class Options:
    """When linking, any column may be written LEFT=RIGHT.

    A record is named by the text of its `id` column or, without one, by its row number in its own table,
    from 1. When linking, the first record of a pair is the left one. Lists become tuples.
    """

    id: str | None = None
    """The column that names each record. It is never compared."""
    on: Sequence[str] = ()
    """The columns to compare. A scorer compares their values joined by spaces."""
    scorer: str | None = None
    """Such as jaro_winkler, levenshtein or token_sort_ratio. Without one, the automatic mode learns how to compare."""
    threshold: float | None = None
    """The least score that matches, up to 1. The ratios also take RapidFuzz's scale, up to 100."""
    block: Sequence[str] = ()
    """One expression for each pass. Records are compared if they share a key in any pass."""
    raw: bool = False
    """Compare text as it is, without folding case, accents or spacing."""
    clustering: str = CLUSTERINGS[0]
    keep_pairs: bool = False
    """Whether the result lists the matching pairs."""
    recipe: str | None = None
    """The TOML text of a recipe to replay."""
    labels: Sequence[tuple[str, str, bool]] = ()
    """(record, record, whether they match), for the automatic mode to learn from."""
    must_match: Sequence[tuple[str, str]] = ()
    never_match: Sequence[tuple[str, str]] = ()
    review: int = 0
    """How many of the most doubtful pairs the result lists."""
    duplicates: str | None = None
    """When linking, which side may hold several records of one thing: none, left, right or both."""
    dataset: str | None = None
    """The dataset that the coordinator adds the records to, under the name `source`. It adds `entity_id`."""
    source: str | None = None
    snapshot: bool = False
    """Delete the source's records that the table lacks."""
    dry_run: bool = False
    """Report what a load would do, and store nothing."""
    yes: bool = False
    """Let a snapshot delete many records."""
    with_erased: bool = False
    """Load records that were erased, instead of leaving them out."""
    shard_by: str | None = None
    """The shard map that the coordinator routes each `entity_id` with. It adds `shard`."""

    def __post_init__(self) -> None:
        tidy = {
            "on": _texts("on", self.on),
            "block": _texts("block", self.block),
            "labels": _pairs("labels", self.labels, labelled=True),
            "must_match": _pairs("must_match", self.must_match),
            "never_match": _pairs("never_match", self.never_match),
            "scorer": None if self.scorer is None else _choice("scorer", self.scorer, SCORERS),
            "clustering": _choice("clustering", self.clustering or CLUSTERINGS[0], CLUSTERINGS),
            "duplicates": None if self.duplicates is None else _choice("duplicates", self.duplicates, DUPLICATES),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        check_types(self)
        object.__setattr__(self, "threshold", self._checked_threshold())
        if self.review < 0:
            raise _invalid(f"review is a number of pairs, 0 or more, not {self.review}.")
        if len(self.block) > MAX_BLOCK_PASSES:
            raise _invalid(f"There are {len(self.block)} block passes; the most is {MAX_BLOCK_PASSES}.")
        if self.scorer and (self.recipe is not None or self.labels):
            raise _invalid("A recipe and labelled pairs belong to the automatic mode: leave them or the scorer out.")

    def _checked_threshold(self) -> float | None:
        if self.threshold is None:
            if self.scorer:
                raise _invalid(f"The scorer {self.scorer} needs a threshold, such as --threshold 0.9.")
            return None
        top = 100 if self.scorer and self.scorer.endswith("ratio") else 1
        if not 0 <= self.threshold <= top:
            raise _invalid(f"The threshold must be between 0 and {top}, such as 0.9, not {self.threshold}.")
        return self.threshold / 100 if self.threshold > 1 else float(self.threshold)

    def to_json(self, *, defaults: bool = True) -> str:
        """A client leaves the defaults out, so that an older server refuses only the new options that are used."""
        return json.dumps({"version": FORMAT_VERSION, **(vars(self) if defaults else given_fields(self))})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Options":
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict) or not isinstance(version := fields.pop("version", FORMAT_VERSION), int):
            raise _invalid('The options must be a JSON object, such as {"id": "id"}, whose version is a whole number.')
        check_format("the options' JSON", version, FORMAT_VERSION, InvalidInput)
        known = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(fields.keys() - known):
            raise _invalid(f"Unknown option {unknown[0]!r:.60}. {suggest(unknown[0], known)}")
        return cls(**fields)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that names the known words nearest to a wrong one, or else the first of them all."""
    by_folded = {word.strip().casefold(): word for word in known}
    if near := difflib.get_close_matches(wrong[:200].casefold(), by_folded, cutoff=0.6):
        return f"Did you mean {' or '.join(repr(by_folded[word]) for word in near)}?"
    words = [repr(word) for word in by_folded.values()]
    return f"Choose from {', '.join(words[:20])}{f' and {len(words) - 20} more' if len(words) > 20 else ''}."


def _invalid(message: str) -> InvalidInput:
    return InvalidInput(message, "INVALID_OPTIONS")


def _choice(name: str, value: object, choices: Sequence[str]) -> str:
    for choice in choices:
        if str(value).lower().replace("-", "_") == choice.replace("-", "_"):
            return choice
    raise _invalid(f"Unknown {name} {value!r}. {suggest(str(value), choices)}")


def _texts(name: str, values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    texts = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise _invalid(f"{name} takes names of columns, not {values!r}.")
    return texts


def _pairs(name: str, values: Any, labelled: bool = False) -> tuple[tuple[Any, ...], ...]:
    shape = "(record, record, true or false)" if labelled else "(record, record)"
    pairs = []
    for pair in values if isinstance(values, Iterable) else [] if values is None else [values]:
        well_formed = isinstance(pair, tuple | list) and len(pair) == 2 + labelled
        if not well_formed or (labelled and pair[2] not in (True, False)):
            raise _invalid(f"Each entry of {name} must be {shape}.")
        pairs.append((str(pair[0]), str(pair[1]), *map(bool, pair[2:])))
    return tuple(pairs)
