"""Whom the review answers, what it refuses to start with, and what it does to a labels file."""

import http.client
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import psutil
import pytest

from tests.review.rig import review, saved, write_people
from tests.support.services import samegrain


def ask(running, path="", form=None, secret=None, **headers):
    url = urlsplit(running.address)
    connection = http.client.HTTPConnection(url.netloc)
    if form is not None:
        headers = {"Origin": f"http://{url.netloc}", "Content-Type": "application/x-www-form-urlencoded"} | headers
    headers = {name: value for name, value in headers.items() if value}
    connection.request(
        "GET" if form is None else "POST", (secret or url.path) + path, form and urlencode(form), headers
    )
    response = connection.getresponse()
    return response.status, response.read().decode()


def answer(running, left, right, match, **headers):
    return ask(running, "answer", {"left": left, "right": right, "match": match}, **headers)


def test_it_answers_only_its_own_page_on_loopback(truth):
    with review("people.csv", id="id") as running, review("people.csv", id="id") as other:
        assert ask(running)[0] == 200
        sockets = psutil.Process(running.process.pid).net_connections()
        assert {own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        for secret in ("/", "/%C3%A9/", urlsplit(other.address).path, urlsplit(running.address).path[:-2] + "/"):
            assert ask(running, "result.csv", secret=secret)[0] == 403
        assert ask(running, Host="elsewhere.example")[0] == ask(running, Host="localhost.example:80")[0] == 403
        for origin in ("http://elsewhere.example", "http://127.0.0.1:1", "null", None):
            assert answer(running, "p1", "p2", "yes", Origin=origin)[0] == 403
        assert not Path("people.labels.csv").exists()

        assert answer(running, "p1", "p2", "yes")[0] == answer(other, "p2", "p3", "yes")[0] == 303
        assert [answer(other, "p1", right, "no")[0] for right in ("p2", "p3")] == [409, 409]
        assert [(row["right_id"], row["match"]) for row in saved("people.labels.csv")] == [("p2", "yes"), ("p3", "yes")]
        assert ask(running, "columns", {"header": "phone", "rule": "ignore"})[0] == 303
        assert ask(other, "threshold", {"threshold": "0.9"})[0] == 303
        assert "--threshold 0.9 --ignore phone" in ask(other, "download")[1]


def test_answers_by_row_number_are_not_taken_for_other_contents_or_other_files(truth):
    def earlier_answers(*files):
        with review(*files) as running:
            assert answer(running, *(("left:1", "right:2") if files[1:] else "12"), "yes")[0] == 303
            return "Going on from 1 earlier answer" in running.log()

    write_people("other.csv", 20)
    assert [earlier_answers(*files) for files in (["other.csv", "people.csv"], ["other.csv"], ["other.csv"])] == [
        0,
        0,
        1,
    ]
    write_people("other.csv", 21)
    assert not earlier_answers("other.csv")


def test_a_labels_file_keeps_its_own_rows_and_columns_and_never_contradicts_itself(truth):
    Path("mine.csv").write_text("Left ID;Right ID;Match;why\np2;p1;yes;a call\np3;p2;;to ask\np7;p8;;\n", "utf-8-sig")
    with review("people.csv", id="id", labels="mine.csv") as running:
        assert answer(running, "p2", "p3", "yes")[0] == 303
        status, text = answer(running, "p1", "p3", "no")
        assert status == 409 and "the same by your other answers" in text
        assert [answer(running, *form)[0] for form in (("p1", "p1", "no"), ("p1", "p9", "maybe"))] == [409, 409]
        assert answer(running, "p1", "nobody", "no")[0] == 404
        assert ask(running, "withdraw", {"left": "p1", "right": "p2"})[0] == 303
    rows = [(row["left_id"], row["match"], row["why"]) for row in saved("mine.csv")]
    assert sorted(rows) == [("p2", "", "a call"), ("p2", "yes", "to ask"), ("p7", "", "")]


def test_a_table_without_candidates_has_every_screen(tmp_path):
    (tmp_path / "one.csv").write_text("name,town\nAda Lovelace,London\n")
    with review(tmp_path / "one.csv", labels=tmp_path / "labels.csv") as running:
        assert "Nothing is left to ask" in ask(running)[1]
        screens = "check", "clusters", "cluster?record=1", "columns", "threshold?threshold=0.1", "answers", "labels.csv"
        assert {ask(running, path)[0] for path in screens} == {200}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either the files"),
        (["people.csv", "--id", "town"], "the column 'town'"),
        (["people.csv", "--labels", "people.csv"], "it is also an input"),
        (["people.csv", "--labels", "labels.xlsx"], "kept in a CSV file"),
        (["people.csv", "--scorer", "jaro", "--threshold", "0.9"], "answers could teach nothing"),
        (["people.csv", "--reviewer", "=1+1"], "does not start with ="),
        (["--dataset", "nothing"], "nothing"),
    ],
)
def test_what_cannot_be_reviewed_is_refused(truth, arguments, message):
    assert message in samegrain("review", "--no-browser", *arguments, status=1, timeout=120).stderr
