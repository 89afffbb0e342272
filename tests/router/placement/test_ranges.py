"""Initials, numbers, dates and categories."""

import random
from datetime import date, datetime, timedelta, timezone

import pytest

from samegrain.errors import InvalidInput, OutOfRange, WrongState
from samegrain.hashing.maps.changes import Change, apply
from samegrain.hashing.maps.creation import new_map
from samegrain.hashing.maps.plans import Move, plan
from samegrain.hashing.placement import Placement

NUMBERS = new_map(strategy="numbers", ranges={"low": "0..999", "mid": "1000-1999", "high": "2_000.."})
DATES = new_map(strategy="dates", ranges={"old": "..2025", "spring": "2026-01..2026-03", "new": "2026-04-01.."})


def test_initials_fold_case_and_accents():
    shard_map = new_map(list("12345"), strategy="initials")
    assert [each.span for each in shard_map.ranges] == ["A-E", "F-J", "K-O", "P-T", "U-Z"]
    keys = ["ana", "Émile", "E\u0301mile", "  fred", "Łukasz", "øre", "ßeta", "Über", "Ｚ"]
    assert "".join(Placement(shard_map).shards(keys)) == "111233455"


@pytest.mark.parametrize("key", ["", "42", "Яна", b"\xff"])
def test_other_initials_need_a_default_shard(key):
    shard_map = new_map(["a", "b"], strategy="initials")
    with pytest.raises(OutOfRange, match="default shard"):
        Placement(shard_map).shard(key)
    assert Placement(apply(shard_map, Change(default_shard="b"))).shard(key) == "b"


def test_initials_of_several_scripts():
    found = Placement(new_map(strategy="initials", ranges={"digits": "0-9", "latin": "a-z", "x": "А-М", "y": "Н-Я"}))
    assert found.shards(["7up", "Zoë", "ёлка", "Яна"]) == ["digits", "latin", "x", "y"]


@pytest.mark.parametrize(
    ("strategy", "ranges", "reason"),
    [
        ("initials", {"a": "A-E", "b": "G-Z"}, "RANGE_GAP"),
        ("initials", {"a": "A-E", "b": "F-Y"}, "RANGE_GAP"),
        ("initials", {"a": "А-К", "b": "Н-Я"}, "RANGE_GAP"),
        ("initials", {"a": "A-F", "b": "f-z"}, "RANGE_OVERLAP"),
        ("initials", {"a": "Aa-Z"}, "INVALID_RANGE"),
        ("numbers", {"a": "0..9", "b": "11.."}, "RANGE_GAP"),
        ("numbers", {"a": "0..", "b": "10..20"}, "RANGE_OVERLAP"),
        ("numbers", {"a": "..5", "b": "..9"}, "RANGE_OVERLAP"),
        ("numbers", {"a": "9..0"}, "INVALID_RANGE"),
        ("numbers", {"a": ""}, "INVALID_RANGE"),
        ("dates", {"a": "2024-01..2024-02-28", "b": "2024-03.."}, "RANGE_GAP"),
        ("dates", {"a": "2026", "b": "2026-12.."}, "RANGE_OVERLAP"),
        ("dates", {"a": "2026-02-30"}, "INVALID_RANGE"),
        ("list", {"a": ["DE"], "b": ["FR", "DE"]}, "RANGE_OVERLAP"),
    ],
)
def test_gaps_overlaps_and_nonsense_are_refused(strategy, ranges, reason):
    with pytest.raises(InvalidInput) as refusal:
        new_map(strategy=strategy, ranges=ranges)
    assert refusal.value.reason == reason


def test_numbers():
    found = Placement(NUMBERS)
    assert found.shards([0, "999", "01000", 1999, 2000, 2**80]) == ["low", "low", "mid", "mid", "high", "high"]
    with pytest.raises(OutOfRange):
        found.shard(-1)
    with pytest.raises(InvalidInput, match="takes integers"):
        found.shard("1.5")


def test_dates_go_by_the_day_in_utc():
    east = datetime(2026, 4, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    keys = ["2025-12-31", date(2026, 1, 1), "20260331", "2026-03-31T23:59:59Z", east, "2026-04-01 00:00"]
    assert Placement(DATES).shards(keys) == ["old", "spring", "spring", "spring", "spring", "new"]
    for key in ("31/03/2026", "", 2026033112, 202603311230, "0001-01-01T00:00+05:00"):
        with pytest.raises(InvalidInput, match="takes dates"):
            Placement(DATES).shard(key)


def test_tiers_follow_age():
    found = Placement(DATES)
    assert list(found.tiers(date(2026, 4, 30)).values()) == ["warm", "hot", "hot"]
    assert list(found.tiers(date(2026, 5, 1)).values()) == ["warm", "warm", "hot"]
    assert list(found.tiers(date(2027, 1, 1)).values()) == ["cold", "warm", "hot"]
    assert Placement(apply(DATES, Change(hot_days=0, warm_days=0))).tier("2026-02-01", date(2026, 4, 1)) == "cold"


def test_categories():
    shard_map = new_map(strategy="list", ranges={"eu": ["DE", "FR"], "us": "US"}, default_shard="rest", fold_case=True)
    assert Placement(shard_map).shards(["de", "US", "BR"]) == ["eu", "us", "rest"]
    changed = apply(shard_map, Change.of(assign={"us": ["fr", "BR"]}))
    assert plan(shard_map, changed).moves == (Move("rest", "us", span="br"), Move("eu", "us", span="fr"))


def test_a_range_query_gives_the_shards_that_it_touches():
    found = Placement(
        apply(NUMBERS, Change.of(add=["vip", "rest"], pin={500: "vip", "x": "vip"}, default_shard="rest"))
    )
    assert found.between(0, 499) == ["low"]
    assert found.between(999, 1000) == ["low", "mid"]
    assert found.between(400, 600) == ["low", "vip"]
    assert found.between(1500, None) == ["mid", "high"]
    assert found.between(None, 5) == ["low", "rest"]
    assert Placement(DATES).between("2026-02-01", date(2026, 6, 1)) == ["spring", "new"]
    assert Placement(new_map(["a", "b"])).between(1, 2) == ["a", "b"]


def test_assigning_cuts_ranges_and_the_plan_says_which():
    rng, before = random.Random(1), new_map(list("abc"), strategy="numbers", ranges={"a": "0..99"})
    model = ["a"] * 100
    for _ in range(60):
        (first, last), shard = sorted(rng.choices(range(100), k=2)), rng.choice("abc")
        after = apply(before, Change.of(assign={shard: f"{first}..{last}"}))
        moved = {number for number in range(first, last + 1) if model[number] != shard}
        model[first : last + 1] = [shard] * (last - first + 1)
        ends = [[int(end) for end in move.span.split("..")] for move in plan(before, after).moves]

        assert Placement(after).shards(range(100)) == model
        assert {number for span in ends for number in range(span[0], span[-1] + 1)} == moved
        before = after


def test_a_shard_that_holds_a_range_cannot_just_go():
    with pytest.raises(WrongState, match="holds a range"):
        apply(DATES, Change.of(remove=["spring"]))
    merged = apply(DATES, Change.of(remove=["spring"], assign={"old": "2026-01..2026-03"}))
    assert plan(DATES, merged).moves == (Move("spring", "old", span="2026-01-01..2026-03-31"),)


@pytest.mark.parametrize(("strategy", "one", "other"), [("numbers", "0..20", "15.."), ("initials", "A-F", "F-H")])
def test_ranges_that_are_assigned_together_may_not_overlap(strategy, one, other):
    before = new_map(["a", "b"], strategy=strategy, ranges={"a": ".."})
    with pytest.raises(InvalidInput, match="overlap"):
        apply(before, Change.of(assign={"a": one, "b": other}))
