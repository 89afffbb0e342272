"""The screens of pairs, clusters and answers. A form is posted, and answered with the screen to show next."""

import math
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from flask import Blueprint, current_app, g, redirect, render_template, request, send_from_directory, url_for
from flask.typing import ResponseReturnValue as Page
from werkzeug.wrappers import Response

from samegrain import report
from samegrain.errors import InvalidInput, NotFound, SamegrainError
from samegrain.matching.labels.estimates import UNSEEN
from samegrain.review import corrections, questions
from samegrain.review.answers import WORDS, Answer, Pair, pair_of
from samegrain.review.questions import Question
from samegrain.review.screens import comparison
from samegrain.review.session import Session
from samegrain.review.snapshot import Snapshot

CLUSTERS_LISTED, MEMBERS_LISTED, PAGE_ROWS = 12, 4, 100
SETTLE_S = 3.0
"""How long a split or a merge waits for the new result. The screen renews itself if that comes later."""

pages = Blueprint("pages", __name__)


def current() -> Session:
    session: Session = current_app.extensions["session"]
    return session


def snapshot() -> Snapshot:
    """One for the whole of a request."""
    found: Snapshot = g.setdefault("snapshot", current().snapshot)
    return found


def _number(name: str) -> int:
    return max(request.values.get(name, 0, type=int), 0)


def _pair() -> Pair:
    first, second = (snapshot().records.row(request.values.get(side, "")) for side in ("left", "right"))
    split = snapshot().records.split
    if first == second or (split and (first < split) == (second < split)):
        raise InvalidInput("Those two records are not a pair that can be answered.")
    return pair_of(request.values["left"], request.values["right"])


@pages.before_app_request
def note_generation() -> None:
    g.generation = current().generation


@pages.app_context_processor
def shared() -> dict[str, Any]:
    after = _number("after")
    return {"snapshot": snapshot(), "after": after, "action": current().actions.get(after)}


@pages.app_errorhandler(SamegrainError)
def refuse(error: SamegrainError) -> Page:
    return render_template("error.html", message=str(error)), 404 if isinstance(error, NotFound) else 409


@pages.get("/report.css")
def report_style() -> Page:
    return send_from_directory(report.__path__[0], "page.css")


@pages.get("/status")
def status() -> Page:
    return render_template("status.html")


@pages.get("/")
def pairs() -> Page:
    answers = current().answers
    outlook = questions.outlook(snapshot(), answers)
    given = [answer.match for answer in answers.values() if not answer.stands_for]
    counts = {word: given.count(match) for match, word in WORDS.items()}
    return _ask("pairs.html", outlook.question, outlook=outlook, counts=counts, look_ahead=questions.LOOK_AHEAD)


@pages.get("/check")
def check() -> Page:
    """A sample measures one result, so none is drawn while another is on its way."""
    if current().updating:
        current().settle(SETTLE_S)
    answers, waiting, shown = current().answers, current().updating, snapshot()
    question = None if waiting else current_app.extensions["sampler"].question(shown, answers)
    results = [own.drawn_from for own in answers.values() if own.stands_for]
    sampled, found = results.count(shown.fingerprint), questions.estimate_of(shown, {} if waiting else answers)
    counts = {"sampled": sampled, "earlier": len(results) - sampled, "wanted": questions.SAMPLE_SIZE}
    return _ask("check.html", question, estimate=found, waiting=waiting, unseen=UNSEEN, **counts)


def _ask(template: str, question: Question | None, **more: Any) -> Page:
    """The pair that the address names comes first: it is one whose answer was undone."""
    shown, teaching = snapshot(), template == "pairs.html"
    if "left" in request.args and _pair() not in questions.holding(shown, current().answers):
        left, right = map(shown.records.row, _pair())
        question = Question(min(left, right), max(left, right), stands_for=_stands_for())
    rows = comparison.side_by_side(shown, question.left, question.right, teaching) if question else []
    return render_template(template, question=question, rows=rows, **more)


def _stands_for() -> float:
    if not 0 <= (weight := request.values.get("stands_for", 0.0, type=float)) < math.inf:
        raise InvalidInput("That pair's weight is damaged. Reload the page.")
    return weight


@pages.post("/answer")
def answer() -> Response:
    matches = {word: match for match, word in WORDS.items()}
    if (word := request.form.get("match", "")) not in matches:
        raise InvalidInput("The answer is yes, no or not sure.")
    given = Answer(matches[word], _stands_for(), request.form.get("drawn_from", "") if _stands_for() else "")
    number = current().answer(_pair(), given, _number("after"))
    return redirect(url_for(".check" if _stands_for() else ".pairs", after=number), 303)


@pages.post("/undo")
def undo() -> Response:
    action = current().undo(_number("after"))
    if request.form.get("screen") in ("pages.pairs", "pages.check"):
        (left, right), given = next(iter(action.after.items()))
        weight = given.stands_for if given else 0
        again = {"left": left, "right": right, "stands_for": weight} if len(action.after) == 1 and given else {}
        again = {} if given and given.drawn_from not in ("", snapshot().fingerprint) else again
        return redirect(url_for(request.form["screen"], after=action.previous, **again), 303)  # type: ignore[arg-type]
    if "record" not in request.form:
        return redirect(url_for(".answers"), 303)
    return _show_cluster(request.form["record"], action.previous)


@pages.post("/check/learn")
def learn_from_sample() -> Response:
    number = current().change("The check's answers now correct the result.", corrections.learn_from_sample)
    return redirect(url_for(".check", after=number), 303)


@pages.get("/clusters")
def clusters() -> Page:
    shown, text, order = snapshot(), request.args.get("q", "").strip(), request.args.get("order", "doubtful")
    hits = shown.records.search(text) if text else None
    found = np.flatnonzero(shown.sizes > 1) if hits is None else np.unique(shown.clusters[hits])
    if order == "changed":
        changed = current().difference.clusters
        found = changed[changed < len(shown.sizes)] if hits is None else np.intersect1d(found, changed)
    if into := request.args.get("into", ""):
        found = found[found != shown.clusters[shown.records.row(into)]]
    start, listed = _number("start"), []
    for cluster in shown.ranked(found, by_size=order == "large")[start : start + CLUSTERS_LISTED]:
        rows = shown.members(cluster)
        rows = rows if hits is None else rows[np.argsort(~np.isin(rows, hits), kind="stable")]
        listed.append((rows, comparison.group(shown, rows[:MEMBERS_LISTED].tolist(), brief=True)))
    paging = {"start": start, "step": CLUSTERS_LISTED, "total": len(found)}
    return render_template("clusters.html", listed=listed, text=text, order=order, into=into, **paging)


@pages.get("/cluster")
def cluster() -> Page:
    shown, start = snapshot(), _number("start")
    row = shown.records.row(key := request.args.get("record", ""))
    rows = shown.members(shown.clusters[row]).tolist()
    group = comparison.group(shown, rows[start : start + PAGE_ROWS] or rows[:PAGE_ROWS], brief=False)
    golden, paging = current().subject.golden(shown, rows), {"start": start, "step": PAGE_ROWS, "total": len(rows)}
    return render_template("cluster.html", key=key, row=row, group=group, golden=golden, **paging)


@pages.post("/split")
def split() -> Response:
    shown = snapshot()
    row = shown.records.row(key := request.form.get("record", ""))
    changes = corrections.split_off(shown, row)
    number = current().change(f"You split {key} off.", lambda _: changes, _number("after"))
    return _show_cluster(next(other for other in next(iter(changes)) if other != key), number)


@pages.post("/merge")
def merge() -> Response:
    shown, keys = snapshot(), [request.form.get(name, "") for name in ("into", "record")]
    first, second = map(shown.records.row, keys)
    description = f"You merged the clusters of {keys[0]} and {keys[1]}."
    number = current().change(description, partial(corrections.merge, shown, first, second), _number("after"))
    return _show_cluster(keys[0], number)


def _show_cluster(key: str, after: int) -> Response:
    current().settle(SETTLE_S)
    return redirect(url_for(".cluster", record=key, after=after), 303)


@pages.get("/answers")
def answers() -> Page:
    every, start = current().answers, min(_number("start"), len(current().answers))
    listed = [*islice(reversed([*every.items()]), start, start + PAGE_ROWS)]
    return render_template("answers.html", listed=listed, start=start, step=PAGE_ROWS, total=len(every))


@pages.post("/withdraw")
def withdraw() -> Response:
    left, right = pair = pair_of(request.form.get("left", ""), request.form.get("right", ""))
    number = current().change(
        f"You withdrew the answer for {left} and {right}.", lambda _: {pair: None}, _number("after")
    )
    return redirect(url_for(".answers", after=number), 303)
