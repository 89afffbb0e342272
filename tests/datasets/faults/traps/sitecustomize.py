"""Python loads this into coordinators, so that a test can stop one at a chosen point inside a write."""

import os
import threading
import time
from pathlib import Path

from samegrain.datasets.storage.fence import Fence
from samegrain.datasets.storage.sql import Storage
from samegrain.datasets.transaction import Transaction

FOLDER = Path(os.environ["RIG_FOLDER"])
writing = threading.local()
settle, commit, write_version = Transaction.settle, Storage.commit, Storage._write_version


def reach(point):
    caught = FOLDER / f"caught {os.getpid()}"
    for source in getattr(writing, "sources", ()):
        try:
            (FOLDER / f"{point} {source}").rename(caught)
        except FileNotFoundError:
            continue
        while caught.exists():
            time.sleep(0.01)


def rigged_settle(transaction, *arguments):
    version, before = transaction.version, transaction.matcher.version.rows()
    emptied = before[version.entities[before] == 0]
    writing.sources = {version.source_of(row) for row in (*transaction.rows[:1], *emptied[:1])}
    reach("edited")
    settle(transaction, *arguments)


def rigged_commit(*arguments):
    reach("before commit")
    commit(*arguments)
    reach("after commit")


def rigged_write_version(*arguments):
    write_version(*arguments)
    reach("in commit")


Transaction.settle, Storage.commit, Storage._write_version = rigged_settle, rigged_commit, rigged_write_version
if os.environ["RIG_FENCE"] == "removed":
    Fence.claim = Fence.hold = lambda *_: None
