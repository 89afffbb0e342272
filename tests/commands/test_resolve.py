import csv
import io
import json
import os
import pty
import random
import shlex
import signal
import subprocess
import unicodedata
from pathlib import Path

import pytest

from samegrain.tables.read import read_table
from samegrain.tables.write import write_table
from tests.support.services import COMMAND, ROOT, SHARED, limited, needs_shared, samegrain, up

COMPANIES = ROOT / "examples/companies.csv"
JARO = ["--on", "name", "--scorer", "jaro", "--threshold", "0.9"]
SHOPS = "id,name\n007,Café Müller\n008,Bolt & Nut\n009,CAFE MULLER\n010,\n011,Bolt & Nuts\n012,Null\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shops.csv").write_text(SHOPS)
    return tmp_path


def column(text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_rows_go_to_standard_output_and_the_summary_to_standard_error():
    done = samegrain("dedupe", "-", *JARO, input=SHOPS)
    assert [line.rsplit(",", 2)[0] for line in done.stdout.splitlines()] == SHOPS.splitlines()
    assert column(done.stdout, "cluster_id") == ["1", "2", "1", "3", "2", "4"]
    assert "Found 2 duplicates in 6 rows: 4 clusters" in done.stderr
    assert "timeline" in done.stderr


def test_every_output_at_once():
    outputs = ["-o", "o.parquet", "--pairs", "p.jsonl", "--unique", "u.xlsx", "--review", "r.csv", "--report", "r.html"]
    done = samegrain("dedupe", "shops.csv", "--id", "ID", *JARO, *outputs, "-q")
    assert done.stdout == ""
    assert "Found" not in done.stderr
    pairs = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert [(pair["left_id"], pair["right_id"]) for pair in pairs] == [("007", "009"), ("008", "011")]
    assert read_table("u.xlsx")["id"].to_pylist() == ["007", "008", "010", "012"]
    assert read_table("o.parquet")["match_score"][1].as_py() == pairs[1]["score"]
    assert column(Path("r.csv").read_text(), "right.name")[0] == "Bolt & Nuts"
    assert "Found 2 duplicates" in Path("r.html").read_text()


def test_linking_files_with_other_headers_and_must_and_never_lists():
    Path("other.csv").write_bytes("ref;title;source\n007;Bolt & Nut;web\n1;Zed;web\n2;Café Müller;\n".encode("cp1252"))
    Path("must.csv").write_text("left_id,right_id\n012,1\n")
    Path("never.csv").write_text("left_id,right_id\n011,007\n")
    options = ["--id", "id=ref", "--on", "name=title", *JARO[2:], "--must-match=must.csv", "--never-match=never.csv"]
    done = samegrain("link", "shops.csv", "other.csv", *options)
    assert column(done.stdout, "source") == ["left"] * 6 + ["right"] * 3
    assert column(done.stdout, "input_source")[6] == "web"
    assert column(done.stdout, "cluster_id") == ["1", "2", "1", "3", "4", "5", "2", "5", "1"]
    assert "Linked 4 of 6 left rows with 3 of 3 right rows" in done.stderr
    assert "'source' is written as 'input_source'" in done.stderr


def test_a_saved_recipe_replays_and_a_filled_in_review_is_read_back():
    first = samegrain("dedupe", COMPANIES, "--id=id", "--save-recipe=r.toml", "--review=r.csv", "--review-pairs=10")
    Path("windows.toml").write_bytes(Path("r.toml").read_text().replace("\n", "\r\n").encode("utf-16"))
    assert samegrain("dedupe", COMPANIES, "--id=id", "--recipe=windows.toml").stdout == first.stdout

    review = read_table("r.csv")
    assert len(review) == 10
    write_table(review.set_column(2, "match", [["No"] * 10]), "labels.xlsx")
    taught = samegrain("dedupe", COMPANIES, "--id=id", "--labels=labels.xlsx").stdout
    cluster = dict(zip(column(taught, "id"), column(taught, "cluster_id"), strict=True))
    assert all(cluster[pair["left_id"]] != cluster[pair["right_id"]] for pair in review.to_pylist())


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_clusters():
    text = io.StringIO()
    header, *rows = csv.reader(io.StringIO(unicodedata.normalize("NFD", COMPANIES.read_text())))
    header = [f"{name.upper()} " for name in header]
    csv.writer(text, delimiter=";").writerows([["Customers"], [], header, *rows[:9], [""] * 7, *rows[9:]])
    Path("saved.csv").write_bytes(text.getvalue().encode("utf-16"))
    clean, saved = (samegrain("dedupe", path, "--id", "id") for path in (COMPANIES, "saved.csv"))
    assert column(saved.stdout, "cluster_id") == column(clean.stdout, "cluster_id")
    assert "Left out 1 empty row" in saved.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv", "-o", "o.csv"], "Cannot read absent.csv: there is no such file"),
        (["empty.csv", "-o", "o.csv"], "Cannot read empty.csv: it is empty"),
        (["shops.csv", "-o", "o.csv", "--on", "nme", *JARO[2:]], "Did you mean 'name'?"),
        (["shops.csv", "-o", "./shops.csv"], "it is also an input"),
        (["shops.csv", "--labels", "o.csv", "--review", "o.csv"], "it is also an input"),
        (["shops.csv", "-o", "o.csv", "--report", "absent/r.html"], "there is no folder"),
        (["shops.csv", "-o", "o.pdf"], "end its name in one of .csv"),
        (["shops.csv", *JARO, "--save-recipe", "r.toml"], "no recipe to save"),
        (["shops.csv", *JARO, "-o", "/dev/full"], "the disk is full"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(arguments, message):
    Path("empty.csv").touch()
    Path("o.csv").write_text("before")
    before = files()
    assert message in samegrain("dedupe", *arguments, status=1).stderr
    assert files() == before


def test_standard_input_is_not_replaced_by_the_output():
    with Path("shops.csv").open() as stdin:
        assert "also an input" in samegrain("dedupe", "-", *JARO, "-o", "shops.csv", stdin=stdin, status=1).stderr


def test_running_out_of_room_leaves_every_file_as_it_was():
    Path("many.csv").write_text("name\n" + "the same\n" * 1500)
    Path("o.csv").write_text("before")
    before = files()
    arguments = ["dedupe", "many.csv", *JARO, "-o", "o.csv", "--pairs", "p.jsonl"]
    room = 32 << 20  # enough for the job's own files, and not for a million pairs as JSON
    done = samegrain(*arguments, status=1, command=limited("RLIMIT_FSIZE", room))
    assert "Cannot write p.jsonl" in done.stderr
    assert files() == before


def test_a_reader_that_stops_early_costs_no_file():
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "dedupe", "shops.csv", *JARO, "--unique", "u.csv"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 128 + signal.SIGPIPE
    assert done.stderr.endswith("the program that was reading the output closed it.\n")
    assert len(read_table("u.csv")) == 4


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_job():
    chance = random.Random(1)
    Path("slow.txt").write_text("".join(f"{chance.getrandbits(400):x}\n" for _ in range(60_000)))
    before = files()
    screen, terminal = pty.openpty()
    command = [*COMMAND, "dedupe", "slow.txt", "--scorer", "levenshtein", "--threshold", "0.6", "-o", "o.csv"]
    process = subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"})
    os.close(terminal)
    try:
        shown = b""
        while b" pairs" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"Interrupted" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait() == 128 + signal.SIGINT
    finally:
        process.kill()
        os.close(screen)
    assert b"Traceback" not in shown
    assert files() == before


@needs_shared
def test_real_files_give_the_same_bytes_whoever_does_the_work(tmp_path_factory):
    jobs = [
        [SHARED / "data/invoice_descriptions.txt", "--scorer=jaro_winkler", "--threshold=0.92"],
        [SHARED / "data/musicbrainz_20k/records.csv", "--id=id", "--on=title", "--scorer=jaro", "--threshold=0.9"],
    ]
    with up(tmp_path_factory.mktemp("cluster"), workers=5) as cluster:
        for job, rows in zip(jobs, (15_000, 19_375), strict=True):
            results = set()
            for where in ([], ["--server", cluster.address]):
                for workers in (1, 2, 5):
                    done = samegrain("dedupe", *job, *where, "--workers", workers, "--pairs", "pairs.csv")
                    results.add((done.stdout, Path("pairs.csv").read_text()))
            assert len(results) == 1
            clusters = column(done.stdout, "cluster_id")
            assert len(set(clusters)) < len(clusters) == rows
        assert cluster.stop() == 0


def shell(redirections):
    command = shlex.join([*COMMAND, "dedupe", "shops.csv", *JARO])
    return subprocess.run(f"{command} {redirections}", shell=True, capture_output=True, text=True)


def test_with_standard_error_closed_the_output_is_only_rows():
    done = shell("<&- 2>&-")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, len(SHOPS.splitlines()))


@pytest.mark.parametrize(("output", "cause"), [(">> shops.csv", "also an input"), ("-o new/", "a folder")])
def test_an_output_that_cannot_be_meant_is_refused(output, cause):
    before = files()
    assert cause in shell(output).stderr
    assert files() == before


def test_an_installed_pandas_is_not_imported(monkeypatch, folder):
    Path("pandas.py").write_text("raise SystemExit('imported')")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    assert samegrain("dedupe", "shops.csv", *JARO).stdout.count("\n") == SHOPS.count("\n")
