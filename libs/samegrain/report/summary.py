"""What a job found and chose, in a few lines of text."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from samegrain.report.job import FinishedJob
from samegrain.tables.files import counted

if TYPE_CHECKING:
    from samegrain.balancing.usage import WorkerUsage

WORKER_COLUMNS = ("worker", "tasks", "pairs", "busy", "shortest", "mean", "longest")
MOST_LISTED = 12
"""Fields or workers. The report lists them all."""
PASSES_LISTED = 4
BARS = " ▁▂▃▄▅▆▇█"
STEPS_PER_BAR = 3


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{int(seconds) // 60} min {int(seconds) % 60} s"


def printable(text: str) -> str:
    """Users' text with no character that a terminal would obey."""
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]], to_the_right: Sequence[int] = ()) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = [str.rjust if at in to_the_right else str.ljust for at in range(len(widths))]
    return ["  ".join(pad[at](cell, widths[at]) for at, cell in enumerate(row)).rstrip() for row in rows]


def linked_rows(job: FinishedJob) -> tuple[int, int]:
    """How many left rows and how many right rows share a cluster with the other table."""
    import numpy as np

    left, right = np.split(job.resolution.rows["cluster_id"].to_numpy(), job.resolution.summary["rows"][:1])
    return int(np.isin(left, right).sum()), int(np.isin(right, left).sum())


def headline(job: FinishedJob) -> str:
    rows, clusters = job.resolution.summary["rows"], job.resolution.summary["clusters"]
    if (candidates := job.resolution.candidates) is not None:
        matched = int(candidates["is_match"].to_numpy()[:: job.options.top].sum())
        return (
            f"Matched {matched:,} of {rows[0]:,} {'query' if rows[0] == 1 else 'queries'} in {counted(rows[1], 'row')}"
        )
    if len(rows) > 2:
        return f"Linked {counted(sum(rows), 'row')} of {len(rows)} tables"
    if len(rows) == 2:
        left, right = linked_rows(job)
        return f"Linked {left:,} of {counted(rows[0], 'left row')} with {right:,} of {counted(rows[1], 'right row')}"
    return f"Found {counted(rows[0] - clusters, 'duplicate')} in {counted(rows[0], 'row')}"


def worker_cells(usage: "WorkerUsage") -> list[str]:
    times = (usage.busy_s, usage.shortest_s, usage.mean_s, usage.longest_s)
    return [usage.worker, f"{usage.tasks:,}", f"{usage.pairs:,}", *map(duration, times)]


def summary_lines(job: FinishedJob, written: Sequence[str] = ()) -> list[str]:
    found = job.resolution.summary
    by_weight = sorted(found["fields"], key=lambda field: -field["weight"])
    if found["mode"] == "automatic":
        fields = [f"{field['name']} ({field['kind']}) {field['weight']:.0%}" for field in by_weight]
    else:
        fields = [f"{field['name']} ({field['kind']})" for field in found["fields"]]
    reached = f"{found['matches']:,} reached {found['cut']:.3g}"
    clustering = "" if job.options.top else f"; {found['clustering']} clustering"
    facts = {
        "fields": [", ".join(_at_most(fields))],
        "candidates": ["; ".join(_at_most(found["blocking"], PASSES_LISTED))],
        "pairs": [f"{found['compared']:,} compared, {reached}{clustering}"],
        "note": found["notes"],
        "wrote": [", ".join(written)],
    }
    rows = [("" if at else name, line) for name, lines in facts.items() for at, line in enumerate(lines) if line]
    clusters = "" if job.options.top else f": {counted(found['clusters'], 'cluster')}"
    lines = [f"{headline(job)}{clusters}, in {duration(job.elapsed_s)}."]
    lines += [f"  {line}" for line in aligned(rows) + worker_lines(job.workers)]
    return [printable(line) for line in lines]


def worker_lines(workers: "Sequence[WorkerUsage]") -> list[str]:
    if not workers:
        return []
    rows = [[*WORKER_COLUMNS, "timeline"], *([*worker_cells(usage), _timeline(usage.timeline)] for usage in workers)]
    return _at_most(aligned(rows, to_the_right=range(1, len(WORKER_COLUMNS))))


def _timeline(shares: Sequence[float]) -> str:
    bars = BARS if "utf" in sys.stderr.encoding.lower() else " ..::++##"
    means = (sum(shares[at : at + STEPS_PER_BAR]) / STEPS_PER_BAR for at in range(0, len(shares), STEPS_PER_BAR))
    return "|" + "".join(bars[max(round(mean * (len(bars) - 1)), mean > 0)] for mean in means) + "|"


def _at_most(items: Sequence[str], most: int = MOST_LISTED) -> list[str]:
    hidden = len(items) - most
    return [*items[:most], f"and {hidden:,} more"] if hidden > 1 else list(items)
