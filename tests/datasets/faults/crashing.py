"""Kills one load again and again, each time a little later, and prints what it left.

    python -m tests.datasets.faults.crashing DATABASE_URL statements|clock

Each load is a forked child, which spares it the start of a new interpreter.
"""

import itertools
import json
import os
import signal
import sys
import threading
import time

import pyarrow as pa
import sqlalchemy as sa

from samegrain.datasets.storage import sql as storage
from samegrain.local import start
from tests.datasets.rig import NEWCOMER, Dataset, companies, records

# It adds, updates, deletes and merges; one way by a small step, and the other by training anew.
LATER = pa.concat_tables([companies()[5:], records(c0001=NEWCOMER)])
FIRST_ROWS = {"statements": 900, "clock": 400}


def state(dataset):
    manifest, table = dataset.get(), dataset.export()
    return {
        "counts": [manifest.version, manifest.records, manifest.entities, len(dataset.events())],
        "rows": hash(str(table.drop_columns("entity_id").to_pydict())),
        "finds": [each.id for each in dataset.match(NEWCOMER) if each.is_match],
    }


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def load_in_child(url, way, moment):
    """Whether it was killed."""
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL), status
        return bool(status)
    steps = itertools.count()
    if way == "clock":
        threading.Timer(moment, die).start()
    else:  # from the first write on: before each statement, before the commit, and after it
        writing, storage.PARTS_AT_ONCE = threading.Event(), 1

        def step(*arguments):
            if len(arguments) > 2 and arguments[2].startswith("UPDATE"):
                writing.set()
            if writing.is_set() and next(steps) == moment:
                die()

        for event in ("before_cursor_execute", "commit"):
            sa.event.listen(sa.Engine, event, step)
        sa.event.listen(sa.Pool, "checkin", lambda *_: step())
    status = 1
    try:
        with start(database=url) as sg:
            Dataset(sg).load(LATER, snapshot=True)
        status = 0
    finally:
        os._exit(status)


def main(url, way):
    def reset():
        with start(database=url) as sg:
            if sg.datasets.list():
                sg.datasets.delete("d")
            Dataset.create(sg).load(companies()[: FIRST_ROWS[way]])
            return state(Dataset(sg))

    def look():
        with start(database=url) as sg:
            return state(Dataset(sg))

    before, began_s = reset(), time.monotonic()
    load_in_child(url, "statements", -1)
    step = (time.monotonic() - began_s) / 40 if way == "clock" else 1
    after, left = look(), [None]
    for moment in itertools.count(0, step):
        if left[-1] != before:
            reset()
        if not load_in_child(url, way, moment):
            break
        left.append(look())
    print(json.dumps({"before": before, "after": after, "left": left[1:], "finished": look()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
