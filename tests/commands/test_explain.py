import json
import math
import os

import pyarrow as pa
import pytest
from rapidfuzz.distance import Levenshtein

from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner, resolve
from samegrain.matching.verdict import explain
from samegrain.tables.read import read_table
from tests.support.services import ROOT, samegrain

WORDS = pa.table({"word": ["aaaa", "aaab", "aabb", "", "zzzz"], "shelf": ["1", "2", "2", "2", "2"]})


@pytest.mark.parametrize(
    ("rows", "options", "together", "reason"),
    [
        ((0, 1), {}, True, "reaches the threshold."),
        ((0, 2), {}, True, "other records of the cluster join them"),
        ((0, 4), {}, False, "under the threshold"),
        ((0, 3), {}, False, "an empty value matches nothing"),
        ((0, 1), {"block": ["shelf"]}, False, "share no block"),
        ((2, 1), {"clustering": "keep-first"}, False, "keep-first clustering keeps them apart"),
        ((0, 1), {"never_match": [("2", "1")]}, False, "You listed"),
        ((0, 4), {"must_match": [("1", "5")]}, True, "You listed"),
    ],
)
def test_each_reason_with_a_scorer(rows, options, together, reason):
    options = Options(on=["word"], scorer="levenshtein", threshold=0.75, **{"clustering": "components"} | options)
    found = explain([WORDS], options, resolve([WORDS], options, SerialRunner()), *(row + 1 for row in rows))
    assert found.together == together
    assert reason in found.reason
    left, right = (WORDS["word"][row].as_py() for row in rows)
    assert found.score == (pytest.approx(Levenshtein.normalized_similarity(left, right)) if right else None)


@pytest.mark.parametrize("mode", [{}, {"scorer": "jaro", "threshold": 0.9}], ids=["automatic", "explicit"])
def test_a_block_parts_the_same_rows_for_the_same_reason_in_both_modes(mode):
    companies = read_table(ROOT / "examples/companies.csv")
    table = pa.concat_tables([companies[:1], companies]).append_column("shelf", [["top"] + ["low"] * len(companies)])
    options = Options(on=["name", "street", "phone"], block=["shelf"], **mode)
    found = explain([table], options, resolve([table], options, SerialRunner()), 1, 2)
    assert not found.together
    assert "they share no block" in found.reason


@pytest.mark.parametrize("names", [["companies"], ["catalogue", "offers"]])
def test_the_evidence_adds_up_to_the_score_that_the_run_gave(names):
    paths = [ROOT / f"examples/{name}.csv" for name in names]
    tables = [read_table(path) for path in paths]
    pairs = resolve(tables, Options(id="id", keep_pairs=True), SerialRunner()).pairs
    weakest = pairs.sort_by("score").to_pylist()[0]
    ids = [id for table in tables for id in table["id"].to_pylist()]
    arguments = [*paths, ids[weakest["left_row"]], ids[weakest["right_row"]], "--id", "id", "--json"]
    found = json.loads(samegrain("explain", *arguments).stdout)
    assert found["score"] == pytest.approx(weakest["score"], abs=1e-5)
    bits = sum(part["bits"] for part in found["comparisons"])
    assert bits == pytest.approx(math.log2(weakest["score"] / (1 - weakest["score"])), abs=0.02)


def test_the_command_shows_values_as_plain_text(tmp_path):
    (tmp_path / "left.csv").write_text("id,name\na,Bolt\x1b[2J Works\n")
    (tmp_path / "right.csv").write_text("id,title\na,Bolt Wörks\n")
    arguments = ["explain", "left.csv", "right.csv", "--id=id", "--on=name=title", "--scorer=jaro", "--threshold=0.7"]
    lines = samegrain(
        *arguments, "a", "a", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    ).stdout.splitlines()
    assert lines[0] == "a and a match: both are in cluster 1."
    assert lines[4].split()[:5] == ["name=title", r"Bolt\x1b[2J", "Works", "Bolt", r"W\xf6rks"]
    assert "no record in the right table" in samegrain(*arguments, "a", "b", cwd=tmp_path, status=1).stderr
