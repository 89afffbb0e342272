"""Large answers are made a few at a time and sent from a temporary file, so that a slow reader holds little memory."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, partial
from pathlib import Path
from typing import IO

from samegrain.er_coordinator.jobs.store.files import explaining
from samegrain.errors import Cancelled
from samegrain.rpc.service import Call

RENDERS_AT_ONCE = 2
WAIT_S = 0.25
PIECE_BYTES = 256 << 10
"""A stalled reader holds a few copies of one piece."""


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder, self._turns = folder, threading.Semaphore(RENDERS_AT_ONCE)

    @contextmanager
    def file(self) -> Iterator[IO[bytes]]:
        """It has no name, so it goes with the process."""
        with explaining(), tempfile.TemporaryFile(dir=self._folder) as file:
            yield file

    @contextmanager
    def turn(self, call: Call) -> Iterator[None]:
        while not self._turns.acquire(timeout=WAIT_S):
            if not call.active():
                raise call.interruption or Cancelled("The call ended while it waited for its turn.")
        try:
            yield
        finally:
            self._turns.release()

    def stream(self, render: Callable[[IO[bytes]], object], call: Call) -> Iterator[bytes]:
        with self.file() as file:
            with self.turn(call):
                _threads(os.getpid()).submit(copy_context().run, render, file).result()
            file.seek(0)
            yield from iter(partial(file.read, PIECE_BYTES), b"")


@cache
def _threads(_pid: int) -> ThreadPoolExecutor:
    """Always the same ones, since allocators keep what a thread frees for that thread. A forked child needs its own."""
    return ThreadPoolExecutor(RENDERS_AT_ONCE, "render")
