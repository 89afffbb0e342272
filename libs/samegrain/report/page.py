"""One self-contained HTML page about a result. It holds no script and loads nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import jinja2
import numpy as np
import pyarrow as pa

from samegrain.errors import InvalidInput
from samegrain.matching.columns.names import find_columns
from samegrain.matching.model import recipe
from samegrain.report import summary
from samegrain.report.clusters import COLUMNS_SHOWN, Column, Gallery
from samegrain.report.job import FinishedJob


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
    columns = _shown_columns(job)
    cluster_ids = rows["cluster_id"].to_numpy()
    gallery = Gallery(job.inputs, columns, bool(job.options.id), cluster_ids, rows["match_score"].to_numpy())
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
        linking=len(job.inputs) == 2,
        largest_size=int(np.bincount(cluster_ids).max(initial=0)),
        elapsed_s=job.elapsed_s,
        bars=bars,
        ticks=[(10**power, _height(10**power, decades)) for power in range(0, decades + 1, 1 + decades // 6)],
        gallery=gallery,
        headers=[_header(job.inputs, column) for column in columns],
        workers=job.workers,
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


def _shown_columns(job: FinishedJob) -> list[Column]:
    """The id, then what was compared, lined up as the run did, then whatever else there is room for."""
    inputs, options = job.inputs, job.options
    fields = [field["name"] for field in sorted(job.resolution.summary["fields"], key=lambda field: -field["weight"])]
    compared: list[Column] = []
    if len(inputs) == 2 and job.resolution.recipe:
        sides = recipe.loads(job.resolution.recipe).alignments
        compared = [
            [
                _places(table, side[name].columns if name in side else ())
                for table, side in zip(inputs, sides, strict=False)
            ]
            for name in fields
        ]
    wanted = [_named(inputs, options.id), *compared, *(_named(inputs, name) for name in (*options.on, *fields))]
    for name in dict.fromkeys(name for table in inputs for name in table.column_names):
        wanted.append([_places(table, [name]) for table in inputs])

    shown: list[Column] = []
    taken: set[tuple[int, int]] = set()
    for column in wanted:
        places = {(side, at) for side, held in enumerate(column) for at in held}
        if len(column) == len(inputs) and places - taken and len(shown) < COLUMNS_SHOWN:
            shown.append(column)
            taken |= places
    named = int(bool(options.id))
    return shown[:named] + sorted(shown[named:], key=lambda column: (not column[0], column))


def _named(inputs: Sequence[pa.Table], name: str | None) -> Column:
    try:
        return [[at] for at in find_columns(inputs, name)] if name else []
    except InvalidInput:  # a field made of several columns
        return []


def _places(table: pa.Table, names: Sequence[str]) -> list[int]:
    return [at for name in names for at in table.schema.get_all_field_indices(name)]


def _header(inputs: Sequence[pa.Table], column: Column) -> str:
    sides = (" + ".join(table.field(at).name for at in held) for table, held in zip(inputs, column, strict=True))
    return " / ".join(dict.fromkeys(filter(None, sides)))
