"""samegrain-client, built from this tree and run with nothing but its own dependencies."""

import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from samegrain.client import connect
from samegrain.versions import build
from tests.support.services import ROOT, samegrain

CLIENT, FULL = (tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in ("client", ""))
REQUIREMENTS = [*CLIENT["dependencies"], *CLIENT["optional-dependencies"]["cli"]]
# -S leaves out this environment's packages.
PYTHON = [sys.executable, "-S", "-c"]


def link_dependencies(requirements, site):
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            found = distribution(requirement.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(found.locate_file(name))
            link_dependencies(found.requires or (), site)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site-packages folder with the wheel installed. Its folder `cli` has that extra."""
    site = tmp_path_factory.mktemp("site")
    builder = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", site]
    subprocess.run(builder, cwd=ROOT / "client", check=True, capture_output=True)
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    link_dependencies(CLIENT["dependencies"], site)
    (site / "cli").mkdir()
    link_dependencies(REQUIREMENTS, site / "cli")
    return site


@pytest.fixture
def python(site):
    def run(code, *arguments, cli=True, **options):
        start = f"import site; site.addsitedir({str(site)!r})\n"
        start += f"site.addsitedir({str(site / 'cli')!r})\n" if cli else ""
        return samegrain(*arguments, command=[*PYTHON, start + code], **options)

    return run


@pytest.fixture
def command(python):
    return lambda *words, **options: python("from samegrain.cli.main import main; main()", *words, **options)


def test_it_has_the_version_and_the_bounds_of_the_full_package():
    assert (CLIENT["version"], CLIENT["requires-python"]) == (FULL["version"], FULL["requires-python"])
    assert set(REQUIREMENTS) < set(FULL["dependencies"])


def test_every_module_that_it_keeps_can_be_imported(site, python):
    """If this fails, import the named module where it is used, or add it to `keep` in client/pyproject.toml."""
    top = site / "samegrain_client"
    kept = [path for path in top.rglob("*.py") if "raise full_package_needed(__name__)" not in path.read_text()]
    names = [".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__") for path in kept]
    assert {"samegrain.client.router", "samegrain.cli.datasets.match"} < set(names)
    python(
        "import sys\nfor name in sys.argv[1:]: __import__(name)", *(name for name in names if "__main__" not in name)
    )


def test_it_draws_routes_and_matches(server, python, command, tmp_path):
    with connect(server) as sg:
        sg.datasets.create("light")
        sg.dedupe(ROOT / "examples/companies.csv", id="id", dataset="light", source="crm")
    python((ROOT / "tests/support/client_only.py").read_text(), server, "light", cli=False)
    (keys := tmp_path / "keys.txt").write_text("acme\n42\n")
    env = os.environ | {"SAMEGRAIN_SERVER": server}
    with connect(server) as sg:
        expected = sg.router.route("light", ["acme", 42])
    assert command("route", "lookup", "light", "--file", keys, env=env).stdout.split() == expected
    assert len(command("id", "next", "light", "orders", "-n", 3, env=env).stdout.split()) == 3
    assert "crm:c0384" in command("match", "light", "name=Marlwick Bakery", "phone=4025550119", env=env).stdout


@pytest.mark.parametrize(
    "words", ["id next shop orders", "dedupe people.csv", "up", "match d --file people.csv --server SERVER"]
)
def test_a_command_that_needs_the_full_package_says_so_in_one_line(command, words, server, tmp_path):
    env = os.environ | {"SAMEGRAIN_HOME": str(tmp_path / "home")}
    [line] = command(*words.replace("SERVER", server).split(), status=1, env=env).stderr.splitlines()
    assert "needs the full Samegrain package" in line and "pip install" in line
    assert not (tmp_path / "home").exists()


def test_the_command_names_the_extra_that_it_needs(command):
    [line] = command("id", "next", "shop", "orders", cli=False, status=1).stderr.splitlines()
    assert "client[cli]" in line


def test_beside_the_full_package_it_changes_nothing(site):
    code = f"import site; site.addsitedir({str(site)!r})\n"
    code += "import samegrain.client.jobs as jobs, samegrain.versions as v; print(v.build(), jobs.__file__)"
    version, file = samegrain(command=[sys.executable, "-c", code]).stdout.split()
    assert version == build() and Path(file).is_relative_to(ROOT)
