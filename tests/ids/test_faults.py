"""Real instances on a real etcd, while things break."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from random import Random

import pytest

from samegrain.client import connect
from samegrain.client.ids import Ids
from samegrain.errors import Unavailable
from samegrain.proto.v1.ids_pb2 import GenerateRequest, GetIdStatusRequest
from samegrain.proto.v1.ids_pb2_grpc import IdServiceStub
from tests.support.probes import metric
from tests.support.services import eventually, free_port, samegrain

CHAOS = [pytest.mark.chaos, pytest.mark.timeout(1200)]


def ask(sg, instance, count=1, timeout_s=30):
    """IDs of this very instance, with no retry."""
    request = GenerateRequest(schema="samegrain", sequence="orders", count=count, as_runs=True)
    runs = sg.transport.at(instance.address).stub(IdServiceStub).Generate(request, timeout=timeout_s).runs
    return [range(run.first, run.first + run.count) for run in runs]


def can_serve(sg, instance):
    with suppress(Unavailable):
        return ask(sg, instance)


def report(sg, instance):
    return sg.transport.at(instance.address).stub(IdServiceStub).GetIdStatus(GetIdStatusRequest())


class Trial:
    """Three instances on eight namespaces, and clients that draw from one sequence without pause."""

    def __init__(self, etcd, launch):
        self.etcd, self._launch, self.links = etcd, launch, {}
        self.instances = [self._start() for _ in range(3)]
        self.sg = connect(self.instances[0].address)
        self.drawn, self.failures = defaultdict(list), []
        self.users = defaultdict(set)  # namespace -> the instances seen to issue from it
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._client, args=[size]) for size in (1, 100, 70_000)]
        self._threads.append(threading.Thread(target=self._stubborn_client))

    def _start(self):
        link = self.etcd.link()
        instance = self._launch("idgen", etcd=link.endpoints, layout="41,3,3,12")
        self.links[instance] = link
        assert instance.address
        return instance

    def _client(self, size):
        with connect(self.instances[0].address) as sg:
            orders = sg.ids.sequence("samegrain", "orders", max_age_s=0.05)
            while not self._done.wait(0.02):
                try:
                    self.drawn[size] += orders.runs(size) if size > 1 else [range(id := next(orders), id + 1)]
                except Exception as error:
                    self.failures.append(error)

    def _stubborn_client(self):
        """Never fails over, so it goes on drawing from instances that the cluster has given up for dead."""
        while not self._done.wait(0.02):
            for instance in list(self.instances):
                with suppress(Unavailable):
                    for run in ask(self.sg, instance, 10_000, timeout_s=0.3):
                        self.drawn["stubborn"].append(run)
                        self.users[run.start >> 12 & 7].add(instance)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()
        self.sg.close()

    def progress(self):
        before = {client: len(self.drawn[client]) for client in (1, 100, 70_000, "stubborn")}
        eventually(lambda: all(len(self.drawn[client]) > count + 5 for client, count in before.items()))

    def settle(self, without=None):
        """Waits until just these instances share the namespaces evenly, and every client has drawn from them."""
        expected = [instance for instance in self.instances if instance is not without]

        def settled():
            with suppress(Unavailable):
                seen = report(self.sg, expected[0]).instances
                shares = [len(each.namespaces) for each in seen]
                serving = {each.address for each in seen if each.state == "serving"}
                even = sum(shares) == 8 and max(shares) - min(shares) <= 1
                return even and len(seen) == len(expected) and serving == {each.address for each in expected}

        eventually(settled, 120)
        self.progress()

    def kill(self, number):
        self.instances[number].kill()
        self.progress()
        self.instances[number] = self._start()

    def freeze_past_the_lease(self, number):
        self.instances[number].freeze()
        self.settle(without=self.instances[number])
        self.instances[number].thaw()

    def partition(self, number):
        self.links[self.instances[number]].cut()
        self.settle(without=self.instances[number])
        self.links[self.instances[number]].heal()

    def roll(self, _):
        for number, instance in enumerate(self.instances):
            assert instance.stop() == 0
            self.instances[number] = self._start()
            self.settle()
            time.sleep(1)  # clients learn of a newcomer within 2 s, and must know one instance that stays

    def kill_etcd_leader(self, number):
        eventually(self.etcd.leader).kill()
        self.kill(number)
        self.settle()
        self.etcd.start()

    def freeze_etcd_leader(self, _):
        (member := eventually(self.etcd.leader)).freeze()
        time.sleep(8)
        self.settle()
        member.thaw()


@pytest.mark.parametrize("rounds", [1, pytest.param(5, marks=CHAOS)])
def test_clients_draw_throughout_every_fault_and_no_id_repeats(request, launch, rounds):
    random = Random(rounds)
    with Trial(request.getfixturevalue("etcd_cluster" if rounds > 1 else "etcd"), launch) as trial:
        faults = [trial.kill, trial.freeze_past_the_lease, trial.partition, trial.roll]
        if rounds > 1:
            faults += [trial.kill_etcd_leader, trial.freeze_etcd_leader]
        trial.settle()
        for _ in range(rounds):
            for fault in random.sample(faults, len(faults)):
                fault(random.randrange(3))
                trial.settle()
    runs = sorted((run for each in trial.drawn.values() for run in each), key=lambda run: run.start)
    reused = sum(len(instances) > 1 for instances in trial.users.values())
    print(f"{sum(map(len, runs)):,} IDs in {len(runs):,} runs; {reused} of 8 namespaces were used by several instances")
    assert not trial.failures
    assert all(before.stop <= after.start for before, after in pairwise(runs))
    assert all(before.stop <= after.start for before, after in pairwise(trial.drawn[100]))
    assert reused >= (2 if rounds == 1 else 8)


@pytest.mark.parametrize(("uptime_s", "at_least_s"), [(0, 0), pytest.param(60, 30, marks=CHAOS)])
def test_without_etcd_it_serves_out_its_ceiling_then_stops_clearly_and_comes_back(etcd, launch, uptime_s, at_least_s):
    instance = launch("idgen", etcd=etcd.endpoints)
    with connect(instance.address) as sg:
        last = ask(sg, instance)[0][0]
        time.sleep(uptime_s)
        etcd.kill()
        down_s = served_s = time.monotonic()
        while runs := can_serve(sg, instance):
            last, served_s = runs[0][0], time.monotonic()
            time.sleep(0.1)
        print(f"served for {served_s - down_s:.1f} s without etcd")
        assert at_least_s <= served_s - down_s < 45
        eventually(lambda: report(sg, instance).problem)
        with pytest.raises(Unavailable, match="cannot renew its ceilings") as refusal:
            ask(sg, instance)
        assert refusal.value.reason == "NO_CEILING"
        etcd.start()
        assert eventually(lambda: can_serve(sg, instance))[0][0] > last


@pytest.mark.parametrize(("times", "within_s"), [(2, 120), pytest.param(10, 10, marks=CHAOS)])
def test_a_lone_instance_that_is_killed_serves_again(shared_etcd, launch, times, within_s):
    flags, runs, waits_s = shared_etcd.flags() | {"listen": f"127.0.0.1:{free_port()}"}, [], []
    instance = launch("idgen", **flags)
    with connect(instance.address) as sg:
        orders = sg.ids.sequence("samegrain", "orders")
        for _ in range(times):
            runs += orders.runs(20_000_000)
            instance.kill()
            killed_s = time.monotonic()
            instance = launch("idgen", **flags)
            assert instance.address
            runs += orders.runs(1)
            waits_s.append(time.monotonic() - killed_s)
    print(f"served again after at most {max(waits_s):.1f} s")
    assert max(waits_s) < within_s
    assert all(before.stop <= after.start for before, after in pairwise(sorted(runs, key=lambda run: run.start)))


def test_an_instance_a_year_ahead_costs_no_namespace(shared_etcd, launch, tmp_path):
    flags, port, metrics_port = shared_etcd.flags(), free_port(), free_port()
    (tmp_path / "sitecustomize.py").write_text(
        "import time; real = time.time_ns; time.time_ns = lambda: real() + 365 * 86400 * 10**9"
    )
    right = launch("idgen", metrics_listen=f"127.0.0.1:{metrics_port}", **flags)
    with connect(right.address) as sg:
        launch("idgen", listen=f"127.0.0.1:{port}", env={"PYTHONPATH": str(tmp_path)}, **flags)
        ahead = Ids(sg.transport.at(f"127.0.0.1:{port}"))
        eventually(lambda: len(sg.members()) == 2 == len(report(sg, right).instances))
        with pytest.raises(Unavailable, match="clock leads"):
            ahead.generate("samegrain", "orders")
        ids = [sg.ids.generate("samegrain", "orders")[0] for _ in range(50)]
        assert sg.ids.decode(max(ids)).time < datetime.now(UTC) + timedelta(seconds=1)
        assert sg.ids.decode(ids[0]).datacenter < 4
        status = report(sg, right)
        assert [(each.state, len(each.namespaces)) for each in status.instances] == [("serving", 128), ("waiting", 0)]
        assert not status.quarantined
        assert "waiting" in samegrain("cluster", "status", "--server", right.address).stdout
        assert metric(metrics_port, "samegrain_ids_issued_total") >= 50


def test_a_schema_is_known_everywhere_at_once_and_an_instance_that_disagrees_does_not_start(shared_etcd, launch):
    flags = shared_etcd.flags()
    one, other = (launch("idgen", datacenter=2, **flags) for _ in range(2))
    with connect(one.address) as sg:
        here, there = (Ids(sg.transport.at(instance.address)) for instance in (one, other))
        for name in map(str, range(20)):
            here.create_schema(name)
            assert there.generate(name, "orders")
    odd = launch("idgen", datacenter=3, **flags)
    assert odd.process.wait(60) == 1 and "datacenter 2, and the settings ask for" in odd.log()


def test_going_round_the_instances_keeps_ids_rising_and_on_time(shared_etcd, launch):
    flags = shared_etcd.flags()
    instances = [launch("idgen", **flags) for _ in range(2)]
    with connect(instances[0].address) as sg:
        assert instances[1].address
        orders = sg.ids.sequence("samegrain", "orders")
        eventually(lambda: len({sg.ids.decode(orders.runs(1)[0][0]).namespace for _ in range(4)}) == 2)
        ids = [orders.runs(1)[0][0] for _ in range(600)]
        assert sg.ids.decode(ids[-1]).time < datetime.now(UTC) + timedelta(milliseconds=20)
        assert ids == sorted(set(ids))


@pytest.mark.chaos
def test_restoring_an_old_snapshot_repeats_nothing(etcd, launch, tmp_path):
    instance = launch("idgen", etcd=etcd.endpoints)
    with connect(instance.address) as sg:
        etcd.ctl("snapshot", "save", tmp_path / "backup")
        time.sleep(10)
        last = sg.ids.sequence("samegrain", "orders").runs(100_000_000)[-1][-1]
        instance.kill()
    etcd.restore(tmp_path / "backup")
    samegrain("cluster", "raise-ceilings", "--etcd", ",".join(etcd.endpoints))
    raised = datetime.now(UTC)
    with connect(launch("idgen", etcd=etcd.endpoints).address) as sg:
        [id] = sg.ids.generate("samegrain", "orders")
        assert id > last and sg.ids.decode(id).time > raised + timedelta(seconds=41)
