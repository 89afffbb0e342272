"""Which package this code was installed by: the full one, or samegrain-client (see client/hatch_build.py)."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from samegrain.errors import FullPackageNeeded

CLIENT_FOLDER = "samegrain_client"
CLIENT_ONLY = Path(__file__).parents[1].name == CLIENT_FOLDER
DISTRIBUTION = "samegrain-client" if CLIENT_ONLY else "samegrain"


def full_package_needed(what: str, otherwise: str = "") -> FullPackageNeeded:
    return FullPackageNeeded(
        f"{what} needs the full Samegrain package, and only samegrain-client is installed: run `pip install .` in a "
        f"checkout, or `pip install git+URL` of the repository{otherwise and ', or '}{otherwise}"
    )


@cache
def has(library: str) -> bool:
    """Whether one of the full package's libraries is there. Beside samegrain-client, a program may have its own."""
    return not CLIENT_ONLY or find_spec(library) is not None
