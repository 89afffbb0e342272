import signal
import subprocess
import sys

import pytest

from tests.support.services import ROOT

# Signals itself as the module that it is given begins to load.
PROGRAM = """
import os, sys
from samegrain.cli.main import main

number, module, manner = int(sys.argv.pop()), sys.argv.pop(), sys.argv.pop()

class Finaliser:
    def __del__(self):
        os.kill(os.getpid(), number)

def watch(event, arguments):
    global module
    if event == "import" and arguments[0] == module:
        module = None
        Finaliser() if manner == "finaliser" else os.kill(os.getpid(), number)

sys.addaudithook(watch)
main()
"""


@pytest.mark.parametrize(
    ("module", "manner", "number"),
    [
        ("typer", "plain", signal.SIGINT),
        ("typer", "finaliser", signal.SIGINT),
        ("samegrain.cli.resolve.outputs", "plain", signal.SIGTERM),
        ("pydantic", "plain", signal.SIGINT),
        ("numpy._core._exceptions", "plain", signal.SIGINT),
        ("pyarrow.lib", "plain", signal.SIGINT),
        ("numba", "plain", signal.SIGINT),
    ],
)
def test_a_signal_during_start_up_ends_with_one_line(module, manner, number, tmp_path):
    arguments = ["dedupe", ROOT / "examples/companies.csv", "-o", tmp_path / "out.csv", manner, module, str(+number)]
    done = subprocess.run([sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True)
    assert done.returncode == 128 + number
    assert [line for line in done.stderr.splitlines() if not line.startswith("note:")] == [
        "Interrupted. No file was left half written."
    ]
    assert not [*tmp_path.iterdir()]
