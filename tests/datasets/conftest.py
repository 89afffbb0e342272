import secrets

import pytest

from samegrain.local import start
from tests.datasets.rig import Dataset


@pytest.fixture
def dataset(sg):
    """An empty one, on each transport."""
    return Dataset.create(sg, f"test-{secrets.token_hex(4)}")


@pytest.fixture
def local():
    """An empty one, embedded."""
    with start() as sg:
        yield Dataset.create(sg)
