"""Drops the pairs that cannot reach the threshold because they share too few characters.

Two texts have no more characters in common than their character histograms do. The histograms of a strip of texts
are stored character by character, so one vector holds one character's count in 64 texts, and a probe is held
against all 64 in two instructions for each of its own distinct characters.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from samegrain.jit import inline, kernel
from samegrain.matching.explicit.lanes import BYTE_LANES, load, nonzero, saturating_add, saturating_sub, zero_bytes

Array = NDArray[Any]

STRIP_ROWS = 1024
BUCKETS = 256
STRIDE = STRIP_ROWS + BYTE_LANES
"""Leaves room for a vector that starts at a strip's last text."""
SATURATED = 255
WORKSPACE_BYTES = (BUCKETS + 3) * STRIDE
_INITIALS, _SPARE, _SPARE_IF_SAME_INITIAL = (BUCKETS * STRIDE + row * STRIDE for row in range(3))


class Need(NamedTuple):
    """A match of lengths a >= b needs `harmonic * ab / (a + b) + longer * a + shorter * b` characters in common."""

    harmonic: float = 0.0
    harmonic_if_same_initial: float = 0.0
    longer: float = 0.0
    shorter: float = 0.0


@kernel
def screen(text: Array, offsets: Array, sweeps: Array, need: Need, workspace: Array, runs: Array, rows: Array) -> int:
    """Write the surviving rows of each probe to `rows`, and (probe, first, stop) to `runs`. Returns the runs.

    A sweep is (probe start, probe stop, strip start, strip stop), both ranges sorted by length. A probe meets only the
    texts that come before it in the order of (length, row). `workspace` is all zero, and is left so.
    """
    own_counts = np.zeros(BUCKETS, np.uint8)
    own_buckets = np.empty(BUCKETS + 1, np.int64)
    n_runs = n_rows = 0
    for sweep in range(len(sweeps)):
        strip, strip_stop = sweeps[sweep, 2], sweeps[sweep, 3]
        _tally(text, offsets, strip, strip_stop, workspace, 1)
        low = high = strip
        prepared_length = -1
        for probe in range(sweeps[sweep, 0], sweeps[sweep, 1]):
            length = offsets[probe + 1] - offsets[probe]
            while high < strip_stop and _precedes(offsets, high, probe):
                high += 1
            if length != prepared_length:
                prepared_length = length
                low = _prepare_spare(offsets, strip, low, strip_stop, length, need, workspace)
            if low >= high:
                continue
            distinct = _histogram(text, offsets[probe], length, own_counts, own_buckets)
            first = n_rows
            for row in range(low, high, BYTE_LANES):
                passed = _passing(workspace, row - strip, own_counts, own_buckets, distinct)
                passed &= ~np.uint64(0) >> np.uint64(max(row + BYTE_LANES - high, 0))
                while passed:
                    rows[np.uint64(n_rows)] = row + np.int64(trailing_zeros(passed))
                    n_rows += 1
                    passed &= passed - np.uint64(1)
            for index in range(distinct):
                own_counts[own_buckets[index]] = 0
            if n_rows > first:
                runs[n_runs, 0], runs[n_runs, 1], runs[n_runs, 2] = probe, first, n_rows
                n_runs += 1
        _tally(text, offsets, strip, strip_stop, workspace, 0)
    return n_runs


@inline
def _precedes(offsets: Array, row: int, probe: int) -> Any:
    longer_by = offsets[probe + 1] - offsets[probe] - (offsets[row + 1] - offsets[row])
    return longer_by > 0 or (longer_by == 0 and row < probe)


@inline
def bucket_of(character: Any) -> Any:
    """Characters that share a bucket only loosen the bound. The shift keeps other alphabets off ASCII's buckets."""
    return np.uint8(character + (character >> 8) * 27)


@inline
def _tally(text: Array, offsets: Array, start: int, stop: int, workspace: Array, keep: int) -> None:
    """Count the characters of a strip, or with `keep` 0 clear the counts, at a cost that follows its size."""
    for row in range(start, stop):
        workspace[_INITIALS + row - start] = bucket_of(text[offsets[row]])
        for at in range(offsets[row], offsets[row + 1]):
            cell = np.uint64(bucket_of(text[np.uint64(at)]) * STRIDE + row - start)
            workspace[cell] = min(workspace[cell] + 1, SATURATED) * keep


@inline
def _histogram(text: Array, start: int, length: int, counts: Array, buckets: Array) -> int:
    distinct = 0
    for at in range(start, start + length):
        bucket = bucket_of(text[np.uint64(at)])
        buckets[np.uint64(distinct)] = bucket
        distinct += counts[bucket] == 0
        counts[bucket] = min(counts[bucket] + 1, SATURATED)
    return distinct


@inline
def _prepare_spare(offsets: Array, strip: int, low: int, stop: int, length: int, need: Need, workspace: Array) -> int:
    """Note how many of its characters a probe of this length may fail to find in each text of the strip.

    Returns the first text that is not too short to match; a longer probe never brings an earlier one back.
    """
    known_length = plain = same_initial = -1
    for row in range(low, stop):
        other = offsets[row + 1] - offsets[row]
        if other > length:
            break
        if other != known_length:
            known_length = other
            harmonic, linear = length * other / (length + other), need.longer * length + need.shorter * other - 1e-6
            plain = int(np.ceil(need.harmonic * harmonic + linear))
            same_initial = int(np.ceil(need.harmonic_if_same_initial * harmonic + linear))
        if same_initial > other:
            low = row + 1
        workspace[_SPARE + row - strip] = min(length - plain, SATURATED)
        workspace[_SPARE_IF_SAME_INITIAL + row - strip] = min(length - same_initial, SATURATED)
    return low


@inline
def _passing(workspace: Array, column: int, counts: Array, buckets: Array, distinct: int) -> Any:
    """A bit for each of 64 texts from `column` that lacks few enough of the probe's characters.

    Saturating can only understate what is lacking, so the test is safe at any length.
    """
    zero = lacking = zero_bytes()
    for index in range(distinct):
        bucket = np.uint64(buckets[index])
        theirs = load(zero, workspace, buckets[index] * STRIDE + column)
        lacking = saturating_add(lacking, saturating_sub(zero + counts[bucket], theirs))
    same_initial = load(zero, workspace, _INITIALS + column) == buckets[0]
    plain, lenient = load(zero, workspace, _SPARE + column), load(zero, workspace, _SPARE_IF_SAME_INITIAL + column)
    return nonzero(lacking <= ((lenient & same_initial) | (plain & ~same_initial)))
