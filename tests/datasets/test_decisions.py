"""A person's word, and the feed of what it changed."""

import pytest

from samegrain.errors import InvalidInput, NotFound, OutOfRange, WrongState
from samegrain.proto.v1 import datasets_pb2 as pb
from tests.datasets.rig import NEWCOMER, OTHER, companies, counts, records

A, B, C, X = (("crm", id) for id in "abcx")


def test_merges_redirect_to_the_oldest_id_and_splits_leave_it_with_the_largest_part(dataset):
    dataset.load(companies()[:300])
    older = dataset.load(records(x=OTHER)).table["entity_id"][0].as_py()
    younger = dataset.load(records(a=NEWCOMER, b=NEWCOMER, c=NEWCOMER)).table["entity_id"][0].as_py()

    assert counts(dataset.decide([(A, X, True)])) == {"merged": 1, "moved": 3}
    assert [(f.state, f.entity_id) for f in dataset.follow([younger, older])] == [
        (pb.ENTITY_STATE_MERGED, older),
        (pb.ENTITY_STATE_CURRENT, older),
    ]
    assert dataset.entity(str(younger)).size == 4 and dataset.match(NEWCOMER)[0].entity_id == older

    assert counts(dataset.decide([(X, A, None)])) == {"created": 1, "split": 1, "moved": 1}
    entities = dataset.entities()
    assert entities[A] == entities[B] == entities[C] == older and entities[X] > younger

    dataset.delete_records("crm", ["a", "b", "c"])
    assert {found.state for found in dataset.follow([younger, older])} == {pb.ENTITY_STATE_REMOVED}
    with pytest.raises(NotFound, match="have all been deleted"):
        dataset.entity(younger)
    assert dataset.resolve(NEWCOMER, source="crm").entity_id > entities[X]

    events = [("merged", younger, older), ("split", older, entities[X]), ("removed", older, 0)]
    assert [dataset.events(after) for after in range(4)] == [events[after:] for after in range(4)]
    assert [(event.position, event.version) for event in dataset.feed()] == [(1, 5), (2, 6), (3, 7)]
    with pytest.raises(OutOfRange):
        dataset.events(4)


def test_decisions_outlast_updates_loads_and_retraining_but_not_their_records(local):
    local.load(companies()[:300])
    local.load(records(a=NEWCOMER, b=NEWCOMER, x=OTHER), must_match=[("x", "a")], labels=[("a", "b", False)])
    later = [
        lambda: local.load(records(a=NEWCOMER | {"city": "Reno"}, c=NEWCOMER)),
        lambda: local.delete_records("crm", ["c0001"]),
        lambda: local.retrain(yes=True),
        lambda: local.load(companies()[300:]),
    ]
    for change in later:
        change()
        entities = local.entities()
        assert entities[X] == entities[A] != entities[B]
        assert {(frozenset(pair), same) for *pair, same in local.decisions()} == {
            (frozenset({A, X}), True),
            (frozenset({A, B}), False),
        }
    local.delete_records("crm", "b")
    assert len(local.decisions()) == local.get().decisions == 1


def test_contradictions_are_refused_by_name(local):
    local.load(records(a=NEWCOMER, b=OTHER, c=OTHER | {"name": "Third"}))
    local.decide([(A, B, True), (B, C, True)])
    with pytest.raises(InvalidInput, match="'crm:a' and 'crm:c'"):
        local.decide([(A, C, False)])
    with pytest.raises(InvalidInput, match="'crm:a' twice"):
        local.decide([(A, A, False)])
    with pytest.raises(InvalidInput, match="'crm:a' and 'crm:b' are given two"):
        local.decide([(A, B, True), (B, A, False)])
    with pytest.raises(InvalidInput, match="'crm:x' and 'crm:y' are given two"):
        local.load(records(x=NEWCOMER, y=OTHER), must_match=[("x", "y")], never_match=[("y", "x")])
    with pytest.raises(NotFound, match="no record 'x'"):
        local.decide([(A, B, False), (A, X, True)])
    assert counts(local.decide([(B, A, True)])) == {} and local.get().version == 3
    local.decide([(B, A, False)])
    assert local.entities()[A] != local.entities()[B]


def test_retraining_keeps_ids_and_changes_them_only_with_consent(dataset):
    dataset.load(companies())
    before = dataset.entities()
    assert counts(dataset.retrain().change) == {"retrained": True} and dataset.entities() == before

    preview = dataset.retrain(threshold=0.999999, dry_run=True).change
    assert preview.split and dataset.entities() == before
    with pytest.raises(WrongState, match=f"{preview.moved} of the 1,000 records another ID") as refusal:
        dataset.retrain(threshold=0.999999)
    assert refusal.value.reason == "IDS_WOULD_CHANGE" and dataset.entities() == before
    assert dataset.retrain(threshold=0.999999, yes=True).change == preview
    assert set(before.values()) < set(dataset.entities().values())
    dataset.retrain(threshold=None, yes=True)
    assert dataset.entities() == before
    with pytest.raises(InvalidInput, match="not scorer"):
        dataset.retrain(scorer="jaro", threshold=0.9)


def test_a_decision_keeps_its_author_and_time_through_a_rollback_and_a_dump(local, tmp_path):
    local.load(records(a=NEWCOMER, b=OTHER, x=OTHER), never_match=[("a", "x")])
    version = local.decide([(A, B, False)], reviewer="second shift").version
    log = local.decision_log()
    assert [(own.principal, own.reviewer) for own in log] == [("local", ""), ("local", "second shift")]
    assert 0 < log[0].time.ToMilliseconds() <= log[1].time.ToMilliseconds()
    local.decide([(A, B, None)], reviewer="third shift")
    local.rollback(version)
    local.dump(tmp_path / "d.dump")
    local.sg.datasets.restore("copy", tmp_path / "d.dump")
    assert local.decision_log() == local.sg.datasets.decision_log("copy") == log
