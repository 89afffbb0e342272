"""The store keys through which the workers and the leading coordinator find each other."""

import os
from dataclasses import dataclass, field

from samegrain.versions import build

LEADER_KEY = "jobs/leader"
"""An election whose candidates go by their addresses."""
WORKERS_PREFIX = "jobs/workers/"


@dataclass(frozen=True)
class Registration:
    """A worker's value under `WORKERS_PREFIX`, which goes with its lease."""

    cores: int
    weight: int
    cache_bytes: int
    release: str = field(default_factory=build)
    """Its build, which must be the leader's, since a kernel trusts the layout of the arrays that it is given."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
