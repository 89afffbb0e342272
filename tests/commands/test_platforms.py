import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "code", ["import samegrain.client", "import samegrain.local", "from samegrain.cli.main import main; main()"]
)
def test_windows_is_refused_in_plain_words(code):
    script = f"import sys; sys.platform = 'win32'; {code}"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert "does not run on Windows" in done.stderr.splitlines()[-1]
