"""Spreads array work over this process's cores, for the steps that are too short to send to workers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from samegrain.cores import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(usable_cores(), 8)
_LEAST_SPLIT = 1 << 18


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return list(as_they_come(function, items))


def as_they_come(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """In order, and not kept."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        yield from pool.map(function, items)


def sort(values: NDArray[Any]) -> None:
    """In place."""
    parts = [values]
    if len(values) >= _LEAST_SPLIT:
        values.partition(len(values) // 2)
        parts = np.split(values, [len(values) // 2])
    in_threads(np.ndarray.sort, parts)


def stable_order(keys: NDArray[np.int32]) -> NDArray[np.int64]:
    """As `np.argsort`, but several times as quick: NumPy vectorises only a plain sort."""
    numbered = keys.astype(np.int64) << 32 | np.arange(len(keys))
    sort(numbered)
    return np.asarray(numbered & 0xFFFFFFFF)
