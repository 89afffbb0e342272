"""Where in the store the workers and the leading coordinator find each other."""

import os
from dataclasses import dataclass, field
from functools import cache

LEADER_KEY = "jobs/leader"
"""An election whose candidates go by their addresses."""
WORKERS_PREFIX = "jobs/workers/"


@cache
def release() -> str:
    from importlib.metadata import version  # slow, and of no use when embedded

    return version("samegrain")


@dataclass(frozen=True)
class Registration:
    """A worker's value under `WORKERS_PREFIX`, which goes with its lease."""

    cores: int
    weight: int
    cache_bytes: int
    release: str = field(default_factory=release)
    """It must be the leader's, since a kernel trusts the layout of the arrays that it is given."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
