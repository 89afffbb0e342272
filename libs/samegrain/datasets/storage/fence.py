"""The fence that keeps a deposed leader from writing: a token in the database, which each write checks and locks."""

import secrets
import threading
from collections.abc import Callable

import sqlalchemy as sa

from samegrain.database import Database
from samegrain.database.datasets import fence
from samegrain.errors import Conflict

_END_HOLDERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND pid IN (
        SELECT pid FROM pg_locks
        WHERE relation = 'dataset_fence'::regclass AND mode IN ('RowShareLock', 'RowExclusiveLock')
    )
"""
CLAIM_WAIT_S = 2


class Fence:
    """That of one leadership term. `confirm_lead` asks the store, and raises unless the term goes on."""

    def __init__(self, database: Database, confirm_lead: Callable[[], None]) -> None:
        self._database, self._confirm_lead = database, confirm_lead
        self._token: str | None = None
        self._claiming = threading.Lock()

    def claim(self) -> None:
        """Before reading what a write builds on. From then on, no earlier leader can commit.

        It reads the token, confirms the lead, and replaces only the token that it read. So a leader that is deposed
        at any point of this cannot displace a successor that has claimed. It does not compare the store's revisions,
        which go back when the store is restored.
        """
        with self._claiming:
            while not self._token:
                with self._database.glance() as connection:
                    seen = connection.scalar(sa.select(fence.c.token))
                self._confirm_lead()
                token = secrets.token_hex(16)
                with self._database.write() as connection:
                    if connection.dialect.name == "postgresql":
                        # A leader that froze inside a transaction would keep the token locked until it thawed.
                        connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{CLAIM_WAIT_S}s'")
                        connection.exec_driver_sql(_END_HOLDERS)
                    won = connection.execute(fence.update().where(fence.c.token == seen).values(token=token)).rowcount
                self._token = token if won else None

    def hold(self, connection: sa.Connection) -> None:
        """Inside a write. The lock keeps a successor from claiming before this transaction has ended."""
        if connection.scalar(sa.select(fence.c.token).with_for_update(read=True)) != self._token:
            self._token = None
            raise Conflict("Another coordinator has taken over the datasets: try again.")
