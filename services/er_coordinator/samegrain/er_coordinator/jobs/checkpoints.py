"""Finished tasks' outputs, saved in the background so that a new leader need not run them again."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from queue import SimpleQueue
from typing import Any, NamedTuple

from samegrain.balancing.usage import Span
from samegrain.er_coordinator.jobs.job import StoredJob
from samegrain.er_coordinator.workers.dispatcher import PackedBundle
from samegrain.errors import SamegrainError
from samegrain.jobs.bundles import content_hash, pack, unpack
from samegrain.logs import log
from samegrain.matching.threads import in_threads
from samegrain.matching.work import Arrays, Stage
from samegrain.versions import build

MAX_CHECKPOINTS = 2000
AT_RISK = 0.05
"""Checkpoints grow further apart as a job ages, up to this share of its age, which keeps its record small."""


class Finished(NamedTuple):
    output: Arrays
    span: Span


def fingerprint(stage: Stage, packed: Mapping[str, PackedBundle]) -> str:
    """Covers all that the outputs depend on, so that a checkpoint is never taken for other work."""
    tasks = [([packed[name].hash for name in task.inputs], dict(task.params)) for task in stage.tasks]
    return content_hash([json.dumps([build(), stage.name, stage.kernel, tasks]).encode()])


class SavedStage(NamedTuple):
    fingerprint: str
    packed: Mapping[str, PackedBundle]
    """The stage's inputs, as they are sent to workers."""
    finished: Mapping[int, Finished]
    """By task."""


class Checkpoints:
    """This base class is for embedded jobs, which have no failover or remote workers: it packs and saves nothing."""

    def begin(self, stage: Stage) -> SavedStage:
        return SavedStage("", {}, {})

    def add(self, stage: str, task: int, finished: Finished) -> None:
        """Note a task's output, for the next `save`."""

    def save(self) -> None:
        """Write the outputs noted so far."""

    def close(self) -> None:
        """Stop saving in the background."""


class StoredCheckpoints(Checkpoints):
    def __init__(self, job: StoredJob, interval_s: float) -> None:
        self._job, self._interval_s = job, interval_s
        self._unsaved: SimpleQueue[tuple[str, int, Finished]] = SimpleQueue()
        self._previous: list[tuple[Arrays, PackedBundle]] = []
        self._saving = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._save_regularly, name="checkpoints", daemon=True).start()

    def begin(self, stage: Stage) -> SavedStage:
        packed = dict(zip(stage.inputs, in_threads(self._pack, [*stage.inputs.values()]), strict=True))
        frozen = (name for name, own in stage.inputs.items() if not any(part.flags.writeable for part in own.values()))
        self._previous = [(stage.inputs[name], packed[name]) for name in frozen]
        saved_as = fingerprint(stage, packed)
        return SavedStage(saved_as, packed, self._restore(saved_as))

    def _pack(self, bundle: Arrays) -> PackedBundle:
        """Hashing is slow, and stages share their largest arrays."""
        for earlier, packed in self._previous:
            if earlier.keys() == bundle.keys() and all(array is earlier[name] for name, array in bundle.items()):
                return packed
        return PackedBundle(content_hash(parts := pack(bundle)), parts)

    def _restore(self, stage: str) -> dict[int, Finished]:
        """By task. What cannot be read is simply run again."""
        found: dict[int, Finished] = {}
        for name in [name for of, name in self._job.record.checkpoints if of == stage]:
            try:
                arrays, tasks = unpack(self._job.files.read(name))
            except SamegrainError as error:
                log.warning("cannot read a checkpoint", job=self._job.id, reason=error.reason)
                continue
            for task, names, span in tasks:
                found[task] = Finished({name: arrays[f"{task}/{name}"] for name in names}, Span(*span))
        return found

    def add(self, stage: str, task: int, finished: Finished) -> None:
        self._unsaved.put((stage, task, finished))

    def save(self) -> None:
        """A checkpoint that fails costs only time, so the job goes on."""
        with self._saving:
            by_stage: dict[str, dict[int, Finished]] = defaultdict(dict)
            for _ in range(self._unsaved.qsize()):
                stage, task, finished = self._unsaved.get()
                by_stage[stage][task] = finished
            if not by_stage or len(self._job.record.checkpoints) >= MAX_CHECKPOINTS:
                return
            try:
                added = [(stage, self._job.write("checkpoint", _packed(tasks))) for stage, tasks in by_stage.items()]
                if self._job.change(checkpoints=[*self._job.record.checkpoints, *added], crashes=0):
                    log.info("checkpoint saved", job=self._job.id, tasks=sum(map(len, by_stage.values())))
                else:  # it has finished meanwhile
                    self._job.tidy()
            except SamegrainError as error:
                log.warning("cannot save a checkpoint", job=self._job.id, reason=error.reason)

    def close(self) -> None:
        self._previous = []
        self._closed.set()

    def _save_regularly(self) -> None:
        began_s = time.monotonic()
        while not self._closed.wait(max(self._interval_s, AT_RISK * (time.monotonic() - began_s))):
            self.save()


def _packed(tasks: Mapping[int, Finished]) -> list[memoryview]:
    arrays = {f"{task}/{name}": array for task, (output, _) in tasks.items() for name, array in output.items()}
    notes: list[Any] = [(task, list(output), span) for task, (output, span) in tasks.items()]
    return pack(arrays, notes)
