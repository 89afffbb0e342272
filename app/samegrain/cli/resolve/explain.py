"""`samegrain explain`."""

import dataclasses
import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from samegrain.cli.connection import connected
from samegrain.cli.datasets.explain import explain_stored
from samegrain.cli.progress import progress_bar, stopping_cleanly
from samegrain.cli.resolve.options import Inputs, Matching, grouped
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.report.summary import aligned, printable

if TYPE_CHECKING:
    from samegrain.client.jobs.result import Result
    from samegrain.matching.verdict import Verdict

CHARACTERS_SHOWN = 44


@connected
@grouped
@stopping_cleanly()
def explain(
    sg: Client,
    words: Annotated[list[str], Argument(metavar="FILE [RIGHT] ID ID", help="One file or two, then two records.")],
    matching: Matching,
    inputs: Inputs,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Instead of files: two of its SOURCE:ID.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with the values in full.")] = False,
) -> None:
    """Show why two records did or did not match, field by field.

    Give the options of the run. Without --id, a record is named by its row number, from 1.
    """
    if dataset is not None:
        explain_stored(sg, dataset, words, (matching, inputs) != (Matching(), Inputs()), as_json)
        return
    from samegrain.matching import verdict
    from samegrain.matching.columns.names import find_rows

    if len(words) not in (3, 4):
        raise InvalidInput("Give a file and two ids, or two files and an id from each.", "INVALID_OPTIONS")
    *paths, left_id, right_id = words
    options, tables = matching.options(keep_pairs=not matching.scorer), inputs.read(paths)
    [[first, second]] = find_rows(tables, options.id, [(left_id, right_id)]).tolist()
    if first == second:
        raise InvalidInput("Give two different records.", "INVALID_OPTIONS")
    with progress_bar() as progress:
        job: Callable[..., Result] = sg.dedupe if len(tables) == 1 else sg.link
        result = job(*tables, options=options, progress=progress)
        found = verdict.explain(tables, options, result.resolution, (first, second))
    if as_json:
        print(json.dumps(dataclasses.asdict(found)))
    else:
        text = "\n".join(_lines(found, printable(left_id), printable(right_id)))
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _lines(found: "Verdict", left_id: str, right_id: str) -> list[str]:
    bits = [part.bits for part in found.comparisons if part.bits is not None]
    rows = [["field", left_id, right_id, "agreement", "bits" if bits else ""]]
    for part in found.comparisons:
        weight = "" if part.bits is None else f"{part.bits:+.1f}"
        rows.append([*map(_short, (part.field, part.left, part.right, part.agreement)), weight])
    score = "none" if found.score is None else f"{found.score:.4f}"
    rows.append(["score", "", "", f"{score} (cut {found.cut:.3g})", f"{sum(bits):+.1f}" if bits else ""])
    first, second = found.clusters
    where = f"match: both are in cluster {first}" if found.together else f"do not match: clusters {first} and {second}"
    return [f"{left_id} and {right_id} {where}.", found.reason, "", *aligned(rows, to_the_right=[4])]


def _short(text: str) -> str:
    return printable(text if len(text) <= CHARACTERS_SHOWN else text[: CHARACTERS_SHOWN - 3] + "...")
