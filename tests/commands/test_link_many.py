"""`link` over three files with different columns."""

import csv
import json

import pyarrow as pa
import pytest

from samegrain.errors import InvalidInput
from samegrain.matching.options import Options
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.auto.samples import f1, people
from tests.support.services import samegrain

SOURCES = ["crm", "billing", "web"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each file numbers its own records, so only a source and an id together name one."""
    folder, (records, entities) = tmp_path_factory.mktemp("many"), people(300, copies=(1, 2, 3, 4))
    rows = records.to_pylist()
    shapes = [
        lambda row: row,
        lambda row: {"account": f"{row['given']} {row['family']}".upper(), "addr": row["street"], "tel": row["phone"]},
        lambda row: {"first_name": row["given"], "last_name": row["family"], "dob": row["born"]},
    ]
    truth = []
    for at, (source, shape) in enumerate(zip(SOURCES, shapes, strict=True)):
        own = [{"id": str(number), **shape(row)} for number, row in enumerate(rows[at::3], 1)]
        write_table(pa.Table.from_pylist(own), folder / f"{source}.csv")
        truth += [
            {"source": source, "id": row["id"], "entity": int(e)} for row, e in zip(own, entities[at::3], strict=True)
        ]
    write_table(pa.Table.from_pylist(truth), folder / "truth.csv")
    return folder


def paths(folder):
    return [folder / f"{source}.csv" for source in SOURCES]


def test_the_command_links_them_and_finds_the_duplicates_inside_each(folder):
    more = ["--pairs", "pairs.csv", "--report", "report.html", "--save-recipe", "recipe.toml"]
    done = samegrain("link", *paths(folder), "--id", "id", "-o", "out.csv", *more, cwd=folder)
    assert "of 3 tables" in done.stderr
    out, truth = read_table(folder / "out.csv"), read_table(folder / "truth.csv")
    assert out["source"] == truth["source"]
    found = f1(*([*map(int, own.to_pylist())] for own in (out["cluster_id"], truth["entity"])))
    assert found > 0.9
    scored = json.loads(samegrain("evaluate", "out.csv", "truth.csv", "--json", cwd=folder).stdout)
    assert scored["pairwise"]["f1"] == pytest.approx(found)
    pairs = {(row["left_source"], row["right_source"]) for row in csv.DictReader((folder / "pairs.csv").open())}
    assert {("crm", "crm"), ("crm", "web"), ("billing", "web")} <= pairs
    again = samegrain("link", *paths(folder), "--id", "id", "--recipe", "recipe.toml", cwd=folder)
    assert again.stdout == (folder / "out.csv").read_text()


def test_the_review_names_records_by_source_and_comes_back_as_labels(sg, folder):
    first = sg.link(*paths(folder), id="id", review=3)
    left, right = (first.review[side][0].as_py() for side in ("left_id", "right_id"))
    assert left.split(":")[0] in SOURCES
    together = first.explain(left, right).together
    answered = first.review[:1].set_column(2, "match", pa.array([not together]))
    second = sg.link(*paths(folder), id="id", labels=answered)
    assert second.explain(left, right).together != together
    assert sg.evaluate(second, answered).right_pairs == (not together)
    assert sg.diff(first, second).counts.records == len(first.table)


def test_options_may_still_follow_two_tables(sg, folder):
    assert sg.link(*paths(folder)[:2], Options(id="id")).options.id == "id"


def test_a_block_may_name_a_column_of_each_table(sg, folder):
    result = sg.link(*paths(folder), id="id", block="prefix(family=last_word(account)=last_name, 1)")
    initials = {}
    for row in result.table.to_pylist():
        name = row["family"] or row["last_name"] or "".join((row["account"] or "").split()[-1:])
        assert initials.setdefault(row["cluster_id"], name[:1].lower()) == name[:1].lower()
    assert len(initials) < len(result.table) * 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"no_duplicates": "biling"}, "Did you mean 'billing'"),
        ({"duplicates": "left"}, "--no-duplicates"),
        ({"scorer": "jaro", "threshold": 0.9}, "at most two tables"),
        ({"id": "id", "must_match": [("1", "2")]}, "Write SOURCE:ID"),
        ({"id": "given"}, "no column 'given' in table 2"),
    ],
)
def test_what_does_not_fit_three_tables_is_refused(sg, folder, options, message):
    with pytest.raises(InvalidInput, match=message):
        sg.link(*paths(folder), **options)


def test_a_thin_record_does_not_chain_two_namesakes(sg):
    rows = people(300, copies=(1,))[0].to_pylist()
    kept = ("given", "family", "phone")
    namesakes = [
        other | {name: row[name] for name in kept}
        for row, other in zip(rows[:10], people(10, copies=(1,), seed=9)[0].to_pylist(), strict=True)
    ]
    full = pa.Table.from_pylist(rows + namesakes)
    found = sg.link(full, full, full.select(kept)[:300]).table["cluster_id"].to_pylist()
    assert not set(found[:10]) & set(found[300:310])
