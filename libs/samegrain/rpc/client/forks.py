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
        self._lock = threading.RLock()
        self._calling: set[int] = set()
        self._forked_mid_call = False
        os.register_at_fork(
            before=self._close, after_in_parent=lambda: self._lock.release(), after_in_child=self._renew
        )

    def __enter__(self) -> None:
        if self._forked_mid_call:
            raise WrongState(
                "this process was forked during a gRPC call of another thread, so it cannot use gRPC: "
                "fork before connecting, or use multiprocessing's spawn method",
                "FORKED",
            )
        with self._lock:
            self._calling.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        self._calling.discard(threading.get_ident())

    def _close(self) -> None:
        self._lock.acquire()
        deadline_s = time.monotonic() + FORK_WAIT_S
        while self._calling and time.monotonic() < deadline_s:
            time.sleep(0.001)

    def _renew(self) -> None:
        self._forked_mid_call |= bool(self._calling)
        self._lock, self._calling = threading.RLock(), set()


FORK_GATE = ForkGate()
