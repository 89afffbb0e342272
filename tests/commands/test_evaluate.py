import itertools
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.errors import InvalidInput
from samegrain.matching.evaluation import compare, evaluate
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.support.services import SHARED, needs_shared, samegrain


@settings(deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.booleans()), min_size=1, max_size=14), st.booleans())
def test_the_figures_follow_their_definitions(records, linking):
    clusters, entities, sides = map(np.array, zip(*records, strict=True))
    found = compare(clusters, entities, sides if linking else None)

    pairs = [(a, b) for a, b in itertools.combinations(records, 2) if not linking or a[2] != b[2]]
    verdicts = [(a[0] == b[0], a[1] == b[1]) for a, b in pairs]
    right, wrong, missed = (verdicts.count(kind) for kind in [(True, True), (True, False), (False, True)])
    assert (found.right_pairs, found.wrong_pairs, found.missed_pairs) == (right, wrong, missed)
    if right:
        assert found.pairwise.f1 == pytest.approx(2 * right / (2 * right + wrong + missed))
    for at, figure in enumerate([found.b_cubed.precision, found.b_cubed.recall]):
        shares = [np.mean([b[1 - at] == a[1 - at] for b in records if b[at] == a[at]]) for a in records]
        assert figure == pytest.approx(np.mean(shares))


def test_a_link_whose_files_share_their_ids():
    result = pa.table({"a": [1, 2, None], "b": [None, None, 1], "source": ["left", "left", "right"]})
    result = result.append_column("cluster_id", [[1, 2, 2]])
    truth = pa.table({"source": ["right", "left", "left"], "id": ["1", "2", "1"], "entity": ["x", "x", "y"]})
    assert evaluate(result, truth, id="a=b").pairwise.f1 == 1
    with pytest.raises(InvalidInput, match="give the truth a column source"):
        evaluate(result, truth.drop_columns("source"), id="a=b")


def test_a_truth_without_ids_goes_by_order_and_empty_entities_are_alone():
    found = evaluate(pa.table({"cluster_id": [1, 1, 2, 2]}), pa.table({"entity": ["a", "a", "", ""]}))
    assert (found.right_pairs, found.wrong_pairs, found.entities) == (1, 1, 3)


def test_the_command(tmp_path):
    out, truth = tmp_path / "out.csv", tmp_path / "truth.csv"
    out.write_text("ref,cluster_id\n01,1\n02,1\n03,1\n04,2\n05,2\n")
    truth.write_text("Ref;Entity\n04;b\n03;b\n02;a\n01;a\n")
    done = samegrain("evaluate", out, truth)
    assert done.stdout.split()[3:11] == [
        "pairwise",
        "0.3333",
        "0.5000",
        "0.4000",
        "B-cubed",
        "0.6667",
        "0.7500",
        "0.7059",
    ]
    assert "4 of the 5 rows" in done.stderr
    truth.write_text("ref,entity\n01,a\n1,a\n")
    assert "not in the result, such as '1'" in samegrain("evaluate", out, truth, status=1).stderr


@needs_shared
@pytest.mark.parametrize("name", ["cora", "amazon_google"])
def test_pairwise_figures_agree_with_an_independent_scorer(tmp_path, name):
    path, out = SHARED / "data" / name / "truth.csv", tmp_path / "out.csv"
    truth = read_table(path)
    clusters = [entity[:-1] if at % 3 else entity for at, entity in enumerate(truth["entity"].to_pylist())]
    write_table(truth.drop_columns("entity").append_column("cluster_id", [clusters]), out)
    theirs = json.loads(subprocess.check_output([sys.executable, SHARED / "tools/score", out, path]))
    ours = json.loads(samegrain("evaluate", out, path, "--json").stdout)["pairwise"]
    assert 0 < ours["f1"] < 1
    assert ours == pytest.approx(theirs, abs=1e-4)


RESULT = pa.table({"id": [*"abcde"], "cluster_id": [1, 1, 1, 2, 3]})


@pytest.mark.parametrize(
    ("truth", "counts"),
    [
        ({"left_id": [*"aadbb"], "right_id": [*"bceae"], "match": ["yes", "no", "yes", "yes", ""]}, (1, 1, 1)),
        ({"left_id": [1, 1, 4], "right_id": [2, 3, 5], "match": [True, False, True]}, (1, 1, 1)),
        ({"left_id": [*"ad"], "right_id": [*"be"]}, (1, 2, 1)),
    ],
    ids=["by id", "by row number", "all the true pairs"],
)
def test_labelled_pairs(truth, counts):
    found = evaluate(RESULT, pa.table(truth))
    assert (found.right_pairs, found.wrong_pairs, found.missed_pairs) == counts


def test_labelled_pairs_of_a_link_name_a_left_and_a_right_record():
    result = pa.table({"id": [*"abab"], "source": ["left", "left", "right", "right"], "cluster_id": [1, 2, 2, 3]})
    assert evaluate(result, pa.table({"left_id": ["b"], "right_id": ["a"]})).pairwise.f1 == 1
    assert evaluate(result, pa.table({"left_id": [2], "right_id": [1]})).pairwise.f1 == 1


def test_numbers_that_could_be_ids_or_rows_are_refused():
    result, truth = pa.table({"id": [3, 2, 1], "cluster_id": [1, 1, 2]}), pa.table({"left_id": [1], "right_id": [2]})
    with pytest.raises(InvalidInput, match="by the column id or by row number"):
        evaluate(result, truth)
    assert [evaluate(result, truth, id=id).right_pairs for id in ("id", "")] == [0, 1]
