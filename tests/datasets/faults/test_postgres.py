"""PostgreSQL as it is run in production: with standbys, behind a pooler, and sometimes frozen."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from samegrain.database import Database
from samegrain.datasets.storage.fence import Fence
from samegrain.er_coordinator.jobs.store.records import NotLeader
from samegrain.errors import Conflict, InvalidInput, Unavailable
from samegrain.local import start
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies
from tests.support.postgres import Postgres


def test_a_list_of_hosts_finds_the_primary_before_and_after_a_failover(home):
    with Postgres() as primary:
        url = primary.new_database()
        with start(database=url) as sg:
            first = Dataset.create(sg).resolve(NEWCOMER, source="web").entity_id
        with Postgres(standby_of=primary) as standby:
            only_standby = url.replace(primary.address, standby.address)
            for refused in (only_standby, only_standby + "?target_session_attrs=any"):
                with start(database=refused) as sg, pytest.raises(Unavailable, match="PostgreSQL"):
                    Dataset(sg).resolve(OTHER, source="web")

            with start(database=url.replace(primary.address, f"{standby.address},{primary.address}")) as sg:
                assert Dataset(sg).match(NEWCOMER)[0].entity_id == first
                primary.kill()
                with pytest.raises(Unavailable):  # the standby may be behind
                    Dataset(sg).match(NEWCOMER)
                standby.promote()
                assert Dataset(sg).resolve(OTHER, source="web").created and Dataset(sg).get().records == 2


def test_a_malformed_list_of_hosts_is_refused_without_showing_the_password():
    with start(database="postgresql://me:secret@127.0.0.1:1,127.0.0.1:x/db") as sg:
        with pytest.raises(InvalidInput, match="HOST:PORT") as refusal:
            sg.datasets.list()
        assert "secret" not in str(refusal.value)


def test_pgbouncer_in_transaction_mode(postgres, postgres_url):
    rows = companies()[:40].drop_columns("id").to_pylist()
    with postgres.behind_pgbouncer(postgres_url) as url, start(database=url) as sg, ThreadPoolExecutor(6) as pool:
        dataset = Dataset.create(sg)
        dataset.load(companies()[:300])
        stored = list(pool.map(lambda row: (dataset.match(row), dataset.resolve(row, source="web"))[1], rows))
        assert [each.entity_id for each in stored] == [dataset.entity(("web", each.id)).entity_id for each in stored]


def test_lookups_fail_fast_while_postgresql_is_frozen(postgres, postgres_url):
    def refused_after_s(_):
        began_s = time.monotonic()
        with pytest.raises(Unavailable, match="PostgreSQL"):
            dataset.match(NEWCOMER)
        return time.monotonic() - began_s

    with start(database=postgres_url) as sg, ThreadPoolExecutor(40) as pool:
        dataset = Dataset.create(sg)
        id = dataset.resolve(NEWCOMER, source="web").entity_id
        postgres.freeze()
        try:
            waits_s = sorted(pool.map(refused_after_s, range(400), timeout=30))
        finally:
            postgres.thaw()
        assert waits_s[200] < 1  # most callers do not wait for a timeout of their own
        assert dataset.match(NEWCOMER)[0].entity_id == id


def test_a_new_leader_does_not_wait_for_one_that_froze_inside_a_transaction(postgres_url, home):
    with closing(Database("datasets", postgres_url, home)) as database:
        old, new = Fence(database, lambda: None), Fence(database, lambda: None)
        old.claim()
        with pytest.raises(Unavailable), database.write() as frozen:
            old.hold(frozen)
            new.claim()
        with database.write() as connection:
            new.hold(connection)
            with pytest.raises(Conflict):
                old.hold(connection)


def test_a_leader_that_is_deposed_while_it_claims_does_not_displace_its_successor(postgres_url, home):
    def confirm_lead():
        if confirmed:
            raise NotLeader
        confirmed.append(new.claim())

    with closing(Database("datasets", postgres_url, home)) as database:
        old, new, confirmed = Fence(database, confirm_lead), Fence(database, lambda: None), []
        with pytest.raises(NotLeader):
            old.claim()
        with database.write() as connection:
            new.hold(connection)
