"""The steps of the automatic mode."""
