"""Explicit resolutions from tables to results."""

import dataclasses
import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pytest
from rapidfuzz.distance import Jaro

from samegrain.errors import InvalidInput, LimitExceeded
from samegrain.matching.clustering import cluster
from samegrain.matching.explicit import search
from samegrain.matching.options import CLUSTERINGS, Options
from samegrain.matching.pipeline import resolve
from samegrain.matching.resolution import Resolution, row_table
from tests.support.runner import RecordingRunner


def run(*columns, runner=None, **options):
    options = Options(**{"scorer": "jaro", "threshold": 0.85} | options)
    return resolve([pa.table(each) for each in columns], options, runner or RecordingRunner())


def clusters(*columns, **options):
    return run(*columns, **options).rows["cluster_id"].to_pylist()


def random_words(count, alphabet="abcdefghijklmnopqrstuvwxyz"):
    letters = np.random.default_rng(1).choice(np.frombuffer(alphabet.encode(), np.uint8), (count, 24))
    return pa.array(letters.view("S24").ravel()).cast(pa.string())


def test_a_small_table():
    found = run({"name": ["Jon Smith", "Mary", None, "JOHN  SMÍTH ", "", " ", "mary"]}, review=5)
    score = pytest.approx(Jaro.similarity("jon smith", "john smith"))
    assert found.rows.to_pydict() == {
        "cluster_id": [1, 2, 3, 1, 4, 5, 2],
        "match_score": [score, 1, None, score, None, None, 1],
    }
    assert found.review.to_pylist() == [{"left_row": 0, "right_row": 3, "score": score}]
    assert (found.summary["clusters"], found.summary["matches"], sum(found.summary["histogram"])) == (5, 2, 2)
    assert found.summary["notes"] == ["3 of the rows had nothing in name, and matched nothing."]
    assert Resolution.from_parts(found.tables(), found.to_json()) == found


def test_raw_folds_neither_text_nor_keys():
    table = {"name": ["ÉCOLE", "ecole", "ecole"], "city": ["Paris", "Paris", "PARIS"]}
    assert clusters(table, block="city") == [1, 1, 1]
    assert clusters(table, block="city", raw=True) == [1, 2, 3]


def test_several_columns_are_joined():
    table = {"first": ["Ann", None, "Ann", None], "last": ["Lee", "Ann Lee", "Roe", None]}
    assert clusters(table, on=["first", "last"], threshold=1) == [1, 1, 2, 3]


@pytest.mark.parametrize("clustering", CLUSTERINGS)
@pytest.mark.parametrize("rows", [[], [None], ["one"]])
def test_tables_with_nothing_to_compare(clustering, rows):
    table = {"name": pa.array(rows, pa.string())}
    assert clusters(table, clustering=clustering, keep_pairs=True, review=1) == [1] * len(rows)
    assert clusters(table, {"name": ["x", "x"]}, clustering=clustering, keep_pairs=True) == [1, 2, 3][: len(rows) + 2]


@pytest.mark.parametrize("clustering", CLUSTERINGS)
@pytest.mark.parametrize("duplicates", ["one table", "both", "none", "left", "right"])
def test_passes_and_copies_give_what_comparing_row_by_row_gives(clustering, duplicates):
    for seed in range(12):
        rng = random.Random(seed)
        words = ["".join(rng.choices("abcd", k=rng.randint(3, 9))) for _ in range(15)]
        rows = [(rng.choice([*words, ""]), rng.choice(["x", "y", ""]), rng.choice([1, 2, None])) for _ in range(60)]
        linking = duplicates != "one table"
        n_left, duplicates_option = (25, duplicates) if linking else (None, None)
        expected = [
            (i, j, score)
            for (i, a), (j, b) in itertools.combinations(enumerate(rows), 2)
            if a[0] and b[0] and (not linking or i < n_left <= j)
            if (a[1] and a[1] == b[1]) or (a[2] and (a[2], a[0][0]) == (b[2], b[0][0]))
            if (score := Jaro.similarity(a[0], b[0])) >= 0.75 - 1e-9
        ]
        table = pa.table(list(map(list, zip(*rows, strict=True))), names=["text", "city", "zip"])
        found = run(
            *([table[:n_left], table[n_left:]] if linking else [table]),
            on="text",
            block=["city", "zip + prefix(text, 1)"],
            threshold=0.75,
            clustering=clustering,
            duplicates=duplicates_option,
            keep_pairs=True,
        )
        assert [tuple(pair.values()) for pair in found.pairs.to_pylist()] == expected
        assert found.summary["matches"] == len(expected)
        if clustering != "cohesive":  # which may break a tie between copies and the rows that match them equally well
            columns = map(np.array, zip(*expected, strict=True))
            plain = cluster(clustering, len(rows), *columns, cut=0.75, n_left=n_left, duplicates=duplicates_option)
            assert found.rows == row_table(*plain)


def test_the_result_does_not_depend_on_the_runner():
    table = {"text": random_words(4000, "abcdefgh")}
    runners = [RecordingRunner(1), RecordingRunner(50), RecordingRunner(2, whole_blocks=True)]
    first, *others = [run(table, threshold=0.82, keep_pairs=True, review=9, runner=runner) for runner in runners]
    assert first.summary["matches"] > 1000
    assert len({len(runner.stages[0].tasks) for runner in runners}) == 3
    assert others == [first, first]


def test_linking_columns_of_different_names_and_types():
    left = {"name": ["Acme Ltd", "Bolt", "Bolt"], "zip": [1000, 2000, 2000]}
    right = {"Company": ["ACME LTD.", "Acme Ltd", "Acme Ltd"], "post code": ["1000", "3000", "1000"]}
    options = {"on": "name=company", "block": "zip=post code"}
    assert clusters(left, right, **options) == [1, 2, 3, 1, 4, 1]
    assert clusters(left, right, **options, duplicates="none") == [1, 2, 3, 4, 5, 1]


def test_must_and_never_pairs_single_out_copies():
    table = {"id": [7, 8, 9, 10], "name": ["ann", "ann", "bob", "eve"]}
    assert clusters(table, id="id", never_match=[(7, 8)], must_match=[(9, 10)]) == [1, 2, 3, 3]
    assert clusters(table, on="name", never_match=[(1, 2)]) == [1, 2, 3, 4]
    assert clusters(table, table, id="id", must_match=[(9, 10)]) == [1, 1, 2, 2, 1, 1, 2, 2]
    with pytest.raises(InvalidInput, match="'11', which is no record"):
        run(table, id="id", must_match=[(7, 11)])
    with pytest.raises(InvalidInput, match="id of several records"):
        run(table, id="name", on="id", must_match=[("ann", "bob")])


@pytest.mark.parametrize("clustering", CLUSTERINGS)
def test_identical_rows_are_never_compared(clustering):
    table, runner = {"text": ["same"] * 200_000}, RecordingRunner()
    assert set(clusters(table, clustering=clustering, runner=runner)) == {1}
    assert not runner.stages
    assert run(table, table, clustering=clustering).summary["matches"] == 200_000**2
    with pytest.raises(LimitExceeded, match="Leave out --pairs"):
        run(table, keep_pairs=True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"threshold": 0.5}, "TOO_MANY_MATCHES"), ({"scorer": "wratio", "threshold": 0.6}, "TOO_MANY_PAIRS")],
)
def test_a_job_that_would_explode_is_refused_before_any_task(options, reason):
    runner = RecordingRunner()
    with pytest.raises(LimitExceeded, match="--block") as refusal:
        run({"text": random_words(300_000)}, runner=runner, **options)
    assert (refusal.value.reason, runner.stages) == (reason, [])


def test_matches_that_the_sample_missed_still_stop_the_job(monkeypatch):
    monkeypatch.setattr(search, "MAX_MATCHES", 100)
    with pytest.raises(LimitExceeded, match="Over 100 pairs"):
        run({"text": random_words(200)}, threshold=0.3)


def test_headers_are_found_regardless_of_case_and_spacing():
    assert clusters({" Full  Name ": ["a", "a"], "x": [1, 2]}, on="full name") == [1, 1]
    assert clusters({"Name": ["a", "a"], "name": ["b", "c"]}, on="name") == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "titel"}, "no column 'titel'. Did you mean 'title'"),
        ({"on": "zzz"}, "Choose from 'title', "),
        ({"on": "NAME"}, "could mean 'Name' and 'name'"),
        ({"on": "title", "id": "key"}, "no column 'key'"),
        ({"on": "title", "block": "prefix(tile, 3)"}, "Did you mean 'title'"),
        ({}, "with --on"),
        ({"on": "title", "duplicates": "none"}, "only when linking"),
        ({"scorer": "jarowinkler"}, "Did you mean 'jaro_winkler'"),
        ({"clustering": "component"}, "Did you mean 'components'"),
        ({"threshold": 90}, "between 0 and 1,"),
        ({"threshold": float("nan")}, "between 0 and 1,"),
        ({"threshold": "0.9"}, "threshold must be of type number"),
        ({"threshold": None}, "needs a threshold"),
        ({"on": [3]}, "names of columns"),
        ({"must_match": ["ab"]}, "must be .record, record."),
        ({"must_match": 5}, "must be .record, record."),
        ({"review": -1}, "0 or more"),
        ({"recipe": ""}, "automatic mode"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(InvalidInput, match=message):
        run({"title": ["a"], "Name": ["b"], "name": ["c"]}, **options)


def test_options_survive_json_and_refuse_a_newer_version():
    options = Options(on="a", scorer="Token-Set-Ratio", threshold=85, must_match=[[1, 2]])
    assert (options.scorer, options.threshold, options.must_match) == ("token_set_ratio", 0.85, (("1", "2"),))
    assert Options.from_json(options.to_json()) == options == dataclasses.replace(options)
    with pytest.raises(InvalidInput, match="newer"):
        Options.from_json(json.dumps({"version": 2}))
