import secrets

import pytest


@pytest.fixture
def name():
    """For a map on the shared server."""
    return f"map-{secrets.token_hex(4)}"
