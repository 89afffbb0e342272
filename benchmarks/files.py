"""Each file format, the outputs, linking, the report and start-up times."""

import functools

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import SAMEGRAIN, SMALL, Table, benchmark, best_s, made_input, run
from samegrain.client import connect
from samegrain.local import start
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.support.services import ROOT, up

ROWS = 5_000 if SMALL else 1_000_000
JOB_ROWS = ROWS // 10
"""Also the rows of a workbook, which is far slower than the other formats."""
REPEATS = 1 if SMALL else 3
EXAMPLES = ROOT / "examples"
JARO = ["--on", "name", "--scorer", "jaro", "--threshold", "0.9"]
POLARS_READS = {
    "csv": functools.partial(pl.read_csv, infer_schema=False),
    "csv.gz": functools.partial(pl.read_csv, infer_schema=False),
    "jsonl": pl.read_ndjson,
    "parquet": pl.read_parquet,
}


def formats(table: Table, scratch, people: pa.Table) -> None:
    for extension in ("csv", "csv.gz", "jsonl", "parquet", "xlsx"):
        rows, path = people[:JOB_ROWS] if extension == "xlsx" else people, scratch / f"people.{extension}"
        table.time(f"write {extension}, {len(rows):,} rows", best_s(functools.partial(write_table, rows, path), 1))
        what, ours_s = f"read {extension}, {len(rows):,} rows", best_s(functools.partial(read_table, path), REPEATS)
        if extension in POLARS_READS:
            table.versus(what, ours_s, "Polars", best_s(functools.partial(POLARS_READS[extension], path), REPEATS))
        else:
            table.time(what, ours_s)

    clean = (scratch / "people.csv").read_text()
    remarks = pc.binary_join_element_wise(people["surname"], ' 東京, "Москва"\n' * 4, " ")
    write_table(people.append_column("remarks", remarks), scratch / "quoted.csv")
    (scratch / "utf16.csv").write_text(clean, "utf-16")
    (scratch / "ragged.csv").write_text(clean + "Total\n")
    (scratch / "lines.txt").write_text(clean)
    for name, what in [
        ("quoted.csv", "csv with quoted, non-Latin, multi-line text"),
        ("utf16.csv", "csv in UTF-16"),
        ("ragged.csv", "csv with a row that stops short"),
        ("lines.txt", "one record a line"),
    ]:
        table.time(
            f"read {what}, {ROWS:,} rows", best_s(functools.partial(read_table, scratch / name, note=len), REPEATS)
        )


def start_up(table: Table, scratch, server: str) -> None:
    companies, out = EXAMPLES / "companies.csv", ["--id", "id", "-o", scratch / "out.csv"]
    for what, under_s, arguments in [
        ("`--help`", 0.3, ["--help"]),
        ("`dedupe --help`", None, ["dedupe", "--help"]),
        ("`dedupe --scorer jaro`, 1,000 rows", 1.5, ["dedupe", companies, *out, *JARO]),
        ("`dedupe --scorer jaro --server`, 1,000 rows", 1.5, ["dedupe", companies, *out, *JARO, "--server", server]),
        ("`link`, 666 rows", 1.5, ["link", EXAMPLES / "catalogue.csv", EXAMPLES / "offers.csv", *out]),
        ("`dedupe`, 1,000 rows", 1.5, ["dedupe", companies, *out]),
        ("`dedupe --report`, 1,000 rows", 1.5, ["dedupe", companies, *out, "--report", scratch / "out.html"]),
        ("`evaluate`, 1,000 rows", None, ["evaluate", scratch / "out.csv", EXAMPLES / "companies.truth.csv"]),
        ("`explain`, 1,000 rows", None, ["explain", companies, "c0001", "c0002", "--id", "id"]),
    ]:
        table.time(what, run(SAMEGRAIN, *arguments, repeats=REPEATS + 1).seconds, under_s)


def linking(table: Table, scratch, server: str) -> None:
    source = made_input("people", "--rows", JOB_ROWS)
    people, what = read_table(source), f"{JOB_ROWS // 2:,} people with {JOB_ROWS // 2:,}"
    halves = [people.take(np.arange(first, len(people), 2)) for first in (0, 1)]
    paths = [scratch / "left.csv", scratch / "right.csv"]
    for half, path in zip(halves, paths, strict=True):
        write_table(half, path)
    command = [SAMEGRAIN, "link", *paths, "--id", "id", "-o", scratch / "out.csv"]
    table.time(f"`link`, {what}", run(*command).seconds)
    table.time(f"`link --server`, {what}", run(*command, "--server", server).seconds)
    truth = source.with_suffix(".truth.csv")
    table.time(f"`evaluate`, {JOB_ROWS:,} rows", run(SAMEGRAIN, "evaluate", scratch / "out.csv", truth).seconds)
    with connect(server) as sg:
        table.time(f"`sg.link` over gRPC, {what}", best_s(lambda: sg.link(*halves, id="id").table, 1))
    with start() as sg:
        result = sg.link(*halves, id="id")
        table.time(f"`sg.link` embedded, {what}", best_s(lambda: sg.link(*halves, id="id").table, 1))
    table.time(f"the report, {JOB_ROWS:,} rows", best_s(result.report, REPEATS))


if __name__ == "__main__":
    with benchmark("Files and commands") as (table, scratch):
        formats(table, scratch, read_table(made_input("people", "--rows", ROWS)))
        with up(scratch / "cluster", workers=2) as cluster:
            start_up(table, scratch, cluster.address)
            linking(table, scratch, cluster.address)
            cluster.stop()
