"""Large answers are made a few at a time and sent from a temporary file, so that a slow reader holds no memory."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from samegrain.er_coordinator.jobs.store.files import explaining
from samegrain.errors import Cancelled
from samegrain.jobs.bundles import PIECE_BYTES
from samegrain.rpc.service import Call

RENDERS_AT_ONCE = 2
WAIT_S = 0.25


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
                render(file)
            file.seek(0)
            yield from iter(partial(file.read, PIECE_BYTES), b"")
