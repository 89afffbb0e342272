"""Writes a fixture for test_upgrade.py: `python write_state.py EXAMPLES OUT.tar.xz`, under the release to preserve.

The archive holds a home folder, a dump and a recipe, with what that release answered for each in expected.json.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from samegrain.local import start
from samegrain.tables.read import read_table
from samegrain.tables.write import write_table

KEYS = [f"key-{number}" for number in range(40)]


def write(table, folder):
    with start(folder / "home") as sg:
        sg.ids.create_schema("shop", above=5_000_000_000)
        sg.acl.deny("user_42", "generate", "schemas/shop")
        sg.router.create("slots", ["a", "b", "c"], slot_count=256)
        sg.router.pin("slots", KEYS[0], "c")
        sg.router.add("slots", "d", stage=True)
        sg.router.create("directory", ["a", "b"], strategy="directory", slot_count=256)
        sg.router.route("directory", KEYS)
        sg.router.add("directory", "c")

        sg.datasets.create("firms")
        sg.dedupe(table, id="id", dataset="firms", source="crm", shard_by="slots")
        first, second, third = (("crm", id) for id in table["id"][:3].to_pylist())
        sg.datasets.decide("firms", [(first, second, True)])
        sg.datasets.delete_records("firms", "crm", [third[1]])
        sg.datasets.dump("firms", folder / "firms.dump")

        result = sg.jobs.result(sg.jobs.submit(table, id="id", keep_pairs=True, review=5, request_id="nightly").id)
        (folder / "recipe.toml").write_text(result.recipe)
        write_table(table, folder / "input.csv")
        return {
            "last_id": sg.ids.generate("shop", "orders", 100)[-1],
            "owners": {name: {key: sg.router.map(name).owners(key) for key in KEYS} for name in sg.router.maps()},
            "export": sg.datasets.export("firms").to_pylist(),
            "decisions": sg.datasets.decisions("firms"),
            "feed": [(event.kind, event.entity_id, event.other_id) for event in sg.datasets.feed("firms")],
            "job": result.status.id,
            "tables": {name: getattr(result, name).to_pylist() for name in ("table", "pairs", "review")},
            "summary": result.summary,
            "tasks": sum(worker.tasks for worker in result.workers),
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[2], "w:xz") as archive:
        expected = write(read_table(Path(sys.argv[1], "companies.csv"))[:300], Path(scratch))
        Path(scratch, "expected.json").write_text(json.dumps(expected))
        archive.add(scratch, ".")
