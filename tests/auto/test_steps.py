"""Fit, index, score and recluster, as incremental loads and live matching use them."""

import hashlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from samegrain.errors import InvalidInput
from samegrain.matching.auto.clusters import recluster
from samegrain.matching.auto.fitting import fit_index
from samegrain.matching.auto.index import Index
from samegrain.matching.auto.pairs import scored_pairs
from samegrain.matching.columns.alignment import align
from samegrain.matching.columns.spellings import read_date, read_number
from samegrain.matching.compare import lexicon
from samegrain.matching.compare.fields import Reading
from samegrain.matching.compare.records import encode
from samegrain.matching.compare.strings import edits
from samegrain.matching.model import network, recipe
from samegrain.matching.model.model import MODEL_FORMAT
from samegrain.matching.model.stored import model_from_bytes, model_to_bytes
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from tests.auto.samples import f1, people, products, table

RUNNER = SerialRunner()


@pytest.fixture(scope="module", params=[people, products])
def fitted(request):
    records, entities = request.param()
    return records, entities, fit_index([records], Options(), RUNNER)


def encoded(index, records):
    return encode(index.model.fields, records, index.model.alignments[0], raw=False)


def same(a, b):
    return all(map(np.array_equal, a, b))


def neighbours(index, rows=None):
    return scored_pairs(index, RUNNER, rows).pairs


def alone(index, left, right):
    return index.model.score(index.records, left, index.records, right).scores


def test_a_record_queried_alone_finds_its_batch_matches(fitted):
    records, _, index = fitted
    pairs = neighbours(index)
    sure = pairs.take(np.argsort(-pairs.score)[:50])
    assert len(sure.left) == 50
    for left, right, score in zip(sure.left, sure.right, alone(index, sure.left, sure.right), strict=True):
        found = index.search(encoded(index, records.slice(left, 1)))
        assert found.score[found.right == right].tolist() == [score]


def test_a_pair_scores_the_same_from_either_end(fitted):
    index = fitted[2]
    left, right, _ = neighbours(index)
    assert np.array_equal(alone(index, right, left), alone(index, left, right))


def test_match_weights_settle_only_what_the_network_would(monkeypatch):
    records, _ = people()
    index = fit_index([records], Options(), RUNNER)
    monkeypatch.setattr("samegrain.matching.auto.learning.NETWORK_FIELDS", 0)
    hasty = fit_index([records], Options(), RUNNER)
    assert len(neighbours(hasty).left) < len(neighbours(index).left)
    assert f1(*(recluster(own, neighbours(own)).labels for own in (hasty, index))) > 0.985


def test_a_stored_model_scores_alike_and_holds_no_values(fitted):
    records, _, index = fitted
    stored = model_to_bytes(index.model)
    again = Index.build(model_from_bytes(stored), index.records)
    assert same(neighbours(again), neighbours(index))
    with np.load(io.BytesIO(stored)) as arrays:
        plain = b"".join(array.tobytes() for array in arrays.values())
    assert max(records[0].to_pylist(), key=len).lower().encode() not in plain


def test_a_damaged_model_is_refused(fitted):
    stored, crooked = model_to_bytes(fitted[2].model), io.BytesIO()
    with np.load(io.BytesIO(stored)) as arrays:
        np.savez(crooked, **dict(arrays) | {"values": np.zeros(0, np.uint8)})
    for damaged in (b"", stored[:500], crooked.getvalue()):
        with pytest.raises(InvalidInput, match="damaged"):
            model_from_bytes(damaged)


def test_a_grown_index_searches_as_a_built_one(fitted):
    records, _, index = fitted
    grown = Index.build(index.model, encoded(index, records.slice(0, 0)))
    for start, count in [(0, 900), (900, 10), (910, 1), (911, 0), (911, len(records))]:
        grown = grown.added(encoded(index, records.slice(start, count)))
        assert same(grown.search(index.records), Index.build(index.model, grown.records).search(index.records))
    assert same(grown.records, index.records)


def test_an_index_is_unchanged_by_what_is_made_from_it(fitted):
    records, _, index = fitted
    parent = index.added(encoded(index, records.slice(0, 1)))
    first, second = (parent.added(encoded(index, records.slice(start, 5))) for start in (10, 20))
    assert same(first.records.take(np.arange(parent.size, first.size)), encoded(index, records.slice(10, 5)))
    assert same(second.records.take(np.arange(parent.size, second.size)), encoded(index, records.slice(20, 5)))
    query = encoded(index, records.slice(0, 1))
    assert not {0, index.size} & set(parent.removed([0, index.size]).search(query).right)
    assert {0, index.size} <= set(parent.search(query).right)


def test_a_new_source_is_aligned_to_a_frozen_model():
    records, _ = people()
    index = fit_index([records], Options(), RUNNER)
    rows = [row for row in records.to_pylist() if all(row.values())][:200]
    source = table(
        nr=[str(number) for number in range(200)],
        tel=[row["phone"] for row in rows],
        nom=[f"{row['family']}, {row['given']}" for row in rows],
        ville=[row["town"] for row in rows],
    )
    assert align(source, index, ignore=["nr"]) == {
        "given": Reading(("nom",), "first-word"),
        "family": Reading(("nom",), "last-word"),
        "town": Reading(("ville",)),
        "phone": Reading(("tel",)),
    }


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text("abc", max_size=64), st.text("abc", max_size=64))
def test_edits_are_the_optimal_string_alignment_distance(a, b):
    x, y = (np.array([*map(ord, text)], np.uint16) for text in (a, b))
    with np.errstate(over="ignore"):
        assert edits(x, 0, len(x), y, 0, len(y), np.zeros(1024, np.uint64)) == OSA.distance(a, b)


@pytest.mark.parametrize(
    "text",
    ["1980-03-02", "19800302", "2/3/1980", "02.03.80", "2nd march 1980", "mar 2, 1980", "2 de marzo de 1980",
     "1980年3月2日", "1980-03-02t10:15:00z"],
)  # fmt: skip
def test_dates_are_read_in_their_usual_spellings(text):
    assert read_date(text) == "19800302"


def test_the_order_of_a_column_decides_only_doubtful_dates():
    dates = [read_date(text, month_first=True) for text in ("2/3/1980", "22/3/1980", "555-12-1234", "1.2.3")]
    assert dates == ["19800203", "19800322", None, None]


@pytest.mark.parametrize(
    ("text", "decimal_comma", "expected"),
    [
        ("$1,234.50", False, "1234.5"),
        ("1.234,50 €", False, "1234.5"),
        ("1 234", False, "1234"),
        ("1,234", False, "1234"),
        ("1,234", True, "1.234"),
        ("1.234", True, "1234"),
        ("-0.50", False, "-0.5"),
        ("007", False, "7"),
        ("12 main street", False, None),
    ],
)
def test_numbers_are_read_in_their_usual_spellings(text, decimal_comma, expected):
    assert read_number(text, decimal_comma) == expected


def test_new_networks_come_with_a_new_model_format():
    """Stored statistics belong to the networks and the lexicon that made them."""
    digest = hashlib.sha256(network.PATH.read_bytes() + lexicon.PATH.read_bytes()).hexdigest()[:16]
    assert (MODEL_FORMAT, recipe.FORMAT_VERSION, digest) == (2, 2, "0a9c7385bcc40582")
