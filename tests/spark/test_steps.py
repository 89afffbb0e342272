"""The steps between parts, with far smaller parts than Spark would get."""

import random

import numpy as np
import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput
from samegrain.spark import post
from tests.auto import samples
from tests.auto.samples import PERSON, dirty, f1, from_rows, mistype, people, population, products
from tests.auto.test_rules import cut_up, spread, tagged
from tests.spark.local import resolve


def named(table):
    return table.append_column("id", pa.array([f"r{row}" for row in range(len(table))]))


def clusters(*tables, parts=5, **options):
    return resolve(tables, parts, **options)[0]["cluster_id"].to_numpy()


@pytest.mark.parametrize("tables", [1, 2, 3])
@pytest.mark.parametrize("make", [people, products])
def test_it_finds_what_the_embedded_run_does(make, tables):
    records, entities = make()
    inputs = cut_up(named(records), tables)
    embedded, left_rows = samples.clusters(*inputs, id="id"), len(inputs[0]) if tables == 2 else None
    assert f1(clusters(*inputs), embedded, left_rows) > 0.97
    assert f1(clusters(*inputs, parts=1), entities, left_rows) > f1(embedded, entities, left_rows) - 0.02


def test_the_order_of_rows_and_of_messages_does_not_matter():
    records = named(people(copies=(1, 2, 3, 30))[0])
    order = np.random.default_rng(0).permutation(len(records))
    assert resolve([records.take(order)], 6, seed=1)[0] == resolve([records], 6, seed=2)[0].take(order)


def test_no_kept_message_is_larger_than_a_piece(monkeypatch):
    records = named(people()[0])
    whole = resolve([records], 2)[0]
    monkeypatch.setattr(post, "PIECE_BYTES", 1000)
    rows, resolved = resolve([records], 2)
    assert rows == whole
    assert max(map(len, resolved.clusters.table["data"].to_pylist())) == 1000


def test_only_a_row_that_is_alone_has_no_score():
    rows, resolved = resolve([named(people(copies=(1, 2, 40))[0])], 9)
    _, places, sizes = np.unique(rows["cluster_id"], return_inverse=True, return_counts=True)
    scores = rows["match_score"].to_numpy()
    assert np.array_equal(np.isnan(scores), sizes[places] == 1)
    assert np.nanmin(scores) >= 0.5
    assert resolved.summary["clusters"] == len(sizes)


@pytest.mark.parametrize("seed", range(8))
def test_rules_hold_for_whole_clusters(seed):
    records, rng = tagged(seed)
    inputs, options = (
        cut_up(named(records), 1 + seed % 3),
        {"threshold": rng.choice([0.5, 0.01]), "identifier": ["card"]},
    )
    assert spread(records["card"].to_pylist(), clusters(*inputs, **options)) == 1
    rows, resolved = resolve(inputs, 5, must_agree=["tax"], **options)
    assert spread(rows["cluster_id"].to_pylist(), records["tax"].to_pylist()) == 1
    assert any("gave way" in note for note in resolved.summary["notes"])


@pytest.mark.parametrize("seed", range(4))
def test_listed_pairs_and_labels_are_obeyed(seed):
    (records, entities), rng = people(40, copies=(1, 30), seed=seed), random.Random(seed)
    members = [np.flatnonzero(entities == entity) for entity in range(40)]
    never = [rng.sample([*own], 2) for own in members[:20] if len(own) > 1]
    must = [(first[0], second[0]) for first, second in zip(members[20::2], members[21::2], strict=True)]

    def ids(pairs, *more):
        return [(f"r{left}", f"r{right}", *more) for left, right in pairs]

    labels = ids(must[:2], True) + ids(never[:2], False)
    found = clusters(named(records), parts=8, must_match=ids(must[2:]), never_match=ids(never[2:]), labels=labels)
    assert all(found[left] == found[right] for left, right in must)
    assert all(found[left] != found[right] for left, right in never)


def test_review_asks_no_pair_again():
    records = named(products()[0])

    def asked(**options):
        rows, resolved = resolve([records], 3, review=12, **options)
        ids = dict(zip(rows["row"].to_pylist(), rows["id"].to_pylist(), strict=True))
        return [(ids[left], ids[right]) for left, right, _ in zip(*resolved.review, strict=True)]

    first = asked()
    second = asked(must_match=first[:1], never_match=first[1:2], not_sure=[*first[2:], ("gone", "r1")])
    assert len({*first}) == len({*second}) == 12
    assert not {*first} & {*second}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"must_match": [("r1", "r99999")]}, "UNKNOWN_RECORD"),
        ({"must_match": [("r1", "r2"), ("r2", "r3")], "never_match": [("r1", "r3")]}, "CONTRADICTORY_PAIRS"),
    ],
)
def test_wrong_pairs_are_refused(options, reason):
    with pytest.raises(InvalidInput) as raised:
        clusters(named(people(20)[0]), **options)
    assert raised.value.reason == reason


def test_a_part_may_be_empty():
    assert len(set(clusters(*[named(people(20)[0][:1])] * 3, parts=7))) == 1


def test_a_repeated_id_is_refused():
    records = named(people(20)[0])
    with pytest.raises(InvalidInput, match="'r3' names several records"):
        clusters(pa.concat_tables([records, records[3:4]]))


@pytest.mark.parametrize("blocks", [["town"], ["town", "prefix(family, 3) + born"]])
def test_only_records_that_share_a_block_are_compared(blocks):
    records = named(people()[0])
    assert f1(clusters(records, block=blocks), samples.clusters(records, id="id", block=blocks)) > 0.98
    assert len(set(clusters(records, block=blocks))) > len(set(clusters(records)))


@pytest.mark.parametrize(("tables", "options"), [(2, {"duplicates": "none"}), (3, {"duplicates": "none"})])
def test_a_table_without_duplicates_has_one_row_in_a_cluster(tables, options):
    inputs = cut_up(named(people(60, copies=(2, 3, 40))[0]), tables)
    found = np.split(clusters(*inputs, parts=7, **options), np.cumsum([*map(len, inputs)])[:-1])
    assert all(len(set(own)) == len(own) for own in found)
    assert len({*found[0]} & {*found[1]}) > 20


def test_a_pair_that_lost_to_a_rival_is_not_counted_as_a_match():
    rows, resolved = resolve(cut_up(named(people(60, copies=(3, 4))[0]), 2), 3, duplicates="none")
    assert resolved.summary["matches"] == len(rows) - resolved.summary["clusters"] > 0


def test_an_identifier_that_unlike_records_share_is_not_obeyed():
    records, entities = people(1500)
    cards = pa.array(["4417 1234" if row % 2 else "" for row in range(len(records))])
    rows, resolved = resolve([named(records.append_column("card", cards))], 6, identifier=["card"])
    assert f1(rows["cluster_id"], entities) > 0.9
    assert "not obeyed" in resolved.summary["notes"][0]


def skewed(kind, rows):
    """A tenth of the rows have one phone, are one record, or are one person spelled in many ways."""
    rng = random.Random(3)
    [one, *others] = population(rows * 9 // 10 + 1, rng)
    tenth = {
        "key": lambda: [[*own[:5], one[5]] for own in population(rows // 10, rng)],
        "copies": lambda: [one] * (rows // 10),
        "variants": lambda: [[*one[:3], mistype(one[3], rng), *dirty(one[4:], rng)] for _ in range(rows // 10)],
    }[kind]()
    return from_rows(PERSON, tenth + others)


def largest_task(resolved):
    """But for counting, whose sample has a fixed size."""
    return max(size for step, size in resolved.clusters.largest.items() if step != "count")


@pytest.fixture(scope="module")
def largest_without_skew():
    records = from_rows(PERSON, population(36_000, random.Random(3)))
    return largest_task(resolve([named(records)], 36, recipe=fixed_search())[1])


@pytest.mark.parametrize("kind", ["key", "copies", "variants"])
def test_skew_makes_no_task_much_larger(kind, largest_without_skew):
    rows, resolved = resolve([named(skewed(kind, 36_000))], 36, recipe=fixed_search())
    tenth = rows["cluster_id"].to_numpy()[:3600]
    assert len(set(tenth)) > 3240 if kind == "key" else np.bincount(tenth).max() > 3564
    assert largest_task(resolved) < 1.5 * largest_without_skew


def fixed_search():
    """The effort of a large table, so that small ones can be compared."""
    recipe = samples.run(people()[0]).recipe
    return (
        recipe[: recipe.index("[search]")]
        + '[search]\nwords = 0\nbudget = 40\npatience = 3\nkeys = [{phone = "all"}, {born = "all"}, {family = "all"}]'
    )


def test_many_rows_link_to_one():
    left = skewed("copies", 10_000)
    found = clusters(named(left), named(pa.concat_tables([left[:1], left[2000:4000]])), parts=24)
    assert set(found[:1000]) == {found[10_000]}
