"""Builds samegrain-client from the full package's sources.

Its files go in a folder of their own, which a .pth file adds to the end of the import path. So the two packages share
no file, and where both are installed, Python finds the full one's modules first.
"""

import shutil
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "samegrain_client"
LEFT_OUT = "from samegrain.installation import full_package_needed\n\nraise full_package_needed(__name__)\n"


class CopySources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        root, scratch = Path(self.root), Path(self._scratch.name)
        if (root / "PKG-INFO").exists():  # a source distribution, which has its copy
            return
        for source in ("libs/samegrain", "app/samegrain", "services/*/samegrain"):
            for folder in root.parent.glob(source):
                self._copy(folder, folder, scratch / FOLDER / "samegrain")
        if not (scratch / FOLDER).exists():
            raise FileNotFoundError(f"{root} must be built inside a Samegrain checkout")
        (scratch / f"{FOLDER}.pth").write_text(f"{FOLDER}\n")
        build_data["force_include"] |= {str(path): path.name for path in scratch.iterdir()}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _copy(self, folder: Path, top: Path, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path.is_dir() and any(self._kept(module, top) for module in path.rglob("*.py")):
                self._copy(path, top, target / path.name)
            elif path.is_file() and (path.name == "__init__.py" or self._kept(path, top)):
                shutil.copy(path, target)
            elif path.suffix == ".py" or (path / "__init__.py").exists():
                (target / f"{path.stem}.py").write_text(LEFT_OUT)

    def _kept(self, path: Path, top: Path) -> bool:
        name = path.relative_to(top).as_posix()
        kept, excepted = (any(fnmatch(name, pattern) for pattern in self.config[key]) for key in ("keep", "except"))
        return kept and not excepted
