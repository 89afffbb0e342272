import pytest

from samegrain.errors import InvalidInput, NotFound
from samegrain.rpc.rules import Rule, Rules
from tests.support.services import samegrain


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
    [("", "read", "jobs"), ("u", "reed", "jobs"), ("u", "work", "*"), ("u", "read", "job/1"), ("u", "*", "maps/*/x")],
)
def test_a_rule_that_could_never_apply_is_refused(sg, rule):
    with pytest.raises(InvalidInput) as refusal:
        sg.acl.deny(*rule)
    assert refusal.value.reason == "INVALID_RULE"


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
