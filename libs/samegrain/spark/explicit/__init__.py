"""The steps of a resolution by a scorer."""
