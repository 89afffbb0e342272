"""Samegrain on this machine: `start` runs every service inside the calling process."""

from samegrain.local.embedded import start

__all__ = ["start"]
