"""One record for each entity, with each column's value chosen by a rule. Among equals the newest wins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from samegrain.datasets.pages import Rows
from samegrain.datasets.sources import unified_rows
from samegrain.datasets.version import Version
from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_column
from samegrain.matching.options import suggest

RULES = ("most-frequent", "newest", "oldest", "longest", "source:NAME")
_ROW_BITS = 28


def golden_values(version: Version, rows: Rows, groups: NDArray[Any], rules: Sequence[str]) -> pa.Table:
    """A row for each of the groups, which are numbered from 0. Each of `rules` is RULE or COLUMN=RULE."""
    table = unified_rows(version, rows)[0]
    parsed = [entry.rpartition("=") for entry in rules]
    default = next((rule for column, _, rule in reversed(parsed) if not column), RULES[0])
    by_column = {find_column(table, column, " in the dataset"): rule for column, _, rule in parsed if column}
    chosen = []
    for at, column in enumerate(table.columns):
        values = column.combine_chunks()
        filled = np.flatnonzero(values.is_valid())
        ranks = _ranks(by_column.get(at, default), values.drop_null(), groups[filled], rows[filled], version)
        best = np.full(groups.max(initial=-1) + 1, -1)
        np.maximum.at(best, groups[filled], ranks.astype(np.int64) << _ROW_BITS | filled)
        chosen.append(values.take(pa.array(best & ((1 << _ROW_BITS) - 1), mask=best < 0)))
    return pa.table(chosen, table.column_names)


def _ranks(rule: str, values: pa.Array, groups: NDArray[Any], rows: Rows, version: Version) -> NDArray[Any]:
    if rule in ("newest", "oldest"):
        return rows if rule == "newest" else len(version.entities) - rows
    if rule == "longest":
        return np.asarray(pc.utf8_length(values))
    if rule == "most-frequent":
        codes = np.asarray(values.dictionary_encode().indices)
        _, same, counts = np.unique(groups << _ROW_BITS | codes, return_inverse=True, return_counts=True)
        return counts[same]
    if rule.startswith("source:"):
        preferred = version.sources[rows] == version.manifest.source_number(rule.removeprefix("source:"))
        return np.asarray(_ranks("most-frequent", values, groups, rows, version) + (preferred << _ROW_BITS))
    raise InvalidInput(f"Unknown rule {rule[:80]!r}. {suggest(rule, RULES)}", "INVALID_OPTIONS")
