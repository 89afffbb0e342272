"""The commands on databases and buckets, and the secrets that they must not show."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import urlopen

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samegrain.errors import InvalidInput, SamegrainError
from samegrain.local import start
from samegrain.tables.connectors import buckets, urls
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.jobs.cluster import people
from tests.support.services import COMMAND, free_port, samegrain

EXPLICIT = ["--id", "id", "--on", "name", "--scorer", "jaro_winkler", "--threshold", "0.9"]


@pytest.fixture
def database(postgres_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(people(), postgres_url, out_table="people")
    return postgres_url


def test_dedupe_diff_and_evaluate_in_one_database(database):
    command = ["dedupe", database, "--table", "people", *EXPLICIT, "-o", database, "--out-table", "resolved"]
    done = samegrain(*command, "--pairs", f"{database}?table=pairs", "--report", "report.html")
    assert re.search(r"wrote +postgresql://127.0.0.1:\d+/\w+/resolved, \S+/pairs, report.html", done.stderr)
    assert urlsplit(database).password not in done.stderr + Path("report.html").read_text()
    resolved = read_table(database, table="resolved")
    assert resolved.select(range(4)).equals(people()) and len(read_table(database, table="pairs")) > 100
    assert "--replace" in samegrain(*command, status=1).stderr

    alone = "SELECT id, row_number() OVER () AS cluster_id FROM people"
    diff = ["diff", database, f"{database}?table=resolved", "--query", alone, "--json"]
    counts = json.loads(samegrain(*diff, "-o", database, "--out-table", "pairs", "--replace").stdout)
    assert counts["merges"] == len(set(read_table(database, table="pairs")["change_id"].to_pylist())) > 100
    scores = samegrain(
        "evaluate", database, database, "--table", "resolved", "--id", "id", "--entity", "phone", "--json"
    )
    assert json.loads(scores.stdout)["pairwise"]["f1"] > 0.9


def test_link_names_a_table_for_each_database(database, s3_url):
    write_table(people()[:50], f"{s3_url}/web.jsonl")
    write_table(people()[:40], "sqlite:///shop.db", out_table="main.orders")
    inputs = [database, f"{s3_url}/web.jsonl", "sqlite:///shop.db", "--table", "public.people", "--table", "orders"]
    samegrain("link", *inputs, "--id", "id", "-o", f"{s3_url}/linked.parquet")
    counts = read_table(f"{s3_url}/linked.parquet")["source"].value_counts().to_pylist()
    assert [[*own.values()] for own in counts] == [["people", 600], ["web", 50], ["orders", 40]]
    assert "once for each database" in samegrain("link", *inputs, "--table", "third", status=1).stderr


def test_datasets_and_routing(database, s3_url):
    with start() as sg:
        sg.datasets.create("crm")
        sg.router.create("tenants", shards=["a", "b"])
        sg.dedupe(database, table="people", id="id", dataset="crm", source="crm")
    samegrain("dataset", "export", "crm", "--shard-by", "tenants", "-o", f"{s3_url}/shards/{{shard}}.parquet")
    samegrain("dataset", "export", "crm", "-o", database, "--out-table", "entities")
    exported = read_table(database, table="entities")
    assert exported["entity_id"].type == pa.int64()
    assert sorted(exported["entity_id"].to_pylist()) == sorted(read_table(f"{s3_url}/shards")["entity_id"].to_pylist())

    asked = ["--file", database, "--query", "SELECT name, town, phone FROM people LIMIT 5"]
    samegrain("match", "crm", *asked, "-o", database, "--out-table", "entities", "--replace")
    assert read_table(database, table="entities")["is_match"].to_pylist() == [True] * 5
    keys = samegrain("route", "lookup", "tenants", "--file", database, "--table", "people", "--column", "id")
    assert len(keys.stdout.split()) == 600 and {*keys.stdout.split()} == {"a", "b"}


def test_a_review_shows_a_command_without_the_password(database):
    command = [*COMMAND, "review", database, "--table", "people", "--id", "id", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as review:
        try:
            page = urlopen(f"{review.stdout.readline().strip()}download").read().decode()
        finally:
            review.terminate()
    assert "postgresql://samegrain@127.0.0.1" in page and "?table=people" in page
    assert urlsplit(database).password not in page


def test_a_stored_job_holds_no_password(database, home):
    password = urlsplit(database).password
    with start() as sg:
        url = database.replace(f":{password}", "") + f"?password={password}"
        job = sg.jobs.result(sg.jobs.submit(url, table="people", id="id", names=[url]).id)
        assert job.status.inputs[0].startswith("postgresql://127.0.0.1")
    assert not [path for path in home.rglob("*") if path.is_file() and password.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://samegrain:sekret@{server}/postgres?table=t",
        "postgresql://samegrain:sekret@{closed}/postgres?table=t",
        "postgresql://samegrain:sek%zzret@{server}/postgres?table=t",
        "postgresql://samegrain:sek/ret@{server}/postgres?table=t",
        "postgresql://samegrain:a@sekret@{server}/postgres?table=t",
        "postgresql://samegrain@{server}/postgres?password=sekret&table=t",
        "postgresql://samegrain@{server}/postgres?password=a&sekret&table=t",
        "postgresql+psycopg://samegrain:sekret@{server}/postgres",
        "jdbc:postgresql://{server}/postgres?password=sekret",
        "host=here password=sekret/x",
        "http://{closed}/people.csv?X-Amz-Signature=sekret",
        "s3://absent/people.csv?X-Amz-Signature=sekret",
        "s3://absent/people.csv?access_key_id=a&secret_access_key=sekret&token=sekret",
        "az://absent/people.csv?account_name=a&sas_key=sig%3Dsekret&endpoint=http://{closed}&allow_http=true",
        "s3://key:sek/ret@absent/people.csv",
    ],
)
def test_no_error_holds_a_secret(url, postgres, s3_url, monkeypatch):
    monkeypatch.setattr(buckets, "RETRIES", 0)
    url = url.format(server=postgres.address, closed=f"127.0.0.1:{free_port()}")
    for call in (read_table, lambda url: write_table(people(), url), lambda url: read_table(Path(url))):
        with pytest.raises(SamegrainError) as failure:
            call(url)
        assert "sek" not in str(failure.value)


@pytest.mark.parametrize("flag", ["--report", "--recipe", "--labels", "--threshold", "another.csv"])
def test_a_url_in_the_wrong_place_is_not_shown(flag):
    url = f"postgresql://user:sekret@127.0.0.1:{free_port()}/db"
    done = subprocess.run([*COMMAND, "dedupe", "in.csv", flag, url], capture_output=True, text=True)
    assert done.returncode and "sekret" not in done.stderr and "Traceback" not in done.stderr


@settings(derandomize=True, max_examples=300)
@given(st.text("@/:?#&=%[] ,a1", max_size=6), st.booleans())
def test_no_name_holds_any_part_of_a_password(odd, encoded):
    password = quote(f"QQ{odd}QQ", safe="") if encoded else f"QQ{odd}QQ"
    text = f"postgresql://user:{password}@host/db?table=t"
    assert "QQ" not in urls.shown(text)
    try:
        assert "QQ" not in urls.without_secrets(text) + repr(urls.parse(text))
    except InvalidInput as error:
        assert not encoded and "QQ" not in str(error)
