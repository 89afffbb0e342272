"""Tables of PostgreSQL, SQLite and DuckDB."""

import datetime as dt
import json
import sqlite3
import sys
import uuid
from contextlib import closing
from decimal import Decimal

import duckdb
import psycopg
import pyarrow as pa
import pytest

from samegrain.errors import AlreadyExists, InvalidInput, NotFound, SamegrainError
from samegrain.local import start
from samegrain.tables.connectors.column_types import declaring
from samegrain.tables.connectors.interface import WriteOptions
from samegrain.tables.connectors.sinks import open_sink
from samegrain.tables.read import read_table
from samegrain.tables.write import table_bytes, write_table
from tests.jobs.cluster import EXPLICIT, people

BY_NAME = {"on": "name", "scorer": "jaro_winkler", "threshold": 0.9}
TYPED = pa.table(
    {
        'na"me; --': ["Zoë", "", None],
        "big": [2**63 - 1, -(2**63), None],
        "ratio": [0.1 + 0.2, 1e300, None],
        "flag": [True, False, None],
        "price": pa.array([Decimal("12345678901234567890.10"), Decimal("-0.05"), None], pa.decimal128(22, 2)),
        "day": [dt.date(1, 1, 1), dt.date(9999, 12, 31), None],
        "local": [dt.datetime(2024, 2, 29, 1, 2, 3, 456789), dt.datetime(9999, 12, 31), None],
        "instant": pa.array([0, 1_700_000_000_000_001, None], pa.timestamp("us", "UTC")),
        "clock": [dt.time(1, 2, 3), dt.time(0), None],
        "bytes": [b"\0\xff", b"", None],
        "document": pa.array(['{"a": [1, null]}', "1", None], pa.json_()),
    }
)
POSTGRESQL_VALUES = {
    "character varying(20)": "'Ann Lee'",
    "character(5)": "'ab'",
    "smallint": "-1",
    "bigint": "9223372036854775807",
    "real": "0.1",
    "numeric": "1e-40",
    "numeric(10,2)": "1.50",
    "numeric(5,1)": "'NaN'",
    "numeric(60,5)": "1e50",
    "uuid": "gen_random_uuid()",
    "jsonb": """'{"b": 1.10, "a": [1e30]}'""",
    "json": """E'{"b":\\n 1,  "b": 2}'""",
    "integer[]": "'{1,NULL}'",
    "bigint[]": "'{{1,2},{3,4}}'",
    "text[]": """'{"a,b","",NULL}'""",
    "uuid[]": "ARRAY[gen_random_uuid()]",
    "numeric(4,2)[]": "'{1.10}'",
    "character varying(3)[]": "'{abc}'",
    "date": "'infinity'",
    "timestamp without time zone": "'0044-03-15 BC'",
    "timestamp(3) with time zone": "'2024-01-01 10:00:00.123+05:30'",
    "time with time zone": "'10:00+02'",
    "interval": "'1 month -2 days 3 seconds'",
    "inet": "'192.0.2.1/24'",
    "int4range": "'[1,5)'",
    "bit(3)": "'101'",
    "mood": "'glad'",
}


@pytest.fixture(params=["postgresql", "sqlite", "duckdb"])
def url(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_url")
    return f"{request.param}:///{tmp_path}/data.db"


def sql(url, *statements):
    """The rows of the last statement."""
    scheme, _, file = url.partition(":///")
    connect = {"sqlite": lambda: sqlite3.connect(file), "duckdb": lambda: duckdb.connect(file)}
    with closing(connect.get(scheme, lambda: psycopg.connect(url))()) as connection:
        for statement in statements:
            cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
    return rows


def test_types_survive_the_round_trip(url):
    write_table(TYPED, url, out_table='"odd.""name"" %s"')
    assert sql(url, 'SELECT count(*) FROM "odd.""name"" %s"') == [(3,)]
    assert read_table(url, table='"odd.""name"" %s"').equals(TYPED)


def test_other_arrow_types_keep_their_values(url):
    key = uuid.uuid4()
    table = pa.table(
        {
            "unsigned": pa.array([2**64 - 1], pa.uint64()),
            "tiny": pa.array([-1], pa.int8()),
            "coded": pa.array(["a"]).dictionary_encode(),
            "empty": pa.nulls(1),
            "key": pa.array([key.bytes], pa.uuid()),
            "zoned": pa.array([10**9], pa.timestamp("ns", "Asia/Tokyo")),
            "numbers": [[1, None]],
            "days": [[dt.date(2024, 1, 2)]],
            "nested": [{"a": ["b"]}],
        }
    )
    write_table(table, url, out_table="t")
    found = read_table(url, table="t")
    assert found["zoned"].to_pylist() == table["zoned"].to_pylist()
    assert json.loads(table_bytes(found.drop_columns("zoned"), "jsonl")) | {"unsigned": int(found[0][0].as_py())} == {
        "unsigned": 2**64 - 1,
        "tiny": -1,
        "coded": "a",
        "empty": None,
        "key": str(key),
        "numbers": [1, None],
        "days": ["2024-01-02"],
        "nested": {"a": ["b"]},
    }


@pytest.mark.parametrize("through_parquet", [False, True])
def test_postgresql_to_postgresql_keeps_column_types(postgres_url, tmp_path, through_parquet):
    names = ["name", *(f"c{at}" for at in range(1, len(POSTGRESQL_VALUES)))]
    sql(
        postgres_url,
        "CREATE TYPE mood AS ENUM ('glad')",
        'CREATE SCHEMA "Crm"',
        f'CREATE TABLE "Crm".t ({", ".join(map(" ".join, zip(names, POSTGRESQL_VALUES, strict=True)))})',
        f'INSERT INTO "Crm".t VALUES ({", ".join(POSTGRESQL_VALUES.values())})',
        'INSERT INTO "Crm".t DEFAULT VALUES',
    )
    source = f"{postgres_url}?table=Crm.t"
    if through_parquet:
        write_table(read_table(source), source := tmp_path / "t.parquet")
    with start() as sg:
        result = sg.dedupe(source, out=postgres_url, out_table="Crm.out", **BY_NAME)
        sg.lookup(source, source, out=postgres_url, out_table="looked")
    assert len([*map(json.loads, table_bytes(result.table, "jsonl").splitlines())]) == 2
    assert result.report()

    types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '{}'::regclass AND attnum > 0"
    found, looked = (
        [own for (own,) in sql(postgres_url, types.format(t) + " ORDER BY attnum")] for t in ('"Crm".out', "looked")
    )
    assert found[:-2] == looked[-len(names) :] == [*POSTGRESQL_VALUES]
    values = f'SELECT ROW({", ".join(names)})::text FROM "Crm".'
    assert sql(postgres_url, f"{values}out") == sql(postgres_url, f"{values}t")


def test_duckdb_to_duckdb_keeps_column_types(tmp_path):
    url = f"duckdb:///{tmp_path}/data.duckdb"
    sql(
        url,
        "CREATE SCHEMA crm",
        "CREATE TABLE crm.t AS SELECT uuid() u, 170141183460469231731687303715884105727::HUGEINT h, "
        "'a'::ENUM('a', 'b') e, 'infinity'::DATE d, INTERVAL 1 MONTH i, '10:00:00+02'::TIMETZ z, [uuid()] l, "
        "{'a': 1.5} s, MAP {'a': 1} m, '{\"a\": 1}'::JSON j",
    )
    write_table(read_table(url, table="crm.t"), url, out_table="crm.out")
    for question in ("DESCRIBE crm.{}", "SELECT COLUMNS(*)::VARCHAR FROM crm.{}"):
        assert sql(url, question.format("out")) == sql(url, question.format("t"))


@pytest.mark.parametrize("scheme", ["postgresql", "duckdb"])
def test_a_column_lends_its_type_to_no_other(scheme, postgres_url, tmp_path):
    url = postgres_url if scheme == "postgresql" else f"duckdb:///{tmp_path}/data.duckdb"
    sql(
        url,
        "CREATE TABLE t (name text, score numeric(3,0), key uuid, input_key text, match_key text)",
        f"INSERT INTO t VALUES ('Jonathan', 5, '{uuid.uuid4()}', 'a', 'b'), ('Jonathon', 6, NULL, 'a', 'b')",
    )
    types = "SELECT lower(data_type) FROM information_schema.columns WHERE table_name = 'out' AND column_name = '{}'"
    with start() as sg:
        result = sg.dedupe(url, table="t", out=url, out_table="out", **BY_NAME)
    assert read_table(url, table="out")["match_score"].to_pylist() == result.table["match_score"].to_pylist()
    assert sql(url, types.format("key")) == [("uuid",)]
    assert result.unique.schema.equals(result.table.schema, check_metadata=True)


def test_a_type_in_a_files_metadata_is_no_way_into_a_statement(postgres_url):
    field = declaring(pa.field("a", pa.string()), "postgresql", "text); CREATE TABLE planted (a text")
    write_table(pa.table([["x"]], schema=pa.schema([field])), postgres_url, out_table="t")
    assert sql(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("t",)]


def test_sqlite_columns_of_mixed_and_late_values(tmp_path):
    url = f"sqlite:///{tmp_path}/data.db"
    sql(
        url,
        "CREATE TABLE t (late, mixed, numbers, wide, flag BOOLEAN, day DATE)",
        "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 70000) "
        "INSERT INTO t SELECT NULL, 7, 1, 9007199254740993, 1, '2024-01-02' FROM n",
        "INSERT INTO t VALUES ('x', '007', 0.5, 0.5, 0, 'unknown')",
    )
    assert [[*row.values()] for row in read_table(url, table="t", note=len)[-2:].to_pylist()] == [
        [None, "7", 1.0, "9007199254740993", True, "2024-01-02"],
        ["x", "007", 0.5, "0.5", False, "unknown"],
    ]


def test_rows_come_in_the_order_of_the_key_or_of_the_query(url):
    sql(
        url,
        "CREATE TABLE t (a INTEGER, b INTEGER, PRIMARY KEY (b, a))",
        "INSERT INTO t VALUES (1, 2), (3, 1), (2, 1)",
        "CREATE TABLE keyless AS SELECT a FROM t ORDER BY a DESC",
    )
    assert read_table(url, table="t")["a"].to_pylist() == [2, 3, 1]
    assert read_table(url, table="keyless")["a"].to_pylist() == [3, 2, 1]
    found = read_table(url, query="SELECT a, '%s;?' AS b FROM t ORDER BY a DESC;\n")
    assert found.to_pydict() == {"a": [3, 2, 1], "b": ["%s;?"] * 3}
    assert read_table(url, query="SELECT a, a FROM t -- twice", note=len).num_columns == 2


def test_a_query_cannot_write(url, tmp_path):
    write_table(people(), url, out_table="t")
    if url.startswith("postgres"):
        sql(url, "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM t; SELECT 1'")
    for query in (
        "DELETE FROM t",
        "DELETE FROM t RETURNING *",
        "SELECT 1; DELETE FROM t",
        "SELECT 1) AS a; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "SELECT wipe()",
        "SELECT * INTO copied FROM t",
        f"SELECT 1); COMMIT; VACUUM INTO '{tmp_path}/copy'; SELECT * FROM (SELECT 1",
        f"COPY t TO '{tmp_path}/copy'",
    ):
        with pytest.raises(SamegrainError, match="Cannot read"):
            read_table(url, query=query)
    assert read_table(url, table="t").equals(people())
    assert not (tmp_path / "copy").exists()


def test_a_table_is_replaced_only_on_request(url):
    write_table(TYPED, url, out_table="t")
    with start() as sg:
        with pytest.raises(AlreadyExists, match="--replace"):  # before the input is even read
            sg.dedupe("absent.csv", out=url, out_table="t")
        with pytest.raises(AlreadyExists):
            write_table(people(), url, out_table="t")
        with pytest.raises(InvalidInput, match="also an input"):
            sg.dedupe(url, table="t", out=url, out_table="t", replace=True)
        assert read_table(url, table="t").equals(TYPED)
        result = sg.dedupe(people(), out=url, out_table="t", replace=True, **EXPLICIT)
        assert read_table(url, table="t").equals(result.table)
        sql(url, "CREATE VIEW v AS SELECT id FROM t")
        for name, cause in (("v", "cannot be replaced"), ("absent.t", "(?i)schema"), ("a.b.c", "SCHEMA.TABLE")):
            with pytest.raises(SamegrainError, match=cause):
                sg.dedupe("absent.csv", out=url, out_table=name, replace=True)


def test_a_table_that_the_job_reads_is_never_replaced(url):
    write_table(people(), url, out_table="t")
    write_table(people(), url, out_table="other")
    sql(url, "CREATE INDEX names ON t (name)", "CREATE VIEW v AS SELECT name FROM t")
    schema, alias = ("public", url.replace("ql:", ":")) if "postgres" in url else ("main", url.replace("///", "////."))
    with start() as sg:
        for source, what in (
            (url, {"table": f"{schema}.t"}),
            (alias, {"table": "t"}),
            (url, {"table": "v"}),
            (url, {"query": "SELECT name FROM T WHERE name > 'M'; "}),
            (url, {"query": "WITH x AS (SELECT name FROM other) SELECT * FROM x WHERE name IN (SELECT name FROM v)"}),
        ):
            with pytest.raises(InvalidInput, match="also an input"):
                sg.dedupe(source, out=url, out_table="t", replace=True, **what, **BY_NAME)
        sg.dedupe(url, query="SELECT name FROM t AS other", out=url, out_table="other", replace=True, **BY_NAME)
    assert read_table(url, table="t").equals(people())


@pytest.mark.parametrize("scheme", ["sqlite", "duckdb"])
def test_no_file_is_written_over_the_database_that_is_read(scheme, tmp_path):
    write_table(people(), url := f"{scheme}:///{tmp_path}/crm", out_table="t")
    with start() as sg, pytest.raises(InvalidInput, match="also an input"):
        sg.dedupe(url, table="t", out=tmp_path / "crm", **EXPLICIT)


def test_postgresql_refuses_to_replace_what_others_depend_on(postgres_url):
    sql(postgres_url, "CREATE TABLE t (id serial PRIMARY KEY CHECK (id > 0), parent int REFERENCES t)")
    sink = open_sink(f"{postgres_url}?table=t", WriteOptions(replace=True))
    sink.check()
    sql(postgres_url, "CREATE VIEW v AS SELECT id FROM t")
    with pytest.raises(InvalidInput, match="view v depends on it"):
        sink.check()


def test_a_failure_in_mid_write_changes_nothing(url):
    def failing():
        yield from people().to_batches()
        raise KeyboardInterrupt

    write_table(TYPED, url, out_table="t")
    with pytest.raises(KeyboardInterrupt):
        open_sink(f"{url}?table=t", WriteOptions(replace=True)).write(people().schema, failing())
    assert read_table(url, table="t").equals(TYPED)


def test_awkward_names(url):
    write_table(pa.table({"é" * 40: [1]}), url, out_table="own")
    assert read_table(url, table="own").to_pydict() == {"é" * (31 if "postgres" in url else 40): [1]}


def test_errors_name_their_cause(url):
    write_table(people()[:0], url, out_table="empty")
    for how, cause in (({}, "--table"), ({"table": "absent"}, "absent"), ({"table": "empty"}, "no records")):
        with pytest.raises(SamegrainError, match=f"Cannot read .*: .*{cause}"):
            read_table(url, **how)


@pytest.mark.parametrize("scheme", ["sqlite", "duckdb"])
def test_reading_creates_no_database(scheme, tmp_path):
    with pytest.raises(NotFound):
        read_table(f"{scheme}:///{tmp_path}/absent.db", table="t")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("scheme", ["sqlite", "duckdb"])
def test_a_file_that_is_no_database_is_refused(scheme, tmp_path):
    write_table(people(), file := tmp_path / "people.csv")
    with pytest.raises(SamegrainError, match="not a database"):
        write_table(people(), f"{scheme}:///{file}", out_table="t")
    assert read_table(file).equals(people())


@pytest.mark.parametrize("fault", ["1 / (n - n) = 0", "pg_terminate_backend(pg_backend_pid())"])
def test_a_read_that_breaks_off_is_no_short_table(postgres_url, fault):
    query = f"SELECT repeat('x', 400), CASE WHEN n = 60000 THEN {fault} END FROM generate_series(1, 70000) AS n"
    with pytest.raises(SamegrainError, match="Cannot read"):
        read_table(postgres_url, query=query)


def test_without_duckdb_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.delitem(sys.modules, "samegrain.tables.connectors.duckdb", raising=False)
    with pytest.raises(SamegrainError, match=r'pip install "\.\[duckdb\]"'):
        read_table("duckdb:///data.duckdb", table="t")
