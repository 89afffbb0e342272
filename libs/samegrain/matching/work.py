"""How a resolution hands out its heavy work, without knowing who does it.

A resolution is a deterministic function that calls `Runner.run` once for each stage. A new leader
resumes a job by calling that function again: tasks that have checkpoints are not repeated.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]
"""Named numeric arrays of any shape. Text is code points or bytes, with offsets."""

TaskFunction = Callable[[Arrays, Mapping[str, Any]], Arrays]
"""(inputs, params) -> output. Pure and repeatable; it changes no input, and its hot loops release the GIL."""


def unpack(shape: Any, arrays: Arrays) -> Any:
    """The named tuple whose members a task received."""
    return shape(*(arrays[name] for name in shape._fields))


@dataclass(frozen=True)
class Task:
    inputs: tuple[str, ...]
    """Keys of `Stage.inputs`. The function receives their arrays merged into one mapping."""
    params: Mapping[str, Any]
    """Small and JSON-compatible: row ranges, a threshold."""
    cost: float
    """Estimated seconds on one core. Only the proportions between tasks have to be right."""
    pairs: int
    """Comparisons that the task stands for, for progress and summaries."""
    blocks: Sequence[tuple[int, int, int]] = ()
    """Its largest blocks, for reports: the pass, a row of the block, and the pairs of it that this task has."""


@dataclass(frozen=True)
class Stage:
    name: str
    """Unique within the job. A task is named by its stage and its position."""
    kernel: str
    """A key of `matching.registry.KERNELS`."""
    inputs: Mapping[str, Arrays]
    """Each bundle travels once to a worker that needs it, and is cached there by its content hash."""
    tasks: Sequence[Task]


class Runner(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can run at once. Fixed for the job; it may shape the tasks but never the result."""

    @property
    def whole_blocks(self) -> bool:
        """Whether each block must be one task, as the classic balancers define it."""

    def run(self, stage: Stage) -> Iterator[Arrays]:
        """Each task's output, in task order. Raises `Cancelled` once the job is cancelled."""
