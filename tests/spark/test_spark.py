import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import ROOT


@pytest.mark.timeout(600)
def test_on_a_real_spark():
    command = [sys.executable, "-m", "pytest", "--quiet", "--timeout", "500", Path(__file__).with_name("on_spark.py")]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]
