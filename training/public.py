"""The public labelled sets, read from the folder that SAMEGRAIN_SHARED names."""

import csv
import functools
import json
import os
from pathlib import Path

import numpy as np

from samegrain.tables.read import read_table
from training.generators import Labelled

SHARED = Path(os.environ.get("SAMEGRAIN_SHARED", Path(__file__).parents[2] / "shared"))
BUILD = Path(__file__).parents[1] / "build"
TRAINED = BUILD / "networks"
COPYLEFT = ("amazon_google", "census_winkler", "dutch_towns")
"""These copies come from GPL or AGPL repositories. They are scored, and never learned from."""

Family = list[str]


def folds() -> list[list[Family]]:
    """Sets from one source are a family, and a family is in one fold."""
    found: list[list[Family]] = json.loads((SHARED / "data" / "folds.json").read_text())
    return found


def names(fold: int | None = None) -> list[str]:
    return [name for at, own in enumerate(folds()) if fold in (None, at) for family in own for name in family]


@functools.cache
def read_set(name: str) -> Labelled:
    return read_folder(SHARED / "data" / name)


def read_folder(folder: Path) -> Labelled:
    tables = [read_table(path) for path in sorted(folder.glob("*.csv")) if path.stem != "truth"]
    with (folder / "truth.csv").open(encoding="utf-8") as file:
        truth = {row["id"]: row["entity"] for row in csv.DictReader(file)}
    entities = np.unique([truth[id] for table in tables for id in table["id"].to_pylist()], return_inverse=True)[1]
    return Labelled([table.drop_columns("id") for table in tables], entities, folder.name)
