"""The two ends of the automatic mode: the first run on a machine, and ten million people."""

import filecmp
import os
import sys

from benchmarks.harness import PEER_PYTHON, SAMEGRAIN, SMALL, Table, benchmark, duration, made_input, run
from tests.support.services import SHARED

IN_MEMORY = "from samegrain import mapped; mapped.LEAST_BYTES = 1 << 60; from samegrain.cli.main import main; main()"
ROWS = 20_000 if SMALL else 10_000_000


def first_run(table: Table, scratch) -> None:
    people, compiling_s = made_input("people", "--rows", 1000), []
    command = SAMEGRAIN, "dedupe", people, "--id", "id", "-o", scratch / "out.csv"
    os.environ.pop("SAMEGRAIN_KERNEL_CACHE", None)
    for attempt in range(2):
        os.environ["XDG_CACHE_HOME"] = str(scratch / f"cache-{attempt}")
        first_s, warm_s = run(*command).seconds, run(*command, repeats=3).seconds
        compiling_s.append(first_s - warm_s)
    peer = run(PEER_PYTHON, SHARED / "peers/splink_people.py", people, scratch / "peer.csv")
    table.time("what the first run on a machine spends compiling", min(compiling_s), 8)
    table.versus("1,000 people, later runs", warm_s, "Splink", peer.seconds)


def ten_million(table: Table, scratch) -> None:
    """The peer is the same run with nothing mapped."""
    arguments = "dedupe", made_input("people", "--rows", ROWS), "--id", "id", "-o"
    ours = run(SAMEGRAIN, *arguments, scratch / "mapped.csv")
    peer = run(sys.executable, "-c", IN_MEMORY, *arguments, scratch / "held.csv")
    assert filecmp.cmp(scratch / "mapped.csv", scratch / "held.csv", shallow=False)
    memory = f"{ours.peak_mb:,.0f} MB", f"in memory {peer.peak_mb:,.0f} MB"
    table.row(f"{ROWS:,} people, peak memory", *memory, "3,000 MB", ours.peak_mb <= 3000)
    ratio = ours.seconds / peer.seconds
    times = f"{duration(ours.seconds)} ({ratio:.2f}x)", f"in memory {duration(peer.seconds)}"
    table.row(f"{ROWS:,} people, whole process", *times, "at most 1.2x", ratio <= 1.2)


if __name__ == "__main__":
    with benchmark("The first run, and ten million rows") as (results, folder):
        first_run(results, folder)
        ten_million(results, folder)
