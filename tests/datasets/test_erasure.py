"""An erased entity stays out."""

import pyarrow as pa
import pytest

from samegrain.errors import NotFound, WrongState
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies, counts, records

NIGHTLY = pa.concat_tables([companies()[:300], records(a=NEWCOMER)])


@pytest.fixture
def erased(local, tmp_path):
    """Version 3 had an entity of two sources, and was dumped."""
    local.load(NIGHTLY)
    id = local.resolve(NEWCOMER, source="web", id="w").entity_id
    local.dump(tmp_path / "d.dump")
    assert counts(local.erase(id)) == {"deleted": 2, "removed": 1}
    return local


def is_found(dataset):
    return any(each.is_match for each in dataset.match(NEWCOMER))


def test_no_load_resolve_or_rollback_brings_it_back(erased):
    again = erased.load(NIGHTLY)
    assert counts(again) == {"unchanged": 300, "suppressed": 1} and again.table["entity_id"][-1].as_py() is None
    with pytest.raises(WrongState, match="--with-erased") as refusal:
        erased.resolve(NEWCOMER, source="web", id="w")
    assert refusal.value.reason == "RECORD_ERASED"
    assert erased.rollback(3).unrecoverable == 2 and not is_found(erased) and erased.get().erased == 2
    assert counts(erased.load(NIGHTLY))["suppressed"] == 1


def test_it_comes_back_when_that_is_asked_for(erased):
    assert counts(erased.load(NIGHTLY, with_erased=True))["added"] == 1 and is_found(erased)
    assert erased.resolve(NEWCOMER, source="web", id="w", with_erased=True).entity_id == erased.entities()["crm", "a"]
    assert erased.get().erased == 0


def test_a_restore_of_an_older_dump_leaves_it_out_even_after_the_dataset_is_deleted(erased, tmp_path):
    erased.delete()
    assert erased.restore(tmp_path / "d.dump").records == 300 and not is_found(erased)
    assert counts(erased.load(NIGHTLY))["suppressed"] == 1
    asked = Dataset(erased.sg, "asked")
    assert asked.restore(tmp_path / "d.dump", with_erased=True).records == 302 and is_found(asked)


def test_its_history_has_no_values_and_it_is_erased_once(local):
    id = local.resolve(NEWCOMER, source="web", id="w").entity_id
    local.resolve({"city": "Reno"}, source="web", id="w", patch=True)
    first = local.erase(("web", "w"), request_id="once")
    assert local.erase(("web", "w"), request_id="once") == first
    assert [(each.record.id, dict(each.record.values)) for each in local.history(id)] == [("", {})] * 3
    with pytest.raises(NotFound, match="all been deleted"):
        local.erase(id)


def test_it_takes_the_records_that_a_rollback_had_taken_out_of_the_entity(local):
    local.load(NIGHTLY)
    local.resolve(NEWCOMER, source="web", id="w")
    local.rollback(2)
    local.erase(("crm", "a"))
    assert local.rollback(3).unrecoverable == 2 and not is_found(local)


def test_letting_it_into_a_copy_lifts_only_the_copys_tombstone(erased, tmp_path):
    copy, later = Dataset(erased.sg, "copy"), Dataset(erased.sg, "later")
    copy.restore(tmp_path / "d.dump")
    copy.load(NIGHTLY, with_erased=True)
    copy.resolve(NEWCOMER, source="web", id="w", with_erased=True)
    assert is_found(copy) and later.restore(tmp_path / "d.dump").records == 300 and not is_found(later)


@pytest.mark.parametrize("by_key", [True, False])
def test_a_record_that_is_only_in_the_history_can_be_erased(local, by_key):
    local.load(companies()[:300])
    id = local.resolve(NEWCOMER, source="web", id="w").entity_id
    local.rollback(2)
    which = ("web", "w") if by_key else id
    assert [each.record.values["name"] for each in local.history(which)] == [NEWCOMER["name"]] * 2
    local.erase(which)
    assert not any(each.record.id or each.record.values for each in local.history(id))
    assert local.get().erased == local.rollback(3).unrecoverable == 1 and not is_found(local)


def test_it_takes_the_jobs_of_dry_runs_and_other_sources_but_not_of_other_datasets(local):
    local.load(NIGHTLY)
    Dataset.create(local.sg, "other")
    jobs = local.sg.jobs
    for options in ({"dataset": "d", "dry_run": True}, {"dataset": "d"}, {"dataset": "other"}):
        table = NIGHTLY if options.get("dry_run") else companies()[:20]
        jobs.result(last := jobs.submit(table, source="erp", id="id", **options).id)
    assert len([*jobs.list()]) == 3
    local.erase(("crm", "a"))
    assert [job.id for job in jobs.list()] == [last]


def test_deleting_a_record_leaves_the_jobs_of_other_sources(local):
    local.load(NIGHTLY)
    jobs = local.sg.jobs
    jobs.result(other := jobs.submit(companies()[:20], dataset="d", source="erp", id="id").id)
    local.delete_records("crm", ["a"])
    assert [job.id for job in jobs.list()] == [other]


def test_it_takes_the_earlier_values_of_a_record_that_has_left_it(local):
    local.load(NIGHTLY)
    local.resolve(NEWCOMER, source="web", id="w")
    local.decide([(("web", "w"), ("crm", "c0001"), False)])
    local.resolve(OTHER, source="web", id="w")
    id = local.entities()["crm", "a"]
    assert counts(local.erase(id))["deleted"] == 1
    assert dict(local.entity(("web", "w")).golden) == OTHER and len(local.decisions()) == 1
    assert NEWCOMER["name"] not in [each.record.values.get("name") for each in local.history(id)]
    assert local.rollback(4).unrecoverable == 2 and not is_found(local) and not local.decisions()
    local.rollback(6)
    assert dict(local.entity(("web", "w")).golden) == OTHER and len(local.decisions()) == 1


def test_a_restore_leaves_out_all_the_records_that_it_had_in_the_dump(local, tmp_path):
    local.load(NIGHTLY)
    local.resolve(NEWCOMER, source="web", id="w")
    local.dump(tmp_path / "d.dump")
    local.delete_records("web", "w")
    local.erase(("crm", "a"))
    copy = Dataset(local.sg, "copy")
    assert copy.restore(tmp_path / "d.dump").records == 300 and not is_found(copy)
