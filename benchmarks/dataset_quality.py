"""Datasets: whether loading files one by one matches as well as one run over them does."""

import numpy as np
import pyarrow as pa

from benchmarks.harness import SMALL, Table, benchmark
from samegrain.local import start
from samegrain.matching.evaluation import compare
from samegrain.tables.read import read_table
from tests.datasets.rig import Dataset
from tests.support.services import SHARED

CUSTOMERS = SHARED / "scenarios/customers"


def f1(folder, rows: pa.Table, column: str, across: int | None = None) -> float:
    """With `across`, the number of rows of the first table, only pairs between the two tables count."""
    truth = read_table(folder / "truth.csv")
    entity = dict(zip(truth["id"].to_pylist(), truth["entity"].to_pylist(), strict=True))
    real, found = (
        np.unique(labels, return_inverse=True)[1]
        for labels in ([entity[id] for id in rows["id"].to_pylist()], rows[column].to_numpy())
    )
    return compare(found, real, None if across is None else np.arange(len(rows)) >= across).pairwise.f1


def customers(table: Table, sg) -> None:
    dataset = Dataset.create(sg, "customers")
    for source in ("crm", "billing", "web"):
        dataset.load(CUSTOMERS / f"{source}.csv", source)
    found = f1(CUSTOMERS, dataset.export(), "entity_id")
    table.row("F1 of three customer files, one by one", f"{found:.3f}", "", "0.92", found >= 0.92)
    for source in dataset.get().sources[1:]:
        pairings = (f"`{each.column}={each.reading}`{' (a guess)' * each.doubtful}" for each in source.pairings)
        table.row(f"pairings of {source.name}", ", ".join(pairings))


def two_sources(table: Table, sg) -> None:
    folders = sorted(path.parent for path in SHARED.glob("data/*/left.csv"))
    for folder in folders[: 1 if SMALL else None]:
        left, right = (read_table(folder / f"{side}.csv") for side in ("left", "right"))
        dataset = Dataset.create(sg, folder.name)
        dataset.load(left, "left")
        dataset.load(right, "right")
        ours = f1(folder, dataset.export(), "entity_id", len(left))
        linked = f1(folder, sg.link(left, right, id="id").table, "cluster_id", len(left))
        what = f"F1 of {folder.name} as two sources"
        table.row(what, f"{ours:.3f}", f"`link` {linked:.3f}", "within 0.05", ours >= linked - 0.05)
        dataset.delete()


def four_loads(table: Table, sg) -> None:
    for folder in sorted(path.parent for path in SHARED.glob("data/*/records.csv"))[: 1 if SMALL else None]:
        name, dataset = folder.name, Dataset.create(sg, folder.name)
        records = read_table(folder / "records.csv")
        parts = np.array_split(np.random.default_rng(0).permutation(len(records)), 4)
        first, *_ = [dataset.load(records.take(part)).table["entity_id"].to_numpy() for part in parts]
        loaded = dataset.export()
        kept = np.mean(loaded["entity_id"].to_numpy()[: len(first)] == first)
        ours, whole = f1(folder, loaded, "entity_id"), f1(folder, sg.dedupe(records, id="id").table, "cluster_id")
        what = f"F1 of {name} in four loads"
        table.row(what, f"{ours:.3f}", f"one load {whole:.3f}", "within 0.03", ours >= whole - 0.03)
        table.row("... the first load's records that keep their ID", f"{kept:.1%}", "", "90%", kept >= 0.9)
        dataset.delete()


def main() -> None:
    with benchmark("Datasets, quality") as (table, _), start() as sg:
        customers(table, sg)
        two_sources(table, sg)
        four_loads(table, sg)


if __name__ == "__main__":
    main()
