"""SQL tables and their migrations: on SQLite when embedded, and on PostgreSQL in a cluster."""

from samegrain.database.engine import Database

__all__ = ["Database"]
