"""`samegrain route`."""
