"""The screens of columns and the threshold, of a dataset's retraining, and of downloads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue as Page
from werkzeug.wrappers import Response

from samegrain.errors import InvalidInput, NotFound
from samegrain.matching.model.model import as_bits
from samegrain.matching.options import Options
from samegrain.review.answers import COLUMNS, as_row
from samegrain.review.dataset import Dataset
from samegrain.review.files import Files
from samegrain.review.screens import columns, comparison
from samegrain.review.screens.pages import current, snapshot
from samegrain.tables.write import table_bytes

EXAMPLES = 3

settings = Blueprint("settings", __name__)


@settings.get("/columns")
def show_columns() -> Page:
    listed = columns.columns(snapshot(), current().subject.options)
    return render_template("columns.html", columns=listed, kinds=columns.KINDS, rules=columns.RULES)


@settings.post("/columns")
def change_column() -> Response:
    header, kind, rule, missing = (request.form.get(name, "") for name in ("header", "kind", "rule", "missing"))
    values = [value.strip() for value in missing.split(";") if value.strip()]
    return _configure(lambda own: columns.with_column(snapshot(), own, header, kind, rule, values), ".show_columns")


@settings.get("/threshold")
def show_threshold() -> Page:
    """The effect is judged from the pool, so it shows at once."""
    shown, pool = snapshot(), snapshot().pool
    threshold = _threshold() if "threshold" in request.args else shown.design.cut
    now, then = (pool.bits >= as_bits(cut) for cut in (shown.design.cut, threshold))
    together = shown.clusters[pool.left] == shown.clusters[pool.right]
    moving = np.flatnonzero((now != then) & (together == now) & (pool.weight > 0))
    moving = moving[np.argsort(np.abs(pool.bits[moving] - as_bits(threshold)), kind="stable")]
    examples = [comparison.group(shown, [pool.left[at], pool.right[at]], brief=True) for at in moving[:EXAMPLES]]
    return render_template("threshold.html", threshold=threshold, pairs=pool.weight[moving].sum(), examples=examples)


@settings.post("/threshold")
def change_threshold() -> Response:
    return _configure(partial(replace, threshold=_threshold()), ".show_threshold")


def _threshold() -> float:
    if not 0 <= (threshold := request.values.get("threshold", -1.0, type=float)) <= 1:
        raise InvalidInput("The threshold is a number from 0 to 1.")
    return threshold


def _configure(change: Callable[[Options], Options], screen: str) -> Response:
    if isinstance(subject := current().subject, Files):
        current().renew(partial(subject.configure, change))
        return redirect(url_for(screen), 303)
    _dataset().propose(change)
    return redirect(url_for(".show_retraining"), 303)


def _dataset() -> Dataset:
    if not isinstance(subject := current().subject, Dataset):
        raise NotFound("Only a dataset is retrained. Files learn from each answer.")
    return subject


@settings.get("/retraining")
def show_retraining() -> Page:
    return render_template("retraining.html", proposed=_dataset().proposed)


@settings.post("/retraining/preview")
def preview_retraining() -> Response:
    _dataset().propose(lambda own: own)
    return redirect(url_for(".show_retraining"), 303)


@settings.post("/retraining")
def retrain() -> Response:
    _dataset().retrain(request.form.get("proposal", ""))
    current().renew(_dataset().run)
    return redirect(url_for(".show_retraining"), 303)


@settings.get("/download")
def downloads() -> Page:
    return render_template("download.html", command=current().subject.command(current().stored()))


@settings.get("/result.<any(csv, xlsx, parquet):format>")
def result(format: str) -> Response:
    return _attachment(table_bytes(current().settle().table(), format))


@settings.get("/labels.csv")
def labels() -> Response:
    rows = [as_row(current().subject.labels.to_ids(pair), answer) for pair, answer in current().stored().items()]
    return _attachment(table_bytes(pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(COLUMNS, pa.string()))), "csv"))


@settings.get("/recipe.toml")
def recipe() -> Response:
    return _attachment(current().settle().recipe.encode())


def _attachment(data: bytes) -> Response:
    return Response(data, mimetype="application/octet-stream", headers={"Content-Disposition": "attachment"})
