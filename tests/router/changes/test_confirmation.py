"""No change strands rows unless someone has said that it may, and each can be taken back."""

import os
import pty
import subprocess

import pytest

from samegrain.errors import InvalidInput, NotFound, WrongState
from samegrain.hashing.maps.addresses import without_password
from samegrain.hashing.maps.shard_map import Shard
from samegrain.local import start
from tests.support.services import COMMAND, samegrain

KEYS = [f"tenant-{number}" for number in range(300)]


@pytest.mark.parametrize(
    ("options", "edits"),
    [
        ({}, {"add": ["d"]}),
        ({}, {"remove": ["a"]}),
        ({}, {"weights": {"a": 2}}),
        ({}, {"pin": {"acme": "b"}}),
        ({}, {"salt": {"acme": 2}}),
        ({"strategy": "jump"}, {"add": ["d"]}),
        ({"strategy": "ring", "vnodes": 9000}, {"weights": {"a": 1.00012}}),  # one more point among 27,000
        ({"strategy": "initials"}, {"assign": {"c": "A-B"}}),
    ],
    ids=str,
)
def test_a_change_that_moves_keys_is_refused_unless_staged_or_confirmed(options, edits):
    with start() as sg:
        made = sg.router.create("m", list("abc"), **options)
        with pytest.raises(WrongState, match=r"--stage.*--confirm"):
            sg.router.change("m", **edits)
        assert sg.router.get("m") == made
        after = sg.router.change("m", **edits, stage=True).map.staged
        sg.router.abort("m")
        assert sg.router.change("m", **edits, confirm=True).map.current == after


def test_a_change_that_strands_nothing_needs_no_confirmation(sg, name):
    first = sg.router.create(name, strategy="numbers", ranges={"a": "0..9"}).version
    sg.router.change(name, add=["b"], assign={"b": "10.."})
    assert sg.router.pin(name, 3, "a").map.version == first + 2


def test_deleting_needs_confirmation(sg, name):
    sg.router.create(name, ["a"], slot_count=64)
    with pytest.raises(WrongState, match="--confirm"):
        sg.router.delete(name)
    assert name in sg.router.maps()


@pytest.mark.parametrize("words", [["add", "m", "c"], ["delete", "m"]])
def test_the_command_asks_at_a_terminal_and_refuses_elsewhere(words):
    def answer(text):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, text)
        done = subprocess.run([*COMMAND, "route", *words], stdin=terminal, stderr=terminal)
        shown = os.read(keyboard, 10_000)
        os.close(keyboard)
        os.close(terminal)
        assert b"[y/N]" in shown
        return done.returncode

    with start() as sg:
        made = sg.router.create("m", ["a", "b"], slot_count=64)
        assert "--confirm" in samegrain("route", *words, input="y\n", status=1).stderr
        assert answer(b"\n") == 1
        assert sg.router.get("m") == made
        assert answer(b"y\n") == 0
        assert not sg.router.maps() or sg.router.get("m") != made


def test_a_rollback_puts_every_key_back(sg, name):
    first = sg.router.create(name, list("abc"), slot_count=64).version
    with pytest.raises(NotFound, match="is empty"):
        sg.router.rollback(name)
    original = sg.router.route(name, KEYS)
    sg.router.add(name, "d", stage=True)
    second = sg.router.commit(name).version
    with_d = sg.router.route(name, KEYS)
    sg.router.remove(name, "a", confirm=True)
    assert [(each.version, each.shards) for each in sg.router.history(name)] == [
        (second, list("abcd")),
        (first, list("abc")),
    ]

    with pytest.raises(WrongState, match="--stage"):
        sg.router.rollback(name)
    with pytest.raises(InvalidInput, match="no other edit"):
        sg.router.change(name, rollback=0, add=["e"])
    with pytest.raises(NotFound, match=f"{second}, {first}, and not 999999"):
        sg.router.rollback(name, 999_999)
    sg.router.rollback(name, confirm=True)
    assert sg.router.route(name, KEYS) == with_d
    sg.router.rollback(name, first, stage=True)
    sg.router.commit(name)
    assert sg.router.route(name, KEYS) == original != with_d


def test_the_history_is_bounded_and_goes_with_its_map():
    with start() as sg:
        sg.router.create("m", ["a"], slot_count=64)
        for number in range(14):
            sg.router.add("m", f"s{number}", confirm=True)
        assert [line.split()[0] for line in samegrain("route", "history", "m").stdout.splitlines()[1:]] == [
            str(version) for version in range(14, 4, -1)
        ]
        samegrain("route", "rollback", "m", "--to", 5, "--confirm")
        assert len(sg.router.get("m").current.shards) == 5
        sg.router.delete("m", confirm=True)
        sg.router.create("m", ["a"], slot_count=64)
        assert sg.router.history("m") == []


@pytest.mark.parametrize("edits", [{"add": ["c"]}, {"isolate": {"acme": "c"}}])
def test_a_new_shard_needs_an_address_if_the_others_have_one(sg, name, edits):
    sg.router.create(name, [Shard("a", "a:1"), Shard("b", "b:1")], slot_count=64)
    with pytest.raises(InvalidInput, match="give shard c an address"):
        sg.router.change(name, **edits, confirm=True)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://app:s3/c@ret@db:5432/a", "postgresql://app:***@db:5432/a"),
        ("redis://:secret@cache:6379", "redis://:***@cache:6379"),
        ("app:secret@tcp(db:3306)/a", "app:***@tcp(db:3306)/a"),
        ("host=db password='se cret' user=app", "host=db password=*** user=app"),
        ("jdbc:postgresql://db/a?password=secret&ssl=true", "jdbc:postgresql://db/a?password=***&ssl=true"),
        ("Server=db;Pwd=secret;", "Server=db;Pwd=***;"),
        ("postgresql://app@db:5432/a", "postgresql://app@db:5432/a"),
        ("scott/tiger@db:1521/x", "scott/***@db:1521/x"),
        ("Server=db;Password=a b;User=app", "Server=db;Password=***;User=app"),
        ("Server=db;Password=a b&c", "Server=db;Password=***"),
        ("postgresql://h:5432/d?user=a@b", "postgresql://h:5432/d?user=a@b"),
        ("postgresql://h:5432/d?user=a@b&password=c@d", "postgresql://h:5432/d?user=a@b&password=***"),
        ("postgresql://app:123/a?b@db/a", "postgresql://app:***@db/a"),
        ("[::1]:7001", "[::1]:7001"),
    ],
)
def test_passwords_are_masked(address, shown):
    assert without_password(address) == shown


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_show_prints_no_password(flags):
    with start() as sg:
        sg.router.create("m", [Shard("a", "postgresql://app:secret@db/a")], slot_count=64)
        sg.router.add("m", Shard("b", "postgresql://app:secret@db/b"), stage=True)
    shown = samegrain("route", "show", "m", *flags).stdout
    assert "app:***@db/a" in shown
    assert "secret" not in shown
