"""One self-contained HTML page about a result. It holds no script and loads nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import jinja2
import numpy as np
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_some_columns
from samegrain.matching.resolution import Field
from samegrain.report import summary
from samegrain.report.clusters import Column, Gallery
from samegrain.report.conflicts import find_conflicts
from samegrain.report.job import FinishedJob
from samegrain.report.workers import shown_workers, task_period

LEAST_COLUMNS = 7
DECIDING_SHARE = 0.08
"""A field is always shown if it weighs at least this share of the heaviest."""


@dataclass(frozen=True)
class Bar:
    start: float
    end: float
    count: int
    height: float
    """0 to 1, on a logarithmic scale: the few pairs near the threshold matter most."""
    matches: bool


def render(job: FinishedJob) -> str:
    found, rows = job.resolution.summary, job.resolution.rows
    conflicts = find_conflicts(job)
    columns = _shown_columns(job, [own.field for own in conflicts])
    cluster_ids = rows["cluster_id"].to_numpy()
    scores, (first_s, last_s) = rows["match_score"].to_numpy(), task_period(job)
    gallery = Gallery(job.inputs, job.resolution.sources, columns, bool(job.options.id), cluster_ids, scores)
    decades = math.ceil(math.log10(max([*found["histogram"], 2])))
    bars = _bars(found["histogram"], found["cut"], decades)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("samegrain.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "duration": summary.duration, "cells": summary.worker_cells}
    return templates.get_template("page.html").render(
        title=" and ".join(summary.printable(PurePath(name).name) for name in job.names),
        headline=summary.headline(job),
        found=found,
        linking=len(job.inputs) > 1,
        largest_size=int(np.bincount(cluster_ids).max(initial=0)),
        elapsed_s=job.elapsed_s,
        bars=bars,
        ticks=[(10**power, _height(10**power, decades)) for power in range(0, decades + 1, 1 + decades // 6)],
        gallery=gallery,
        headers=[_header(job.inputs, column) for column in columns],
        conflicts=conflicts,
        workers=shown_workers(job),
        task_period_s=last_s - first_s,
        worker_columns=summary.WORKER_COLUMNS,
    )


def _height(count: int, decades: int) -> float:
    """A single pair gets half a decade, so that it shows."""
    return (math.log10(count) + 0.5) / (decades + 0.5) if count else 0.0


def _bars(histogram: Sequence[int], cut: float, decades: int) -> list[Bar]:
    """From the tenth below the cut or the lowest score, since a scorer counts nothing under its threshold."""
    bins = len(histogram)
    lowest = min([cut - 0.05, *(at / bins for at, count in enumerate(histogram) if count)])
    first = max(math.floor(lowest * 10), 0) * bins // 10
    return [
        Bar(at / bins, (at + 1) / bins, count, _height(count, decades), min((at + 0.5) / bins, 1) >= min(cut, 0.995))
        for at, count in enumerate(histogram)
        if at >= first
    ]


def _shown_columns(job: FinishedJob, conflicting: Sequence[str]) -> list[Column]:
    """The id, then the fields that decided, lined up as the run did, then whatever else there is room for."""
    inputs, options = job.inputs, job.options
    fields = sorted(job.resolution.summary["fields"], key=lambda field: -field["weight"])
    deciding = [field for field in fields if field["weight"] >= DECIDING_SHARE * fields[0]["weight"]]
    needed = [_named(inputs, options.id), *(_read_by(inputs, field) for field in deciding)]
    needed += [_read_by(inputs, field) for field in fields if field["name"] in conflicting]
    needed += [_named(inputs, name) for name in (*options.on, *options.identifier, *options.must_agree)]
    others = [_read_by(inputs, field) for field in fields]
    for name in dict.fromkeys(name for table in inputs for name in table.column_names):
        others.append([_places(table, [name]) for table in inputs])

    shown: list[Column] = []
    taken: set[tuple[int, int]] = set()
    for rank, column in enumerate([*needed, *others]):
        places = {(side, at) for side, held in enumerate(column) for at in held}
        if len(column) == len(inputs) and places - taken and (rank < len(needed) or len(shown) < LEAST_COLUMNS):
            shown.append(column)
            taken |= places
    named = int(bool(options.id))
    return shown[:named] + sorted(shown[named:], key=lambda column: (not column[0], column))


def _read_by(inputs: Sequence[pa.Table], field: Field) -> Column:
    if len(columns := field.get("columns", [])) != len(inputs):
        return _named(inputs, field["name"])
    return [_places(table, names) for table, names in zip(inputs, columns, strict=True)]


def _named(inputs: Sequence[pa.Table], name: str | None) -> Column:
    try:
        return [[] if at is None else [at] for at in find_some_columns(inputs, name)] if name else []
    except InvalidInput:  # a field made of several columns
        return []


def _places(table: pa.Table, names: Sequence[str]) -> list[int]:
    return [at for name in names for at in table.schema.get_all_field_indices(name)]


def _header(inputs: Sequence[pa.Table], column: Column) -> str:
    sides = (" + ".join(table.field(at).name for at in held) for table, held in zip(inputs, column, strict=True))
    return " / ".join(dict.fromkeys(filter(None, sides)))
