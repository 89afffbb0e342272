"""What a write may change, and going back."""

import pyarrow as pa
import pytest

from samegrain.datasets.history import retention
from samegrain.errors import OutOfRange
from samegrain.local import start
from samegrain.proto.v1 import datasets_pb2 as pb
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies, counts, records

A, B, X = (("crm", id) for id in "abx")


def state(dataset):
    rows = sorted(dataset.export().drop_columns("cluster_id").to_pylist(), key=lambda row: (row["source"], row["id"]))
    filled = [{name: value for name, value in row.items() if value} for row in rows]
    return filled, {(frozenset(pair), same) for *pair, same in dataset.decisions()}, dataset.get().entities


def test_a_file_of_placeholders_retrains_the_model_and_changes_no_id(local):
    local.load(companies())
    before = local.entities()
    blanked = pa.table({"id": [f"r{at}" for at in range(1200)], **{name: ["REDACTED"] * 1200 for name in NEWCOMER}})
    assert counts(local.load(blanked))["retrained"]
    assert local.entities().items() >= before.items() and not local.events()


def test_a_new_model_applies_only_to_what_a_write_touches(local):
    local.load(companies())
    before = local.entities()
    assert counts(local.retrain(threshold=0.999999, keep_entities=True).change) == {"retrained": True}
    assert local.retrain(dry_run=True).change.moved > 20
    local.resolve_many(companies()[:200], source="web")
    assert local.entities().items() >= before.items()


def test_every_version_can_be_rolled_back_to_and_a_rollback_undone(database_url):
    with start(database=database_url) as sg, start(database=database_url) as other:
        dataset, follower = Dataset.create(sg), Dataset(other)
        writes = [
            lambda: dataset.load(companies()[:300]),
            lambda: dataset.load(records(a=NEWCOMER, b=NEWCOMER, x=OTHER)),
            lambda: dataset.decide([(A, X, True)]),
            lambda: dataset.resolve({"city": "Reno"}, source="crm", id="a", patch=True),
            lambda: dataset.load(companies()[200:].rename_columns({"name": "firm"}), "erp"),
            lambda: dataset.retrain(threshold=0.999999, yes=True),
        ]
        seen = {1: (state(dataset), [])}
        for write in writes:
            write()
            seen[dataset.get().version] = state(dataset), [each.entity_id for each in dataset.match(OTHER, limit=1)]
        assert len(seen) == 7
        for version in (6, 3, 7, 1, 5, 2, 4):
            before, preview = dataset.get(), dataset.rollback(version, dry_run=True)
            assert dataset.get() == before and dataset.rollback(version) == preview
            assert (state(follower), [each.entity_id for each in follower.match(OTHER, limit=1)]) == seen[version]
            live = set(follower.entities().values())
            assert {found.state for found in follower.follow(live)} <= {pb.ENTITY_STATE_CURRENT}
        assert dataset.resolve(OTHER, source="web").entity_id == dataset.entities()[A]


def test_a_rollback_announces_restored_ids_and_brings_back_no_deleted_record(dataset):
    dataset.load(companies()[:300])
    older, younger = (
        dataset.resolve(each, source="crm", id=id).entity_id for id, each in (("a", NEWCOMER), ("x", OTHER))
    )
    dataset.decide([(A, X, True)])
    dataset.delete_records("crm", "c0001")
    position = dataset.get().feed_position
    assert dataset.rollback(4).unrecoverable == 1 and ("crm", "c0001") not in dataset.entities()
    assert dataset.events(position) == [("restored", younger, 0), ("split", older, younger)]
    with pytest.raises(OutOfRange, match="versions 1 to 7, not to 8"):
        dataset.rollback(8)


def test_replaced_values_expire_at_a_training():
    with start(keep_history_days=0) as sg, start() as other:
        dataset, follower = Dataset.create(sg), Dataset(other)
        dataset.load(companies()[:300])
        for city in ("Reno", "Boise"):
            dataset.resolve(NEWCOMER | {"city": city}, source="crm", id="a")
        before = state(follower)
        dataset.retrain(keep_entities=True)
        assert state(follower) == before and follower.match(NEWCOMER)[0].id == "a"
        assert [each.record.values["city"] for each in follower.history(A)] == ["Boise"]
        with pytest.raises(OutOfRange, match="versions 4 to 5"):
            dataset.rollback(3)
        dataset.resolve(OTHER, source="crm", id="x")
        dataset.rollback(4)
        assert state(follower) == before


def test_an_entitys_history_has_its_earlier_values_and_those_merged_into_it(dataset):
    dataset.load(companies()[:300])
    older = dataset.load(records(a=NEWCOMER)).table["entity_id"][0].as_py()
    younger = dataset.resolve(OTHER, source="crm", id="x").entity_id
    dataset.resolve({"city": "Reno"}, source="crm", id="a", patch=True)
    dataset.decide([(A, X, True)])
    assert [
        (each.cause, each.kind, each.record.values["city"], each.old_entity_id, each.new_entity_id)
        for each in dataset.history(younger)
    ] == [
        (pb.WRITE_KIND_LOAD, pb.RECORD_CHANGE_KIND_ADDED, "Omaha", 0, older),
        (pb.WRITE_KIND_RESOLVE, pb.RECORD_CHANGE_KIND_ADDED, "Tucson", 0, younger),
        (pb.WRITE_KIND_RESOLVE, pb.RECORD_CHANGE_KIND_UPDATED, "Reno", older, older),
        (pb.WRITE_KIND_DECIDE, pb.RECORD_CHANGE_KIND_MOVED, "Tucson", younger, older),
    ]
    assert [each.change.version for each in dataset.versions()] == [6, 5, 4, 3, 2]


def test_the_feed_gives_the_shards_that_a_merge_moves_records_between(local):
    local.sg.router.create("m", ["a", "b", "c"])
    shard, ids = local.sg.router.map("m").shard, companies()["id"][:20].to_pylist()
    local.load(companies()[:300], shard_by="m")
    local.decide([(("crm", ids[0]), ("crm", id), True) for id in ids[1:]])
    merges = [event for event in local.feed() if event.kind == pb.FEED_EVENT_KIND_MERGED]
    assert all((each.old_shard, each.new_shard) == (shard(each.entity_id), shard(each.other_id)) for each in merges)
    assert any(each.old_shard != each.new_shard for each in merges)


@pytest.mark.parametrize(("more", "expires"), [(1000, False), (10, True)])
def test_resolves_push_history_out_only_at_a_wider_bound(local, monkeypatch, more, expires):
    monkeypatch.setattr(retention, "ALWAYS_KEPT", 10)
    monkeypatch.setattr(retention, "MORE_FOR_RESOLVE", more)
    for start_at in range(0, 120, 20):
        rows = companies()[start_at : start_at + 20].drop_columns("id")
        local.resolve_many(rows, source="web", ids=range(20), replace=True)
    assert (local.get().earliest_version > 1) == expires
    local.retrain(keep_entities=True)
    assert local.get().earliest_version > 1


def test_a_snapshots_deletions_are_rolled_back_with_their_ids_and_decisions(local, monkeypatch, tmp_path):
    monkeypatch.setattr(retention, "ALWAYS_KEPT", 10)
    local.load(companies()[:300])
    local.decide([(("crm", "c0001"), ("crm", "c0300"), True)])
    before = state(local)
    assert counts(local.load(companies()[:30], snapshot=True, yes=True)).keys() >= {"deleted", "retrained"}
    assert local.get().records == 30 and not local.decisions()
    local.dump(tmp_path / "d.dump")
    assert Dataset(local.sg, "copy").restore(tmp_path / "d.dump").records == 30
    assert not local.rollback(3).unrecoverable and state(local) == before


def test_history_keeps_values_under_their_headers_when_a_rollback_frees_their_positions(local):
    local.load(companies()[:300])
    for header in ("vat", "owner"):
        local.rollback(2)
        local.load(companies()[:20].append_column(header, pa.repeat(f"some {header}", 20)))
    own = [each.record.values for each in local.history(("crm", "c0003")) if each.record.id == "c0003"]
    extras = [{name: value for name, value in values.items() if name not in NEWCOMER} for values in own]
    assert extras == [{}, {"vat": "some vat"}, {}, {"owner": "some owner"}]

    local.load(records(a=NEWCOMER), "erp")
    local.rollback(5)
    local.load(records(a=dict(reversed(OTHER.items()))), "erp")
    id = local.entities()["erp", "a"]
    assert [dict(each.record.values) for each in local.history(id)] == [OTHER]
    [removed] = [entity for kind, entity, _ in local.events() if kind == "removed"]
    assert [dict(each.record.values) for each in local.history(removed)] == [NEWCOMER] * 2
