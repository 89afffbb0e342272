"""gRPC can start afresh in a forked child only if no thread was in the middle of a call at the fork.

So a fork holds back new calls and waits for those under way. If one outlasts the wait, the child is refused every
call, which is better than the crash or hang that it would risk.
"""

import os
import threading
import time

from samegrain.errors import WrongState

FORK_WAIT_S = 3.0  # longer than discovery waits for a silent member


class ForkGate:
    """Entered around each call into gRPC."""

    def __init__(self) -> None:
        self._door = threading.RLock()
        self._inside: set[int] = set()
        self._spoiled = False
        os.register_at_fork(
            before=self._close, after_in_parent=lambda: self._door.release(), after_in_child=self._renew
        )

    def __enter__(self) -> None:
        if self._spoiled:
            raise WrongState(
                "this process was forked during a gRPC call of another thread, so it cannot use gRPC: "
                "fork before connecting, or use multiprocessing's spawn method",
                "FORKED",
            )
        with self._door:
            self._inside.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        self._inside.discard(threading.get_ident())

    def _close(self) -> None:
        self._door.acquire()
        deadline_s = time.monotonic() + FORK_WAIT_S
        while self._inside and time.monotonic() < deadline_s:
            time.sleep(0.001)

    def _renew(self) -> None:
        self._spoiled |= bool(self._inside)
        self._door, self._inside = threading.RLock(), set()


FORK_GATE = ForkGate()
