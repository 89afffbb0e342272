"""Which records have the same value in a field, as the comparison level `equal` has it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.jit import kernel
from samegrain.matching.compare.fields import read_only
from samegrain.matching.compare.levels import is_equal
from samegrain.matching.compare.records import Records

NO_VALUE = -1


def agreement(
    a: Records, left: NDArray[Any], b: Records, right: NDArray[Any], field: int, kind: int
) -> NDArray[np.int8]:
    """For each pair: 1 if the values are equal, -1 if they differ, and 0 if one is missing."""
    out = np.zeros(len(left), np.int8)
    _agreement(a, read_only(left, np.int32), b, read_only(right, np.int32), field, kind, out)
    return out


@kernel
def _agreement(a: Any, left: Any, b: Any, right: Any, field: Any, kind: Any, out: Any) -> None:
    for pair in range(len(left)):
        i, j = np.int64(left[pair]), np.int64(right[pair])
        if a.hashes[i, field] and b.hashes[j, field]:
            out[pair] = 1 if is_equal(a, i, b, j, field, kind) else -1


def value_labels(records: Records, rows: NDArray[Any], field: int, kind: int) -> NDArray[np.int32]:
    """For each of `rows`, the place among them of the first with its value, or NO_VALUE."""
    labels, hashes = np.full(len(rows), NO_VALUE, np.int32), records.hashes[rows, field]
    unlabelled = np.flatnonzero(hashes)
    while len(unlabelled):  # again for values that share a hash
        _, first, groups = np.unique(hashes[unlabelled], return_index=True, return_inverse=True)
        firsts = unlabelled[first[groups]]
        equal = agreement(records, rows[unlabelled], records, rows[firsts], field, kind) > 0
        labels[unlabelled[equal]] = firsts[equal]
        unlabelled = unlabelled[~equal]
    return labels


def spanning(groups: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int64]:
    """(groups, 2): two rows that differ, for each group with several values. NO_VALUE is in no group."""
    rows = np.flatnonzero(groups != NO_VALUE)
    _, first, numbers = np.unique(groups[rows], return_index=True, return_inverse=True)
    firsts = rows[first[numbers]]
    differing = np.flatnonzero(values[rows] != values[firsts])
    differing = differing[np.unique(firsts[differing], return_index=True)[1]]
    return np.column_stack([firsts[differing], rows[differing]])
