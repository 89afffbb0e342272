import re
from types import SimpleNamespace

import pytest

from samegrain.er_coordinator.datasets.service import DatasetService, MatchService
from samegrain.er_coordinator.service import JobService
from samegrain.errors import InvalidInput, NotFound
from samegrain.idgen.service import IdService
from samegrain.router.service import RouterService
from samegrain.rpc.auth.rules import ACTIONS, Rule, Rules
from samegrain.rpc.auth.service import AccessService
from samegrain.rpc.server.call_streams import unary_of
from tests.support.services import ROOT, samegrain


@pytest.mark.parametrize(
    ("pattern", "resource", "covered"),
    [
        ("schemas/shop", "schemas/shop", True),
        ("schemas/shop", "schemas/shop/sequences/orders", True),
        ("schemas/shop", "schemas/shopping/sequences/orders", False),
        ("schemas/shop*", "schemas/shopping/sequences/orders", True),
        ("schemas/shop/*", "schemas/shop", True),
        ("schemas/shop/sequences/a", "schemas/shop/sequences/a/b", False),
        ("schemas/shop/sequences/a", "schemas/shop", False),
        ("schemas/shop", "schemas/*", False),
        ("jobs", "jobs/7", True),
        ("jobs/*", "jobs", True),
        ("jobs/7", "jobs", False),
        ("*", "cluster", True),
    ],
)
def test_what_a_resource_covers(pattern, resource, covered):
    assert Rules([Rule("u", "*", pattern)]).allow("u", "describe", resource) is covered


def test_deny_wins_over_allow_and_over_ownership():
    rules = Rules([Rule("team-*", "read", "jobs"), Rule("team-b", "*", "jobs/7", deny=True)])
    assert rules.allow("team-a", "read", "jobs/7")
    assert rules.allow("team-b", "read", "jobs/8")
    assert not rules.allow("team-b", "read", "jobs/7", owner="team-b")
    assert not rules.allow("team-a", "delete", "jobs/7")
    assert not rules.allow("other", "read", "jobs/7")
    assert rules.allow("other", "read", "jobs/7", owner="other")


def test_a_deny_alone_opens_no_list():
    rules = Rules([Rule("a", "*", "maps/x", deny=True), Rule("b", "route", "maps/x")])
    assert not rules.allow_within("a", "maps/")
    assert rules.allow_within("b", "maps/")
    assert not rules.allow_within("b", "jobs/")


@pytest.mark.parametrize(
    "rule",
    [
        ("", "read", "jobs"),
        ("u\n", "read", "jobs"),
        ("u", "reed", "jobs"),
        ("u", "work", "*"),
        ("u", "read", "job/1"),
        ("u", "*", "maps/*/x"),
        ("u", "read", "maps/x"),
        ("u", "create", "jobs/7"),
        ("u", "*", "maps/"),
        ("u", "*", "schemas/shop/"),
        ("u", "generate", "schemas/shop/orders"),
        ("u", "generate", "schemas/shop/sequences"),
        ("u", "delete", "schemas/shop/sequences/orders"),
        ("u", "*", "rules/x"),
    ],
)
def test_a_rule_that_could_never_apply_is_refused(sg, rule):
    with pytest.raises(InvalidInput) as refusal:
        sg.acl.deny(*rule)
    assert refusal.value.reason == "INVALID_RULE"


@pytest.mark.parametrize("resource", ["schemas/shop/sequences/a/b", "datasets/d", "maps/m", "jobs/7", "cluster"])
def test_any_prefix_of_a_resource_is_accepted(resource):
    for length in range(len(resource) + 1):
        rule = Rule("u", "*", resource[:length] + "*")
        rule.check()
        assert rule.covers(resource)
    Rule("u", "*", resource).check()


def test_the_handlers_and_the_manual_agree_with_the_table_of_actions():
    table = {(action, form) for form, actions in ACTIONS.items() for action in actions}
    rows = re.findall(r"^\| `(\S+)` \| `(\w+)` \|", (ROOT / "docs/security.md").read_text(), re.M)
    assert {(action, form) for form, action in rows} == table

    request = SimpleNamespace(name="S", schema="S", sequence="Q", map="M", dataset="D")
    services = AccessService, IdService, RouterService, JobService, DatasetService, MatchService
    methods = [(service, unary_of(method) or method) for service in services for method in service.descriptor.methods]
    needs = [getattr(service, method.name).needs for service, method in methods]
    asked = {(n.action, n.resource(request) if callable(n.resource) else n.resource) for n in needs if n.action}
    # The rest are asked for inside handlers: by a list, or once a job's owner is known.
    assert asked == {(action, form) for action, form in table if form not in ("jobs/J", "connections/C")} - {
        ("describe", "schemas/S")
    }


def test_rules_are_created_listed_and_deleted(sg):
    for _ in range(2):
        sg.acl.allow("lister", "route", "maps/é")
    sg.acl.deny("lister", "route", "maps/é")
    assert [rule.deny for rule in sg.acl.rules() if rule.principal == "lister"] == [False, True]
    sg.acl.delete("lister", "route", "maps/é")
    assert [rule for rule in sg.acl.rules() if rule.principal == "lister"] == [Rule("lister", "route", "maps/é", True)]
    with pytest.raises(NotFound):
        sg.acl.delete("lister", "route", "maps/é")


def test_the_command_keeps_rules():
    samegrain("acl", "allow", "user_42", "generate", "schemas/products")
    assert samegrain("acl", "list").stdout == "allow\tuser_42\tgenerate\tschemas/products\n"
    assert "UTF-8" in samegrain("acl", "allow", "\udcff", "read", "jobs", status=1).stderr
