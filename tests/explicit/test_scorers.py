"""Every scorer finds exactly RapidFuzz's pairs, with its scores."""

import itertools
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz import fuzz, process
from rapidfuzz.distance import Jaro, JaroWinkler, Levenshtein

from samegrain.balancing import tiles
from samegrain.matching.explicit import fuzz as explicit_fuzz
from samegrain.matching.options import KERNEL_SCORERS, RAPIDFUZZ_SCORERS, SCORERS, Options
from samegrain.matching.pipeline import resolve
from tests.support.runner import RecordingRunner

ALPHABETS = {
    "two letters": "ab",
    "latin": "abcdefghijklmnopqrstuvwxyzAEO  0123\0",
    "cyrillic": "абвгдежзиклмнопрстуя ",
    "chinese": "".join(map(chr, range(0x4E00, 0x4E00 + 700))),
    "astral": "a😀𝔸\U0010ffffé\u0301ā",
}
LENGTHS = {"tiny": (1, 5), "word": (5, 40), "64": (58, 70), "128": (120, 136), "long": (180, 700), "any": (1, 200)}


def reference_scores(scorer, lefts, rights):
    distances = {
        "jaro": Jaro.similarity,
        "jaro_winkler": JaroWinkler.similarity,
        "levenshtein": Levenshtein.normalized_similarity,
    }
    function = distances.get(scorer) or getattr(fuzz, scorer.replace("wratio", "WRatio"))
    return process.cdist(lefts, list(rights), scorer=function, dtype=np.float64) / (1 if scorer in distances else 100)


def assert_same_pairs(scorer, threshold, *sides, scores=None, runner=None):
    scores = reference_scores(scorer, sides[0], sides[-1]) if scores is None else scores
    filled = [np.array([bool(text.strip()) for text in side], bool) for side in sides]
    matching = (scores >= threshold - 1e-9) & np.outer(filled[0], filled[-1])
    left, right = np.nonzero(matching if len(sides) == 2 else np.triu(matching, 1))
    options = Options(scorer=scorer, threshold=threshold, raw=True, keep_pairs=True, clustering="components")
    tables = [pa.table({"text": pa.array(side, pa.string())}) for side in sides]
    found = resolve(tables, options, runner or RecordingRunner()).pairs
    np.testing.assert_array_equal(found["left_row"], left)
    np.testing.assert_array_equal(found["right_row"], right + (len(sides[0]) if len(sides) == 2 else 0))
    np.testing.assert_allclose(found["score"], scores[left, right], rtol=0, atol=1e-12)
    return len(left)


def near_copies(rng, alphabet, lengths, count):
    texts = []
    for _ in range(count):
        if not texts or rng.random() < 0.25:
            texts.append("".join(rng.choices(alphabet, k=rng.randint(*lengths))))
            continue
        text = rng.choice(texts)
        for _ in range(rng.randint(0, 1 + len(text) // rng.choice([3, 10, 40]))):
            at, size = rng.randrange(len(text) + 1), rng.choice([1, 1, 1, 1, 2, 1 + len(text) // 4])
            head, middle, tail = text[:at], text[at : at + size], text[at + size :]
            inserted = "".join(rng.choices(alphabet, k=size))
            text = rng.choice(
                [head + tail, head + inserted + tail, head + inserted + middle + tail, middle + head + tail]
            )
        texts.append(text[: lengths[1] + 10])
    return texts


@pytest.mark.parametrize("scorer", KERNEL_SCORERS)
@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("lengths", LENGTHS)
def test_kernels_agree_with_rapidfuzz_at_round_thresholds_and_at_ties(scorer, alphabet, lengths):
    rng = random.Random(alphabet + lengths)
    texts = near_copies(rng, ALPHABETS[alphabet], LENGTHS[lengths], 90)
    scores = reference_scores(scorer, texts, texts)
    ties = rng.choices(np.unique(scores[scores > 0.45]).tolist(), k=3)
    for threshold in [0, 0.5, 0.7, 0.9, 1, *ties]:
        assert assert_same_pairs(scorer, threshold, texts, scores=scores)
    assert assert_same_pairs(scorer, 0.6, texts[::2], texts[1::2], scores=scores[::2, 1::2])


@pytest.mark.parametrize("scorer", SCORERS)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(texts=st.lists(st.text("abc ", max_size=9) | st.text(max_size=80), max_size=25), threshold=st.floats(0, 1))
def test_any_text_at_any_threshold(scorer, texts, threshold):
    assert_same_pairs(scorer, threshold, texts)


@pytest.mark.parametrize("scorer", KERNEL_SCORERS)
def test_counts_that_overflow_a_byte(scorer):
    texts = ["a" * size + tail for size in (250, 255, 256, 300, 520, 3000) for tail in ("", "b", "b" * 256, "c" * 300)]
    for threshold in (0.5, 0.8, 0.99):
        assert assert_same_pairs(scorer, threshold, texts)


def rephrasings(rng, alphabet, most_words, count):
    """Texts whose words are reordered, repeated, dropped, added, cut short, mistyped and spaced in other ways."""

    def some_words(most):
        return ["".join(rng.choices(alphabet, k=rng.randint(1, 9))) for _ in range(rng.randint(1, most))]

    texts = []
    for _ in range(count):
        words = rng.choice(texts).split() if texts and rng.random() < 0.85 else []
        words = words[: 2 * most_words] or some_words(most_words)
        at = rng.randrange(len(words))
        words = rng.choice(
            [words, rng.sample(words, len(words)), words + words[at:], words[at:], some_words(most_words) + words]
        )
        text = rng.choice([" ", " ", " ", "   ", "\t", "\xa0", "\u3000\x1f", ""]).join(words)
        for _ in range(rng.randint(0, 1 + len(text) // rng.choice([5, 12, 100]))):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", " ", *rng.choices(alphabet, k=2)]) + text[at + rng.randint(0, 1) :]
        texts.append(text[rng.choice([0, 0, 2]) :])
    return texts


@pytest.fixture
def always_screen(monkeypatch):
    """Or else the tiles in which most pairs pass would be scored whole, which hides a screen that drops too much."""
    monkeypatch.setattr(explicit_fuzz, "CALL_CHARACTERS", 10**9)


@pytest.mark.usefixtures("always_screen")
@pytest.mark.parametrize("scorer", RAPIDFUZZ_SCORERS)
@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize(("most_words", "count"), [(2, 90), (6, 70), (25, 30)])
def test_the_bigram_screen_drops_no_match_at_round_thresholds_or_at_ties(scorer, alphabet, most_words, count):
    rng = random.Random(f"{alphabet} {most_words}")
    texts = rephrasings(rng, ALPHABETS[alphabet], most_words, count)
    scores = reference_scores(scorer, texts, texts)
    ties = rng.choices(np.unique(scores[scores > 0.7]).tolist(), k=3)
    found = [assert_same_pairs(scorer, cut, texts, scores=scores) for cut in [0.65, 0.8, 0.855, 0.9, 0.95, 1, *ties]]
    assert found[0]
    assert_same_pairs(scorer, 0.9, texts[::2], texts[1::2], scores=scores[::2, 1::2])


@pytest.mark.usefixtures("always_screen")
@pytest.mark.parametrize("scorer", RAPIDFUZZ_SCORERS)
def test_edits_that_break_the_most_bigrams(scorer):
    """Edits lie apart in a text of distinct characters, which is bare, or at the start, middle or end of another."""
    rng = random.Random(6)
    for length, deleted, inserted in itertools.product((9, 11, 20, 64, 65, 140), range(3), range(3)):
        text = "".join(map(chr, rng.sample(range(0x4E00, 0x9000), length)))
        edited, edits = list(text), ([""] * deleted + ["{}x"] * inserted) * max(length // 20, 1)
        for at, edit in zip(range(1, length, 2), edits, strict=False):
            edited[at] = edit.format(text[at])
        for before, after in itertools.product(("", "y" * length), repeat=2):
            pair = [text, before + "".join(edited) + after]
            if len(set(pair)) == 2 and (score := reference_scores(scorer, pair[:1], pair[1:])[0, 0]) > 0.65:
                assert assert_same_pairs(scorer, score, pair) == 1


@pytest.mark.usefixtures("always_screen")
@pytest.mark.parametrize("scorer", RAPIDFUZZ_SCORERS)
def test_texts_that_fill_a_bitmap(scorer):
    short = ["a" * size + tail for size in range(1, 9) for tail in ("", " b")]
    long = [(unit * size)[:size] for size in (510, 511, 512, 513, 1200) for unit in ("a", "ab ")]
    assert assert_same_pairs(scorer, 0.9, short + long)


@pytest.mark.parametrize("scorer", RAPIDFUZZ_SCORERS)
@pytest.mark.parametrize("threshold", [0, 0.5, 0.7, 0.9])
def test_several_columns_in_blocks_of_every_size(scorer, threshold):
    rng = random.Random(7)
    names, streets = (rephrasings(rng, "abcdeж", 2, 300) for _ in range(2))
    texts = [f"a{name}z a{street}z" for name, street in zip(names, streets, strict=True)]
    blocks = np.array([int(rng.expovariate(1) ** 3) for _ in texts])
    table = pa.table({"name": [f"a{name}z" for name in names], "street": [f"a{s}z" for s in streets], "block": blocks})
    matching = (reference_scores(scorer, texts, texts) >= threshold - 1e-9) & np.equal.outer(blocks, blocks)
    options = Options(
        scorer=scorer, threshold=threshold, raw=True, keep_pairs=True, on=["name", "street"], block="block"
    )
    across = np.outer(np.arange(300) < 140, np.arange(300) >= 140)
    for tables, expected in (([table], np.triu(matching, 1)), ([table[:140], table[140:]], matching & across)):
        found = resolve(tables, options, RecordingRunner()).pairs
        np.testing.assert_array_equal([found["left_row"], found["right_row"]], np.nonzero(expected))


def test_sorted_tokens_split_where_rapidfuzz_splits():
    texts = near_copies(random.Random(5), "abcdeéж \t\x1f\x85\xa0\u3000", (3, 15), 200)
    assert assert_same_pairs("token_sort_ratio", 0.7, texts)


@pytest.mark.parametrize(
    ("scorer", "count"),
    [("jaro_winkler", 3300), ("levenshtein", 3300), ("token_set_ratio", 1100), ("partial_ratio", 1100)],
)
def test_a_block_cut_into_many_tiles_and_strips(scorer, count, monkeypatch):
    monkeypatch.setattr(tiles, "SHORTEST_TASK_S", 1e-4)
    texts, half = near_copies(random.Random(4), "abcdefghijklmnop", (8, 20), count), count // 2
    scores = reference_scores(scorer, texts, texts)
    for sides, part in (([texts], scores), ([texts[:half], texts[half:]], scores[:half, half:])):
        for runner in (RecordingRunner(slots=5), RecordingRunner(whole_blocks=True)):
            assert assert_same_pairs(scorer, 0.8, *sides, scores=part, runner=runner)
            assert (len(runner.stages[0].tasks) == 1) == runner.whole_blocks
