"""The sample companies, and a dataset with its name filled in."""

from functools import cache, partial

import pyarrow as pa

from samegrain.matching.evaluation import evaluate
from samegrain.tables.read import read_table
from tests.support.services import ROOT

COMPANIES = ROOT / "examples/companies.csv"
NEWCOMER = {
    "name": "Quixby Zeppelin Works",
    "street": "77 Vermilion Parade",
    "city": "Omaha",
    "postcode": "10987",
    "phone": "212-555-0142",
    "website": "quixbyzeppelin.example",
}
OTHER = dict(
    zip(NEWCOMER, ["Yarrowgate Kites", "3 Juniper Wharf", "Tucson", "55120", "303-555-0171", "yk.example"], strict=True)
)


@cache
def companies():
    return read_table(COMPANIES)


def f1(table):
    return evaluate(table, read_table(COMPANIES.with_suffix(".truth.csv"))).pairwise.f1


def records(**by_id):
    return pa.Table.from_pylist([{"id": id, **values} for id, values in by_id.items()])


def counts(change):
    """What is not zero, of a `DatasetChange` or a load's result."""
    found = change.summary["dataset"] if hasattr(change, "summary") else {f.name: v for f, v in change.ListFields()}
    return {name: value for name, value in found.items() if value and name != "version"}


class Dataset:
    def __init__(self, sg, name="d"):
        self.sg, self.name = sg, name

    @classmethod
    def create(cls, sg, name="d"):
        sg.datasets.create(name)
        return cls(sg, name)

    def __getattr__(self, method):
        return partial(getattr(self.sg.datasets, method), self.name)

    def load(self, table, source="crm", id="id", **options):
        return self.sg.dedupe(table, dataset=self.name, source=source, id=id, **options)

    def entities(self):
        return {(row["source"], row["id"]): row["entity_id"] for row in self.export().to_pylist()}

    def events(self, after=0):
        kinds = "merged", "split", "removed", "restored"
        return [(kinds[event.kind - 1], event.entity_id, event.other_id) for event in self.feed(after)]
