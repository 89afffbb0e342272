"""The ID service."""
