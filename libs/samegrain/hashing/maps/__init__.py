"""Shard maps: their data model, creation, validation, changes and move plans."""
