"""Why a task or a job failed, as a message and back."""

import traceback
from pathlib import PurePath

from samegrain import errors
from samegrain.logs import log
from samegrain.proto.v1.jobs_pb2 import JobError

MAX_MESSAGE_CHARS = 1500


def describe(failure: BaseException) -> JobError:
    """Call it while handling `failure`, if that may be unexpected. A Rust extension's panic is no `Exception`."""
    if isinstance(failure, MemoryError):
        failure = errors.LimitExceeded("The job ran out of memory.", "OUT_OF_MEMORY")
    elif not isinstance(failure, errors.SamegrainError):
        log.exception("job failed unexpectedly")
        frame = traceback.extract_tb(failure.__traceback__)[-1]
        place = f"{PurePath(frame.filename).name}:{frame.lineno}"
        failure = errors.Internal(f"Samegrain failed at {place} with {type(failure).__name__}: {failure}")
    kind = next(kind for kind in type(failure).__mro__ if kind.__module__ == errors.__name__)
    message = str(failure)[:MAX_MESSAGE_CHARS].encode(errors="replace").decode()
    return JobError(kind=kind.__name__, reason=failure.reason, message=message)


def revive(error: JobError) -> errors.SamegrainError:
    kind: type[errors.SamegrainError] = getattr(errors, error.kind, errors.Internal)
    return kind(error.message, error.reason)
