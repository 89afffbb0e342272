"""People from PostgreSQL and from S3 back to the same place, in one command each, beside local Parquet files.

Both servers run on this machine and share its cores. S3 is moto's, and PostgreSQL runs without fsync.
`--transfers` times only the reading and the writing.
"""

import os
import sys

import psycopg

from benchmarks.harness import SAMEGRAIN, SMALL, benchmark, best_s, duration, made_input, run
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.support.postgres import Postgres
from tests.support.s3 import S3

ROWS = 100_000 if SMALL else 1_000_000
MOST = 1.5


def main() -> None:
    with benchmark("Databases and buckets") as (table, scratch), Postgres() as postgres, S3() as s3:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(s3.env)
        database, bucket = postgres.new_database(), s3.new_bucket()
        places = {
            "Parquet": f"{scratch}/{{}}.parquet",
            "PostgreSQL": f"{database}?table={{}}",
            "S3": f"{bucket}/{{}}.parquet",
            "SQLite": f"sqlite:///{scratch}/people.sqlite?table={{}}",
            "DuckDB": f"duckdb:///{scratch}/people.duckdb?table={{}}",
        }
        people = read_table(made_input("people", "--rows", ROWS))
        for name, place in places.items():
            source = place.format("people")
            writing_s = best_s(lambda source=source: write_table(people, source, replace=True), 2)
            reading_s = best_s(lambda source=source: read_table(source), 2)
            table.row(f"{ROWS:,} people, {name}: reading, writing", f"{duration(reading_s)}, {duration(writing_s)}")
        if "--transfers" in sys.argv:
            return

        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # or the server would do it during a run
        write_table(people[:5000], scratch / "few.parquet")
        run(SAMEGRAIN, "dedupe", scratch / "few.parquet", "--id", "id")  # compiles the kernels, if need be
        seconds = {}
        for name in ("Parquet", "PostgreSQL", "S3"):
            source, out = map(places[name].format, ("people", "resolved"))
            seconds[name] = run(SAMEGRAIN, "dedupe", source, "--id", "id", "-o", out).seconds
        local_s, expected = seconds.pop("Parquet"), read_table(places["Parquet"].format("resolved"))
        for name, own_s in seconds.items():
            same = read_table(places[name].format("resolved")).equals(expected)
            table.row(
                f"{ROWS:,} people from {name} and back, whole process",
                f"{duration(own_s)} ({own_s / local_s:.2f}x), {'the same' if same else 'another'} result",
                f"local Parquet {duration(local_s)}",
                f"within {MOST}x",
                same and own_s <= MOST * local_s,
            )


if __name__ == "__main__":
    main()
