"""Python loads this into the worker processes of `tests.jobs.cluster`, so that a test can pace or break their tasks."""

import os
import time
from pathlib import Path

from samegrain.matching import registry

FOLDER = Path(os.environ["RIG_FOLDER"])
run_task = registry.run_task


def rigged(kernel, inputs, params):
    with (FOLDER / "runs").open("ab", buffering=0) as runs:
        runs.write(b".")
        number = runs.tell()
    while number > int((FOLDER / "allowed").read_text()):
        time.sleep(0.02)
    if (FOLDER / "die").exists():
        os._exit(9)
    time.sleep(float(os.environ["RIG_PAUSE_S"]))
    return run_task(kernel, inputs, params)


registry.run_task = rigged
