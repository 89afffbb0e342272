"""Crashes, races and failovers, on real processes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from samegrain.client import Client, connect
from samegrain.errors import LimitExceeded, Unavailable, WrongState
from samegrain.local import start
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies, counts, f1, records
from tests.jobs.cluster import EVERY_TASK, Cluster, people
from tests.support.etcd import Etcd
from tests.support.services import ROOT, eventually


@pytest.mark.parametrize("way", ["statements", pytest.param("clock", marks=pytest.mark.chaos)])
def test_a_killed_load_leaves_the_dataset_wholly_before_or_wholly_after(database_url, way):
    command = [sys.executable, "-m", "tests.datasets.faults.crashing", database_url, way]
    seen = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    before, after = seen["before"], seen["after"]
    assert before != after == seen["finished"] and after["finds"] == ["c0001"]
    assert all(state in (before, after) for state in seen["left"])
    assert seen["left"].count(before) >= 4 and (way == "clock" or after in seen["left"])


@pytest.mark.parametrize("homes", [1, 2], ids=["one home", "no shared lock"])
def test_loads_at_once_are_all_kept(database_url, tmp_path, homes):
    """With no lock in common, as between an old leader and a new one, the later commit starts again."""
    with (
        start(tmp_path / "0", database=database_url, datacenter=0) as one,
        start(tmp_path / str(homes - 1), database=database_url, datacenter=homes - 1) as other,
    ):
        datasets = [Dataset.create(one), Dataset(other)] * 2
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda at: datasets[at].load(companies()[250 * at : 250 * at + 250]), range(4)))
        assert sorted(result.summary["dataset"]["version"] for result in results) == [2, 3, 4, 5]
        assert datasets[0].get().records == 1000 and f1(datasets[1].export()) > 0.97


def test_every_coordinator_answers_alike_through_a_load_and_a_failover(tmp_path, etcd, postgres_url):
    queries = companies()[:300]
    with Cluster(tmp_path, etcd, coordinators=2, lease_s=3, database=postgres_url) as cluster:
        dataset = Dataset.create(cluster.sg)

        def at(coordinator):
            return Dataset(Client(cluster.sg.transport.at(coordinator.address)))

        dataset.load(companies()[:700])
        members = list(map(at, cluster.coordinators))
        for number, member in enumerate(members):  # one of them forwards the write
            stored = member.resolve([NEWCOMER, OTHER][number], source="web")
            assert {each.match([NEWCOMER, OTHER][number])[0].entity_id for each in members} == {stored.entity_id}
        before = members[0].match_many(queries)

        cluster.allow(runs := cluster.runs())
        job = cluster.sg.jobs.submit(companies(), dataset="d", source="crm", id="id").id
        eventually(lambda: cluster.runs() > runs)
        assert all(member.match_many(queries) == before for member in members)
        leader = cluster.leader()
        leader.kill()
        cluster.allow(EVERY_TASK)

        assert counts(cluster.sg.jobs.result(job)).items() >= {"added": 300, "unchanged": 700}.items()
        survivor = next(at(each) for each in cluster.coordinators if each is not leader)
        assert at(cluster.add_coordinator()).match_many(queries) == survivor.match_many(queries) != before
        assert (survivor.get().version, survivor.get().records) == (5, 1002)


def test_a_load_that_is_replayed_after_its_commit_undoes_nothing(local, monkeypatch):
    """A new leader runs a job again under the same id, if the old one died before it could note the job's end."""
    local.load(companies()[:300])
    monkeypatch.setattr("samegrain.er_coordinator.service.JobService._new_id", lambda _: "7")

    def run_job():
        try:
            return local.sg.jobs.result(
                local.sg.jobs.submit(records(a=NEWCOMER), dataset="d", source="crm", id="id").id
            )
        finally:
            local.sg.jobs.delete(7)

    first = run_job()
    local.resolve(NEWCOMER | {"city": "Reno"}, source="crm", id="a")
    assert run_job().table.equals(first.table) and local.entity(("crm", "a")).golden["city"] == "Reno"
    local.delete_records("crm", "a")
    with pytest.raises(WrongState, match="deleted since"):
        run_job()
    assert local.get().records == 300


def test_a_database_that_is_down_is_reported_and_nothing_is_lost(postgres):
    with start(database=postgres.new_database()) as sg:
        dataset = Dataset.create(sg)
        id = dataset.resolve(NEWCOMER, source="web").entity_id
        postgres.kill()
        try:
            with pytest.raises(Unavailable, match="PostgreSQL"):
                dataset.match(NEWCOMER)
        finally:
            postgres.start()
        assert dataset.match(NEWCOMER)[0].entity_id == id


def test_coordinators_on_etcd_do_not_each_keep_datasets_of_their_own(launch, etcd):
    with connect(launch("coordinator", **etcd.flags()).address) as sg, pytest.raises(WrongState, match="--database"):
        sg.datasets.create("d")


def test_a_load_that_was_reported_failed_while_etcd_was_full_does_not_run_after_a_restart(tmp_path, postgres_url):
    with (
        Etcd(flags=["--quota-backend-bytes=1000000"]) as etcd,
        Cluster(tmp_path, etcd, lease_s=3, database=postgres_url, max_running_jobs=1) as cluster,
    ):
        jobs, dataset = cluster.sg.jobs, Dataset.create(cluster.sg)
        cluster.allow(0)
        jobs.submit(people())
        failed = jobs.submit(records(a=NEWCOMER), dataset="d", source="crm", id="id").id
        eventually(cluster.runs)
        with pytest.raises(LimitExceeded, match="etcd is full"):
            eventually(lambda: not cluster.store.put("filler", bytes(200_000)))
        cluster.allow(EVERY_TASK)
        with pytest.raises(LimitExceeded, match="etcd is full"):
            jobs.result(failed)

        etcd.ctl("compact", json.loads(etcd.ctl("get", "none", "--write-out=json").stdout)["header"]["revision"])
        etcd.ctl("defrag")
        etcd.ctl("alarm", "disarm")
        dataset.load(records(a=OTHER))
        cluster.leader().kill()
        cluster.add_coordinator()
        assert jobs.wait(failed).state == "failed" and dict(dataset.entity(("crm", "a")).golden) == OTHER
