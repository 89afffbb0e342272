"""The chart on a real cluster. The tests share one release, and each leaves it working."""

import json
import random
import re
import string
import time
from base64 import b64encode
from contextlib import closing, suppress
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from samegrain.client import connect
from samegrain.errors import PermissionDenied, SamegrainError
from samegrain.local import start
from samegrain.rpc.auth.certificates import Authority
from samegrain.rpc.client.grpc_transport import Channels
from tests.e2e.cluster import NAME, WAIT_S, labelled, run
from tests.support.daemons import program
from tests.support.proxy import Proxy
from tests.support.services import ROOT, eventually

pytestmark = pytest.mark.e2e

COMPANIES = ROOT / "examples/companies.csv"
LONGEST_LEAD = timedelta(seconds=50)
KEYS = [f"tenant-{n}" for n in range(500)]


def metric(release, pod, name):
    values = re.findall(rf"^{name}\S* (\S+)$", release.inside(pod, "metrics"), re.MULTILINE)
    return sum(map(float, values))


def answered(call):
    """For the seconds in which a leader is being elected."""

    def attempt():
        with suppress(SamegrainError):
            return [call()]
        return None

    return eventually(attempt, WAIT_S)[0]


def etcdctl(release, *arguments):
    certs = release.certs("etcd-client")
    with release.forward(f"pod/{NAME}-etcd-0", 2379) as address:
        tls = [f"--cacert={certs}/ca.crt", f"--cert={certs}/tls.crt", f"--key={certs}/tls.key"]
        return run(program("etcdctl"), f"--endpoints=https://localhost:{address.split(':')[1]}", *tls, *arguments)


def restore_members(release, snapshot, id, count):
    release.upgrade(restore={"step": "snapshot", "id": id})
    for pod in (f"{NAME}-restore-{number}-{id}" for number in range(count)):
        wait = ["wait", f"pod/{pod}", f"--timeout={WAIT_S}s"]
        release.kubectl(*wait, "--for=jsonpath={.status.initContainerStatuses[0].started}=true")
        receive = ["sh", "-c", "cat >/tmp/part && mv /tmp/part /tmp/snapshot"]
        release.kubectl("exec", "--stdin", pod, "--container=receive", "--", *receive, input=snapshot.read_bytes())
        release.kubectl(*wait, "--for=jsonpath={.status.phase}=Succeeded")


def test_a_fresh_install_passes_helm_test_and_no_pod_had_to_restart(release):
    release.helm("test", NAME, f"--timeout={WAIT_S}s")
    release.kubectl("delete", "pod", f"{NAME}-test")
    pods = release.get("pods", labelled())["items"]
    assert [pod["metadata"]["name"] for pod in pods if pod["status"]["containerStatuses"][0]["restartCount"]] == []


def test_a_client_that_cannot_reach_the_pods_uses_every_service_through_one_address(release, monkeypatch):
    with release.forward() as address, closing(Proxy(int(address.split(":")[1]))) as nowhere:
        nowhere.cut()
        to = Channels.to
        monkeypatch.setattr(Channels, "to", lambda self, at: to(self, at if at == address else nowhere.address))
        with connect(address, certs=release.certs("client-admin")) as sg:
            assert {member.role for member in sg.members()} == {"idgen", "router", "coordinator"}
            assert len(set(sg.ids.sequence("shop", "outside").take(100_000))) == 100_000
            assert set(sg.router.map("tenants").shards(KEYS)) == {"a", "b", "c"}
            assert sg.dedupe(COMPANIES, id="id").table.num_rows == 1000
            assert sg.datasets.create("outside").name == "outside"
    for pod in release.pods("coordinator", "worker"):
        compiled_here = release.kubectl("exec", pod, "--", "find", "/tmp", "-path", "*/kernels/*")
        assert not compiled_here, "the image lacks some kernels"


def test_a_caller_without_credentials_is_refused_everywhere(release):
    """The knocks come from a pod that the network policies let through, so it is TLS that refuses them."""
    router, ports = release.pods("router")[0], {}
    methods = {
        "idgen": "IdService/ListSchemas",
        "router": "RouterService/ListMaps",
        "coordinator": "JobService/ListJobs",
    }
    for role, method in methods.items():
        ports[role] = release.inside(router, "knock_on_service", f"{NAME}-{role}:7800", f"/samegrain.proto.v1.{method}")
    health = "/grpc.health.v1.Health/Check"  # all that a worker serves
    worker = release.pods("worker")[0]
    assert release.kubectl("exec", worker, "--", "ls", "/certs").split() == [b"own"]
    ports["worker"] = release.inside(worker, "knock_on_service", "127.0.0.1:7800", health, None)
    ports["etcd"] = release.inside(router, "knock_on_etcd", f"{NAME}-etcd-0.{NAME}-etcd.{release.namespace}.svc:2379")
    ports["postgresql"] = release.inside(router, "knock_on_postgresql", f"{NAME}-postgresql")
    for port, answers in ports.items():
        assert answers.pop("the right certificate") == "OK", port
        assert set(answers.values()) == {"UNAVAILABLE"}, (port, answers)

    with release.client("stranger") as sg:
        for call in (sg.ids.schemas, sg.router.maps, sg.datasets.list, lambda: sg.dedupe(COMPANIES, id="id")):
            with pytest.raises(PermissionDenied):
                call()


def test_a_plain_stub_spreads_its_calls_over_the_replicas(release, caller):
    def issued():
        return [metric(release, pod, "samegrain_ids_issued_total") for pod in release.pods("idgen")]

    before = issued()
    assert len(set(release.inside(caller, "draw_with_a_plain_stub", f"{NAME}-idgen:7800"))) == 200
    assert [after - start > 20 for start, after in zip(before, issued(), strict=True)] == [True, True]


def test_a_job_that_loses_a_worker_and_its_coordinator_gives_the_embedded_result(release):
    choose = random.Random(9)
    words = ["".join(choose.choices(string.ascii_lowercase, k=7)) for _ in range(300)]
    table = pa.table({"text": [" ".join(choose.choices(words, k=5)) for _ in range(14_000)]})
    options = {"on": ["text"], "scorer": "token_set_ratio", "threshold": 0.64}  # too low to be screened

    def kill(pod):
        release.kubectl("delete", "pod", pod, "--force", "--grace-period=0")

    worker, [coordinator] = release.pods("worker")[0], release.pods("coordinator")
    with release.client() as sg:
        job = sg.jobs.submit(table, **options).id
        eventually(lambda: sg.jobs.status(job).tasks_done > 2, WAIT_S)
        kill(worker)
        assert sg.jobs.status(job).state == "running"
        kill(coordinator)
        release.settle()
        finished = answered(lambda: sg.jobs.wait(job))
        assert finished.state == "succeeded"
        assert finished.restored_tasks > 0, "the second coordinator did not take the job over"
        result = sg.jobs.result(job).table
    with start() as sg:
        assert result.equals(sg.dedupe(table, **options).table)
    assert len(set(result["cluster_id"].to_pylist())) < table.num_rows


def test_certificates_that_are_due_are_renewed_and_taken_up_without_a_restart(release):
    def served():
        script = "openssl s_client -starttls postgres -connect 127.0.0.1:5432 </dev/null 2>/dev/null || true"
        return release.kubectl("exec", f"{NAME}-postgresql-0", "--", "sh", "-c", script)

    authority, pods = release.secret("stores-ca"), release.pods("postgresql")
    due = Authority(authority["ca.crt"], authority["ca.key"]).issue("postgresql", 0.003, [f"{NAME}-postgresql"])
    data = {"tls.crt": b64encode(due.certificate).decode(), "tls.key": b64encode(due.key).decode()}
    untouched = release.secret("etcd")
    release.kubectl("patch", "secret", f"{NAME}-postgresql", "--patch", json.dumps({"data": data}))
    release.kubectl("create", "job", "renew", f"--from=cronjob/{NAME}-certificates")
    release.kubectl("wait", "--for=condition=Complete", "job/renew", f"--timeout={WAIT_S}s")
    release.kubectl("delete", "job", "renew")
    renewed = release.secret("postgresql")["tls.crt"]
    assert renewed != due.certificate
    assert release.secret("etcd") == untouched
    release.kubectl("annotate", "pod", *pods, "remount=now")  # or the kubelet takes up to two minutes
    eventually(lambda: renewed in served(), WAIT_S)


def test_maps_and_datasets_survive_every_pod_an_upgrade_and_being_applied_twice(release):
    def state():
        with release.client() as sg:
            records = answered(lambda: sg.datasets.export("companies"))
            [record] = records.select(["name", "street", "city", "phone"]).slice(0, 1).to_pylist()
            return (
                {name: (sg.router.get(name).version, sg.router.route(name, KEYS)) for name in ("tenants", "homes")},
                records,
                sg.datasets.match("companies", record)[0].entity_id,
                sg.acl.rules(),
                release.secret("client-admin"),
            )

    with release.client() as sg:
        sg.router.add("tenants", "d", confirm=True)
        sg.router.create("homes", ["x", "y"], strategy="directory")
        sg.acl.delete("billing", "route", "maps")
        sg.datasets.create("companies")
        sg.dedupe(COMPANIES, id="id", dataset="companies", source="crm")
    before = state()
    assert before[1].num_rows == 1000

    release.kubectl("delete", "pods", labelled())
    release.settle()
    assert state() == before

    release.upgrade(
        schemas=[{"name": "shop"}, {"name": "added"}], clients=[*release.values["clients"], {"name": "new"}]
    )
    assert state() == before
    with release.client() as sg:
        assert "added" in sg.ids.schemas()
    assert release.secret("client-new")["tls.key"]

    pods = release.pods()
    for _ in range(2):
        release.kubectl("apply", "--filename=-", input=release.with_values("template", "--skip-tests"))
        release.settle()
    assert release.pods() == pods
    assert state() == before


def test_restoring_old_backups_brings_the_data_back_and_repeats_no_id(release, tmp_path):
    """The steps of docs/kubernetes.md."""
    postgresql = ["exec", "--stdin", f"{NAME}-postgresql-0", "--"]
    with release.client() as sg:
        sg.datasets.create("backed-up")
        sg.dedupe(COMPANIES, id="id", dataset="backed-up", source="crm")
        records = sg.datasets.export("backed-up")
        etcdctl(release, "snapshot", "save", tmp_path / "etcd.snapshot")
        dump = release.kubectl(*postgresql, "pg_dump", "-U", "samegrain", "--format=custom", input=b"")
        sg.ids.create_schema("after-the-backup")
        sg.datasets.delete("backed-up")
        forgotten = sg.ids.sequence("shop", "restored").take(5_000_000)

    restore_members(release, tmp_path / "etcd.snapshot", "partial", 2)
    release.values["restore"] = {"step": "ceilings"}
    release.with_values("upgrade")
    logs = ["logs", labelled("ceilings"), "--tail=5", "--ignore-errors"]
    eventually(lambda: f"{NAME}-etcd-2." in release.kubectl(*logs, check=False).decode() or time.sleep(3), WAIT_S)
    assert not release.get("jobs", labelled("ceilings"))["items"][0]["status"].get("succeeded")

    restore_members(release, tmp_path / "etcd.snapshot", "whole", 3)
    restore = ["pg_restore", "-U", "samegrain", "-d", "samegrain", "--clean", "--if-exists", "--single-transaction"]
    release.kubectl(*postgresql, *restore, input=dump)
    release.upgrade(restore={"step": "ceilings"})
    [raised] = release.get("jobs", labelled("ceilings"))["items"]
    release.upgrade(restore={"step": ""})

    with release.client() as sg:
        assert "after-the-backup" not in sg.ids.schemas()
        assert answered(lambda: sg.datasets.export("backed-up")) == records
        first = answered(lambda: sg.ids.sequence("shop", "restored").take(100_000)).min()
        assert first > forgotten.max()
        # With sound clocks, time alone could give that. IDs must also lie past any ceiling that was forgotten.
        assert sg.ids.decode(int(first)).time > datetime.fromisoformat(raised["status"]["startTime"]) + LONGEST_LEAD


def test_an_etcd_member_that_has_lost_its_volume_is_replaced_while_ids_flow(release, caller):
    """The steps of docs/kubernetes.md."""
    lost = f"{NAME}-etcd-2"

    def members():
        return {each.get("name"): each for each in json.loads(etcdctl(release, "member", "list", "-w=json"))["members"]}

    def wipe():
        old = release.get("pod", lost)["metadata"]["uid"]
        release.kubectl("delete", "--wait=false", f"pvc/data-of-3-{lost}", f"pod/{lost}")
        eventually(lambda: old not in release.kubectl("get", "pods", "--output=json").decode() or time.sleep(2), WAIT_S)

    def is_refused():
        """It exits or, if a restore has given the others another cluster ID, runs on and is ignored by them."""
        exits = "--output=jsonpath={.status.containerStatuses[0].lastState.terminated.reason}"
        if release.kubectl("get", "pod", lost, exits, check=False) == b"Error":
            return True
        return b"cluster ID mismatch" in release.kubectl("logs", lost, "--tail=20", check=False)

    with release.meanwhile(caller, "draw_ids") as drawn:
        before = members()[lost]
        wipe()
        eventually(lambda: is_refused() or time.sleep(2), WAIT_S)

        release.values["etcd"] = {"members": 3, "clusterState": "existing"}
        release.with_values("upgrade")
        etcdctl(release, "member", "remove", f"{before['ID']:x}")
        etcdctl(release, "member", "add", lost, f"--peer-urls={before['peerURLs'][0]}")
        wipe()
        release.settle()
        release.upgrade(etcd={"members": 3})
        assert members()[lost]["ID"] != before["ID"]
    assert drawn["failures"] == []


def test_ids_flow_through_a_rolling_upgrade_a_scale_up_and_a_deleted_pod(release, caller):
    with release.meanwhile(caller, "draw_ids") as drawn:
        old = release.pods("idgen")
        release.upgrade(podAnnotations={"rollout": "second"})
        assert not set(old) & set(release.pods("idgen"))
        release.upgrade(idgen={"replicas": 3})
        release.kubectl("delete", "pod", release.pods("idgen")[0])
        release.settle()
        pods = release.pods("idgen")
        assert len(pods) == 3
        eventually(lambda: all(metric(release, pod, "samegrain_ids_issued_total") for pod in pods), WAIT_S)
    print(f"{len(drawn['ids'])} IDs; the slowest call took {drawn['longest_s']:.2f} s")
    assert drawn["failures"] == []
    assert len(set(drawn["ids"])) == len(drawn["ids"]) > 1000


def test_volumes_and_trust_survive_an_uninstall(release):
    with release.client() as sg:
        sg.ids.create_schema("lasting")
        sg.datasets.create("lasting")
        job = sg.jobs.submit(COMPANIES, id="id").id
        sg.jobs.wait(job)
    release.helm("uninstall", NAME)
    eventually(lambda: not release.pods(), WAIT_S)
    release.upgrade()
    with release.client() as sg:  # with the certificate from before
        assert "lasting" in sg.ids.schemas()
        assert answered(lambda: sg.datasets.get("lasting")).name == "lasting"
        assert sg.jobs.result(job).table.num_rows == 1000
