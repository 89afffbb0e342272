"""The directory, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from samegrain.client import connect
from samegrain.database import Database
from samegrain.database.directory import directory as table
from samegrain.database.migration import version_table
from samegrain.errors import LimitExceeded, Unavailable, WrongState
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.shard_map import MapVersion, Shard
from samegrain.hashing.routing import Routing
from samegrain.local import start
from samegrain.proto.v1.router_pb2 import RouteRequest
from samegrain.proto.v1.router_pb2_grpc import RouterServiceStub
from samegrain.router.directory import Directory, StaleMap

KEYS = [f"key {number}" for number in range(2500)]
SHARDS = [Shard("a"), Shard("b", labels=("pci",)), Shard("c", labels=("pci",))]


@pytest.fixture
def router(database_url):
    with start(database=database_url) as sg:
        sg.router.create("users", SHARDS, strategy="directory")
        yield sg.router


@pytest.fixture
def database(database_url, home):
    with closing(Database("directory", database_url, home)) as opened:
        yield opened


def test_keys_stay_put_as_shards_change(router, database_url):
    odd = [b"", b"\0\xff", "租", 42, b"x" * 1024]
    before = router.map("users").shards(KEYS + odd)
    assert router.change("users", add=["d"], weights={"a": 5}, confirm=True).plan.share == 0
    assert router.map("users").shards(KEYS + odd) == before
    assert "d" in router.route("users", range(100, 200))
    with start(database=database_url) as another:
        assert another.router.route("users", KEYS + odd) == before
    with pytest.raises(LimitExceeded):
        router.map("users").shard(b"x" * 1025)


def test_displaced_keys_go_where_the_preview_said_even_if_nobody_looks_until_later(router):
    before = dict(zip(KEYS, router.route("users", KEYS), strict=True))
    preview = router.preview("users", remove=["a"], keys=[*KEYS, "never seen"])
    assert {each.key for each in preview.moved} == {key for key in KEYS if before[key] == "a"}
    assert preview.plan.share == pytest.approx(len(preview.moved) / len(KEYS))

    router.remove("users", "a", stage=True)
    assert all(router.map("users").owners(key) == (old, new) for key, old, new in preview.moved[:20])
    router.commit("users")
    router.change("users", add=["a", "d"], confirm=True)
    assert router.verify("users", before | {key: new for key, _, new in preview.moved}) == []


def test_overrides(router):
    before = dict(zip(KEYS, router.route("users", KEYS), strict=True))
    router.add("users", "d", confirm=True)
    key = next(key for key in KEYS if before[key] == "a" and not key.startswith("key 1"))
    assert router.pin("users", key, "d", confirm=True).plan.keys[0].before == ("a",)
    assert router.map("users").replicas(key, 2)[0] == "d"
    router.change("users", unpin=[key], confirm=True)

    restricted = router.restrict("users", "key 1", "pci", prefix=True, confirm=True)
    displaced = [key for key in KEYS if key.startswith("key 1") and before[key] == "a"]
    assert restricted.plan.share == pytest.approx(len(displaced) / len(KEYS))
    after = dict(zip(KEYS, router.route("users", KEYS), strict=True))
    assert [key for key in KEYS if after[key] != before[key]] == displaced
    assert {after[key] for key in displaced} == {"b", "c"}


def test_looking_records_nothing_and_deleting_forgets(router, database):
    def recorded():
        with database.read() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(table))

    assert router.verify("users", {"k": "a"}) == [("k", "a", "")]
    router.report("users", ["k"])
    assert recorded() == 0
    router.route("users", ["k", "k", "j"])
    assert recorded() == 2
    router.delete("users", confirm=True)
    assert recorded() == 0


def test_routers_that_race_with_different_versions_agree(database):
    maps = [new_map(list("abcd"), strategy="directory")]
    maps += [apply(maps[0], Change.of(weights={shard: 9})) for shard in "abc"]
    keys = [key.encode() for key in KEYS[:600]]

    def race(number):
        routing, answers = Routing(MapVersion("m", 1 + number, "uid", maps[number])), {}
        for start_at in range(0, len(keys), 30):
            answers |= Directory(database).place(routing, keys[start_at : start_at + 30][:: (-1) ** number])
        return answers

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(race, range(4))
    assert len(first) == len(keys)
    assert others == [first] * 3


def test_a_router_that_is_behind_does_not_overwrite_a_newer_record(database):
    old = Routing(MapVersion("m", 1, "uid", new_map(["a"], strategy="directory")))
    new = Routing(MapVersion("m", 2, "uid", new_map(["b"], strategy="directory")))
    assert Directory(database).place(new, [b"k"]) == {b"k": "b"}
    with pytest.raises(StaleMap):
        Directory(database).place(old, [b"k"])
    assert Directory(database).recorded(new, [b"k"]) == {b"k": "b"}


def test_the_migration_makes_the_table_that_the_code_expects(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": version_table("directory")})
        assert compare_metadata(context, table.metadata) == []


@contextmanager
def shut_out(postgres, url):
    """Drops and refuses the connections to one database, which is quicker than restarting the shared server."""
    name = sa.make_url(url).database
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = %s", [name])
        yield
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_two_routers_on_etcd_and_postgres(shared_etcd, postgres, launch):
    flags, url = shared_etcd.flags(), postgres.new_database()
    routers = [launch("router", env={"SAMEGRAIN_DATABASE": url}, **flags) for _ in range(2)]
    with connect(routers[0].address) as one, connect(routers[1].address) as other, ThreadPoolExecutor(2) as pool:
        one.router.create("users", list("abc"), strategy="directory")
        racing = [
            pool.submit(lambda sg=sg: [sg.router.map("users").shard(key) for key in KEYS[:150]]) for sg in (one, other)
        ]
        for shard in "def":
            one.router.add("users", shard, confirm=True)
        assert racing[0].result() == racing[1].result() == one.router.map("users").shards(KEYS[:150])

        with shut_out(postgres, url):
            assert one.router.map("users").shards(KEYS[:150]) == racing[0].result()
            with pytest.raises(Unavailable):
                one.transport.at(routers[0].address).stub(RouterServiceStub).Route(RouteRequest(map="users", key="new"))
        assert other.router.route("users", KEYS[:150]) == racing[0].result()


def test_routers_on_etcd_refuse_a_directory_that_they_would_not_share(shared_etcd, launch):
    with connect(launch("router", **shared_etcd.flags()).address) as sg, pytest.raises(WrongState, match="--database"):
        sg.router.create("users", ["a"], strategy="directory")
