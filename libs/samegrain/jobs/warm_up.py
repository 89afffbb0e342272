"""Loads the kernels when a service starts, which saves its first job about a second."""

from contextlib import suppress

from samegrain import jit
from samegrain.logs import log


class _NotCompiled(BaseException):
    pass


def _give_up() -> None:
    raise _NotCompiled


def load_kernels() -> None:
    """As far as they are cached. Compiling is left to the jobs, each of which needs only a few of them."""
    from samegrain.matching.pipeline import compile_all

    try:
        with suppress(_NotCompiled), jit.on_compile(_give_up):
            compile_all()
    except Exception:
        log.exception("cannot load the kernels ahead of time")
