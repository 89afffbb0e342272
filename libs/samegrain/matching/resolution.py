"""What a resolution found. Rows are numbered from 0 through the input; when linking, table after table."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samegrain.errors import InvalidInput
from samegrain.versions import check_format

FORMAT_VERSION = 1
HISTOGRAM_BINS = 100
SIDES = ("left", "right")


class Field(TypedDict):
    name: str
    kind: str
    """What the column holds or how it is compared: "name", "date", "jaro"."""
    weight: float
    """Its share of the evidence, 0 to 1."""
    levels: NotRequired[dict[str, float]]
    """The evidence in bits for each level of agreement."""
    columns: NotRequired[list[list[str]]]
    """For each table, the columns that it is read from."""


class Contradiction(TypedDict):
    rule: str
    """The one that gave way, such as "identifier email"."""
    outranked_by: str
    records: list[str]
    """Two that show it."""


class Interval(TypedDict):
    value: float
    low: float
    high: float
    """The true figure lies between these two nine times in ten."""


class Estimate(TypedDict):
    """Over pairs. Each is None until the sample has answers of the sorts that it needs."""

    answers: int
    precision: Interval | None
    recall: Interval | None
    """Among the candidates."""


class Summary(TypedDict):
    """What was chosen and counted. Plain JSON."""

    mode: str
    """Either "explicit" or "automatic"."""
    rows: list[int]
    """Of each input table."""
    sources: NotRequired[list[str]]
    """What three or more tables are called."""
    clusters: int
    compared: int
    """Pairs of distinct records that were candidates."""
    matches: int
    """Pairs of rows that reached the cut."""
    cut: float
    clustering: str
    fields: list[Field]
    blocking: list[str]
    """How candidates were found, one line for each pass."""
    histogram: list[int]
    """Scored pairs in HISTOGRAM_BINS equal bins from 0 to 1. A scorer counts only those that match."""
    notes: list[str]
    """Sentences for the user about anything else that was chosen or is worth knowing."""
    contradictions: NotRequired[list[Contradiction]]
    """Between the user's rules."""
    estimate: NotRequired[Estimate]
    """With `Options.sample`."""
    dataset: NotRequired[dict[str, Any]]
    """What a load changed in its dataset."""


@dataclass(frozen=True)
class Resolution:
    rows: pa.Table
    """One for each input row: `cluster_id` (1, 2, 3... by first appearance) and `match_score`, its best score
    against another row of its cluster, null for a row that is alone."""
    summary: Summary
    pairs: pa.Table | None = None
    """With `Options.keep_pairs`: `left_row` < `right_row` and `score` of each matching pair, ordered by rows."""
    review: pa.Table | None = None
    """With `Options.review`: the same columns, those that would teach most first. With `Options.review_sample`,
    random pairs, which have `stands_for`, `drawn_from` and no score."""
    recipe: str | None = None
    """TOML that replays an automatic run."""
    extra: pa.Table | None = None
    """More columns for each input row, which the coordinator adds: `entity_id`, `shard`."""
    candidates: pa.Table | None = None
    """With `Options.top`: so many rows for each query, best first: `query_row`, `master_row` (in its own table),
    `rank`, `match_score` and `is_match`. Where too few were found, the master row and the score are null."""
    pool: pa.Table | None = None
    """With `Options.keep_pool`, for `labels.pool.Pool.from_table`."""

    @property
    def sources(self) -> Sequence[str]:
        """What the linked tables are called. It is empty for one table."""
        return self.summary.get("sources") or (SIDES if len(self.summary.get("rows", ())) == 2 else ())

    def tables(self) -> dict[str, pa.Table]:
        """The Arrow part, by name. With `to_json`, it is all that `from_parts` needs."""
        named = {
            "rows": self.rows,
            "pairs": self.pairs,
            "review": self.review,
            "extra": self.extra,
            "candidates": self.candidates,
            "pool": self.pool,
        }
        return {name: table for name, table in named.items() if table is not None}

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, "summary": self.summary, "recipe": self.recipe})

    @classmethod
    def from_parts(cls, tables: dict[str, pa.Table], text: str | bytes) -> "Resolution":
        fields = json.loads(text)
        check_format("the result", fields.pop("version"), FORMAT_VERSION, InvalidInput)
        return cls(**tables, **fields)


def row_table(labels: NDArray[Any], scores: NDArray[Any]) -> pa.Table:
    """`Resolution.rows` from a label (0 or more, below about the number of rows) and a score for each row."""
    rows = np.arange(len(labels))
    first_row = np.full(labels.max(initial=0) + 1, len(labels))
    np.minimum.at(first_row, labels, rows)
    first_row = first_row[labels]
    cluster_id = np.cumsum(first_row == rows)[first_row]
    alone = np.bincount(cluster_id)[cluster_id] == 1
    return pa.table({"cluster_id": cluster_id, "match_score": pa.array(scores, pa.float64(), mask=alone)})


def pair_table(left: NDArray[Any], right: NDArray[Any], scores: NDArray[Any]) -> pa.Table:
    """`Resolution.pairs` or `review`, in the order given."""
    low, high = np.minimum(left, right).astype(np.int64), np.maximum(left, right).astype(np.int64)
    return pa.table({"left_row": low, "right_row": high, "score": scores.astype(np.float64, copy=False)})


def histogram(scores: NDArray[Any], weights: NDArray[Any] | None = None) -> list[int]:
    """`Summary.histogram`, where each score may stand for several pairs."""
    bins = np.clip((scores * HISTOGRAM_BINS + 1e-7).astype(np.int64), 0, HISTOGRAM_BINS - 1)
    return [int(count) for count in np.bincount(bins, weights, HISTOGRAM_BINS)]


def candidate_table(queries: int, top: int, places: Any, masters: Any, scores: Any, matching: Any) -> pa.Table:
    """As `Resolution.candidates`: `top` rows for each query, of which those at `places` are filled."""
    rows, probabilities, matches = np.full(queries * top, -1), np.zeros(queries * top), np.zeros(queries * top, bool)
    rows[places], probabilities[places], matches[places] = masters, scores, matching
    return pa.table(
        {
            "query_row": np.arange(queries).repeat(top),
            "master_row": pa.array(rows, mask=rows < 0),
            "rank": np.tile(np.arange(1, top + 1), queries),
            "match_score": pa.array(probabilities, mask=rows < 0),
            "is_match": matches,
        }
    )
