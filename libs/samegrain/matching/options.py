"""Everything, besides the input, that decides the result of a resolution. Cheap to import."""

import dataclasses
import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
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
KINDS = ("name", "code", "email", "phone", "date", "number", "text", "prose", "list")
MEANINGS = {
    "given-name": ("name", "given name"),
    "surname": ("name", "surname"),
    "person": ("text", "full name"),
    "company": ("text", "company name"),
    "address": ("text", "address"),
    "postcode": ("code", "postcode"),
    "birth-date": ("date", "birth date"),
    "latitude": ("number", "latitude"),
    "longitude": ("number", "longitude"),
}
"""The kinds that only a user can give: the one of KINDS that each is read as, and a header that says the same."""
ALL_KINDS = (*KINDS, *MEANINGS)
RULES = ("kind", "identifier", "must_agree", "ignore", "missing", "synonyms")
MAX_BLOCK_PASSES = 32
MAX_TABLES = 32
MAX_TOP = 100
MAX_SAMPLE, MAX_WEIGHT = 10_000, 1e18
MAX_RULES = 10_000
"""Of each sort."""
_LISTS_OF_TEXT = ("on", "block", "identifier", "must_agree", "ignore", "no_duplicates", "sources")


@dataclass(frozen=True, kw_only=True)
class Options:
    """When linking, any column may be written LEFT=RIGHT.

    A record is named by the text of its `id` column or, without one, by its row number in its own table,
    from 1. When linking two tables, the first record of a pair is the left one. With more, a record is SOURCE:ID,
    or its id if no other table has that. Lists become tuples.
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
    """How many pairs the result lists for a person to answer: those that would teach most."""
    not_sure: Sequence[tuple[str, str]] = ()
    """Pairs that a person could not judge. They are not listed again."""
    review_sample: int = 0
    """Instead of `review`: how many random pairs it lists, for an estimate of precision and recall."""
    sample: Sequence[tuple[str, str, bool, float, str]] = ()
    """(record, record, whether they match, `stands_for`, `drawn_from`) of such pairs, for the summary's `estimate`."""
    keep_pool: bool = False
    """Whether the result keeps the pairs that questions are chosen from, for a client that chooses them itself."""
    duplicates: str | None = None
    """When linking, which side may hold several records of one thing: none, left, right or both."""
    no_duplicates: Sequence[str] = ()
    """When linking three or more tables, the sources that list each thing once."""
    sources: Sequence[str] = ()
    """What three or more tables are called in the result. By default, their files' names without the extension."""
    top: int = 0
    """Makes it a lookup: so many of the second table's best rows for each row of the first."""
    kind: Sequence[tuple[str, str]] = ()
    """(column, kind), such as ("tel", "phone"). A mapping, or texts like "tel=phone", will do."""
    identifier: Sequence[str] = ()
    """Columns in which records with the same value are one thing."""
    must_agree: Sequence[str] = ()
    """Columns in which records with different values never share a cluster."""
    ignore: Sequence[str] = ()
    """Columns that are not compared."""
    missing: Sequence[tuple[str, str]] = ()
    """(column, value) of placeholders, which count as empty; "" is any column. Or a mapping, or "[COLUMN=]VALUE"."""
    synonyms: Sequence[Sequence[str]] = ()
    """Groups of words or phrases that mean the same."""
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
            **{name: _texts(name, getattr(self, name)) for name in _LISTS_OF_TEXT},
            "kind": _kinds(self.kind),
            "missing": _by_column("missing", self.missing, str.partition),
            "synonyms": _synonyms(self.synonyms),
            "labels": _pairs("labels", self.labels, labelled=True),
            "must_match": _pairs("must_match", self.must_match),
            "never_match": _pairs("never_match", self.never_match),
            "not_sure": _pairs("not_sure", self.not_sure),
            "sample": _sample(self.sample),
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
        if not 0 <= self.review_sample <= MAX_SAMPLE:
            raise _invalid(f"review_sample is a number of pairs up to {MAX_SAMPLE:,}, not {self.review_sample}.")
        if self.review and self.review_sample:
            raise _invalid("A sample measures one result, which answers to review pairs would change. Ask for it last.")
        if len(self.block) > MAX_BLOCK_PASSES:
            raise _invalid(f"There are {len(self.block)} block passes; the most is {MAX_BLOCK_PASSES}.")
        if self.scorer and (self.recipe is not None or self.labels or self.sample):
            raise _invalid("A recipe and labelled pairs belong to the automatic mode: leave them or the scorer out.")
        for name in (*RULES, "no_duplicates", "top", "review_sample", "keep_pool"):
            if self.scorer and getattr(self, name):
                option = "A lookup" if name == "top" else f"--{name.replace('_', '-')}"
                raise _invalid(f"{option} belongs to the automatic mode: leave the scorer out.")
        if crowded := [name for name in RULES if len(getattr(self, name)) > MAX_RULES]:
            raise _invalid(f"{crowded[0]} takes at most {MAX_RULES:,} entries.")
        if not 0 <= self.top <= MAX_TOP:
            raise _invalid(f"top is a number of candidates from 1 to {MAX_TOP}, not {self.top}.")
        of_clusters = "dataset", "shard_by", "duplicates", "review", "review_sample", "keep_pool"
        unfit = [name for name in of_clusters if getattr(self, name)]
        if self.top and unfit:
            raise _invalid(f"A lookup takes no {unfit[0]}.")

    @property
    def keeps_questions(self) -> bool:
        return bool(self.review or self.review_sample or self.keep_pool)

    def over(self, other: "Options", **changes: Any) -> "Options":
        """The lists of both, and the other's single values where these have none."""
        own, theirs = given_fields(self), given_fields(other)
        lists: dict[str, Any] = {
            name: tuple(dict.fromkeys([*value, *own.get(name, ())]))
            for name, value in theirs.items()
            if isinstance(value, tuple)
        }
        return Options(**theirs | own | lists | changes)

    def for_inputs(self, names: Sequence[str]) -> "Options":
        """Checked against the number of inputs, and with `sources` from their file names if need be."""
        count = len(names)
        if not 1 <= count <= MAX_TABLES:
            raise _invalid(f"Give one table to deduplicate, or from 2 to {MAX_TABLES} to link, not {count}.")
        if self.top and count != 2:
            raise _invalid("A lookup takes two tables: the queries, and the master list.")
        if self.duplicates and count == 1:
            raise _invalid("The duplicates option applies only when linking.")
        if count <= 2:
            if self.no_duplicates or self.sources:
                raise _invalid("--no-duplicates and sources are for three or more tables. For two, see --duplicates.")
            return self
        if self.scorer or self.dataset:
            raise _invalid(f"A {'scorer' if self.scorer else 'load'} takes at most two tables.")
        if self.duplicates not in (None, "none", "both"):
            raise _invalid("With three or more tables, name those without duplicates with --no-duplicates.")
        sources = self.sources or _source_names(names)
        if len(set(sources)) != count or len(sources) != count:
            raise _invalid(f"sources needs {count} different names, one for each table.")
        distinct = [name if name in sources else _stem(name) for name in self.no_duplicates]
        if unknown := [name for name in distinct if name not in sources]:
            raise _invalid(f"There is no source {unknown[0]!r}. {suggest(unknown[0], sources)}")
        return dataclasses.replace(
            self, sources=sources, no_duplicates=sources if self.duplicates == "none" else distinct
        )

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
        raise _invalid(f"{name} takes names of columns or sources, not {values!r}.")
    return texts


def _stem(path: str) -> str:
    return PurePath(path.removesuffix(".gz")).stem.strip()


def _source_names(paths: Sequence[str]) -> list[str]:
    """Where two files have one name, their numbers tell them apart."""
    stems = [_stem(path) or "table" for path in paths]
    return [f"{stem}_{number}" if stems.count(stem) > 1 else stem for number, stem in enumerate(stems, 1)]


def _by_column(name: str, values: Any, split: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(values, Mapping):
        lists = ((column, own if isinstance(own, list | tuple | set) else [own]) for column, own in values.items())
        values = [(column, value) for column, own in lists for value in own]
    entries = []
    for entry in values if isinstance(values, list | tuple | set) else [] if values is None else [values]:
        if not isinstance(entry, list | tuple):
            entry = split(str(entry), "=")[::2] if "=" in str(entry) else ("", entry)
        if len(entry) != 2 or not isinstance(entry[0], str):
            raise _invalid(f"Each entry of {name} must be COLUMN=VALUE or (column, value), not {entry!r:.60}.")
        entries.append((entry[0], str(entry[1])))
    return tuple(entries)


def _kinds(values: Any) -> tuple[tuple[str, str], ...]:
    entries = _by_column("kind", values, str.rpartition)
    if bare := [kind for column, kind in entries if not column.strip()]:
        raise _invalid(f"Give a kind as COLUMN=KIND, such as tel=phone, not {bare[0]!r:.60}.")
    return tuple((column, _choice("kind", kind.strip(), ALL_KINDS)) for column, kind in entries)


def _synonyms(values: Any) -> tuple[tuple[str, ...], ...]:
    if isinstance(values, Mapping):
        values = [[word, *([others] if isinstance(others, str) else others)] for word, others in values.items()]
    groups = values if isinstance(values, list | tuple) else [] if values is None else [values]
    for group in groups:
        if (
            not isinstance(group, list | tuple)
            or len(group) < 2
            or not all(isinstance(word, str) and word.strip() for word in group)
        ):
            raise _invalid(
                f'Each entry of synonyms lists two or more words, such as ["Peggy", "Margaret"], not {group!r:.60}.'
            )
    return tuple(map(tuple, groups))


def _pairs(name: str, values: Any, labelled: bool = False) -> tuple[tuple[Any, ...], ...]:
    shape = "(record, record, true or false)" if labelled else "(record, record)"
    pairs = []
    for pair in values if isinstance(values, Iterable) else [] if values is None else [values]:
        well_formed = isinstance(pair, tuple | list) and len(pair) == 2 + labelled
        if not well_formed or (labelled and pair[2] not in (True, False)):
            raise _invalid(f"Each entry of {name} must be {shape}.")
        pairs.append((str(pair[0]), str(pair[1]), *map(bool, pair[2:])))
    return tuple(pairs)


def _sample(values: Any) -> tuple[tuple[Any, ...], ...]:
    """Each pair once."""
    found: dict[tuple[str, ...], tuple[Any, ...]] = {}
    for entry in values if isinstance(values, Iterable) else [] if values is None else [values]:
        shaped = isinstance(entry, tuple | list) and len(entry) == 5 and entry[2] in (True, False)
        if not (shaped and isinstance(entry[3], int | float) and 0 < entry[3] < MAX_WEIGHT):
            raise _invalid("Each of sample must be (record, record, true or false, a positive stands_for, drawn_from).")
        left, right, result = map(str, (*entry[:2], entry[4]))
        if (
            found.setdefault((left, right, result), (left, right, bool(entry[2]), float(entry[3]), result))[2]
            != entry[2]
        ):
            raise _invalid(f"The random pair {left!r:.60} and {right!r:.60} is answered both yes and no.")
    return tuple(found.values())
