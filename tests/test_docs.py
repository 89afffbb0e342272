"""Runs what the README and docs/ show: each page's `sh` and `python` blocks, in order, in one scratch folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.services import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)")
# The Python blocks of a page share their names, as they would in a notebook.
RUN_BLOCKS = """
import json, subprocess, sys, textwrap

names = {"__name__": "__main__"}
for place, language, code in json.loads(sys.argv.pop()):
    print("---", place, file=sys.stderr, flush=True)
    if language == "python":
        exec(compile(textwrap.dedent(code), place, "exec"), names)
    elif subprocess.call(["bash", "-euxo", "pipefail", "-c", textwrap.dedent(code)]):
        sys.exit(f"{place} failed")
"""


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        (f"{page.name}, line {len(text[: found.end(2)].splitlines())}", found[2], found[3])
        for found in FENCED.finditer(text)
        if found[2] in ("sh", "python")
    ]


def run(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("node_modules"))
    return subprocess.run(
        [sys.executable, "-c", RUN_BLOCKS, json.dumps(blocks(page))],
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_what_a_page_shows_runs(page, tmp_path):
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stderr[-6000:]


@pytest.mark.parametrize("block", ["sh\nfalse | cat\ntrue", "python\nassert False"])
def test_a_block_that_fails_is_noticed(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```console\nnever run\n```\n\n```{block}\n```\n")
    done = run(page, tmp_path)
    assert done.returncode == 1
    assert "page.md, line 5" in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    assert [target for target in LINK.findall(prose) if not (page.parent / target).exists()] == []
