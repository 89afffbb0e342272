"""The public Python API. `connect` reaches a cluster; `samegrain.local.start` gives the same client, embedded."""

import samegrain.platforms  # noqa: F401
from samegrain.client.client import Client, connect

__all__ = ["Client", "connect"]
