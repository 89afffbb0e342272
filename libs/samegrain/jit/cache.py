"""The cache that keeps kernels' machine code between runs.

Numba's own cache misses edits in other files, fails on a read-only folder and shares one index between
processes. This one keeps a file for each kernel and signature, named by a hash of all that shaped the code.
"""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

CACHE_VARIABLE = "SAMEGRAIN_KERNEL_CACHE"
FILES_PER_KERNEL = 32
LONGEST_WAIT_S = 20.0
"""For another process that compiles the same kernel. It may have been stopped."""

listeners: list[Callable[[], object]] = []


def cache_folders() -> list[Path]:
    """Kernels are read from any of these and written to the first that allows it."""
    named = os.environ.get(CACHE_VARIABLE)
    folders = [Path(named)] if named else []
    with contextlib.suppress(RuntimeError):  # a container's user may have no home
        folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "samegrain", "kernels"))
    return folders


def writable_folder() -> Path | None:
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


class DiskCache:
    """What a Numba dispatcher asks of its cache."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._name = f"{function.__module__}.{function.__name__}"
        self._turn = contextlib.ExitStack()

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        if found := self._load(name, context):
            return found
        for listener in list(listeners):
            listener()
        _stop_compiling_at_exit()
        self._take_turn()
        return self._load(name, context)

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Around a compilation. A turn that it takes ends with it."""
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock, self._turn:
            yield

    def _take_turn(self) -> None:
        """So that processes which start together compile each kernel once."""
        deadline_s = time.monotonic() + LONGEST_WAIT_S
        if folder := writable_folder():
            with contextlib.suppress(OSError):
                lock = self._turn.enter_context((folder / f"{self._name}.lock").open("a"))
                while time.monotonic() < deadline_s:
                    with contextlib.suppress(BlockingIOError):
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        return
                    time.sleep(0.02)

    def _load(self, name: str, context: Any) -> Any:
        from numba.core.compiler import CompileResult
        from numba.core.runtime import rtsys

        for folder in cache_folders():
            try:
                stored = (folder / name).read_bytes()
            except OSError:
                continue
            checksum, payload = stored[:32], stored[32:]
            if hashlib.sha256(payload).digest() == checksum:
                # Machine code needs only the runtime; Numba's full start-up serves compiling, and is slow.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._name} cannot be cached: pass large arrays and pointers to it as arguments")
        payload = dumps(result._reduce())
        name = self._file_name(signature, result.codegen)
        if folder := writable_folder():  # without one, each process compiles for itself
            with contextlib.suppress(OSError):
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    Path(scratch, name).write_bytes(hashlib.sha256(payload).digest() + payload)
                    Path(scratch, name).replace(folder / name)
                by_age = sorted(folder.glob(f"{self._name}-*"), key=lambda path: path.stat().st_mtime)
                for stale in by_age[:-FILES_PER_KERNEL]:
                    stale.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        import numba
        import numpy

        versions = sys.version_info[:2], numba.__version__, numpy.__version__, numba.config.BOUNDSCHECK
        own = [_source_hash(str(path)) for path in sorted(Path(__file__).parent.glob("*.py"))]
        sources = own, sorted(set(_ingredients(self._function, set())))
        key = repr((str(signature), codegen.magic_tuple(), versions, sources))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


@functools.cache
def _stop_compiling_at_exit() -> None:
    """A daemon thread that is inside LLVM while the process exits, as after Ctrl-C, would crash it."""
    from llvmlite.binding import ffi

    atexit.register(ffi.lib._lock.__enter__)


def _ingredients(value: Any, seen: set[int]) -> Iterator[str]:
    """Hashes of the source files that a kernel draws code from, and the constants that it freezes."""
    import numpy

    if id(value) in seen:
        return
    seen.add(id(value))
    value = getattr(value, "py_func", value)
    value = value if isinstance(value, ModuleType) else inspect.unwrap(value)
    if isinstance(value, FunctionType) and not value.__module__.startswith(("numba", "numpy", "llvmlite")):
        yield _source_hash(value.__code__.co_filename)
        names = set(_names(value.__code__))
        scopes = [value.__globals__]
        scopes += [vars(found) for name in names if isinstance(found := scopes[0].get(name), ModuleType)]
        for scope in scopes:
            if scope is value.__globals__ or scope["__name__"].startswith("samegrain"):
                for name in names & scope.keys():
                    if isinstance(scope[name], int | float | str | tuple | numpy.generic | numpy.ndarray):
                        frozen = scope[name].tolist() if isinstance(scope[name], numpy.ndarray) else scope[name]
                        yield f"{scope['__name__']}.{name}={frozen!r}"
                    else:
                        yield from _ingredients(scope[name], seen)
    elif isinstance(value, type) and value.__module__.startswith("samegrain"):
        yield _source_hash(inspect.getfile(value))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@functools.cache
def _source_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()
