"""Clustering in levels, with given matches in place of scored ones, so that components are large and sparse."""

import numpy as np
import pyarrow as pa
import pytest

from samegrain.matching.blocking.search import Pairs
from samegrain.matching.clustering import cluster
from samegrain.spark.auto import scoring
from samegrain.spark.parts import hash_texts
from tests.auto.test_rules import spread
from tests.spark.local import resolve

ROWS, PARTS = 1500, 5
IDS = pa.array([f"r{row}" for row in range(ROWS)])


@pytest.fixture
def clusters(monkeypatch):
    def of_matches(matches, tags=("",) * ROWS, **options):
        numbers = np.lexsort((IDS.to_pylist(), hash_texts(IDS) % PARTS)).argsort()
        left, right = numbers[matches].astype(np.int32).T

        def final_pairs(parts, model, post):
            return Pairs(left, right, np.full(len(left), 10, np.float32)).take(parts.home(left) == post.part)

        monkeypatch.setattr(scoring, "final_pairs", final_pairs)
        for name in {"must_match", "never_match"} & options.keys():
            options[name] = [(f"r{first}", f"r{second}") for first, second in options[name]]
        table = pa.table({"id": IDS, "tag": tags})
        return resolve([table], PARTS, on=["tag"], **options)[0]["cluster_id"].to_numpy()

    return of_matches


def random_matches(seed, count):
    pairs = np.random.default_rng(seed).integers(ROWS, size=(count, 2))
    return pairs[pairs[:, 0] != pairs[:, 1]]


@pytest.mark.parametrize(
    "matches", [np.arange(ROWS - 1)[:, None] + [0, 1], random_matches(0, ROWS), random_matches(1, 8 * ROWS)]
)
def test_components_are_exact(clusters, matches):
    found = clusters(matches, clustering="components")
    expected = cluster("components", ROWS, *matches.T, np.ones(len(matches)), cut=0)[0]
    assert len(set(found)) == len(set(expected)) == len(set(zip(found, expected, strict=True)))


def test_keep_first_is_exact_along_chains(clusters):
    order = np.lexsort((IDS.to_pylist(), hash_texts(IDS) % PARTS))
    starts = np.arange(ROWS)[np.arange(ROWS) % 30 < 29]
    matches = np.c_[starts, starts + 1]
    found = clusters(matches, clustering="keep-first")[order]
    expected = cluster("keep-first", ROWS, *order.argsort()[matches].T, np.ones(len(matches)), cut=0)[0]
    assert len(set(found)) == len(set(expected)) == len(set(zip(found, expected, strict=True)))


@pytest.mark.parametrize("method", ["components", "cohesive", "keep-first"])
def test_a_must_match_pair_does_not_join_what_other_rules_keep_apart(clusters, method):
    """Each end of such a pair matches a record, and those two are to stay apart."""
    first, second, third, fourth = np.arange(600).reshape(4, -1)
    matches = np.concatenate([np.c_[first, second], np.c_[third, fourth], random_matches(2, 3 * ROWS)])
    options = {"clustering": method, "must_match": np.c_[second, third]}

    found = clusters(matches, never_match=np.c_[first, fourth], **options)
    assert (found[second] == found[third]).all()
    assert (found[first] != found[fourth]).all()

    tags = ["north"] * 150 + [""] * 300 + ["south"] * 150 + [""] * (ROWS - 600)
    found = clusters(matches, tags, must_agree=["tag"], **options)
    assert (found[second] == found[third]).all()
    assert spread(found.tolist(), tags) == 1


def test_phones_that_differ_only_in_the_area_code_stay_apart(clusters):
    phones = ["402 731 8841", "", "212 731 8841"] * (ROWS // 3)
    options = {"must_agree": ["tag"], "kind": {"tag": "phone"}, "clustering": "components"}
    assert spread(clusters(random_matches(4, 2 * ROWS), phones, **options).tolist(), phones) == 1


def test_spellings_of_one_value_agree(clusters):
    phones = ["+1 402 555 0119", "(402) 555-0119"] * (ROWS // 2)
    chain = np.arange(ROWS - 1)[:, None] + [0, 1]
    matches = np.concatenate([chain, random_matches(3, ROWS)])
    assert len(set(clusters(matches, phones, must_agree=["tag"], kind={"tag": "phone"}, clustering="components"))) == 1
