"""The chart, without a cluster: `make chart-check`. It is kept out of `make test` because it needs helm."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

import pytest
import yaml

from samegrain.local.process import read_config
from samegrain.local.roles import ROLES
from samegrain.rpc.server.settings import ServerSettings, gather
from tests.support.services import ROOT

CHART = ROOT / "k8s/samegrain"
VARIANTS = {
    "default": "{}",
    "production": (CHART / "values-production.yaml").read_text(),
    "external": """
        certificates: {source: existing}
        etcd: {external: {endpoints: ["a:2379", "b:2379"], tlsSecret: etcd-tls, user: app, passwordSecret: etcd-login}}
        postgresql: {external: {urlSecret: database, tlsSecret: database-tls}}
        service: {type: LoadBalancer, port: 443, annotations: {a: b}}
        networkPolicy: {clients: [{namespaceSelector: {}}], scrapers: [{podSelector: {}}]}
        image: {pullSecrets: [login]}
        settings: {log_level: debug, max_calls: 2000000}
        serviceAccountAnnotations: {a: b}
        connections: [{name: warehouse, urlSecret: login}, {name: lake, urlSecret: buckets, key: lake}]
        idgen: {settings: {datacenter: 0, drain_delay_s: 0}, nodeSelector: {a: b}, tolerations: [{operator: Exists}]}
        worker: {settings: {cores: 3}, env: [{name: A, value: b}]}
    """,
    "cert-manager": """
        certificates: {source: certManager, hosts: [ids.example.com, 192.0.2.1]}
        clients: [{name: "Billing Team"}, {name: b, secret: own-name}]
        rules: [{principal: 'a"$(HOME)', action: "*", resource: schemas/*}]
    """,
    "snapshot": "{restore: {step: snapshot, id: first}, etcd: {members: 3}, worker: {autoscaling: {enabled: true}}}",
    "openshift": """
        podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
        image: {tag: 20270102}
        etcd: {clusterState: existing}
        router: {affinity: {nodeAffinity: {}}}
    """,
    "ceilings": "restore: {step: ceilings}",
}


def helm(*arguments, values):
    return subprocess.run(["helm", *arguments, CHART, "--values=-"], input=values, capture_output=True, text=True)


@cache
def rendered(variant, release="sg"):
    done = helm("template", release, values=VARIANTS[variant])
    assert done.returncode == 0, done.stderr
    return done.stdout


def objects(variant, *kinds, release="sg"):
    found = filter(None, yaml.safe_load_all(rendered(variant, release)))
    return [each for each in found if each["kind"] in kinds or not kinds]


def pod_specs(variant):
    for each in objects(variant, "Deployment", "StatefulSet", "Job", "CronJob", "Pod"):
        spec = each["spec"].get("jobTemplate", each)["spec"]
        yield each["metadata"]["name"], spec["template"]["spec"] if "template" in spec else spec


@pytest.mark.parametrize("variant", ["default", "production"])
def test_it_lints_and_two_renders_are_identical(variant):
    done = helm("lint", "--strict", values=VARIANTS[variant])
    assert done.returncode == 0, done.stdout
    assert rendered.__wrapped__(variant) == rendered(variant)


@pytest.mark.parametrize("variant", VARIANTS)
def test_kubernetes_knows_every_field(variant, tmp_path):
    custom = ("cert-manager.io/v1", "monitoring.coreos.com/v1")
    file = tmp_path / "all.yaml"
    file.write_text(yaml.safe_dump_all(each for each in objects(variant) if each["apiVersion"] not in custom))
    validate = Path(sys.executable).with_name("kubernetes-validate")
    done = subprocess.run([validate, "--strict", "-k", "1.34", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "WARN" not in done.stdout + done.stderr


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_pod_is_locked_down(variant):
    for name, pod in pod_specs(variant):
        assert pod["securityContext"]["runAsNonRoot"], name
        assert pod.get("automountServiceAccountToken", True) == ("certificates" in name)
        for container in pod["containers"] + pod.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"], name
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}, name


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_services_accept_their_settings(variant, tmp_path):
    files = {each["metadata"]["name"]: each["data"] for each in objects(variant, "ConfigMap")}
    for name, role in ROLES.items():
        (tmp_path / "settings").write_text(files[f"sg-samegrain-{name}"]["samegrain.toml"])
        found = read_config(tmp_path / "settings", name)
        assert gather(ServerSettings, {}, found).certs
        gather(role.settings(), {}, found)


def test_only_the_coordinator_has_the_connections():
    [(name, pod)] = [(name, pod) for name, pod in pod_specs("external") if "connections" in json.dumps(pod)]
    [volume] = [each["projected"] for each in pod["volumes"] if each["name"] == "connections"]
    assert [source["secret"] for source in volume["sources"]] == [
        {"name": "login", "items": [{"key": "url", "path": "warehouse"}]},
        {"name": "buckets", "items": [{"key": "lake", "path": "lake"}]},
    ]
    [mount] = [each for each in pod["containers"][0]["volumeMounts"] if each["name"] == "connections"]
    [config] = [each["data"] for each in objects("external", "ConfigMap") if each["metadata"]["name"] == name]
    assert tomllib.loads(config["samegrain.toml"])["coordinator"]["connections"] == mount["mountPath"]


def test_a_setting_of_zero_outranks_the_charts_own():
    [idgen] = [each for each in objects("external", "ConfigMap") if each["metadata"]["name"].endswith("idgen")]
    settings = tomllib.loads(idgen["data"]["samegrain.toml"])["idgen"]
    assert (settings["drain_delay_s"], settings["etcd"]) == (0, ["a:2379", "b:2379"])


@pytest.mark.parametrize("variant", ["default", "cert-manager"])
def test_every_mounted_secret_is_made_and_no_ca_key_is_mounted(variant):
    made = {each["metadata"]["name"] for each in objects(variant, "Secret", "Certificate")}
    volumes = [volume for _, pod in pod_specs(variant) for volume in pod.get("volumes", [])]
    mounted = {volume["secret"]["secretName"] for volume in volumes if "secret" in volume}
    assert len(mounted) == 9
    assert mounted <= made - {"sg-samegrain-ca", "sg-samegrain-stores-ca"}
    assert not any("data" in secret for secret in objects(variant, "Secret"))


def test_declared_text_reaches_its_job_as_text():
    [command] = [pod["containers"][0]["command"] for name, pod in pod_specs("cert-manager") if "declare" in name]
    assert json.loads(command[-1])["rules"][0]["principal"] == 'a"$$(HOME)'  # Kubernetes reads $$ as $


def test_a_restore_stops_every_user_of_etcd_and_leaves_the_count_of_workers_to_their_autoscaler():
    assert [each["spec"]["replicas"] for each in objects("ceilings", "Deployment")] == [0, 0, 0, 2]
    assert [each["spec"].get("replicas") for each in objects("snapshot", "Deployment")] == [0, 0, 0, None]
    assert objects("snapshot", "HorizontalPodAutoscaler")


def test_a_restore_does_not_wait_for_workers_that_have_no_coordinator_to_join():
    def probed(variant):
        pods = [each["spec"]["template"]["spec"] for each in objects(variant, "Deployment")]
        return ["readinessProbe" in pod["containers"][0] for pod in pods]

    assert probed("default") == [True] * 4
    assert probed("snapshot") == probed("ceilings") == [True, True, True, False]


def test_a_restore_gives_every_member_one_new_token_and_refuses_to_use_it_twice(tmp_path):
    pods = [pod for name, pod in pod_specs("snapshot") if "restore" in name]
    assert ["--initial-cluster-token=sg-samegrain-first" in pod["initContainers"][1]["command"] for pod in pods] == [
        True
    ] * 3

    def run(container):
        script = re.sub(r"/(data|tmp)\b", rf"{tmp_path}/\1", container["command"][-1])
        return subprocess.run(["sh", "-ec", script], capture_output=True, text=True)

    (tmp_path / "tmp/snapshot").mkdir(parents=True)
    receive, swap = pods[0]["initContainers"][0], pods[0]["containers"][0]
    assert run(receive).returncode == 0
    (tmp_path / "data/restored/member").mkdir(parents=True)
    assert run(swap).returncode == 0 and (tmp_path / "data/etcd/member").exists()
    assert "a new restore.id" in run(receive).stderr


def test_letting_an_etcd_member_join_again_restarts_no_other():
    before, after = (
        {
            each["kind"]: each
            for each in yaml.safe_load_all(helm("template", "sg", "-s", "templates/etcd.yaml", values=values).stdout)
            if each
        }
        for values in ("{}", "etcd: {clusterState: existing}")
    )
    assert before["StatefulSet"] == after["StatefulSet"]
    assert after["ConfigMap"]["data"] == {"ETCD_INITIAL_CLUSTER_STATE": "existing"}
    [rule] = objects("production", "PrometheusRule")
    [alert] = [each for each in rule["spec"]["groups"][0]["rules"] if each["alert"] == "SamegrainEtcdMemberDown"]
    assert alert["expr"].endswith("< 3")


def test_pods_are_spread_over_nodes_whether_or_not_those_have_zones():
    for each in objects("openshift", "Deployment", "StatefulSet"):
        pod = each["spec"]["template"]["spec"]
        assert [spread["topologyKey"] for spread in pod["topologySpreadConstraints"]] == ["kubernetes.io/hostname"]
        [term] = pod["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
        assert term["podAffinityTerm"] == {
            "topologyKey": "topology.kubernetes.io/zone",
            "labelSelector": each["spec"]["selector"],
        }
        assert ("nodeAffinity" in pod["affinity"]) == each["metadata"]["name"].endswith("router")


def test_the_user_can_be_left_to_the_platform():
    assert {pod["securityContext"]["runAsUser"] for _, pod in pod_specs("default")} == {10001}
    assert not re.search(r"runAsUser|runAsGroup|fsGroup:|/etc/passwd", rendered("openshift"))


def test_a_numeric_tag_is_written_out():
    assert dict(pod_specs("openshift"))["sg-samegrain-idgen"]["containers"][0]["image"] == "samegrain:20270102"


def test_the_secrets_of_cert_manager_have_the_label_that_removal_goes_by():
    labels = [each["spec"]["secretTemplate"]["labels"] for each in objects("cert-manager", "Certificate")]
    assert {each["app.kubernetes.io/instance"] for each in labels} == {"sg"}


def test_the_bundled_etcd_has_the_fixes_for_leases_and_stale_reads():
    image = dict(pod_specs("default"))["sg-samegrain-etcd"]["containers"][0]["image"]
    assert tuple(map(int, image.rpartition(":v")[2].split("."))) >= (3, 5, 28)


def test_the_production_values_name_the_operator_whose_objects_they_render():
    assert objects("production", "ServiceMonitor", "PrometheusRule")
    assert "Prometheus Operator's CRDs" in VARIANTS["production"]


def test_make_e2e_names_a_missing_tool_before_it_builds_anything(tmp_path):
    for name in ("make", "bash", "dirname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    command = ["make", "--always-make", "e2e"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert "make e2e needs docker" in done.stderr


def test_the_longest_release_name_fits():
    for each in objects("default", release="r" * 53):
        assert len(each["metadata"]["name"]) <= (52 if each["kind"] in ("CronJob", "StatefulSet") else 63)


def test_alerts_and_panels_use_real_metrics_and_each_alert_is_explained():
    [rule] = objects("production", "PrometheusRule")
    [dashboard] = [each for each in objects("production", "ConfigMap") if "dashboard" in each["metadata"]["name"]]
    alerts, panels = rule["spec"]["groups"][0]["rules"], json.loads(*dashboard["data"].values())["panels"]
    queries = " ".join(each["expr"] for each in alerts + [panel["targets"][0] for panel in panels])
    source = "".join(path.read_text() for folder in ("libs", "services") for path in (ROOT / folder).rglob("*.py"))
    for metric in re.findall(r"samegrain_\w+", queries):
        assert '"{}"'.format(re.sub("_(total|count|bucket)$", "", metric)) in source
    manual = (ROOT / "docs/kubernetes.md").read_text()
    assert [alert["alert"] for alert in alerts if alert["alert"] not in manual] == []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("coordinator: {replicas: 2}", "needs s3.url"),
        ("worker: {replica: 2}", "replica"),
        ("restore: {step: snapshot}", "needs restore.id"),
        ("restore: {step: snapshot, id: a;b}", "id"),
        ("image: {tag: 1.10}", "tag"),
        ("etcd: {members: 2}", "members"),
        ("etcd: {external: {endpoints: ['a:1']}}", "tlsSecret"),
        ("clients: [{name: 'service:idgen'}]", "clients"),
        ("clients: [{name: a_b}, {name: a.b}]", "share the Secret"),
        ("clients: [{name: a, secret: sg-samegrain-stores-ca}]", "share the Secret"),
    ],
)
def test_bad_values_are_refused(values, message):
    done = helm("template", "sg", values=values)
    assert done.returncode != 0
    assert message in done.stderr


@pytest.mark.parametrize("variant", ["default", "external"])
def test_workers_have_no_way_into_etcd(variant):
    own = [each for each in objects(variant, "Deployment", "ConfigMap") if each["metadata"]["name"].endswith("worker")]
    assert len(own) == 2
    assert "etcd" not in json.dumps(own).lower()
    assert "sg-samegrain-coordinator:7800" in json.dumps(own)


@pytest.mark.parametrize("variant", ["cert-manager", "ceilings"])
def test_the_network_policy_admits_to_etcd_every_pod_that_needs_it_and_no_worker(variant):
    [policy] = [each for each in objects(variant, "NetworkPolicy") if each["metadata"]["name"].endswith("etcd")]
    [rule] = [each for each in policy["spec"]["ingress"] if each["ports"][0]["port"] == 2379]
    admitted = set(rule["from"][0]["podSelector"]["matchExpressions"][0]["values"])
    pods = [each["spec"]["template"] for each in objects(variant, "Deployment", "Job")]
    users = {pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in pods if "etcd-certs" in str(pod)}
    assert len(users) > 3 and users <= admitted and "worker" not in admitted
