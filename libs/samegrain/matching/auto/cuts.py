"""Estimates, without labels, the closeness (0 to 1) from which a pair of texts is likelier a match than not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samegrain.matching.auto.rivalry import ranks

STEPS = 100
GRID = (np.arange(STEPS) + 0.5) / STEPS

NEAR = 0.93
"""Pairs this close are taken to be duplicates, and their number says how many rougher ones to expect."""
ROUGH_SHARE, ROUGH_SCALE = 0.2, 0.2
"""Rougher duplicates for each near one, and the distance over which they thin out."""
LOWEST = 0.25
ALIKE_SHARES = 0.085, 0.14
"""Between these shares of records with a rough look-alike, the cut slides down to the usual one."""
SLOPE_SHARE = 0.04
LEAST_CLEAN = 0.2
"""Among duplicates, at least this share have no figure and no word in conflict."""
USUAL_CUT, USUAL_MERGES = 0.62, 40
"""A table too small to show a cut of its own leans towards this one."""
USUAL_LINK_CUT = 0.56
RIVAL_COST = 2.0
"""For each best candidate that chose another, up to this many were mutual by chance."""


def merge_weights(rows: NDArray[Any], closeness: NDArray[Any]) -> NDArray[np.float64]:
    """How much of a merge each pair stands for. A cluster of n makes n - 1 merges, however many pairs it has."""
    place = ranks(rows, closeness) + 1.0
    return np.asarray(1 / (place * (place + 1)))


def dedupe_cut(closeness: NDArray[Any], weights: NDArray[Any], clean: NDArray[np.bool_]) -> float:
    """The valley between duplicates and near relatives; failing one, where pairs outnumber the duplicates expected."""
    rough = closeness < NEAR
    seen = _density(closeness[rough], weights[rough], 0.02)
    shape = np.exp(GRID / ROUGH_SCALE) * (GRID < NEAR)
    expected = weights[~rough].sum() * ROUGH_SHARE * shape / shape.sum()
    cut = min(_best_cut(2 * np.minimum(expected, seen) - seen), NEAR)
    if (valley := _valley(closeness, weights)) is not None:
        cut = min(valley, cut + 0.15)
    else:
        # Records that all have their own wording are seldom near, but too many are alike for it to be chance.
        alike = weights[clean & rough & (closeness >= USUAL_CUT)].sum() / (weights.sum() + USUAL_MERGES)
        cut = min(cut, float(np.interp(alike, ALIKE_SHARES, (cut, USUAL_CUT))))
        # With no bank of relatives below, the pairs just under the cut are still the duplicates' own slope.
        above = np.cumsum(_density(closeness, weights, 0.001)[::-1])[::-1]
        cut = float(GRID[np.argmax(above <= (1 + SLOPE_SHARE) * above[int(cut * STEPS)])]) if cut < NEAR - 0.1 else cut
    cut += (USUAL_CUT - cut) / (1 + (weights.sum() / USUAL_MERGES) ** 2)
    cut = _past_variants(cut, closeness[rough], weights[rough], clean[rough], _density(closeness, weights, 0.02))
    return max(cut, LOWEST)


def _past_variants(
    cut: float, closeness: NDArray[Any], weights: NDArray[Any], clean: NDArray[np.bool_], density: NDArray[Any]
) -> float:
    """Raise the cut over a heap of pairs that nearly all conflict: the sizes or the colours of one product."""
    conflicts = _density(closeness, weights * (LEAST_CLEAN - clean), 0.001) * (cut - 0.005 <= GRID)
    passed = np.cumsum(conflicts) - conflicts
    heap = 3 + 0.003 * density.sum()
    dips = np.flatnonzero((density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:]) & (passed[1:-1] > heap)) + 1
    start = dips[np.argmax(passed[dips])] if len(dips) else np.searchsorted(GRID, cut - 0.005)
    return float(GRID[start + np.argmax(conflicts.sum() - passed[start:] <= 1e-6)])


def link_cut(own: NDArray[Any], other: NDArray[Any], closeness: NDArray[Any], asking: NDArray[np.bool_]) -> float:
    """Where records' best candidates stop choosing them back, as they mostly do in matches and seldom by chance.

    `asking` marks the pairs whose `own` row was searched. Records left unmatched get a second round among themselves.
    """
    cut, taken = 0.75, np.zeros(max(own.max(initial=0), other.max(initial=0)) + 1, bool)
    for first in (True, False):
        free = np.flatnonzero(~taken[own] & ~taken[other])
        best = (ranks(own[free], closeness[free]) == 0) & asking[free]
        top = np.full(len(taken), -np.inf)
        np.maximum.at(top, other[free], closeness[free])
        mutual = closeness[free] >= top[other[free]] - 0.01
        chosen, spurned = free[best & mutual], free[best & ~mutual]
        gain = _density(closeness[chosen], None, 0.02) - RIVAL_COST * _density(closeness[spurned], None, 0.02)
        cut = min(cut, _best_cut(gain - 0.3 * (GRID < 0.5)))
        if first and (valley := _valley(closeness[free[best]], None)) is not None and cut < valley < 0.75:
            return valley
        chosen = chosen[closeness[chosen] >= cut]
        taken[own[chosen]] = taken[other[chosen]] = True
    doubt = USUAL_MERGES / (USUAL_MERGES + len(np.unique(own[asking])) ** 2 / 10)
    return max(cut + doubt * (USUAL_LINK_CUT - cut), LOWEST)


def _best_cut(gain: NDArray[np.float64]) -> float:
    """The lowest step above which the gains add up to most."""
    return float(GRID[np.argmax(np.round(np.cumsum(gain[::-1])[::-1], 6))])


def _valley(closeness: NDArray[Any], weights: NDArray[Any] | None) -> float | None:
    density = _density(closeness, weights, 0.03)
    banks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    deep = (density + 0.6 * np.sqrt(banks) < 0.6 * banks) & (GRID > 0.4)
    depth = deep / (density + 0.01 * banks + 1e-9) ** 3  # the middle of its floor, which one pair cannot move
    return float(np.average(GRID, weights=depth)) if deep.any() else None


def _density(closeness: NDArray[Any], weights: NDArray[Any] | None, width: float) -> NDArray[np.float64]:
    counts = np.bincount(np.clip(closeness * STEPS, 0, STEPS - 1).astype(np.int64), weights, STEPS)
    spread = np.exp(-0.5 * ((GRID[:, None] - GRID) / width) ** 2)
    return np.asarray((spread / spread.sum(axis=0) * counts).sum(axis=1))
