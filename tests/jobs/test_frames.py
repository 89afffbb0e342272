"""Results in pandas, Polars and notebooks."""

import html

import pandas as pd
import polars as pl
import pytest

from samegrain.local import start
from samegrain.tables.write import write_table

NAMES = ["Harbor Glassworks", "Bolt Works", "Harbor Glasworks", "Quite Another"]
JARO = {"on": "name", "scorer": "jaro", "threshold": 0.9}


@pytest.fixture
def embedded():
    with start() as sg:
        yield sg


@pytest.mark.parametrize(
    "index",
    [
        [40, 7, 7, 1],
        pd.Index([*"wxyz"], name="key"),
        pd.MultiIndex.from_arrays([[*"aabb"], [1, 2, 1, 2]], names=["p", "q"]),
    ],
)
def test_a_frame_keeps_its_index(sg, index):
    frame = pd.DataFrame({"name": NAMES}, index)
    found = sg.dedupe(frame, **JARO).to_pandas()
    assert [*found] == ["name", "cluster_id", "match_score"]
    frame["cluster_id"] = found["cluster_id"]
    assert frame["cluster_id"].tolist() == [1, 2, 1, 3]


def test_so_do_the_frames_of_a_link_and_the_queries_of_a_lookup(embedded):
    frame = pd.DataFrame({"name": NAMES}, [9, 8, 7, 6])
    assert embedded.link(frame[:2], {"name": NAMES[2:]}, **JARO).to_pandas().index.tolist() == [9, 8, 0, 1]
    assert embedded.lookup(frame[2:], frame[:2], top=2).to_pandas().index.tolist() == [7, 7, 6, 6]


def test_entity_ids_survive_a_left_join_with_a_miss(embedded, tmp_path):
    records = {"id": [*"abcd"], "name": NAMES}
    embedded.datasets.create("firms")
    result = embedded.dedupe(records, id="id", dataset="firms", source="crm")
    write_table(result.table, tmp_path / "out.parquet")
    frames = [result.to_pandas(), result.table.to_pandas(), pd.read_parquet(tmp_path / "out.parquet")]
    for frame in (*frames, embedded.datasets.export("firms").to_pandas()):
        joined = pd.DataFrame({"id": [*"abcdz"]}).merge(frame, "left", "id")
        assert joined["entity_id"][:4].tolist() == result.table["entity_id"].to_pylist()


def test_the_review_frame_comes_back_as_labels(embedded):
    records = {"id": [1, 2, 3, 4], "name": NAMES}
    first = embedded.dedupe(records, id="id", review=5)
    assert first.explain(1, 3).together
    review = first.review.to_pandas()
    review.loc[(review.left_id == 1) & (review.right_id == 3), "match"] = "no"
    for labels in (review, pl.from_pandas(review), review.to_dict("records")):
        assert not embedded.dedupe(records, id="id", labels=labels).explain(1, 3).together


def test_a_notebook_shows_the_report_and_explanations(embedded):
    result = embedded.dedupe(pl.DataFrame({"name": NAMES}), **JARO)
    assert result.to_polars()["cluster_id"].to_list() == [1, 2, 1, 3]
    assert html.escape(result.report()) in result._repr_html_()
    assert repr(embedded.explain({"name": NAMES}, 1, 3, **JARO)).startswith("1 and 3 match: both are in cluster 1.")
