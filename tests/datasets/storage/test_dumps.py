"""Moving a dataset."""

import random

import pytest

from samegrain.client import connect
from samegrain.errors import AlreadyExists, InvalidInput, WrongState
from samegrain.local import start
from tests.datasets.rig import NEWCOMER, OTHER, Dataset, companies, records


def test_a_dump_moves_ids_redirects_and_decisions_to_a_cluster(local, server, tmp_path):
    local.load(companies()[:300])
    given = local.load(records(a=NEWCOMER, b=OTHER), "web").table["entity_id"].to_pylist()
    local.decide([(("web", "a"), ("web", "b"), True)])
    local.delete_records("crm", "c0002")
    local.dump(tmp_path / "d.dump")
    with connect(server) as sg:
        moved = Dataset(sg, "moved")
        assert moved.restore(tmp_path / "d.dump").records == 301
        assert moved.export().equals(local.export()) and list(moved.feed()) == list(local.feed())
        assert moved.decisions() == local.decisions() and moved.match_many(companies()) == local.match_many(companies())
        assert [found.entity_id for found in moved.follow(given)] == [min(given)] * 2
        assert moved.resolve({"name": "Something else"}, source="web").entity_id > max(given)
        with pytest.raises(AlreadyExists):
            moved.restore(tmp_path / "d.dump")


def test_ids_that_the_target_might_yet_issue_are_refused(local, tmp_path):
    with start(tmp_path / "ahead", epoch="2020-01-01T00:00:00") as sg:
        Dataset.create(sg).resolve(NEWCOMER, source="web")
        Dataset(sg).dump(tmp_path / "d.dump")
    with pytest.raises(WrongState, match=r"could be issued again.*An epoch of 20(19|20)-"):
        local.sg.datasets.restore("moved", tmp_path / "d.dump")
    assert [each.name for each in local.sg.datasets.list()] == ["d"]


def test_a_damaged_dump_makes_no_dataset(local, tmp_path):
    local.load(companies()[:100])
    local.dump(path := tmp_path / "d.dump")
    whole, rng = path.read_bytes(), random.Random(0)
    for number in range(40):
        at = rng.randrange(len(whole)) if number % 2 else len(whole) - rng.randrange(1, 300)
        damaged = [whole[:at], whole[:at] + bytes([whole[at] ^ 1 << number % 8]) + whole[at + 1 :]][number > 6]
        path.write_bytes(damaged if number else b"")
        try:
            local.sg.datasets.restore(f"d{number}", path)
        except InvalidInput as error:
            assert error.reason == "NOT_A_DUMP" and f"d{number}" not in [each.name for each in local.sg.datasets.list()]
        else:  # the bit was in a time or another part of the archive that nothing reads
            assert number > 6 and local.sg.datasets.export(f"d{number}").equals(local.export())


def test_a_dump_is_for_its_owner_alone_whatever_it_replaces(local, tmp_path):
    (path := tmp_path / "d.dump").touch(0o644)
    local.dump(path)
    assert path.stat().st_mode & 0o777 == 0o600
