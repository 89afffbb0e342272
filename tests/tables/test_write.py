import dataclasses
import datetime
import decimal
import errno
import gzip
import io
import json
import uuid
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.resolution import Resolution, pair_table, row_table
from samegrain.tables.destination import check_outputs, save
from samegrain.tables.labels import read_labels
from samegrain.tables.read import read_bytes, read_table
from samegrain.tables.results import result_table, unique_table
from samegrain.tables.results.pairs import pairs_table, review_table
from samegrain.tables.text import as_text, plain
from samegrain.tables.write import table_bytes, write_table

TEXTS = [
    "007",
    "1" * 25,
    "Null",
    "NA",
    "=1+1",
    "<r><t>x</t></r>",
    ' a,"b"\t\n',
    "x\ry",
    "東京 é",
    "_x0041_",
    "http://a",
]
TYPED = {
    "small": (pa.array([1, None], pa.int8()), "1"),
    "phone": (pa.array([5551234567890.0, float("nan")]), "5551234567890"),
    "half": (pa.array([0.5, None], pa.float16()), "0.5"),
    "money": (pa.array([decimal.Decimal("1.50"), None]), "1.50"),
    "yes": (pa.array([True, None]), "true"),
    "day": (pa.array([datetime.date(1815, 12, 10), None]), "1815-12-10"),
    "far day": (pa.array([3_000_000, None], pa.date32()), "10183-09-21"),
    "midnight": (pa.array([datetime.datetime(2020, 1, 2), None]), "2020-01-02"),
    "moment": (pa.array([1_000_000_001, None], pa.timestamp("ns", "UTC")), "1970-01-01 00:00:01.000000001Z"),
    "wait": (pa.array([datetime.timedelta(minutes=1), None]), "0:01:00"),
    "kind": (pa.array(["a", None]).dictionary_encode(), "a"),
    "view": (pa.array(["a", None], pa.string_view()), "a"),
    "bytes": (pa.array([b"\xff\x00", None]), "ff00"),
    "uuid": (pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()), str(uuid.UUID(int=1))),
    "nested": (pa.array([{"street": "High St", "tags": [1, 2]}, None]), "High St 1 2"),
    "nothing": (pa.nulls(2), ""),
}


def resolution(labels, **parts):
    return Resolution(row_table(np.array(labels), np.ones(len(labels))), {}, **parts)


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.jsonl", "o.json", "o.parquet", "o.xlsx", "o.CSV.gz"])
def test_text_comes_out_as_it_went_in(tmp_path, name):
    table = pa.table({"^a.*$": TEXTS, '=b,"': TEXTS[::-1]})
    write_table(table, tmp_path / name)
    assert read_table(tmp_path / name).to_pydict() == table.to_pydict()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_csv_quotes_only_where_it_must(tmp_path):
    write_table(pa.table({"a": ["x", "", "y,z"], "b": [1.0, None, 0.25]}), tmp_path / "o.csv.gz")
    assert gzip.decompress((tmp_path / "o.csv.gz").read_bytes()) == b'a,b\nx,1.0\n,\n"y,z",0.25\n'


def test_a_workbook_holds_no_formula_and_no_link():
    sheet = zipfile.ZipFile(io.BytesIO(table_bytes(pa.table({"=a": TEXTS}), "xlsx"))).read("xl/worksheets/sheet1.xml")
    assert b"=1+1</t>" in sheet
    assert b"<f>" not in sheet
    assert b"hyperlink" not in sheet


def test_64_bit_ids_are_text_where_numbers_would_be_rounded():
    table = pa.table({"long": [2**62 + 1], "cluster_id": [1], "entity_id": [2**60 + 1]})
    expected = {"long": 2**62 + 1, "cluster_id": 1, "entity_id": str(2**60 + 1)}
    assert json.loads(table_bytes(table, "jsonl")) == expected
    assert read_bytes(table_bytes(table, "xlsx"), "o.xlsx").to_pylist() == [expected | {"long": str(2**62 + 1)}]


def test_json_values_of_every_shape_come_back():
    records = [{"a": 1, "b": {"x": [1, "é"]}, "c": 2**70, "d": "}"}, {"a": "1", "b": None, "c": 0.5, "d": None}]
    table = read_bytes(json.dumps(records).encode(), "in.json")
    assert json.loads(table_bytes(table, "json")) == records
    assert [as_text(column)[0].as_py() for column in table.columns] == ["1", "1 é", str(2**70), "}"]


@pytest.mark.parametrize("name", TYPED)
def test_typed_columns_have_a_text_view_and_go_to_every_format(name):
    column, text = TYPED[name]
    assert as_text(column).to_pylist() == [text, ""]
    result = result_table([pa.table({name: column})], resolution([0, 1]))
    assert result[name].type == column.type
    assert unique_table([pa.table({name: column})], resolution([0, 1])).num_rows == 2
    assert read_bytes(table_bytes(result, "parquet"), "o.parquet")[name][0].equals(
        plain(column)[0] if name == "view" else column[0]
    )
    for form in ("csv", "jsonl", "xlsx"):
        back = as_text(read_bytes(table_bytes(result, form), f"o.{form}")[name])[0].as_py()
        assert back == text or json.loads(back) in (column[0].as_py(), 5551234567890)


def test_rows_are_taken_from_a_polars_frame():
    frame = pl.DataFrame({"a": ["x", "y"], "b": [["p"], ["q"]], "c": pl.Series(["k", "l"], dtype=pl.Categorical)})
    unique = unique_table([read_table(frame)], resolution([0, 0]))
    assert table_bytes(unique, "csv") == b'a,b,c,cluster_id,match_score\nx,"[""p""]",k,1,1.0\n'


def test_a_sheet_that_would_lose_something_is_refused():
    for table in (pa.table({"a": ["x" * 32_768]}), pa.table({"a": np.zeros(1 << 20)})):
        with pytest.raises(LimitExceeded, match="Write CSV or Parquet"):
            table_bytes(table, "xlsx")


def test_input_columns_named_like_ours_keep_their_values():
    table = pa.table({"cluster_id": ["old"], "input_cluster_id": ["older"], "Match_Score": ["x"], "source": ["web"]})
    assert result_table([table], resolution([0])).to_pylist() == [
        {"input_input_cluster_id": "old", "input_cluster_id": "older", "input_Match_Score": "x", "source": "web"}
        | {"cluster_id": 1, "match_score": None}
    ]


def test_linking_stacks_both_tables_and_names_pairs_by_id(tmp_path):
    left, right = pa.table({"id": [7, 8], "source": ["web", "fair"]}), pa.table({"id": ["07"], "title": ["x"]})
    pairs = pair_table(np.array([1, 0]), np.array([2, 1]), np.array([0.9, 0.8]))
    found = dataclasses.replace(resolution([0, 1, 1]), summary={"rows": [2, 1]}, pairs=pairs, review=pairs)
    assert result_table([left, right], found).drop_columns("match_score").to_pydict() == {
        "id": ["7", "8", "07"],
        "input_source": ["web", "fair", None],
        "title": [None, None, "x"],
        "source": ["left", "left", "right"],
        "cluster_id": [1, 2, 2],
    }
    across = dataclasses.replace(found, pairs=pairs[:1])
    assert pairs_table([left, right], across, None).to_pylist() == [{"left_id": 2, "right_id": 1, "score": 0.9}]
    assert pairs_table([left, right], found, "id")["right_source"].to_pylist() == ["right", "left"]

    review = review_table([left, right], found, "id")
    assert review.to_pylist() == [
        {"left_id": "8", "right_id": "07", "match": None, "score": 0.9, "left.source": "fair", "right.title": "x"}
    ]
    write_table(review.set_column(2, "match", pa.array(["y"])), tmp_path / "review.xlsx")
    assert read_labels(tmp_path / "review.xlsx") == [("8", "07", True)]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failed_write_changes_no_file(tmp_path, fault):
    def fail(stream):
        stream.write(b"half")
        raise fault

    (tmp_path / "first").write_text("before")
    with pytest.raises((LimitExceeded, KeyboardInterrupt)):
        save({tmp_path / "first": lambda stream: stream.write(b"after"), tmp_path / "second": fail})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "before"}


def test_replacing_a_file_keeps_its_mode_and_its_links(tmp_path):
    (tmp_path / "real.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    write_table(pa.table({"a": [1]}), tmp_path / "link.csv")
    assert (tmp_path / "real.csv").read_text() == "a\n1\n"
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


def test_outputs_are_checked_against_inputs_and_each_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").touch()
    (tmp_path / "soft.csv").symlink_to("in.csv")
    (tmp_path / "hard.csv").hardlink_to("in.csv")
    for outputs, cause in [
        (["./in.csv"], "also an input"),
        (["soft.csv"], "also an input"),
        (["hard.csv"], "also an input"),
        (["o.csv", tmp_path / "o.csv"], "two outputs"),
        (["-", "-"], "two outputs"),
        (["absent/o.csv"], "no folder"),
        (["."], "is a folder"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            check_outputs(outputs, ["in.csv"])


def test_floats_are_written_with_their_shortest_digits_and_a_point():
    spelling = ["1.0", "-0.0", "0.25", "0.00001", "1.5e-6", "1e-7", "5551234567890.0", "1.25e+16", "NaN", "-inf"]
    table = pa.table({"x": [*map(float, spelling), None]})
    assert table_bytes(table, "csv").decode().split("\n") == ["x", *spelling, "", ""]
    assert table_bytes(table, "jsonl").decode().split() == [f'{{"x":{x}}}' for x in [*spelling[:-2], *["null"] * 3]]


def test_only_the_values_that_need_it_are_quoted_or_escaped():
    table = pa.table({"a,b": ["skipped", "plain", "x,y", 'a "b"', "two\nlines", "back\\\x01", "", None]}).slice(1)
    assert table_bytes(table, "csv") == b'"a,b"\nplain\n"x,y"\n"a ""b"""\n"two\nlines"\nback\\\x01\n\n\n'
    assert json.loads(table_bytes(table, "json")) == table.to_pylist()
