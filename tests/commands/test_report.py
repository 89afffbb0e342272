from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest

from samegrain.local import start
from tests.auto.samples import people
from tests.support.services import ROOT

MARKUP = '"><script>alert(1)</script><img src=x> {{ 7 * 7 }}\x1b[31m'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.marked = [], set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_endtag(self, tag):
        self.tags.append(f"/{tag}")

    def handle_data(self, data):
        self.text += data
        self.marked += [data] * (self.tags[-1:] == ["mark"])


@pytest.fixture
def embedded():
    with start() as sg:
        yield sg


def test_markup_stays_text_and_the_page_loads_nothing(embedded):
    result = embedded.dedupe(
        pa.table({MARKUP: [MARKUP, MARKUP + "x"]}), scorer="jaro", threshold=0.8, names=["<img>.csv"]
    )
    page = Page(result.report())
    assert not {"script", "img", "link", "iframe"} & {*page.tags}
    assert not {"src", "href"} & page.attributes
    assert MARKUP + "x" in page.text
    assert "<img>.csv" in page.text
    assert "\x1b" not in result.describe()


def test_the_largest_and_the_most_doubtful_clusters_come_first(embedded):
    names = ["Bolt Works"] * 9 + ["Harbor Glassworks", "Harbor Glaswork", "Quite Another"]
    result = embedded.dedupe({"name": names}, scorer="jaro", threshold=0.9)
    page = Page(result.report())
    largest, doubtful = page.text.split("Largest clusters")[1].split("Most doubtful clusters")
    assert largest.index("9 rows; the 2 not shown") < largest.index("Bolt Works") < largest.index("Harbor")
    assert doubtful.index("Harbor") < doubtful.index("Bolt Works")
    assert set(page.marked) == {"differ", "Glassworks", "Glaswork"}
    assert all(worker.worker in page.text for worker in result.workers)


@pytest.mark.parametrize("names", [[], ["alone"], ["", None]])
def test_a_result_with_nothing_to_show(embedded, names):
    result = embedded.dedupe({"name": pa.array(names, pa.string())}, scorer="jaro", threshold=1)
    assert "Every row is alone" in result.report()


def test_an_automatic_link_shows_its_fields_and_both_sides(embedded):
    result = embedded.link(ROOT / "examples/catalogue.csv", ROOT / "examples/offers.csv", id="id")
    text = Page(result.report()).text
    assert all(field["name"] in text for field in result.summary["fields"])
    assert all(name in text for name in ("price / cost", "left", "right"))


def test_it_lists_conflicts_and_shows_whole_values_of_the_columns_that_decided(embedded):
    records, entities = people(150, copies=(2,))
    taxes = [f"{100 + entity}-55-{1000 + 7 * entity}" for entity in entities]
    taxes[0], remark = "987-65-4321", "word " * 200 + "end"
    records = records.append_column("tax", pa.array(taxes)).set_column(
        3, "street", [[remark, *records[3].to_pylist()[1:]]]
    )
    twin = int(np.flatnonzero(entities == entities[0])[1])
    text = Page(embedded.dedupe(records, must_match=[(1, twin + 1)]).report()).text
    assert "tax 1 of 1" in text
    conflict = text.split("with more than one tax")[1].split("Cluster")[0]
    assert all(value in conflict for value in (taxes[0], taxes[twin], remark, records["given"][0].as_py()))


def test_it_shows_each_task_and_each_workers_largest_blocks(embedded):
    towns = ["Leeds"] * 40 + ["York"] * 10
    records = {"name": [f"firm {number}" for number in range(50)], "town": towns}
    result = embedded.dedupe(records, on="name", block="town", scorer="jaro", threshold=0.99, workers=1)
    (worker,) = result.workers
    assert sum(task["pairs"] for task in worker.task_times) == worker.pairs == 780 + 45
    assert [block["pairs"] for block in worker.largest_blocks] == [780, 45]
    assert "leeds 780 york 45" in Page(result.report()).text
    assert result.report().count("--lane:") == worker.tasks
