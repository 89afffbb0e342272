"""The public Python API. `connect` reaches a cluster; `samegrain.local.start` gives the same client, embedded."""

from samegrain.client.client import Client, connect

__all__ = ["Client", "connect"]
