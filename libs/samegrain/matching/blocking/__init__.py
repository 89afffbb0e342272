"""Decides which pairs of records are compared."""
