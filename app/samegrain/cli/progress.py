"""What a job tells standard error while it runs."""

import functools
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from samegrain import jit
from samegrain.report.summary import printable

if TYPE_CHECKING:
    from samegrain.client.jobs import JobStatus

FIRST_RUN = "Compiling the matching kernels for this machine. Later runs load them from the disk."


def note(sentence: str) -> None:
    print(f"note: {printable(sentence)}", file=sys.stderr)


@contextmanager
def progress_bar(quiet: bool = False) -> "Iterator[Callable[[JobStatus], None] | None]":
    """Gives the `progress` argument of a job. The bar is drawn only on a terminal, and is gone afterwards."""
    with jit.on_compile(functools.cache(lambda: note(FIRST_RUN))):
        if quiet or not sys.stderr.isatty():
            yield None
            return
        from rich import progress
        from rich.console import Console

        stage, detail = (progress.TextColumn(f"{{task.fields[{name}]}}", markup=False) for name in ("stage", "detail"))
        columns = stage, progress.BarColumn(), progress.TaskProgressColumn(), detail, progress.TimeElapsedColumn()
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None, stage="starting", detail="")

            def show(status: "JobStatus") -> None:
                pairs = f"{status.pairs_done:,} of {status.pairs:,} pairs" if status.pairs else ""
                waiting = status.state == "running" and not status.workers
                words = {"stage": status.stage or status.state, "detail": "waiting for a worker" if waiting else pairs}
                # Just past 1, since Rich stops the clock of a task that it takes to be finished.
                bar.update(task, total=1.001, completed=status.fraction, **words)  # type: ignore[arg-type]

            yield show


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """When the reader of the output goes away, say so, and exit as a process that SIGPIPE ended would."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would flush it again as it exits
        print("Stopped early: the program that was reading the output closed it.", file=sys.stderr)
        raise typer.Exit(128 + signal.SIGPIPE) from None
