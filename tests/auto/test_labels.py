"""Which pairs are asked, what answers teach, and what a random sample says."""

import random
from dataclasses import replace

import numpy as np
import pytest

from samegrain.errors import InvalidInput
from samegrain.matching.auto.fitting import index_tables
from samegrain.matching.auto.pairs import candidates
from samegrain.matching.evaluation import compare
from samegrain.matching.labels.estimates import draw_sample, estimate
from samegrain.matching.labels.learning import searching_for
from samegrain.matching.labels.pool import Pool
from samegrain.matching.model import recipe
from samegrain.matching.model.network import load_networks
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner
from tests.auto.samples import f1, from_rows, people, run, with_gaps, word
from tests.support.runner import RecordingRunner


@pytest.fixture(scope="module")
def gappy():
    return with_gaps(*people(500, household=3))


def asked(result):
    return [(pair["left_row"], pair["right_row"]) for pair in result.review.to_pylist()]


def answered(records, is_match, rounds=4):
    labels, result = [], run(records, review=10)
    for _ in range(rounds):
        labels += [(left + 1, right + 1, bool(is_match(left, right))) for left, right in asked(result)]
        result = run(records, labels=labels, review=10)
    return result, labels


def test_questions_are_on_both_sides_of_the_threshold_and_are_not_repeated(gappy):
    records, _ = gappy
    first = run(records, review=20)
    assert 4 <= sum(score >= 0.5 for score in first.review["score"].to_pylist()) <= 16
    unsure = [(left + 1, right + 1) for left, right in asked(first)]
    again = run(records, review=1000, not_sure=unsure)
    assert again.rows == first.rows and len({*asked(again), *asked(first)}) == 1020


def test_answers_teach_which_columns_matter(gappy):
    records, entities = gappy
    # To this user a household is one thing, so the given name and the date of birth say nothing.
    households = entities // 3
    before, (after, _) = run(records), answered(records, lambda a, b: households[a] == households[b])
    assert f1(after.rows["cluster_id"], households) > f1(before.rows["cluster_id"], households) + 0.15


def test_any_answers_to_the_questions_can_be_obeyed_and_a_recipe_replays_them(gappy):
    records, rng = gappy[0], random.Random(1)
    result, labels = answered(records, lambda *_: rng.random() < 0.6)
    clusters = [None, *result.rows["cluster_id"].to_pylist()]
    assert all((clusters[left] == clusters[right]) == match for left, right, match in labels)
    replayed = run(records, recipe=result.recipe, labels=labels, runner=RecordingRunner(slots=7))
    assert "\ntaught = " in result.recipe and (replayed.rows, replayed.recipe) == (result.rows, result.recipe)


def test_a_match_that_the_search_missed_adds_a_key_that_finds_others():
    rng = random.Random(1)
    rows = [[word(rng), word(rng)] for _ in range(100)]
    records = from_rows(["name", "alias"], rows + [[word(rng), alias] for _, alias in rows])
    given = recipe.loads(run(records).recipe)
    given = given._replace(search=replace(given.search, keys=((("name", 3),),), words=0))

    def found(index):
        pairs = candidates(index, SerialRunner(), "all", np.arange(100)).pairs
        return int((pairs.right - pairs.left == 100).sum())

    index = index_tables([records], given._replace(learned=None), None, load_networks())
    assert found(index) < 10 and found(searching_for(index, SerialRunner(), np.array([[0, 100]]))) == 100


@pytest.mark.parametrize("linking", [False, True])
def test_the_intervals_hold_the_truth_nine_times_in_ten(gappy, linking):
    records, entities = gappy
    split = len(records) // 2 * linking
    result = run(*([records[:split], records[split:]] if split else [records]), keep_pool=True, threshold=0.3)
    clusters, pool = result.rows["cluster_id"].to_numpy(), Pool.from_table(result.pool)
    truth = compare(clusters, entities, np.arange(len(records)) >= split if split else None).pairwise
    found = []
    for seed in range(100):
        left, right, weights = draw_sample(clusters, split, pool, 100, np.empty((0, 2), np.int64), seed)
        assert len({*zip(left, right, strict=True)}) == 100 and (not split or left.max() < split <= right.min())
        found.append(estimate(clusters[left] == clusters[right], entities[left] == entities[right], weights))
    assert 0.5 < truth.precision < 0.97
    assert sum(own["precision"]["low"] <= truth.precision <= own["precision"]["high"] for own in found) >= 85
    assert np.mean([own["precision"]["high"] - own["precision"]["low"] for own in found]) < 0.25
    # Recall cannot see the matches that were no candidates.
    assert truth.recall - 0.03 < np.median([own["recall"]["value"] for own in found]) < truth.recall + 0.2


def test_a_sample_measures_only_the_result_that_it_was_drawn_from(sg, gappy):
    records, entities = gappy
    first = sg.dedupe(records, review_sample=40)
    form = [{name.replace("_f", " F"): value for name, value in row.items()} for row in first.review.to_pylist()]
    for row in form:
        row["match"] = "yes" if entities[row["left_id"] - 1] == entities[row["right_id"] - 1] else "no"
    form[0]["match"], gone = "Not sure", [{"left_id": 1, "right_id": 10**6, "match": "?"}]
    result = sg.dedupe(records, labels=[form, form, gone], review=500)
    assert result.summary["estimate"]["answers"] == 39 and "never put forward" in result.describe()
    pairs = {(row["left_id"], row["right_id"]) for row in form}
    assert result.table == first.table
    assert not any((row["left_id"], row["right_id"]) in pairs for row in result.review.to_pylist())

    changed = sg.dedupe(records, labels=form, identifier="town")
    assert "estimate" not in changed.summary and "the result has changed" in changed.describe()
    assert sg.dedupe(records, labels=form[1:], threshold=0.6, review_sample=50).review == (
        sg.dedupe(records, threshold=0.6, review_sample=50).review
    )
    with pytest.raises(InvalidInput, match="both yes and no"):
        sg.dedupe(records, labels=[[form[1] | {"match": answer}] for answer in ("yes", "no")])


def test_the_estimate_counts_the_pairs_that_were_confirmed_and_so_not_drawn(gappy):
    records, entities = gappy
    pairs = run(records, keep_pairs=True, threshold=0.2).pairs.to_pylist()
    true = [
        (own["left_row"] + 1, own["right_row"] + 1)
        for own in pairs
        if entities[own["left_row"]] == entities[own["right_row"]]
    ]
    options = {"threshold": 0.2, "must_match": true}
    result = run(records, review_sample=100, **options)
    sample = [
        (left + 1, right + 1, bool(entities[left] == entities[right]), *rest)
        for left, right, _, *rest in map(dict.values, result.review.to_pylist())
    ]
    found = run(records, sample=sample, **options).summary["estimate"]["precision"]
    truth = compare(result.rows["cluster_id"].to_numpy(), entities).pairwise.precision
    assert found["value"] == pytest.approx(truth, abs=0.06) and truth < 0.9


@pytest.mark.parametrize("weight", [0, -1, float("nan"), float("inf"), "3"])
def test_a_sampled_pair_needs_a_positive_weight(weight):
    with pytest.raises(InvalidInput, match="positive stands_for"):
        Options(sample=[("1", "2", True, weight, "r0")])
