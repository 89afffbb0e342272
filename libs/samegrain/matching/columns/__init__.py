"""Finds, profiles and pairs the columns of tables."""
