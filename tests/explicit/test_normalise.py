import itertools
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.matching.normalise import code_points, fold, fold_text


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("  José\t\u00a0GARCÍA\n", "jose garcia"),
        ("Straße ẞ", "strasse ss"),
        ("İSTANBUL ılık", "istanbul ilik"),
        ("Łódź Søren Æsir Đặng", "lodz soren aesir dang"),
        ("ΟΔΥΣΣΕΎΣ οδυσσεύς", "οδυσσευσ οδυσσευσ"),
        ("ＡＢＣ１２ ﬁ ｶﾞ", "abc12 fi ガ"),
        ("مُحَمَّـد ٤٢", "محمد 42"),
        ("O’Neil–Smith\u200b", "o'neil-smith"),
        ("किताब ที่ 한국 ガ", "किताब ที่ 한국 ガ"),
    ],
)
def test_folding(text, folded):
    assert fold_text(text) == folded


def test_every_character_folds_as_its_other_forms_do_and_only_once():
    for character in map(chr, [*range(0x3400), *range(0xAC00, 0xAD00), *range(0xFB00, 0x10000)]):
        folded = fold_text(character)
        forms = [unicodedata.normalize(form, character) for form in ("NFC", "NFD", "NFKC")]
        assert {fold_text(form) for form in [*forms, folded]} == {folded}, hex(ord(character))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.text(max_size=8) | st.text("aB \t\x1f\u0301", max_size=5)))
def test_a_column_folds_as_its_values_do(values):
    column = fold(pa.chunked_array([values[:2], values[2:]], pa.string()))
    assert column.to_pylist() == [fold_text(value or "") or None for value in values]
    characters, offsets = code_points(column[1:])
    texts = ["".join(map(chr, characters[start:stop])) for start, stop in itertools.pairwise(offsets)]
    assert texts == [value or "" for value in column[1:].to_pylist()]
