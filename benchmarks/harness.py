"""Timing, peers and the table that every benchmark prints."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.services import ROOT, SHARED

SAMEGRAIN = str(Path(sys.executable).with_name("samegrain"))
PEER_PYTHON = str(ROOT / ".venv-peers/bin/python")
INPUTS = ROOT / "build/inputs"
SMALL = "--small" in sys.argv
"""A quick run on small inputs, which shows only that the benchmark works."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float


_MEASURE = """
import os, subprocess, sys, time
began_s = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began_s, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""
"""A process starts with its parent's peak memory as its own, so a small one starts it."""


def run(*command: object, repeats: int = 1) -> Cost:
    """The fastest of some runs of a whole process."""
    costs = []
    for _ in range(repeats):
        measuring = [sys.executable, "-c", _MEASURE, *map(str, command)]
        done = subprocess.run(measuring, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs, key=lambda cost: cost.seconds)


def best_s(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        began_s = time.perf_counter()
        work()
        times.append(time.perf_counter() - began_s)
    return min(times)


def made_input(kind: str, *options: object) -> Path:
    """A file from the shared `make-input`, kept between runs."""
    path = INPUTS / ("-".join([kind, *(str(option).strip("-") for option in options)]) + ".csv")
    if not path.exists():
        INPUTS.mkdir(parents=True, exist_ok=True)
        run(sys.executable, SHARED / "tools/make-input", kind, path, *options)
    return path


def duration(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= s), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}" if seconds < 1000 else f"{seconds:.0f} s"


class Table:
    def __init__(self) -> None:
        self.missed = 0

    def row(self, what: str, ours: str, peer: str = "", target: str = "", met: bool = True) -> None:
        self.missed += not met
        print(f"| {what} | {ours} | {peer} | {target}{'' if met else ' **missed**'} |", flush=True)

    def time(self, what: str, seconds: float, under_s: float | None = None) -> None:
        self.row(
            what, duration(seconds), "", f"under {duration(under_s)}" if under_s else "", seconds < (under_s or 1e9)
        )

    def versus(self, what: str, ours_s: float, peer: str, peer_s: float, at_least: float | None = None) -> None:
        ratio = peer_s / ours_s
        target = f"{at_least:g}x" if at_least else ""
        self.row(
            what, f"{duration(ours_s)} ({ratio:.1f}x)", f"{peer} {duration(peer_s)}", target, ratio >= (at_least or 0)
        )


@contextmanager
def benchmark(title: str):
    """Gives a table and a scratch folder, with SAMEGRAIN_HOME inside it. Exits with 1 if a target was missed."""
    if not SHARED.is_dir():
        print(f"{title}: skipped, since there is no shared data; set SAMEGRAIN_SHARED")
        sys.exit()
    print(f"\n### {title}\n\n| what | Samegrain | peer | target |\n|---|---|---|---|", flush=True)
    table = Table()
    with tempfile.TemporaryDirectory(prefix="samegrain-bench-") as scratch:
        os.environ["SAMEGRAIN_HOME"] = f"{scratch}/home"
        yield table, Path(scratch)
    sys.exit(bool(table.missed))
