"""Recipes, labels, constraints and explanations."""

import random
import re
from itertools import pairwise

import numpy as np
import pytest

from samegrain.errors import InvalidInput
from samegrain.matching.auto.explanation import explain_rows
from samegrain.matching.options import Options
from tests.auto.samples import catalogue, clusters, f1, people, products, run, table, word
from tests.support.runner import RecordingRunner


def halves(records):
    return records.slice(0, len(records) // 2), records.slice(len(records) // 2)


def with_notes(records):
    rng = random.Random(1)
    words = [word(rng) for _ in range(50)]
    return records.append_column("note", [[" ".join(rng.sample(words[:8], 2)) for _ in range(len(records))]])


CASES = {
    "products with notes": lambda: [with_notes(products()[0])],
    "people": lambda: [people()[0]],
    "products": lambda: [products()[0]],
    "linked people": lambda: halves(people()[0]),
    "linked products": lambda: halves(products(copies=(1, 1, 1, 1, 1, 1, 2))[0]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_recipe_replays_exactly(case):
    tables = CASES[case]()
    first = run(*tables, keep_pairs=True)
    again = run(*tables, keep_pairs=True, recipe=first.recipe)
    assert (again.rows, again.pairs, again.recipe) == (first.rows, first.pairs, first.recipe)


@pytest.mark.parametrize("case", CASES)
def test_the_result_does_not_depend_on_how_work_is_split(case, monkeypatch):
    tables = CASES[case]()
    whole, split = RecordingRunner(slots=1), RecordingRunner(slots=7)
    expected = run(*tables, runner=whole, keep_pairs=True, review=20)
    monkeypatch.setattr("samegrain.matching.auto.pairs._TASK_SECONDS", 1e-4)
    assert run(*tables, runner=split, keep_pairs=True, review=20) == expected
    assert all(len(a.tasks) < len(b.tasks) for a, b in zip(whole.stages[-2:], split.stages[-2:], strict=True))


def test_an_edited_recipe_is_obeyed():
    records = table(name=["Acme Ltd", "Acme Limited", "Globex Corp"])
    recipe = run(records).recipe
    assert clusters(records, recipe=recipe) == [1, 1, 2]
    assert clusters(records, recipe=recipe.replace("cut = 0.5", "cut = 1.0")) == [1, 2, 3]


def test_an_edited_weight_is_obeyed():
    records = table(name=["Acme Ltd", "Acme Ltd", "Globex Corp"])
    recipe = run(records).recipe
    assert clusters(records, recipe=re.sub(r"\bequal = .*", "equal = -100", recipe)) == [1, 2, 3]


def test_a_field_can_be_deleted_from_a_recipe():
    records, entities = people()
    recipe = run(records).recipe
    shorter = recipe[: recipe.index("[fields.phone]")] + recipe[recipe.index("[search]") :]
    assert f1(clusters(records.drop_columns("phone"), recipe=shorter), entities) > 0.95


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 2", "version = 3", "newer Samegrain"),
        ("version = 2", "", "version is missing"),
        ("version = 2", "version = = 2", "not TOML"),
        ("cut = 0.5", "cut = nan", "cut cannot be nan"),
        ("cut = 0.5", "cut = true", "cut cannot be True"),
        ("cut = 0.5", "cutt = 0.5", "Did you mean 'cut'"),
        ('kind = "text"', 'kind = "txt"', "fields.name.kind cannot be 'txt'"),
        ('"name",', '"nmae",', "no column 'nmae', which the recipe reads"),
        ("budget = ", "budget = 99999", "search.budget cannot be"),
        ('learned = "', 'learned = "AAAA', "learned is damaged"),
        ("name = 6", "name = 0", "each part of a key"),
    ],
)
def test_a_bad_recipe_is_refused_by_name(old, new, message):
    records = table(name=["Acme Ltd", "Globex Corp"])
    recipe = run(records).recipe
    assert old in recipe
    with pytest.raises(InvalidInput, match=message):
        run(records, recipe=recipe.replace(old, new))


def test_a_recipe_for_one_table_does_not_link_two():
    records = table(name=["Acme Ltd", "Globex Corp"])
    with pytest.raises(InvalidInput, match="deduplicating one table"):
        run(records, records, recipe=run(records).recipe)


@pytest.mark.parametrize("clustering", ["cohesive", "components", "keep-first"])
def test_must_and_never_outrank_the_model(clustering):
    records = table(id=list("abcde"), name=["Acme Ltd", "Acme Ltd", "Acme Ltd", "Globex Corp", "Initech Inc"])
    result = run(records, id="id", must_match=[("d", "e")], never_match=[("a", "c")], clustering=clustering)
    assert result.rows["cluster_id"].to_pylist() == [1, 1, 2, 3, 3]
    assert result.rows["match_score"].to_pylist()[2:] == [None, 1, 1]


def test_contradictory_pairs_are_refused():
    with pytest.raises(InvalidInput, match="must-match pairs join"):
        run(table(name=list("abc")), must_match=[(1, 2), (2, 3)], never_match=[(1, 3)])


def test_blocks_limit_what_is_compared():
    records = table(name=["Acme Ltd"] * 600, shop=[str(row % 300) for row in range(600)], till=list("ab") * 300)
    assert clusters(records, on=["name"], block=["shop"]) == [*range(1, 301)] * 2
    assert clusters(records.slice(0, 6), on=["name"], block=["shop", "till"]) == [1, 2] * 3


def test_labels_correct_pairs_that_were_not_labelled():
    records, entities = products(1500)
    # To this user, colours and sizes of one line are the same product, which no model could have guessed.
    lines = [re.sub(r" (black|white|red|\d.*)$", "", title) for (title,) in catalogue(1500, random.Random(1))]
    truth = np.unique(lines, return_inverse=True)[1][entities]
    before = after = run(records, review=30)
    order = np.argsort(truth, kind="stable")
    parted = [(a, b) for a, b in pairwise(order.tolist()) if truth[a] == truth[b] and entities[a] != entities[b]]
    asked = random.Random(1).sample(parted, 30)
    for _ in range(3):
        asked += [(row["left_row"], row["right_row"]) for row in after.review.to_pylist()]
        after = run(records, labels=[(a + 1, b + 1, bool(truth[a] == truth[b])) for a, b in asked], review=30)
    assert f1(after.rows["cluster_id"], truth) > f1(before.rows["cluster_id"], truth) + 0.1
    assert len(set(asked)) == 120


@pytest.mark.parametrize("make", [people, products])
def test_an_explanation_adds_up_to_the_batch_score(make):
    records, _ = make(150)
    result = run(records, review=5)
    for pair in result.review.to_pylist():
        found = explain_rows([records], Options(recipe=result.recipe), pair["left_row"], pair["right_row"])
        assert found.probability == pair["score"]
        assert found.prior_bits + sum(part.bits for part in found.evidence) == pytest.approx(found.bits, abs=0.01)
        assert found.evidence[0].left == records[0][pair["left_row"]].as_py()
    assert len(result.review) == 5


@pytest.mark.parametrize("case", ["people", "linked products"])
def test_the_output_the_pairs_and_an_explanation_show_one_score(case):
    tables = CASES[case]()
    result = run(*tables, keep_pairs=True)
    ids, scores = (result.rows[name].to_pylist() for name in ("cluster_id", "match_score"))
    alone = [pair for pair in result.pairs.to_pylist() if ids.count(ids[pair["left_row"]]) == 2]
    weakest = min(alone, key=lambda pair: pair["score"])
    found = explain_rows(tables, Options(), weakest["left_row"], weakest["right_row"])
    assert found.probability == weakest["score"] == scores[weakest["left_row"]]
