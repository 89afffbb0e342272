"""Compiled kernels: the decorators, and what shortens the wait for their first use."""

import atexit
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from samegrain.cores import usable_cores
from samegrain.jit.cache import DiskCache, listeners, writable_folder

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a module-level function that Python calls: on first use, without the GIL or fast-math, cached.

    Each combination of argument types, read-only arrays included, is compiled separately.
    Division follows NumPy, so dividing by zero raises nothing.
    """
    import numba

    from samegrain.jit.compiler import KernelCompiler

    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
    dispatcher.compile = dispatcher._cache.compiling()(dispatcher.compile)
    return cast(F, dispatcher)


def step(function: F, **options: Any) -> F:
    """A function that kernels call. It is compiled into them, and stays plain Python for other callers."""
    from samegrain.jit.compiler import register_step

    register_step(function, _OPTIONS | options)
    return function


def inline(function: F) -> F:
    """A `step` for hot loops: always inlined, and free of reference counting, so it cannot allocate arrays."""
    return step(function, forceinline=True, _nrt=False)


@contextlib.contextmanager
def on_compile(listener: Callable[[], object]) -> Iterator[None]:
    """Call `listener`, on the compiling thread, each time that a kernel is not in the cache and must be compiled."""
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)


@contextlib.contextmanager
def compiling_ahead(module: str) -> Iterator[None]:
    """If a kernel must be compiled, run `module` on another core, to fill the cache with those that are needed later.

    It takes a process, since Numba compiles one function at a time and holds the GIL for most of it.
    """
    with on_compile(functools.partial(_start, module)):
        yield


@functools.cache
def _start(module: str) -> None:
    from subprocess import DEVNULL, Popen

    if usable_cores() > 1 and writable_folder():
        with contextlib.suppress(OSError):
            process = Popen([sys.executable, "-P", "-m", module], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            atexit.register(process.wait)
            atexit.register(process.kill)
