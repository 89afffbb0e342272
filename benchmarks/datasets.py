"""Datasets: quality in parts, loads, lookups and every other operation, on a server and embedded."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import SAMEGRAIN, SMALL, Table, benchmark, best_s, duration, made_input, run
from samegrain.client import Client, connect
from samegrain.local import start
from samegrain.matching.evaluation import evaluate
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.support.postgres import Postgres
from tests.support.services import ROOT, SHARED, up

ROWS = 20_000 if SMALL else 1_000_000
STEP = 1000
QUERIES = 200 if SMALL else 2000


def once_s(work: Callable[[], object]) -> float:
    return best_s(work, repeats=1)


def latencies(call: Callable[[object], object], arguments: Iterable[object]) -> tuple[float, float, float]:
    """The median, p99 and the longest."""
    return tuple(np.percentile([once_s(partial(call, argument)) for argument in arguments], [50, 99, 100]))


def spread(times: tuple[float, float, float]) -> str:
    return ", ".join(f"{name} {duration(value)}" for name, value in zip(("p50", "p99", "max"), times, strict=True))


def in_parts(table: Table) -> None:
    name = "fake_1000" if SMALL else "historical_50k"
    records, truth = (read_table(SHARED / f"data/{name}/{file}.csv") for file in ("records", "truth"))
    size = -(-len(records) // 10)
    with start() as sg:
        sg.datasets.create("parts")
        loads = [
            sg.dedupe(records[at : at + size], id="id", dataset="parts", source="s")
            for at in range(0, len(records), size)
        ]
        whole, parts = (
            evaluate(rows, truth).pairwise.f1
            for rows in (sg.dedupe(records, id="id").table, sg.datasets.export("parts"))
        )
        given = {id for load in loads for id in load.table["entity_id"].to_pylist()}
        resolving = sum(bool(found.entity_id) for found in sg.datasets.follow("parts", given))
    table.row(
        f"F1 of {name} in ten parts", f"{parts:.4f}", f"one load {whole:.4f}", "within 0.015", parts > whole - 0.015
    )
    table.row(
        "IDs handed out on the way that resolve", f"{resolving:,} of {len(given):,}", "", "all", resolving == len(given)
    )


def loads_and_lookups(table: Table, sg: Client, people: pa.Table, database: str) -> None:
    load = partial(sg.dedupe, id="id", dataset="people", source="crm")
    match, fresh = partial(sg.datasets.match, "people"), people[ROWS:]
    sg.datasets.create("people")
    first_s = once_s(lambda: load(people[:ROWS]))
    table.time(f"{database}: first load of {ROWS:,}, over gRPC", first_s)
    added_s = [once_s(partial(load, fresh[at : at + STEP])) for at in range(0, 3 * STEP, STEP)]
    shares = ", ".join(f"{duration(seconds)} ({seconds / first_s:.1%})" for seconds in added_s)
    table.row(f"{database}: add {STEP:,}, three times", shares, "", "under 5%", SMALL or max(added_s) < 0.05 * first_s)

    queries = fresh[3 * STEP :].drop_columns("id").to_pylist()
    match(queries[0])
    times = latencies(match, queries[:QUERIES])
    table.row(f"{database}: Match, one record", spread(times), "", "p99 under 10 ms", times[1] < 0.01)
    rate = len(queries) / best_s(lambda: sg.datasets.match_many("people", queries))
    table.row(f"{database}: Match, batches of 1,000", f"{rate:,.0f} records/s", "", "5,000", rate >= 5000)

    # Another source, so that every record is new.
    loading = threading.Thread(target=partial(load, people[: ROWS // 10], source="erp"))
    loading.start()
    during = (queries[at % len(queries)] for at, _ in enumerate(iter(loading.is_alive, False)))
    table.row(f"{database}: Match during a load of {ROWS // 10:,}", spread(latencies(match, during)))
    times = latencies(partial(sg.datasets.resolve, "people", source="web"), queries[:50])
    table.row(f"{database}: Resolve, one record", spread(times))


def other_operations(table: Table, sg: Client, people: pa.Table, scratch: Path) -> None:
    datasets, ids = sg.datasets, people["id"][:STEP].to_pylist()
    load = partial(sg.dedupe, id="id", dataset="people", source="crm")
    scattered = people.take(np.arange(STEP) * (ROWS // STEP))
    changed = scattered.set_column(len(people.columns) - 1, people.column_names[-1], pa.repeat("retired", STEP))
    entities = load(people[:STEP]).table["entity_id"].to_pylist()
    operations = {
        f"Resolve, a batch of {STEP:,}": lambda: datasets.resolve_many("people", people[-STEP:], source="web"),
        f"load the {ROWS:,} again, unchanged": lambda: load(people[:ROWS]),
        f"update {STEP:,} scattered records": lambda: load(changed),
        "one decision": lambda: datasets.decide("people", [(("crm", ids[1]), ("crm", ids[2]), True)]),
        "delete one record": lambda: datasets.delete_records("people", "crm", ids[3]),
        "get an entity": lambda: datasets.entity("people", entities[1]),
        f"follow {STEP:,} IDs": lambda: datasets.follow("people", entities),
        "read the whole feed": lambda: list(datasets.feed("people")),
        "export": lambda: datasets.export("people"),
        "export golden records": lambda: datasets.export("people", golden=True),
        "dump": lambda: datasets.dump("people", scratch / "people.dump"),
        "restore": lambda: datasets.restore("copy", scratch / "people.dump"),
        "first Match of a coordinator, which builds the index": lambda: datasets.match(
            "copy", people[:1].to_pylist()[0]
        ),
        "delete the dataset": lambda: datasets.delete("copy"),
        "retrain": lambda: datasets.retrain("people", yes=True),
    }
    for what, operation in operations.items():
        table.time(f"SQLite: {what}", once_s(operation))


def small(table: Table, scratch: Path) -> None:
    """Embedded, on the 1,000 sample companies."""
    companies, more = read_table(ROOT / "examples/companies.csv"), scratch / "more.csv"
    write_table(companies[:50], more)
    run(SAMEGRAIN, "dataset", "create", "companies")
    load = "--id", "id", "--dataset", "companies", "-o", scratch / "out.csv", "--source"
    commands = {
        "first load of 1,000": ("dedupe", ROOT / "examples/companies.csv", *load, "crm"),
        "add 50": ("dedupe", more, *load, "erp"),
        "match": ("match", "companies", "name=Marlwick Bakery", "city=Omaha"),
        "dataset export": ("dataset", "export", "companies"),
        "dataset show": ("dataset", "show", "companies"),
    }
    for what, words in commands.items():
        table.time(f"command, embedded: {what}", run(SAMEGRAIN, *words).seconds)
    with start() as sg:
        queries = companies.drop_columns("id").to_pylist()
        sg.datasets.match("companies", queries[0])
        table.row(
            "Python, embedded: Match in 1,000", spread(latencies(partial(sg.datasets.match, "companies"), queries))
        )
        times = latencies(partial(sg.datasets.resolve, "companies", source="web"), queries[:100])
        table.row("Python, embedded: Resolve in 1,000", spread(times))


def main() -> None:
    with benchmark("Datasets") as (table, scratch):
        in_parts(table)
        small(table, scratch)
        people = read_table(made_input("people", "--rows", ROWS + 13 * STEP))
        for database in ("SQLite", "PostgreSQL"):
            with ExitStack() as running:
                if database == "PostgreSQL":
                    os.environ["SAMEGRAIN_DATABASE"] = running.enter_context(Postgres()).new_database()
                server = running.enter_context(up(scratch / database))
                sg = running.enter_context(connect(server.address))
                sg.dedupe(people[:STEP], id="id")  # waits for the workers, and loads the kernels
                loads_and_lookups(table, sg, people, database)
                if database == "SQLite":
                    other_operations(table, sg, people, scratch)
                server.stop()


if __name__ == "__main__":
    main()
