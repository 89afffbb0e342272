"""Seeded damage to valid input, for each parser: it gives a value or one of our errors, and never anything else."""

import datetime
import gzip
import json
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.errors import SamegrainError
from samegrain.matching.blocking.expressions import block_keys, parse_block
from samegrain.matching.columns.spellings import read_date, read_number
from samegrain.matching.normalise import fold_text
from samegrain.matching.options import Options
from samegrain.matching.pipeline import SerialRunner, resolve
from samegrain.tables.labels import read_labels
from samegrain.tables.read import read_bytes, read_table
from samegrain.tables.write import table_bytes
from tests.support.services import ROOT

SHOPS = read_table(ROOT / "examples/companies.csv")[:60]
seeded = settings(max_examples=200, deadline=None, derandomize=True)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["jaro", ""]), st.lists, max_leaves=4
)


def damaged(pieces, extras, seed):
    """One to three pieces are dropped, doubled or replaced."""
    draw, pieces = random.Random(seed), list(pieces)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(pieces))
        pieces[at : at + 1] = draw.choice([[], [pieces[at]] * 2, [draw.choice(pieces)], *[[draw.choice(extras)]] * 3])
    return pieces


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"])
def test_damaged_files(form):
    whole = gzip.compress(table_bytes(SHOPS[:5], "csv"), mtime=0) if form == "csv.gz" else table_bytes(SHOPS[:5], form)
    refused = 0
    for seed in range(300):
        draw, data = random.Random(seed), bytearray(whole)
        for _ in range(draw.randint(1, 3)):
            data[draw.randrange(len(data))] = draw.choice([*b'\0\xff",\t\r\n{[', draw.randrange(256)])
        try:
            read_bytes(bytes(data), f"in.{form}", note=len).validate(full=True)
        except SamegrainError:
            refused += 1
    assert refused


def test_damaged_label_files(tmp_path):
    pieces, answers = re.findall(r"\w+|\W", "left_id,right_id,match\n1,2,yes\n3,4,no\n"), set()
    for seed in range(300):
        (tmp_path / "in.csv").write_text("".join(damaged(pieces, [*'";\t\n ', "score"], seed)))
        with suppress(SamegrainError):
            answers |= {answer for _, _, answer in read_labels(tmp_path / "in.csv", note=len)}
    assert answers == {True, False}


@pytest.mark.parametrize("tables", [[SHOPS], [SHOPS, SHOPS]])
def test_damaged_block_expressions(tables):
    pieces = re.findall(r"\w+|\S", 'city + prefix(digits("postcode"), 3), last_word(name)')
    extras, read = [*"(),+=\"' \0\n\udcff", "0", "-1", "9" * 30, "٣", "suffix", "name=city", ""], 0
    for seed in range(1500):
        with suppress(SamegrainError):
            keys = block_keys(parse_block("".join(damaged(pieces, extras, seed)), tables), tables, raw=False)
            assert len(keys) == sum(map(len, tables))
            read += 1
    assert read > 10


@pytest.mark.parametrize("on", [(), ("name",)])
def test_damaged_recipes_are_refused_or_replayed(on):
    text = resolve([SHOPS], Options(id="id", on=on), SerialRunner()).recipe
    pieces = re.findall(r'"[^"\n]*"|[\w.-]+|\s+|.', text)
    values = [at for at in range(2, len(pieces)) if pieces[at - 2] == "="]
    extras = ["nan", "inf", "-1", "0", "1", "1.5", "2", "1000", "-1000", "9" * 5000, "1e999", "true", "[]", "{}", '""']
    extras += ['"list"', '"date"', '"text"', '"number"', "2026-01-01", "[" * 2000, '["name", "name"]', "[[1]]"]
    replayed = 0
    for seed in range(200):
        draw, changed = random.Random(seed), damaged(pieces, extras, seed) if seed % 3 == 0 else list(pieces)
        if seed % 3:
            changed[draw.choice(values)] = draw.choice(extras)
        with suppress(SamegrainError):
            rows = resolve([SHOPS], Options(id="id", recipe="".join(changed)), SerialRunner()).rows
            assert all(score is None or 0 <= score <= 1 for score in rows["match_score"].to_pylist())
            replayed += 1
    assert replayed > 10


@seeded
@given(
    st.dates(datetime.date(1935, 1, 1), datetime.date(2034, 12, 31)),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%y", "%d %B %Y", "%b %d, %Y", "%Y-%m-%dT08:30:00Z"]),
)
def test_each_spelling_of_a_date_is_read(day, shape):
    assert read_date(fold_text(day.strftime(shape))) == day.strftime("%Y%m%d")


@seeded
@given(st.lists(st.sampled_from([*"0129.,/-: '$t²٣年", "2020", "12", "jan", "9" * 5000]), max_size=8).map("".join))
def test_any_text_is_a_date_a_number_or_neither(text):
    date, number = read_date(fold_text(text)), read_number(fold_text(text))
    assert date is None or re.fullmatch("[0-9]{8}", date)
    assert number is None or re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", number)


@seeded
@given(
    st.dictionaries(st.sampled_from(["on", "block", "threshold", "scorer", "labels", "review", "version", "x"]), JSON)
)
def test_any_options(fields):
    with suppress(SamegrainError):
        options = Options.from_json(json.dumps(fields))
        assert Options.from_json(options.to_json()) == options
