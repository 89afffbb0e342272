"""Match and Resolve, shards, and what an export holds."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from samegrain.client import connect
from samegrain.datasets.transaction import Transaction
from samegrain.errors import Cancelled, InvalidInput, LimitExceeded, NotFound, WrongState
from samegrain.proto.v1 import datasets_pb2 as pb
from samegrain.proto.v1.datasets_pb2_grpc import DatasetServiceStub, MatchServiceStub
from samegrain.rpc.service import Call
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies, f1, records
from tests.support.services import plain_channel


def test_a_record_alone_finds_its_batch_match(dataset):
    loaded = dataset.load(companies(), keep_pairs=True)
    entities, rows = dataset.entities(), {row["id"]: row for row in companies().to_pylist()}
    sizes = loaded.table.group_by("entity_id").aggregate([("id", "list")])["id_list"].to_pylist()
    twos = {tuple(ids) for ids in sizes if len(ids) == 2}
    pairs = [pair for pair in loaded.pairs.to_pylist() if (pair["left_id"], pair["right_id"]) in twos][:40]
    dataset.delete_records("crm", [pair["left_id"] for pair in pairs])

    found = dataset.match_many([rows[pair["left_id"]] for pair in pairs])
    assert len(found) == 40 and found[0] == dataset.match(rows[pairs[0]["left_id"]])
    for pair, (best, *_) in zip(pairs, found, strict=True):
        assert (best.source, best.id, best.is_match) == ("crm", pair["right_id"], True)
        assert best.entity_id == entities["crm", pair["right_id"]]
        assert "name" in {reason.field for reason in best.reasons} and not best.values
    assert not any(candidate.is_match for candidate in dataset.match(NEWCOMER))


def test_each_entity_is_listed_once_and_best_first(local):
    local.load(companies())
    for limit in (1, 40):
        found = local.match_many(companies(), limit=limit)
        assert len(found) == 1000 and all(1 <= len(candidates) <= limit for candidates in found)
        for candidates in found:
            assert len({each.entity_id for each in candidates}) == len(candidates)
            assert [each.score for each in candidates] == sorted((each.score for each in candidates), reverse=True)
    best = local.match({" NAME": "marlwick bakery corporation", "postcode": 81411.0}, with_values=True)[0]
    assert best.values["postcode"] == "81411" and ("postcode", "equal") in {(r.field, r.level) for r in best.reasons}


def test_bad_lookups_are_refused_clearly(dataset):
    dataset.load(companies()[:50])
    with pytest.raises(InvalidInput, match=r"no column 'nmae'\. Did you mean 'name'"):
        dataset.match({"nmae": "x"})
    with pytest.raises(InvalidInput, match="no column 'fax'"):
        dataset.resolve({"name": "x", "fax": "1"}, source="web")
    with pytest.raises(InvalidInput, match="no values"):
        dataset.resolve({"name": " "}, source="web")
    with pytest.raises(InvalidInput, match="A source's name"):
        dataset.resolve(NEWCOMER, source="")
    for record in ({}, {"name": "\ud800"}, "name"):
        with pytest.raises(InvalidInput):
            dataset.match(record)
    with pytest.raises(NotFound, match="no source 'erp'"):
        dataset.match(NEWCOMER, source="erp")
    with pytest.raises(LimitExceeded):
        dataset.match(NEWCOMER, limit=41)
    with pytest.raises(LimitExceeded):
        dataset.resolve_many([NEWCOMER] * 10_001, source="web")
    with pytest.raises(NotFound, match="never had"):
        dataset.entity(0)
    assert dataset.match({"id": "c0001"}) == [] and dataset.get().version == 2
    assert [found.state for found in dataset.follow([0, 5])] == [pb.ENTITY_STATE_UNKNOWN] * 2


def test_resolve_stores_a_record_once_and_creates_an_entity_only_if_it_must(dataset):
    dataset.load(companies())
    known = dataset.resolve(companies()[:1].to_pylist()[0] | {"id": "w1"}, source="web")
    assert (known.id, known.entity_id, known.created) == ("w1", dataset.entities()["crm", "c0001"], False)
    assert known.candidates[0].is_match and known.candidates[0].source == "crm"

    new, repeated = dataset.resolve(NEWCOMER, source="web"), dataset.resolve(NEWCOMER, source="web")
    assert new.created and not repeated.created and (new.id, new.entity_id) == (repeated.id, repeated.entity_id)
    assert dataset.match(NEWCOMER)[0].entity_id == new.entity_id and dataset.get().records == 1002
    assert dataset.resolve(NEWCOMER | {"city": "Omahaa"}, source="web", id=new.id).entity_id == new.entity_id
    assert dataset.get().records == 1002


def test_a_resolve_that_leaves_values_out_must_say_whether_to_keep_them(dataset):
    def stored_after(record, **mode):
        dataset.resolve(record, source="web", id="u", **mode)
        return dict(dataset.entity(("web", "u")).records[0].values)

    assert stored_after(NEWCOMER) == NEWCOMER
    with pytest.raises(WrongState, match=r"--patch .* --replace") as refusal:
        stored_after({"phone": "1"})
    assert refusal.value.reason == "VALUES_LEFT_OUT"
    assert stored_after({"phone": "1"}, patch=True) == NEWCOMER | {"phone": "1"}
    assert stored_after({"city": ""}, patch=True).keys() == NEWCOMER.keys() - {"city"}
    assert stored_after({"phone": "2"}, replace=True) == {"phone": "2"}


def test_a_repeated_request_gets_its_first_answer_and_undoes_nothing(dataset):
    first = dataset.resolve(NEWCOMER, source="web", id="u", request_id="r1")
    dataset.resolve({"city": "Reno"}, source="web", id="u", patch=True)
    assert dataset.resolve(NEWCOMER, source="web", id="u", request_id="r1") == first and first.created
    assert dataset.entity(first.entity_id).golden["city"] == "Reno"
    with pytest.raises(InvalidInput, match="another request"):
        dataset.resolve(OTHER, source="web", id="u", request_id="r1")
    dataset.delete_records("web", "u")
    assert dataset.resolve(NEWCOMER, source="web", id="u", request_id="r1").created and not dataset.get().records


@pytest.mark.parametrize("loaded", [0, 300])
def test_racing_callers_get_one_entity(dataset, loaded):
    if loaded:
        dataset.load(companies()[:loaded])
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda id: dataset.resolve(NEWCOMER, source="web", id=id), range(6)))
    assert len({answer.entity_id for answer in answers}) == sum(answer.created for answer in answers) == 1
    assert dataset.entity(answers[0].entity_id).size == 6


def test_a_dataset_that_grows_from_nothing_by_resolve_becomes_good(local):
    rows = [{name: value for name, value in row.items() if value} for row in companies().to_pylist()]
    given = [local.resolve({"name": rows[0]["name"]}, source="web", id=rows[0]["id"]).entity_id]
    for batch in [*([row] for row in rows[:20]), *(rows[at : at + 49] for at in range(20, 1000, 49))]:
        ids, values = [row["id"] for row in batch], [{k: v for k, v in row.items() if k != "id"} for row in batch]
        given += [stored.entity_id for stored in local.resolve_many(values, source="web", ids=ids)]
    assert f1(local.export()) > 0.97 and local.get().trained_on >= 500
    assert all(found.entity_id for found in local.follow(given))


def test_a_training_that_falls_due_is_not_put_off_by_callers_who_give_up(local, monkeypatch):
    local.load(companies()[:300])
    put = Transaction.put
    monkeypatch.setattr(Transaction, "put", lambda *given: (monkeypatch.setattr(Call, "cancelled", True), put(*given)))
    local.resolve_many(companies()[300:], source="web")
    assert local.get().trained_on == 1000
    for not_begun in (local.retrain, lambda: local.resolve(NEWCOMER, source="web")):
        with pytest.raises(Cancelled):
            not_begun()


@pytest.mark.parametrize(("column", "id"), [({}, " "), ({"id": " "}, None)])
def test_records_with_blank_ids_do_not_replace_each_other(local, column, id):
    local.load(companies()[:20])
    for record in (NEWCOMER, OTHER):
        local.resolve(record | column, source="crm", id=id)
    assert local.get().records == 22


def test_an_id_that_is_given_alone_is_one_id(local):
    entity = local.resolve_many([NEWCOMER], source="web", ids="42")[0].entity_id
    assert [found.entity_id for alone in (entity, str(entity)) for found in local.follow(alone)] == [entity] * 2
    assert local.delete_records("web", 42).deleted == 1


def test_shards_follow_the_entity_id(dataset):
    name = dataset.name
    dataset.sg.router.create(name, ["a", "b", "c"])
    shard = dataset.sg.router.map(name).shard
    tables = [
        dataset.load(companies()[:200], shard_by=name).table,
        dataset.export(shard_by=name),
        dataset.export(golden=True, shard_by=name),
    ]
    assert all(row["shard"] == shard(row["entity_id"]) for table in tables for row in table.to_pylist())
    stored = dataset.resolve(NEWCOMER, source="web")
    id = stored.entity_id
    assert {
        stored.shard,
        dataset.match(NEWCOMER)[0].shard,
        dataset.follow([id])[0].shard,
        dataset.entity(id).shard,
    } == {shard(id)}
    with pytest.raises(NotFound):
        dataset.resolve(OTHER, source="web", shard_by="no-such-map")
    assert dataset.get().records == 201


def test_plain_stubs_through_one_address(server):
    with plain_channel(server) as channel, connect(server) as sg:
        datasets = DatasetServiceStub(channel)
        datasets.CreateDataset(pb.CreateDatasetRequest(dataset="plain"))
        Dataset(sg, "plain").load(pa.concat_tables([companies()[:100], records(q=NEWCOMER)]))
        reply = MatchServiceStub(channel).Match(pb.MatchRequest(dataset="plain", records=[{"values": NEWCOMER}]))
        pieces = datasets.ExportDataset(pb.ExportDatasetRequest(dataset="plain", format="jsonl"))
        assert f'"entity_id":"{reply.results[0].candidates[0].entity_id}"' in b"".join(p.data for p in pieces).decode()
