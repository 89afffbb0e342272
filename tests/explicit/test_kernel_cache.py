"""The cache of compiled kernels, across real processes."""

import itertools
import os
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pytest

from samegrain.matching.clustering import cohesive, forest
from samegrain.matching.explicit import jaro, levenshtein, screen
from samegrain.matching.explicit.resolve import warm_up
from samegrain.matching.options import CLUSTERINGS, KERNEL_SCORERS, Options
from samegrain.matching.pipeline import SerialRunner, resolve
from tests.support.services import ROOT

MAIN = """
from samegrain import jit
from numbers_used import OFFSET
from steps import scaled

@jit.kernel
def answer(x):
    return scaled(x) + OFFSET

with jit.on_compile(lambda: print("compiling")):
    print(answer(10))
"""
STEPS = "from samegrain import jit\n@jit.inline\ndef scaled(x):\n    return x * {}\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "main.py").write_text(MAIN)
    (tmp_path / "steps.py").write_text(STEPS.format(2))
    (tmp_path / "numbers_used.py").write_text("OFFSET = 1")

    def run(**changes):
        env = {"SAMEGRAIN_KERNEL_CACHE": tmp_path / "named", "XDG_CACHE_HOME": tmp_path / "user"} | changes
        return subprocess.check_output(
            [sys.executable, "-B", tmp_path / "main.py"], env=os.environ | env, text=True
        ).split()

    return run


def test_a_kernel_is_compiled_again_only_when_its_code_would_differ(run, tmp_path):
    assert run() == ["compiling", "21"]
    (tmp_path / "numbers_used.py").write_text("OFFSET = 1\nUNUSED = 5")
    assert run() == ["21"]
    (tmp_path / "numbers_used.py").write_text("OFFSET = 2")
    assert run() == ["compiling", "22"]
    (tmp_path / "steps.py").write_text(STEPS.format(3))
    assert run() == ["compiling", "32"]
    assert run(NUMBA_CPU_NAME="generic") == ["compiling", "32"]
    for path in (tmp_path / "named").iterdir():
        path.write_bytes(path.read_bytes()[:-100])
    assert run() == ["compiling", "32"]


def test_folders_that_cannot_be_written(run, tmp_path):
    impossible = tmp_path / "main.py" / "below a file"
    assert run(SAMEGRAIN_KERNEL_CACHE=impossible, XDG_CACHE_HOME=impossible) == ["compiling", "21"]
    assert run(SAMEGRAIN_KERNEL_CACHE=impossible) == ["compiling", "21"]
    assert run(SAMEGRAIN_KERNEL_CACHE=impossible) == ["21"]


def test_warming_up_leaves_nothing_to_compile():
    kernels = [screen.screen, jaro.score_jaro, levenshtein.score_edits, forest.join_in_order, cohesive._merge]
    warm_up(SerialRunner())
    warmed = [len(kernel.signatures) for kernel in kernels]
    table = pa.table({"text": ["один", "одна", "x" * 300, "x" * 301, None], "block": [1, 1, 2, 2, 2]})
    for scorer, clustering, n_tables in itertools.product(KERNEL_SCORERS, CLUSTERINGS, (1, 2)):
        options = Options(scorer=scorer, threshold=n_tables - 1, block="block", clustering=clustering)
        resolve([table] * n_tables, options, SerialRunner())
    assert [len(kernel.signatures) for kernel in kernels] == warmed
    assert all(warmed)


def test_the_second_process_compiles_only_what_a_run_uses():
    script = """
from samegrain import jit
from samegrain.matching.auto import later_kernels, resolve
from samegrain.matching.clustering import cohesive, forest
from samegrain.matching.compare import features
from samegrain.matching.model import graph
from samegrain.matching.pipeline import SerialRunner

later_kernels.compile_later_kernels()
kernels = [features._describe, graph._list_neighbours, graph._survey, graph._run, cohesive._merge, forest.join_in_order]
assert [len(kernel.signatures) for kernel in kernels] == [1] * 6
resolve.warm_up(SerialRunner())
assert [len(kernel.signatures) for kernel in kernels] == [1] * 6
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("after_s", [0.5, 0.8, 1.1])
def test_ctrl_c_during_the_first_compile_ends_cleanly(after_s, tmp_path):
    command = [
        sys.executable,
        "-m",
        "samegrain.cli",
        "dedupe",
        ROOT / "examples/companies.csv",
        "-o",
        tmp_path / "o.csv",
    ]
    env = os.environ | {"SAMEGRAIN_KERNEL_CACHE": tmp_path, "XDG_CACHE_HOME": tmp_path}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        assert "Compiling" in process.stderr.readline()
        time.sleep(after_s)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().startswith("Interrupted")
    assert process.returncode == 128 + signal.SIGINT
