"""A scorer on Spark gives what the embedded run gives for the same rows in the same order."""

import random

import numpy as np
import pyarrow as pa
import pytest

from samegrain.errors import LimitExceeded
from samegrain.matching.explicit import search
from samegrain.spark.explicit import tiles
from samegrain.spark.explicit.pipeline import IN_PIECES
from samegrain.spark.parts import hash_texts
from tests.auto.samples import run
from tests.spark.local import resolve


def names(rng, count, parts, prefix="r"):
    """Short chains of near spellings, with copies and blanks, in the order that Spark numbers them."""
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyzé𝔸ж", k=12)) for _ in range(60)]
    rng = random.Random(f"{prefix}{rng.random()}")

    def spelled():
        word = [*rng.choice(words)]
        for _ in range(rng.randrange(3)):
            word[rng.randrange(12)] = rng.choice("xy")
        return "".join(word) if rng.random() > 0.05 else rng.choice(["", None])

    ids = pa.array([f"{prefix}{row}" for row in range(count)])
    columns = {"name": [spelled() for _ in ids], "town": rng.choices(["a", "b", ""], [8, 1, 1], k=count)}
    return pa.table({"id": ids, **columns}).take(np.lexsort((ids.to_pylist(), hash_texts(ids) % parts)))


def listed_pairs(rows, resolved):
    """As places in the tables."""
    members = {}
    for place, record in enumerate(rows["record"].to_pylist()):
        members.setdefault(record, []).append(place)
    pairs = [pair for table in resolved.clusters.collect().objects("pairs") for pair in table.to_pylist()]
    return sorted(
        (min(left, right), max(left, right))
        for pair in pairs
        for left in members[pair["left"]]
        for right in members[pair["right"]]
        if pair["left"] != pair["right"] or left < right
    )


@pytest.mark.parametrize("seed", range(30))
def test_it_gives_the_embedded_result(seed):
    rng, linking = random.Random(seed), seed % 2
    parts = rng.choice([1, 3, 7])
    tables = [names(random.Random(seed), count, parts, prefix) for prefix, count in (("l", 400), ("r", 250))]
    tables = tables[: 1 + linking]
    ends = [[(f"l{rng.randrange(200)}", f"{'lr'[linking]}{row}") for row in range(at, at + 5)] for at in (200, 210)]
    options = {
        "on": ["name"],
        "scorer": rng.choice(["levenshtein", "jaro_winkler", "token_sort_ratio", "wratio"]),
        "threshold": rng.choice([0.83, 0.9, 1]),
        "block": rng.choice([[], ["town"], ["prefix(name, 1)", "town", "suffix(name, 2) + town"]]),
        "clustering": ["cohesive", "components", "keep-first"][seed % 3],
        "duplicates": rng.choice([None, "none", "left", "right"]) if linking else None,
        "must_match": ends[0],
        "never_match": ends[1] if seed > 15 else [],
        "keep_pairs": True,
        "review": 9,
    }
    rows, resolved = resolve(tables, parts, **options)
    expected = run(*tables, id="id", **options)
    found, wanted = (own["cluster_id"].to_pylist() for own in (rows, expected.rows))
    assert len({*found}) == len({*wanted}) == len({*zip(found, wanted, strict=True)})
    assert rows["match_score"].to_pylist() == pytest.approx(expected.rows["match_score"].to_pylist(), abs=1e-6)
    assert listed_pairs(rows, resolved) == [*zip(*expected.pairs.select([0, 1]).to_pydict().values(), strict=True)]
    assert resolved.review[2] == pytest.approx(expected.review["score"].to_numpy(), abs=1e-6)
    for name in expected.summary.keys() - {"compared", "notes"}:
        assert resolved.summary[name] == expected.summary[name]
    assert IN_PIECES not in resolved.summary["notes"]


@pytest.mark.parametrize("tables", [1, 2])
def test_a_loose_component_that_no_task_holds_is_not_chained_into_one_cluster(tables):
    rng = random.Random(0)
    words = sorted({"".join(rng.choices("abcde", k=6)) for _ in range(4000)})
    table = pa.table({"id": [*map(str, range(len(words)))], "name": words})
    inputs = [table.take(np.arange(at, len(table), tables)) for at in range(tables)]
    never = [(str(row), str(row + 1)) for row in range(0, 2000, 2)]

    def sizes_and_notes(**options):
        rows, resolved = resolve(inputs, 5, scorer="levenshtein", threshold=0.8, **options)
        found = dict(zip(rows["id"].to_pylist(), rows["cluster_id"].to_pylist(), strict=True))
        assert all(found[left] != found[right] for left, right in options.get("never_match", ()))
        return np.bincount(rows["cluster_id"]).max() / len(words), resolved.summary["notes"]

    assert sizes_and_notes(clustering="components") == (pytest.approx(1, abs=0.1), [])
    for options in ({}, {"never_match": never}):
        assert sizes_and_notes(**options) == (pytest.approx(0, abs=0.05), [IN_PIECES])


def distinct_names(count):
    rng = random.Random(0)
    return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=12)) for _ in range(count)]


def largest_task(texts, towns):
    table = pa.table({"id": [*map(str, range(len(texts)))], "name": texts, "town": towns})
    rows, resolved = resolve([table], 40, on=["name"], block=["town"], scorer="ratio", threshold=0.95)
    return max(resolved.clusters.largest.values()), len({*rows["cluster_id"].to_pylist()})


def test_a_large_block_or_many_copies_make_no_task_larger():
    texts, towns = distinct_names(20_000), [str(row // 4) for row in range(20_000)]
    even, _ = largest_task(texts, towns)
    for skewed, clusters in ((texts, 20_000), (["one name"] * 2000 + texts[2000:], 18_001)):
        size, found = largest_task(skewed, ["one town"] * 2000 + towns[2000:])
        assert found == clusters
        assert size < 1.2 * even


def test_a_block_past_the_limit_is_refused_unless_the_other_table_has_few_in_it(monkeypatch):
    monkeypatch.setattr(tiles, "MOST_BANDS", 3)
    table = pa.table({"id": [*map(str, range(400))], "name": distinct_names(400)})
    with pytest.raises(LimitExceeded, match="400 distinct records share a block"):
        resolve([table], 4, scorer="ratio", threshold=0.95)
    assert resolve([table, table[:20]], 4, scorer="ratio", threshold=0.95)[1].summary["clusters"] == 400


def test_too_many_matches_in_a_task_are_refused_on_the_driver(monkeypatch):
    monkeypatch.setattr(search, "MAX_MATCHES", 100)
    table = pa.table({"id": [*map(str, range(400))], "name": distinct_names(400)})
    with pytest.raises(LimitExceeded, match="Raise --threshold") as raised:
        resolve([table], 2, scorer="ratio", threshold=0.01)
    assert raised.value.reason == "TOO_MANY_MATCHES"


@pytest.mark.parametrize("tables", [1, 2])
def test_rows_without_text_stay_alone(tables):
    table = pa.table({"id": ["a", "b", "c"], "name": ["", None, " "]})
    rows, resolved = resolve([table] * tables, 2, scorer="ratio", threshold=0.5)
    assert len({*rows["cluster_id"].to_pylist()}) == 3 * tables
    assert "had nothing in name" in resolved.summary["notes"][0]
