"""`samegrain explain --dataset`."""

from collections.abc import Sequence

from samegrain.cli.datasets.arguments import record_key
from samegrain.cli.datasets.printing import as_json, print_json, print_rows
from samegrain.client import Client
from samegrain.errors import InvalidInput
from samegrain.report.summary import printable

CHARACTERS_SHOWN = 44


def explain_stored(sg: Client, name: str, records: Sequence[str], has_options: bool, json: bool) -> None:
    if len(records) != 2 or has_options:
        raise InvalidInput("With --dataset, give two records as SOURCE:ID, and no file or option.", "INVALID_OPTIONS")
    found = sg.datasets.explain(name, *map(record_key, records))
    if json:
        return print_json(as_json(found))
    first, second = found.first_entity_id, found.second_entity_id
    where = f"match: both are in entity {first}" if found.together else f"do not match: entities {first} and {second}"
    print(printable(f"{records[0]} and {records[1]} {where}."), found.reason, "", sep="\n")
    rows = [
        [*map(_short, (part.field, part.left, part.right, part.agreement)), f"{part.bits:+.1f}"]
        for part in found.comparisons
    ]
    bits = sum(part.bits for part in found.comparisons)
    total = ["score", "", "", f"{found.score:.4f} (threshold {found.threshold:.3g})", f"{bits:+.1f}"]
    return print_rows([["field", *records, "agreement", "bits"], *rows, total])


def _short(text: str) -> str:
    return text if len(text) <= CHARACTERS_SHOWN else text[: CHARACTERS_SHOWN - 3] + "..."
