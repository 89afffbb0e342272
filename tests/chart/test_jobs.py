"""What the chart's jobs do. The end-to-end suite runs them against Kubernetes itself."""

import json
import subprocess

import pytest
from cryptography import x509

from samegrain.chart.certificates import Wanted, provide
from samegrain.chart.declarations import Declarations, apply
from samegrain.chart.secrets import Secret
from samegrain.errors import InvalidInput
from samegrain.local import start
from samegrain.local.roles import STORE_FILE
from samegrain.rpc.auth.certificates import Authority
from samegrain.rpc.auth.rules import Rule
from samegrain.store.sqlite import SqliteStore
from tests.support.services import samegrain

ROUTER = Wanted("router", "ca", "service:router", ["samegrain", "127.0.0.1"])
WANTED = [ROUTER, Wanted("admin", "ca", "admin"), Wanted("etcd", "stores-ca", "etcd", ["etcd"])]


class Secrets(dict):
    def read(self, name):
        return Secret(name, self.get(name, {}), "")

    def update(self, secret, files):
        self[secret.name] = files

    def provide(self, wanted=WANTED, days=90):
        return set(provide(self, wanted, days))


def trusts(ca, certificate, folder):
    (folder / "ca.crt").write_bytes(ca)
    verify = ["openssl", "verify", "-CAfile", folder / "ca.crt"]
    return subprocess.run(verify, input=certificate, capture_output=True).returncode == 0


def test_certificates_are_made_once_and_a_users_does_not_open_the_stores(tmp_path):
    secrets = Secrets()
    assert secrets.provide() == {"ca", "stores-ca", "router", "admin", "etcd"}
    assert secrets.provide() == set()
    assert trusts(secrets["router"]["ca.crt"], secrets["admin"]["tls.crt"], tmp_path)
    assert not trusts(secrets["etcd"]["ca.crt"], secrets["admin"]["tls.crt"], tmp_path)


def test_a_certificate_is_replaced_when_due_changed_or_damaged():
    secrets = Secrets()
    secrets.provide(days=1 / 24 / 60)
    assert secrets.provide() == {"router", "admin", "etcd"}
    assert secrets.provide([Wanted("router", "ca", ROUTER.name, [*ROUTER.hosts, "ids.example.com"])]) == {"router"}
    secrets["admin"]["tls.crt"] = b"damaged"
    assert secrets.provide() == {"router", "admin"}


def test_a_ca_is_prolonged_without_breaking_trust(tmp_path):
    old = Authority.create("ca", days=3 / 24 / 60)
    secrets = Secrets(ca={"ca.crt": old.certificate, "ca.key": old.key})
    assert secrets.provide([ROUTER]) == {"ca", "router"}
    new = secrets["router"]["ca.crt"]
    assert x509.load_pem_x509_certificate(new).not_valid_after_utc > (
        x509.load_pem_x509_certificate(old.certificate).not_valid_after_utc
    )
    assert trusts(new, old.issue("user").certificate, tmp_path)
    assert trusts(old.certificate, secrets["router"]["tls.crt"], tmp_path)


@pytest.fixture
def declare(home):
    with start() as sg, SqliteStore(home / STORE_FILE) as store:
        yield sg, lambda **values: list(apply(Declarations(**values), sg, store))


def test_declaring_again_undoes_no_live_change(declare):
    sg, run = declare
    values = {
        "rules": [Rule("a", "generate", "schemas/shop")],
        "schemas": [{"name": "shop"}],
        "maps": [{"name": "tenants", "shards": ["a", "b"]}],
    }
    assert len(run(**values)) == 3
    sg.acl.delete("a", "generate", "schemas/shop")
    sg.ids.delete_schema("shop")
    sg.router.add("tenants", "c", confirm=True)
    assert run(**values) == []
    assert (sg.acl.rules(), "shop" in sg.ids.schemas()) == ([], False)
    assert run() == []
    assert sg.router.map("tenants").names == ("a", "b", "c")


def test_withdrawn_rules_are_revoked_without_ever_widening_access(declare):
    sg, run = declare
    live, wide, fence = Rule("c", "route", "maps"), Rule("*", "read", "jobs"), Rule("a", "read", "jobs", deny=True)
    sg.acl.allow("c", "route", "maps")
    run(rules=[wide, fence])
    new = [Rule("*", "route", "maps"), Rule("b", "route", "maps", deny=True)]
    steps = [(line.split()[0], '"deny": true' in line) for line in run(rules=new)]
    assert steps == [("declared", True), ("revoked", False), ("declared", False), ("revoked", True)]
    assert sg.acl.rules() == sorted([live, *new])


def test_a_misspelt_declaration_is_named(declare):
    sg, run = declare
    with pytest.raises(InvalidInput, match="shemas"):
        run(rules=[Rule("*", "generate", "schemas"), Rule("a", "generate", "shemas/x", deny=True)])
    assert sg.acl.rules() == []
    with pytest.raises(InvalidInput, match="stratgy"):
        run(maps=[{"name": "m", "shards": ["a"], "stratgy": "jump"}])
    assert "schemas.0.name" in samegrain("bootstrap", "declare", json.dumps({"schemas": [{}]}), status=1).stderr
