"""`samegrain evaluate`."""

import dataclasses
import json
from typing import Annotated

from typer import Argument, Option

from samegrain.cli.progress import note
from samegrain.cli.resolve.options import Tables, grouped


@grouped
def evaluate(
    out: Annotated[str, Argument(help="What dedupe or link wrote.")],
    truth: Annotated[str, Argument(help="Each record's id and entity, or pairs: left_id, right_id and match.")],
    tables: Tables,
    id: Annotated[str | None, Option(metavar="COLUMN", help="Names the records in OUT; LEFT=RIGHT for a link.")] = None,
    entity: Annotated[str | None, Option(metavar="COLUMN", help="Names the real thing in TRUTH.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Give the pairwise and B-cubed precision, recall and F1 of a result."""
    from samegrain.matching import evaluation
    from samegrain.tables.read import read_table

    out, truth = tables.locate([out, truth])
    result = read_table(out, note=note)
    found = evaluation.evaluate(result, read_table(truth, note=note), id=id, entity=entity)
    if isinstance(found, evaluation.Evaluation) and found.records < len(result):
        note(f"The truth covers {found.records:,} of the {len(result):,} rows. The others are not counted.")
    if as_json:
        print(json.dumps(dataclasses.asdict(found)))
        return
    if isinstance(found, evaluation.Evaluation):
        figures = {"pairwise": found.pairwise, "B-cubed": found.b_cubed}
        counted = f"{found.records:,} records in {found.clusters:,} clusters, for {found.entities:,} entities"
    else:
        figures, counted = {"pairwise": found.pairwise}, f"{found.pairs:,} labelled pairs"
    print(f"{'':8}  precision  recall      F1")
    for name, scores in figures.items():
        print(f"{name:8}  {scores.precision:9.4f}  {scores.recall:6.4f}  {scores.f1:6.4f}")
    print(
        f"{counted}. Of the pairs, "
        f"{found.right_pairs:,} are right, {found.wrong_pairs:,} wrong and {found.missed_pairs:,} missed."
    )
