"""What only the command does. docs/datasets.md runs the rest of it."""

import json
import os
import pty
from subprocess import DEVNULL

from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.datasets.rig import COMPANIES, NEWCOMER, companies
from tests.support.services import samegrain

LOAD = "--id", "id", "--dataset", "d", "--source", "crm"


def test_one_file_for_each_shard_with_ids_as_text(local, tmp_path):
    local.sg.router.create("m", ["a", "b"])
    samegrain("dedupe", COMPANIES, *LOAD, "--shard-by", "m", "-o", tmp_path / "part-{shard}.jsonl")
    samegrain("dataset", "export", "d", "--golden", "--shard-by", "m", "-o", tmp_path / "{shard}.xlsx")
    entities, seen = local.entities(), []
    for shard in "ab":
        rows = [json.loads(line) for line in (tmp_path / f"part-{shard}.jsonl").read_text().splitlines()]
        assert all(row["shard"] == shard and row["entity_id"] == str(entities["crm", row["id"]]) for row in rows)
        assert set(read_table(tmp_path / f"{shard}.xlsx")["entity_id"].to_pylist()) == {
            row["entity_id"] for row in rows
        }
        seen += [row["id"] for row in rows]
    assert sorted(seen) == companies()["id"].to_pylist()

    best = json.loads(samegrain("match", "d", "name=Marlwick Bakery", "phone=4025550119", "--json").stdout)[
        "candidates"
    ][0]
    assert best["entity_id"] == str(entities["crm", "c0001"]) and best["shard"] in "ab" and best["is_match"] is True


def test_a_shards_file_never_replaces_an_input(local, tmp_path):
    write_table(companies(), path := tmp_path / "in-a.csv")
    refused = samegrain("dedupe", path, *LOAD, "--shard-by", "m", "-o", tmp_path / "in-{shard}.csv", status=1)
    assert "could replace" in refused.stderr
    assert "pass --shard-by" in samegrain("dedupe", path, *LOAD, "-o", tmp_path / "{shard}.csv", status=1).stderr
    assert local.get().version == 1


def test_it_asks_before_erasing_much(local, tmp_path):
    local.load(companies()[:100])
    write_table(companies()[:10], tmp_path / "few.csv")
    snapshot = "dedupe", tmp_path / "few.csv", *LOAD, "--snapshot"
    for command in (
        snapshot,
        ("dataset", "delete", "d"),
        ("dataset", "erase", "d", "crm:c0001"),
        ("dataset", "rollback", "d", 1),
        ("dataset", "retrain", "d", "--threshold", 0.999999),
    ):
        assert "--yes" in samegrain(*command, stdin=DEVNULL, status=1).stderr
    keyboard, terminal = pty.openpty()
    for answer, status, left in (("n", 1, 100), ("y", 0, 10)):
        os.write(keyboard, f"{answer}\n".encode())
        done = samegrain(*snapshot, stdin=terminal, status=status)
        assert "90 of the 100" in done.stderr and local.get().records == left
        assert done.stdout.startswith("id,") or status
    os.close(keyboard), os.close(terminal)


def test_decisions_go_out_and_come_back_as_a_file(local, tmp_path):
    local.load(companies()[:20])
    local.resolve(NEWCOMER, source="web", id="a:b,c")
    local.decide(decided := [(("crm", "c0001"), ("web", "a:b,c"), True), (("crm", "c0002"), ("crm", "c0003"), False)])
    (tmp_path / "decisions.csv").write_text(samegrain("dataset", "decisions", "d").stdout)
    local.decide([(first, second, None) for first, second, _ in decided])
    samegrain("dataset", "decide", "d", "--file", tmp_path / "decisions.csv")
    assert local.decisions() == decided


def test_a_filled_in_review_file_becomes_decisions(local, tmp_path):
    local.load(companies()[:300])
    local.load(companies()[:100], "erp")
    samegrain("dataset", "review", "d", "--across-sources", "--pairs", 3, "-o", path := tmp_path / "review.csv")
    pairs = read_table(path)
    write_table(pairs.set_column(pairs.column_names.index("match"), "match", [["yes", "", ""]]), path)
    samegrain("dataset", "decide", "d", "--file", path)
    [(first, second, same)] = local.decisions()
    assert same and [":".join(first), ":".join(second)] == [pairs[end][0].as_py() for end in ("left_id", "right_id")]


def test_a_restore_says_that_it_left_erased_records_out(local, tmp_path):
    local.load(companies()[:20])
    local.dump(path := tmp_path / "d.dump")
    erased = local.erase(("crm", "c0001")).deleted
    assert f"Left out {erased} of the dump's records" in samegrain("dataset", "restore", "copy", path).stderr
