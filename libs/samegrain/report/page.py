"""One self-contained HTML page about a result. It holds no script and loads nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

import jinja2
import numpy as np

from samegrain.errors import InvalidInput
from samegrain.matching.columns import find_columns
from samegrain.report import summary
from samegrain.report.clusters import COLUMNS_SHOWN, Gallery

if TYPE_CHECKING:
    from samegrain.client.jobs_result import Result


@dataclass(frozen=True)
class Bar:
    start: float
    end: float
    count: int
    height: float
    """0 to 1, on a logarithmic scale: the few pairs near the cut matter most."""
    matches: bool


def render(result: "Result") -> str:
    found, rows = result.summary, result.resolution.rows
    headers, columns = _shown_columns(result)
    cluster_ids = rows["cluster_id"].to_numpy()
    gallery = Gallery(result.inputs, columns, bool(result.options.id), cluster_ids, rows["match_score"].to_numpy())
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
        title=" and ".join(summary.printable(PurePath(name).name) for name in result.status.inputs),
        headline=summary.headline(result),
        found=found,
        linking=len(result.inputs) == 2,
        largest_size=int(np.bincount(cluster_ids).max(initial=0)),
        elapsed_s=result.status.elapsed_s,
        bars=bars,
        ticks=[(10**power, _height(10**power, decades)) for power in range(0, decades + 1, 1 + decades // 6)],
        gallery=gallery,
        headers=headers,
        workers=result.workers,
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


def _shown_columns(result: "Result") -> tuple[list[str], list[list[int | None]]]:
    """Their headers, and their positions in each input: the id, then the compared columns, then the others."""
    inputs, options = result.inputs, result.options
    weightiest = sorted(result.summary["fields"], key=lambda field: -field["weight"])
    chosen: list[list[int | None]] = []
    for name in [options.id, *options.on, *(field["name"] for field in weightiest), *inputs[0].column_names]:
        try:
            places: list[int | None] = [*find_columns(inputs, name)] if name else []
        except InvalidInput:  # a field made of several columns, or a column that one input lacks
            continue
        if places and all(places[0] != taken[0] for taken in chosen):
            chosen.append(places)
    if len(inputs) == 2:
        left, right = ({*range(t.num_columns)} - {places[at] for places in chosen} for at, t in enumerate(inputs))
        chosen += [[at, None] for at in sorted(left)] + [[None, at] for at in sorted(right)]
    named = int(bool(options.id))
    chosen = chosen[:named] + sorted(
        chosen[named:COLUMNS_SHOWN], key=lambda places: (places[0] is None, places[0] or 0)
    )
    headers = [
        " / ".join(dict.fromkeys(t.column_names[at] for t, at in zip(inputs, places, strict=True) if at is not None))
        for places in chosen
    ]
    return headers, [[places[side] for places in chosen] for side in range(len(inputs))]
