"""The key directory: a key is placed by hash when first seen, and stays where the database says.

An entry is replaced only when its shard may no longer hold the key. The key is then placed again, at a lookup or
before the map's next change: always by the map version that displaced it, so the result matches the preview.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from samegrain.database import Database
from samegrain.database.directory import directory as table
from samegrain.errors import Conflict
from samegrain.hashing.keys import check_storable
from samegrain.hashing.maps import plans
from samegrain.hashing.maps.shard_map import ShardMap
from samegrain.hashing.placement import Placement
from samegrain.hashing.routing import Routing
from samegrain.router import metrics

KEYS_PER_QUERY = 2000


class DirectoryEntry(NamedTuple):
    shard: str
    version: int  # of the map that placed the key


class StaleMap(Conflict):
    """A record comes from a newer version of the map than this router has."""

    reason = "MAP_BUSY"

    def __init__(self) -> None:
        super().__init__("the map is changing too fast for this lookup: try again")


class Directory:
    def __init__(self, database: Database) -> None:
        self._database = database
        with database.read():  # so that a database that cannot be used is known at once
            pass

    def close(self) -> None:
        self._database.close()

    def recorded(self, routing: Routing, keys: Sequence[bytes]) -> dict[bytes, str]:
        return {key: record.shard for key, record in self._records(routing, sorted(set(keys))).items()}

    def place(self, routing: Routing, keys: Sequence[bytes]) -> dict[bytes, str]:
        """The recorded shard of each encoded key, recording those that need it. A pinned key may have none."""
        placement, distinct = routing.current, sorted(set(keys))
        check_storable(max(distinct, key=len, default=b""))
        records = self._records(routing, distinct)

        def unplaced(key: bytes) -> bool:
            return key not in placement.pins and (
                key not in records or records[key].shard not in placement.eligible(key)
            )

        if wanted := list(filter(unplaced, distinct)):
            if any(records[key].version > routing.version for key in wanted if key in records):
                raise StaleMap
            self._write(routing, wanted, records)
            # Whoever won a race, the database now has the answer.
            records |= self._records(routing, wanted)
            if any(map(unplaced, wanted)):
                raise StaleMap
        return {key: record.shard for key, record in records.items()}

    def _records(self, routing: Routing, keys: Sequence[bytes]) -> dict[bytes, DirectoryEntry]:
        wanted = table.c.key.in_(sa.bindparam("keys", expanding=True))
        query = sa.select(table.c.key, table.c.shard, table.c.version).where(_of(routing), wanted)
        with self._database.read() as connection:
            chunks = (keys[start : start + KEYS_PER_QUERY] for start in range(0, len(keys), KEYS_PER_QUERY))
            rows = (row for chunk in chunks for row in connection.execute(query, {"keys": chunk}))
            return {key: DirectoryEntry(shard, version) for key, shard, version in rows}

    def _write(self, routing: Routing, keys: list[bytes], seen: Mapping[bytes, DirectoryEntry]) -> None:
        """Record each key, unless its record is no longer the one seen. Sorted keys keep writers from deadlock."""
        rows = [
            {"key": key, "shard": shard, "seen": seen[key].version if key in seen else 0}
            for key, shard in zip(keys, routing.current.shards(keys, compiled=False), strict=True)
        ]
        insert = self._database.insert(table)
        upsert = insert.values(map=routing.held.uid, version=routing.version).on_conflict_do_update(
            index_elements=[table.c.map, table.c.key],
            set_={"shard": insert.excluded.shard, "version": insert.excluded.version},
            where=table.c.version == sa.bindparam("seen"),
        )
        with self._database.write() as connection:
            connection.execute(upsert, rows)
        metrics.KEYS_RECORDED.inc(len(rows))

    def settle(self, routing: Routing) -> None:
        """Place again every key whose shard may no longer hold it."""
        for page in self._displaced(routing, routing.current):
            self.place(routing, list(page))

    def plan(self, routing: Routing, after: ShardMap) -> plans.Plan:
        old, new = routing.current, Placement(after)
        flows: Counter[tuple[str, str]] = Counter()
        for page in self._displaced(routing, new):
            flows.update(
                (old.shard_given_record(key, shard), new.shard_given_record(key, shard)) for key, shard in page.items()
            )
        with self._database.read() as connection:
            total = connection.scalar(sa.select(sa.func.count()).select_from(table).where(_of(routing))) or 1
        recorded = self.recorded(routing, plans.overridden_keys(old.map, after))
        return plans.plan_of_flows(flows, total, tuple(plans.key_moves(old, new, recorded)))

    def forget(self, uid: str) -> None:
        with self._database.write() as connection:
            connection.execute(table.delete().where(table.c.map == uid))
        self._database.scrub()

    def _displaced(self, routing: Routing, placement: Placement) -> Iterator[Mapping[bytes, str]]:
        """Pages of the records whose shards `placement` no longer allows."""
        rules = placement.map.restrictions
        exact = self.recorded(routing, [rule.key for rule in rules if not rule.prefix])
        suspects: list[sa.ColumnElement[bool]] = [table.c.shard.not_in(placement.weights)]
        for prefix in {rule.key for rule in rules if rule.prefix}:
            allowed = table.c.shard.in_(placement.eligible(prefix, as_prefix=True))
            suspects.append(sa.and_(sa.func.substr(table.c.key, 1, len(prefix)) == prefix, ~allowed))
        yield {key: shard for key, shard in exact.items() if shard not in placement.eligible(key)}

        query = sa.select(table.c.key, table.c.shard).where(_of(routing), sa.or_(*suspects))
        query = page_query = query.order_by(table.c.key).limit(KEYS_PER_QUERY)
        while True:
            with self._database.read() as connection:
                page = {key: shard for key, shard in connection.execute(page_query)}  # noqa: C416 (a result has keys())
            if not page:
                return
            yield {key: shard for key, shard in page.items() if key not in exact}
            page_query = query.where(table.c.key > max(page))


def _of(routing: Routing) -> sa.ColumnElement[bool]:
    return table.c.map == routing.held.uid
