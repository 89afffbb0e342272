"""The placement strategies: by hash, by range and by category."""
