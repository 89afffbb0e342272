"""An application on sharded PostgreSQL, and the migration that changes its map while it goes on writing.

    samegrain route create orders --shards a,b --address a=postgresql://HOST/a,b=postgresql://HOST/b
    python examples/resharding.py orders                          # make the tables
    python examples/resharding.py orders c postgresql://HOST/c    # add the shard c, and move its rows

Each shard's address is its database's URL. Every step can be run again after a crash.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from samegrain.client import Client
from samegrain.errors import Conflict, NotFound
from samegrain.hashing.maps.shard_map import Shard
from samegrain.local import start

BATCH_ROWS = 1000

metadata = sa.MetaData()
orders = sa.Table(
    "orders",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("id", sa.BigInteger, primary_key=True),
    # The higher revision wins, so writes and copies may arrive in any order. To delete a row, write a null body.
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("body", sa.Text),
)
# One row: the oldest version of the map that this shard accepts.
fence = sa.Table("fence", metadata, sa.Column("version", sa.BigInteger, nullable=False))
PRIMARY_KEY = sa.tuple_(orders.c.tenant, orders.c.id)


class Fenced(Exception):
    """The shard refused a client whose map is too old."""


@cache
def engine(address: str, idle_s: int) -> sa.Engine:
    """PostgreSQL ends the transaction of a frozen client, which would otherwise hold the fence's lock for ever."""
    url = sa.make_url(address).set(drivername="postgresql+psycopg")
    return sa.create_engine(url, connect_args={"options": f"-c idle_in_transaction_session_timeout={idle_s}s"})


def upsert(connection: sa.Connection, rows: list[dict]) -> None:
    new = insert(orders)
    values = {"revision": new.excluded.revision, "body": new.excluded.body}
    newer = new.excluded.revision > orders.c.revision
    connection.execute(new.on_conflict_do_update(index_elements=["tenant", "id"], set_=values, where=newer), rows)


class Orders:
    """The application's side."""

    def __init__(self, sg: Client, name: str, max_age_s: int = 30) -> None:
        self._idle_s = max_age_s
        self._map = sg.router.map(name, max_age_s=max_age_s)

    def put(self, tenant: str, id: int, revision: int, body: str | None) -> None:
        while True:
            with suppress(Conflict, Fenced), self._map.writing(tenant, spread_by=id) as route:
                for shard in route.shards:
                    with self.transaction(shard, route.version) as connection:
                        upsert(connection, [{"tenant": tenant, "id": id, "revision": revision, "body": body}])
                return

    def get(self, tenant: str, id: int) -> str | None:
        while True:
            # The last shard is the one that is sure to have the row. The block keeps it from being cleaned up.
            with (
                suppress(Conflict, Fenced),
                self._map.writing(tenant, spread_by=id) as route,
                self.transaction(route.shards[-1], route.version) as connection,
            ):
                return connection.scalar(sa.select(orders.c.body).filter_by(tenant=tenant, id=id))

    @contextmanager
    def transaction(self, shard: str, version: int) -> Iterator[sa.Connection]:
        """The shared lock keeps the fence from rising until this transaction has ended."""
        try:
            address = self._map.describe(shard).address
        except NotFound:  # the shard has left the map since the lookup
            raise Fenced from None
        with engine(address, self._idle_s).begin() as connection:
            if version < connection.scalar(sa.select(fence.c.version).with_for_update(read=True)):
                raise Fenced  # the watch is about to bring the newer map
            yield connection


class Migration:
    """The operator's side, for the change that is staged."""

    def __init__(self, sg: Client, name: str) -> None:
        self._sg, self._map = sg, sg.router.map(name, report_load=False)
        held = sg.router.get(name)
        shards = (*held.current.shards, *(held.staged.shards if held.staged else ()))
        self._engines = {shard.name: engine(shard.address, 0) for shard in shards}

    def run(self) -> None:
        self.make_tables()
        self.raise_fences()
        if self._map.held.staged:
            version = self._map.version
            self.copy()
            if missing := self.verify():
                raise SystemExit(f"{missing} rows have not reached their new shards: does every writer use `writing`?")
            self._sg.router.commit(self._map.name, expected_version=version)
            self.raise_fences()
        self.clean_up()

    def make_tables(self) -> None:
        for each in self._engines.values():
            make_tables(each)

    def raise_fences(self) -> None:
        """Live clients catch up first. The fence then stops a frozen one, whenever it wakes."""
        self._sg.router.wait(self._map.name)
        for each in self._engines.values():
            with each.begin() as connection:
                connection.execute(fence.update().values(version=sa.func.greatest(fence.c.version, self._map.version)))

    def copy(self) -> None:
        for target, rows in self._moving():
            with self._engines[target].begin() as connection:
                upsert(connection, rows)

    def verify(self) -> int:
        """How many rows are absent or older on their new shard. Writes reach that first, so none is in between."""
        missing = 0
        for target, rows in self._moving():
            query = sa.select(orders).where(PRIMARY_KEY.in_([(row["tenant"], row["id"]) for row in rows]))
            with self._engines[target].connect() as connection:
                copied = {(row.tenant, row.id): row.revision for row in connection.execute(query)}
            missing += sum(copied.get((row["tenant"], row["id"]), -1) < row["revision"] for row in rows)
        return missing

    def clean_up(self) -> None:
        """Delete the rows that a commit or an abort has left on a shard that does not own them."""
        for shard, each in self._engines.items():
            for rows in self._batches(shard):
                keys = [(row["tenant"], row["id"]) for row in rows]
                if strays := [key for key in keys if shard not in self._map.owners(*key)]:
                    with each.begin() as connection:
                        connection.execute(orders.delete().where(PRIMARY_KEY.in_(strays)))

    def _moving(self) -> Iterator[tuple[str, list[dict]]]:
        """Batches of the rows that move, each with the shard that it goes to."""
        for shard in self._engines:
            for rows in self._batches(shard):
                by_target = defaultdict(list)
                for row in rows:
                    old, new = self._map.owners(row["tenant"], spread_by=row["id"])
                    if old == shard != new:
                        by_target[new].append(row)
                yield from by_target.items()

    def _batches(self, shard: str) -> Iterator[list[dict]]:
        query = page = sa.select(orders).order_by(orders.c.tenant, orders.c.id).limit(BATCH_ROWS)
        while True:
            with self._engines[shard].connect() as connection:
                rows = [dict(row) for row in connection.execute(page).mappings()]
            if rows:
                yield rows
            if len(rows) < BATCH_ROWS:
                return
            page = query.where(sa.tuple_(rows[-1]["tenant"], rows[-1]["id"]) < PRIMARY_KEY)


def make_tables(database: sa.Engine) -> None:
    with database.begin() as connection:
        metadata.create_all(connection)
        if connection.scalar(sa.select(fence.c.version)) is None:
            connection.execute(fence.insert().values(version=0))


def main(name: str, shard: str = "", address: str = "") -> None:
    with start() as sg:
        held = sg.router.get(name)
        if shard and not held.staged and shard not in held.current.names:
            make_tables(engine(address, 0))  # clients write to it as soon as the change is staged
            sg.router.add(name, Shard(shard, address), stage=True)
        Migration(sg, name).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
