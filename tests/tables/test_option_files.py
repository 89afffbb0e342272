"""The files that are no input tables: recipes, keys, labels and lists of pairs."""

import gzip

import pytest

from samegrain.errors import InvalidInput
from samegrain.tables.files import read_lines, read_text
from samegrain.tables.labels import read_labels, read_pairs


def test_recipes_and_key_files_are_decoded_like_tables(tmp_path):
    path = tmp_path / "keys.txt"
    for data in (
        "José\r\n007\r\n".encode("utf-16"),
        "José\r007".encode("cp1252"),
        gzip.compress("\ufeffJosé\n007".encode()),
    ):
        path.write_bytes(data)
        assert read_lines(path) == read_text(path).split() == ["José", "007"]


def test_label_files(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("Match;Right_ID;Left_ID;score\nYes;02;01;0,5\n;3;1;0,5\n0;4;1;0,5\n")
    assert read_labels(path) == [("01", "02", True), ("1", "4", False)]
    assert read_pairs(path) == [("01", "02"), ("1", "3"), ("1", "4")]
    path.write_text("id a,id b,same\n1,2,maybe\n")
    with pytest.raises(InvalidInput, match="pair 1 is answered 'maybe'"):
        read_labels(path)


def test_a_list_of_pairs_without_a_header_keeps_its_first_pair(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("acme,acme-inc,yes\n")
    assert read_labels(path) == [("acme", "acme-inc", True)]
    path.write_text("acme,acme-inc\nbolt,bolt-ltd\n")
    assert read_pairs(path) == [("acme", "acme-inc"), ("bolt", "bolt-ltd")]
    path.write_text("left_id,right_id,match\n")
    with pytest.raises(InvalidInput, match="a header and no records"):
        read_labels(path)
