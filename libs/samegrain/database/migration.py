"""Alembic migrations. Each part has a history of its own, so that services can be upgraded one at a time.

A revision is the file migrations/PART/NNNN_what.py, with `revision = "NNNN"`, `down_revision` and `upgrade()`.
Because the names give the order, a database that is current costs one query and no import of Alembic.
"""

import threading
from pathlib import Path

import sqlalchemy as sa

from samegrain.versions import check_format

FOLDER = Path(__file__).parent / "migrations"
_ADVISORY_LOCK = int.from_bytes(b"samegrai")
_alembic_lock = threading.Lock()  # Alembic keeps its context in module globals


def version_table(part: str) -> str:
    return f"samegrain_{part}_version"


def is_current(connection: sa.Connection, part: str) -> bool:
    """Raises if a newer release has migrated the database."""
    known = max(int(path.name[:4]) for path in (FOLDER / part).glob("[0-9]*.py"))
    if not sa.inspect(connection).has_table(version_table(part)):
        return False
    found = int(connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(version_table(part)))) or 0)
    check_format(f"the {part} database", found, known)
    return found == known


def upgrade(connection: sa.Connection, part: str) -> None:
    """Inside the caller's write transaction, so that it happens wholly or not at all, in one process at a time."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    if is_current(connection, part):
        return
    with _alembic_lock:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection, "version_table": version_table(part)})
        config.set_main_option("script_location", "samegrain.database:migrations")
        config.set_main_option("path_separator", "newline")
        config.set_main_option("version_locations", str(FOLDER / part).replace("%", "%%"))
        command.upgrade(config, "head")
