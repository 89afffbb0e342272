"""Clients that write and read through faults, and note what they were told."""

import itertools
import random
import time
from contextlib import suppress

from samegrain.errors import Conflict, NotFound, Unavailable
from tests.datasets.faults.history import Operation
from tests.datasets.rig import companies, records

IDS = "abcdef"
PATIENCE_S = 120


def until_answered(call):
    deadline_s = time.monotonic() + PATIENCE_S
    while True:
        try:
            return call()
        except (Unavailable, Conflict):
            if time.monotonic() > deadline_s:
                raise
            time.sleep(0.1)


class Writer:
    """The only writer of a source. Each value of `website` is written once."""

    def __init__(self, dataset, source, history, seed):
        self.dataset, self.source, self.stored, self.entity_ids = dataset, source, set(), set()
        self._history, self._rng, self._serials = history, random.Random(f"{seed} {source}"), itertools.count()

    def record(self):
        row = companies()[self._rng.randrange(100) :][:1].drop_columns("id").to_pylist()[0]
        return {name: value or "" for name, value in row.items()} | {"website": self._fresh()}

    def step(self):
        roll, id = self._rng.random(), self._rng.choice(IDS)
        if roll < 0.25 and id in self.stored:
            self.delete(id)
        elif roll < 0.5:
            self.load(self._rng.sample(IDS, 3))
        else:
            self.resolve(id)

    def resolve(self, id):
        record, request_id, began_s = self.record(), self._fresh(), time.monotonic()
        answer = until_answered(lambda: self.dataset.resolve(record, source=self.source, id=id, request_id=request_id))
        self.entity_ids.add(answer.entity_id)
        self.acknowledged({id: record}, began_s)

    def delete(self, id):
        request_id, began_s = self._fresh(), time.monotonic()
        assert until_answered(lambda: self.dataset.delete_records(self.source, id, request_id=request_id)).deleted == 1
        self.acknowledged({id: None}, began_s)

    def load(self, ids):
        jobs, by_id, began_s = self.dataset.sg.jobs, {id: self.record() for id in ids}, time.monotonic()
        options = {"dataset": self.dataset.name, "source": self.source, "id": "id", "request_id": self._fresh()}
        job = until_answered(lambda: jobs.submit(records(**by_id), **options)).id
        if until_answered(lambda: jobs.wait(job)).state == "succeeded":
            self.acknowledged(by_id, began_s)

    def acknowledged(self, by_id, began_s):
        for id, record in by_id.items():
            write = Operation((self.source, id), record and record["website"], began_s, time.monotonic())
            self._history.writes.append(write)
            (self.stored.add if record else self.stored.remove)(id)

    def _fresh(self):
        return f"{self.source}{next(self._serials)}.example"


def read(dataset, key, history):
    """A read that fails shows nothing."""
    began_s = time.monotonic()
    with suppress(Unavailable):
        try:
            found = [each for each in dataset.entity(key).records if (each.source, each.id) == key]
        except NotFound:
            found = []
        value = found[0].values["website"] if found else None
        history.reads.append(Operation(key, value, began_s, time.monotonic()))
